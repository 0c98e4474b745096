// Commands as calls of a shell's methods. It runs unchanged in ebbdb's shell and in mongosh.

db = db.getSiblingDB('bench');

/** The `n` of each result. */
function call(command) {
  const [name] = Object.keys(command);
  if (name === 'listCollections') return db.getCollectionNames().map(() => 0);
  const collection = typeof command[name] === 'string' ? db.getCollection(command[name]) : null;
  const { filter, query, projection, sort, skip, limit, update, updates } = command;
  const each = (documents) => documents.filter(Boolean).map((document) => Number(document.n ?? 0));
  switch (name) {
    case 'find': {
      if (limit === 1 && !sort) return each([collection.findOne(filter, projection)]);
      const cursor = collection.find(filter, projection);
      if (sort) cursor.sort(sort);
      if (skip) cursor.skip(skip);
      if (limit) cursor.limit(limit);
      return each(cursor.toArray());
    }
    case 'aggregate':
      return each(collection.aggregate(command.pipeline).toArray());
    case 'count':
      return [collection.countDocuments(query)];
    case 'distinct':
      return [collection.distinct(command.key, query).length];
    case 'insert':
      return [Object.keys(collection.insertMany(command.documents, SYNCED).insertedIds).length];
    case 'findAndModify':
      return each([update ? collection.findOneAndUpdate(query, update, { sort }) : collection.findOneAndDelete(query)]);
    case 'update': {
      const [{ q, u, upsert, multi }] = updates;
      const model = ({ q, u, upsert }) => ({ updateOne: { filter: q, update: u, upsert } });
      const result =
        updates.length > 1
          ? collection.bulkWrite(updates.map(model), SYNCED)
          : collection[multi ? 'updateMany' : 'updateOne'](q, u, { upsert });
      return [result.matchedCount + result.upsertedCount];
    }
    case 'delete': {
      const [{ q, limit }] = command.deletes;
      return [collection[limit ? 'deleteOne' : 'deleteMany'](q).deletedCount];
    }
    default:
      db.runCommand(command);
      return [0];
  }
}

const SYNCED = { writeConcern: { w: 1, j: true } };

/** Each repeat is a list of commands in Extended JSON. Prints the milliseconds and the digest. */
function measure(isOrdered, repeats) {
  let [millis, digest] = [0, 0];
  for (const text of repeats) {
    const commands = EJSON.parse(text);
    const results = [];
    const started = performance.now();
    for (const command of commands) results.push(call(command));
    millis += performance.now() - started;
    digest += results.flat().reduce((hash, n) => (hash * (isOrdered ? 31 : 1) + n + 1) % 0x7fffffff, 0);
  }
  print(JSON.stringify([millis, digest]));
}

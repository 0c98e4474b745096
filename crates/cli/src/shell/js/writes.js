// A collection's methods that write. Each is a list of operations in `bulkWrite`'s form.

const { check, defined, document, isDocument, refuse } = shell;

const BULK_FIELD = { insert: 'documents', update: 'updates', delete: 'deletes' };

function hasOperators(update) {
  return Array.isArray(update) || Boolean(Object.keys(document(update, 'the update'))[0]?.startsWith('$'));
}

const operators = (update) => (hasOperators(update) ? update : refuse('Update document requires atomic operators'));
const replacement = (value) =>
  hasOperators(value) ? refuse('Replacement document must not contain atomic operators') : value;

/** Turns each kind of operation into its command's name and statement. Other options pass on, to be judged there. */
const STATEMENTS = {
  __proto__: null,
  insertOne: (operation) => ['insert', document(operation.document ?? operation, 'what is inserted')],
  updateOne: ({ filter, update, ...options }) => [
    'update',
    change(filter, operators(update), { ...options, multi: false }),
  ],
  updateMany: ({ filter, update, ...options }) => [
    'update',
    change(filter, operators(update), { ...options, multi: true }),
  ],
  replaceOne: ({ filter, replacement: value, ...options }) => ['update', change(filter, replacement(value), options)],
  deleteOne: ({ filter, ...options }) => ['delete', removal(filter, 1, options)],
  deleteMany: ({ filter, ...options }) => ['delete', removal(filter, 0, options)],
};

const change = (filter, u, options) => defined({ ...options, q: document(filter, 'the filter'), u });
const removal = (filter, limit, options) => defined({ ...options, q: document(filter, 'the filter'), limit });

/** Divides a method's options into the command's and the statement's. */
function divide(options) {
  if (options === undefined) return [];
  const {
    writeConcern,
    w,
    j,
    wtimeout,
    comment,
    bypassDocumentValidation,
    maxTimeMS,
    let: variables,
    ...statement
  } = document(options, 'the options');
  return [defined({ writeConcern, comment, bypassDocumentValidation, maxTimeMS, let: variables }), statement];
}

/** The sum of the replies to one method's commands. */
class Tally {
  errors = [];
  result = {
    acknowledged: true,
    insertedCount: 0,
    insertedIds: {},
    matchedCount: 0,
    modifiedCount: 0,
    deletedCount: 0,
    upsertedCount: 0,
    upsertedIds: {},
  };

  /** Runs statements of one kind, the first of which is operation number `first`. */
  run(collection, name, statements, options, first = 0) {
    const { result, errors } = this;
    const command = { [name]: collection._name, ...options };
    const [replies, ids] = native.write(collection._db._name, command, BULK_FIELD[name], statements);
    const failed = new Set();
    for (const [offset, reply] of replies) {
      const { n, nModified, upserted = [], writeErrors = [] } = check(reply);
      for (const error of writeErrors) {
        failed.add(offset + error.index);
        errors.push({ ...error, index: first + offset + error.index });
      }
      for (const { index, _id } of upserted) result.upsertedIds[first + offset + index] = _id;
      if (name === 'insert') result.insertedCount += n;
      else if (name === 'delete') result.deletedCount += n;
      else {
        result.matchedCount += n - upserted.length;
        result.modifiedCount += nModified;
        result.upsertedCount += upserted.length;
      }
    }
    const tried = failed.size > 0 && options?.ordered !== false ? failed.values().next().value : ids.length;
    for (let index = 0; index < tried && name === 'insert'; index++) {
      if (failed.size === 0 || !failed.has(index)) result.insertedIds[first + index] = ids[index];
    }
    return this;
  }

  finish() {
    if (this.errors.length > 0) throw new MongoBulkWriteError(this.errors, this.result);
    return this.result;
  }
}

/** Runs one statement, and gives the reply and any `_id` that it inserted. */
function single(collection, [name, statement], options) {
  const command = { [name]: collection._name, ...options };
  if (collection._explain) return [collection._explain({ ...command, [BULK_FIELD[name]]: [statement] })];
  const [replies, ids] = native.write(collection._db._name, command, BULK_FIELD[name], [statement]);
  const reply = check(replies[0][1]);
  if (reply.writeErrors) throw new MongoServerError(reply.writeErrors[0]);
  return [reply, ids[0]];
}

function update(collection, kind, operation, options) {
  const [forCommand, forStatement] = divide(options);
  const [reply] = single(collection, STATEMENTS[kind]({ ...forStatement, ...operation }), forCommand);
  if (collection._explain) return reply;
  if (kind.startsWith('delete')) return { acknowledged: true, deletedCount: reply.n };
  const upsertedCount = reply.upserted?.length ?? 0;
  const insertedId = upsertedCount ? reply.upserted[0]._id : null;
  return {
    acknowledged: true,
    insertedId,
    matchedCount: reply.n - upsertedCount,
    modifiedCount: reply.nModified,
    upsertedCount,
  };
}

function findAndModify(collection, filter, action, options = {}) {
  const { projection, returnDocument, returnNewDocument, includeResultMetadata, ...rest } = options;
  if (![undefined, 'before', 'after'].includes(returnDocument)) refuse("returnDocument is 'before' or 'after'");
  const wantsNew = returnDocument ? returnDocument === 'after' : returnNewDocument;
  const query = document(filter, 'the filter');
  const command = defined({
    findAndModify: collection._name,
    query,
    fields: projection,
    new: wantsNew,
    ...rest,
    ...action,
  });
  if (collection._explain) return collection._explain(command);
  const reply = collection._db.runCommand(command);
  return includeResultMetadata ? reply : reply.value;
}

/** The builder that `initializeOrderedBulkOp` returns. */
class Bulk {
  #operations = [];
  #execute;

  constructor(collection, ordered) {
    this.#execute = () => collection.bulkWrite(this.#operations.splice(0), { ordered });
  }

  #add(kind, operation) {
    this.#operations.push({ [kind]: operation });
    return this;
  }

  insert(document) {
    return this.#add('insertOne', { document });
  }
  execute() {
    return this.#execute();
  }
  [shell.inspect]() {
    return { operations: this.#operations.length };
  }

  find(filter) {
    const given = { filter };
    const set = (option) => (Object.assign(given, option), found);
    const found = {
      upsert: () => set({ upsert: true }),
      arrayFilters: (arrayFilters) => set({ arrayFilters }),
      hint: (hint) => set({ hint }),
      update: (update) => this.#add('updateMany', { ...given, update }),
      updateOne: (update) => this.#add('updateOne', { ...given, update }),
      replaceOne: (replacement) => this.#add('replaceOne', { ...given, replacement }),
      delete: () => this.#add('deleteMany', given),
      deleteOne: () => this.#add('deleteOne', given),
    };
    return Object.assign(found, { remove: found.delete, removeOne: found.deleteOne });
  }
}

shell.Writes = class {
  insertOne(value, options) {
    return {
      acknowledged: true,
      insertedId: single(this, ['insert', document(value, 'what is inserted')], options)[1],
    };
  }

  insertMany(values, options) {
    if (!Array.isArray(values) || values.length === 0) refuse('insertMany takes an array of at least one document');
    return { acknowledged: true, insertedIds: new Tally().run(this, 'insert', values, options).finish().insertedIds };
  }

  bulkWrite(operations, options) {
    if (!Array.isArray(operations) || operations.length === 0)
      refuse('bulkWrite takes an array of at least one operation');
    const runs = [];
    operations.forEach((operation, index) => {
      const [kind] = Object.keys(document(operation, 'each operation'));
      if (!STATEMENTS[kind]) refuse(`operation ${index} must be one of ${Object.keys(STATEMENTS).join(', ')}`);
      const [name, statement] = STATEMENTS[kind](operation[kind]);
      if (runs.at(-1)?.name !== name) runs.push({ name, first: index, statements: [] });
      runs.at(-1).statements.push(statement);
    });
    const tally = new Tally();
    for (const { name, first, statements } of runs) {
      if (tally.errors.length === 0 || options?.ordered === false) tally.run(this, name, statements, options, first);
    }
    return tally.finish();
  }

  updateOne(filter, value, options) {
    return update(this, 'updateOne', { filter, update: value }, options);
  }
  updateMany(filter, value, options) {
    return update(this, 'updateMany', { filter, update: value }, options);
  }
  replaceOne(filter, value, options) {
    return update(this, 'replaceOne', { filter, replacement: value }, options);
  }
  deleteOne(filter, options) {
    return update(this, 'deleteOne', { filter }, options);
  }
  deleteMany(filter, options) {
    return update(this, 'deleteMany', { filter }, options);
  }
  findOneAndUpdate(filter, value, options) {
    return findAndModify(this, filter, { update: operators(value) }, options);
  }
  findOneAndReplace(filter, value, options) {
    return findAndModify(this, filter, { update: replacement(value) }, options);
  }
  findOneAndDelete(filter, options) {
    return findAndModify(this, filter, { remove: true }, options);
  }
  findAndModify({ query = {}, ...options }) {
    return findAndModify(this, query, {}, options);
  }
  initializeOrderedBulkOp() {
    return new Bulk(this, true);
  }
  initializeUnorderedBulkOp() {
    return new Bulk(this, false);
  }

  // The older shell's methods.

  insert(values, options) {
    return this.insertMany(Array.isArray(values) ? values : [values], options);
  }

  save(value, options) {
    if (value?._id === undefined) return this.insertOne(value, options);
    return this.replaceOne({ _id: { $eq: value._id } }, value, { ...options, upsert: true });
  }

  update(filter, value, options, isMulti) {
    const { multi, ...rest } = isDocument(options) ? options : { upsert: Boolean(options), multi: isMulti };
    if (multi) return this.updateMany(filter, value, rest);
    return hasOperators(value) ? this.updateOne(filter, value, rest) : this.replaceOne(filter, value, rest);
  }

  remove(filter, options) {
    const { justOne, ...rest } = isDocument(options) ? options : { justOne: options };
    return justOne ? this.deleteOne(filter, rest) : this.deleteMany(filter, rest);
  }
};

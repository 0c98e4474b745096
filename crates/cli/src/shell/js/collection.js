// A collection: its reads, its indexes and its upkeep. The writes are in writes.js.

const { Cursor, FindCursor, ExplainCursor, defined, document, isDocument, refuse } = shell;

const NAMESPACE_NOT_FOUND = 26;

function filterOf(filter) {
  if (filter instanceof ObjectId) return { _id: filter };
  return document(filter ?? {}, 'the filter');
}

function indexName(key) {
  return [...(key instanceof Map ? key : Object.entries(key))].flat().join('_');
}

class Collection {
  constructor(db, name) {
    this._db = db;
    this._name = name;
  }

  /** Runs a command on this collection. */
  runCommand(name, options) {
    return this._db.runCommand({ [name]: this._name, ...options });
  }

  /** Runs a command that can be explained, and gives `field` of its reply. */
  _ask(name, options, field) {
    const command = defined({ [name]: this._name, ...options });
    return this._explain ? this._explain(command) : this._db.runCommand(command)[field];
  }

  find(filter, projection, options) {
    const command = defined({
      find: this._name,
      filter: filterOf(filter),
      projection: projection ?? undefined,
      ...options,
    });
    return this._explain ? new ExplainCursor(this._db, command, this._verbosity) : new FindCursor(this._db, command);
  }

  findOne(filter, projection, options) {
    const command = { find: this._name, filter: filterOf(filter), ...options, limit: 1, singleBatch: true };
    if (projection) command.projection = projection;
    return this._explain ? this._explain(command) : (this._db.runCommand(command).cursor.firstBatch[0] ?? null);
  }

  aggregate(...stages) {
    const [pipeline, { explain, batchSize, ...options } = {}] = Array.isArray(stages[0]) ? stages : [stages];
    const command = { aggregate: this._name, pipeline, cursor: defined({ batchSize }), ...options };
    if (this._explain) return this._explain(command);
    return explain
      ? shell.explain(this._db, command, explain === true ? undefined : explain)
      : new Cursor(this._db, command)._start();
  }

  countDocuments(filter, options) {
    const count = this._ask('count', { query: filterOf(filter), ...options }, 'n');
    return this._explain ? count : Number(count);
  }

  count(filter, options) {
    return this.countDocuments(filter, options);
  }
  estimatedDocumentCount(options) {
    return this.countDocuments({}, options);
  }
  distinct(key, filter, options) {
    return this._ask('distinct', { key, query: filterOf(filter), ...options }, 'values');
  }

  /** A view of the collection whose reads, updates and deletes give their plan and change nothing. */
  explain(verbosity) {
    const explaining = new Collection(this._db, this._name);
    explaining._verbosity = verbosity;
    explaining._explain = (command) => shell.explain(this._db, command, verbosity);
    return Object.fromEntries(EXPLAINABLE.map((name) => [name, explaining[name].bind(explaining)]));
  }

  createIndexes(keys, options = {}) {
    if (!Array.isArray(keys)) refuse('createIndexes takes an array of key patterns');
    const { writeConcern, comment, commitQuorum, maxTimeMS, ...rest } = document(options, 'the options');
    const indexes = keys.map((key) => ({
      key: document(key, 'the key pattern'),
      name: indexName(key),
      ...defined(rest),
    }));
    this.runCommand('createIndexes', defined({ indexes, writeConcern, comment, maxTimeMS }));
    return indexes.map((index) => index.name);
  }

  createIndex(key, options, commitQuorum) {
    // Options put in a third argument would leave, say, an index that was meant to be unique without that.
    if (isDocument(commitQuorum)) refuse("an index's options all go in the second argument");
    return this.createIndexes([key], options)[0];
  }

  ensureIndex(...parameters) {
    return [this.createIndex(...parameters)];
  }
  getIndexes() {
    return new Cursor(this._db, { listIndexes: this._name }).toArray();
  }
  getIndexSpecs() {
    return this.getIndexes();
  }
  getIndices() {
    return this.getIndexes();
  }
  getIndexKeys() {
    return this.getIndexes().map((index) => index.key);
  }
  dropIndexes(index = '*') {
    return this.runCommand('dropIndexes', { index });
  }
  hideIndex(index) {
    return this._modifyIndex(index, { hidden: true });
  }
  unhideIndex(index) {
    return this._modifyIndex(index, { hidden: false });
  }

  dropIndex(index) {
    if (index === undefined || index === '*')
      refuse('dropIndex takes a name or a key pattern; dropIndexes() drops all');
    return this.dropIndexes(index);
  }

  _modifyIndex(index, change) {
    return this.runCommand('collMod', {
      index: { [typeof index === 'string' ? 'name' : 'keyPattern']: index, ...change },
    });
  }

  drop(options) {
    try {
      return Boolean(this.runCommand('drop', options).ok);
    } catch (error) {
      if (error.code === NAMESPACE_NOT_FOUND) return false;
      throw error;
    }
  }

  renameCollection(name, dropTarget = false) {
    return this._db.adminCommand({ renameCollection: this.getFullName(), to: `${this._db._name}.${name}`, dropTarget });
  }

  stats(options) {
    return this.runCommand('collStats', defined({ scale: isDocument(options) ? options.scale : options }));
  }
  dataSize() {
    return Number(this.stats().size);
  }
  storageSize() {
    return Number(this.stats().storageSize);
  }
  totalIndexSize() {
    return Number(this.stats().totalIndexSize);
  }
  totalSize() {
    return this.storageSize() + this.totalIndexSize();
  }
  validate(options) {
    return this.runCommand('validate', isDocument(options) ? options : defined({ full: options }));
  }
  exists() {
    return this._db.getCollectionInfos({ name: this._name })[0] ?? null;
  }
  isCapped() {
    return Boolean(this.exists()?.options.capped);
  }
  getName() {
    return this._name;
  }
  getFullName() {
    return `${this._db._name}.${this._name}`;
  }
  getDB() {
    return this._db;
  }
  getMongo() {
    return this._db.getMongo();
  }
  getCollection(name) {
    return this._db.getCollection(`${this._name}.${name}`);
  }
  help() {
    shell.listMethods(Collection);
  }
  toString() {
    return this.getFullName();
  }
  toJSON() {
    return this.getFullName();
  }
  toBSON() {
    refuse(`${this} is a collection, not a value`);
  }
  [shell.inspect]() {
    return this.getFullName();
  }
}

const EXPLAINABLE = `find findOne aggregate count countDocuments distinct update updateOne updateMany replaceOne remove
  deleteOne deleteMany findAndModify findOneAndUpdate findOneAndReplace findOneAndDelete`.split(/\s+/);

/**
 * Makes each unknown property of an instance the collection of that name, as in `db.orders` and `db.logs.old`.
 * The proxy is at the end of the prototype chain, so that methods are found without it.
 */
shell.namesCollections = (type) => {
  const get = (target, name, self) => {
    if (typeof name === 'symbol' || name in target || name[0] === '_' || name === 'then')
      return Reflect.get(target, name, self);
    shell.lastUnknown = name;
    return self.getCollection(name);
  };
  Object.setPrototypeOf(type.prototype, new Proxy({}, { get }));
};

shell.extend(Collection, shell.Writes);
shell.lacks(Collection, 'watch mapReduce reIndex convertToCapped createSearchIndex getPlanCache getShardDistribution');
shell.namesCollections(Collection);
shell.Collection = Collection;

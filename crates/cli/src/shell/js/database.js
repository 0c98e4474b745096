// A database, and the connection that `getMongo()` stands for.

const { Collection, Cursor, check, defined, isDocument, refuse } = shell;

class Database {
  #collections = new Map();

  constructor(name) {
    this._name = name;
  }

  runCommand(command) {
    if (command?.compact !== undefined) shell.closeUnnamed();
    return check(native.command(this._name, typeof command === 'string' ? { [command]: 1 } : command));
  }

  getCollection(name) {
    if (typeof name !== 'string' || name === '') refuse("a collection's name is a string that is not empty");
    if (!this.#collections.has(name)) this.#collections.set(name, new Collection(this, name));
    return this.#collections.get(name);
  }

  getCollectionInfos(filter = {}, options) {
    const rest = isDocument(options) ? options : defined({ nameOnly: options });
    return new Cursor(this, { listCollections: 1, filter, ...rest }).toArray();
  }

  getCollectionNames() {
    return this.getCollectionInfos({}, true)
      .map((info) => info.name)
      .sort();
  }
  createCollection(name, options) {
    return this.runCommand({ create: name, ...options });
  }
  createView(name, viewOn, pipeline) {
    return this.createCollection(name, { viewOn, pipeline });
  }
  aggregate(pipeline, options) {
    return new Cursor(this, { aggregate: 1, pipeline, cursor: {}, ...options })._start();
  }
  dropDatabase() {
    return { ...this.runCommand('dropDatabase'), dropped: this._name };
  }
  stats(options) {
    return this.runCommand({ dbStats: 1, ...(isDocument(options) ? options : defined({ scale: options })) });
  }
  adminCommand(command) {
    return mongo.getDB('admin').runCommand(command);
  }
  serverStatus(options) {
    return this.adminCommand({ serverStatus: 1, ...options });
  }
  serverBuildInfo() {
    return this.adminCommand('buildInfo');
  }
  version() {
    return this.serverBuildInfo().version;
  }
  getSiblingDB(name) {
    return mongo.getDB(name);
  }
  getMongo() {
    return mongo;
  }
  getName() {
    return this._name;
  }
  help() {
    shell.listMethods(Database);
  }
  toString() {
    return this._name;
  }
  toJSON() {
    return this._name;
  }
  toBSON() {
    refuse(`${this} is a database, not a value`);
  }
  [shell.inspect]() {
    return this._name;
  }
}

class Mongo {
  #databases = new Map();

  getDB(name) {
    if (typeof name !== 'string' || !/^[^/\\. "$\0]{1,63}$/.test(name)) {
      refuse(`${native.inspect(name, false)} is not a database name: 1 to 63 characters, and none of /\\. "$`);
    }
    if (!this.#databases.has(name)) this.#databases.set(name, new Database(name));
    return this.#databases.get(name);
  }

  getDBs() {
    return this.getDB('admin').runCommand('listDatabases');
  }
  getDBNames() {
    return this.getDBs().databases.map((database) => database.name);
  }
}

const mongo = new Mongo();

shell.lacks(
  Database,
  'watch auth createUser updateUser dropUser getUsers currentOp killOp setProfilingLevel fsyncLock',
);
shell.lacks(Mongo, 'watch startSession');
shell.namesCollections(Database);
Object.assign(shell, { Database, mongo });
globalThis.db = mongo.getDB('test');

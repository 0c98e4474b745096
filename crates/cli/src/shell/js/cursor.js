// Cursors. One runs its command when its first document is wanted, and then fetches a batch at a time.

const { defined, refuse } = shell;

/** Enough documents to hide the cost of a command, and few enough to stay in the processor's cache. */
const BATCH = 1000;

/** The cursors that the database holds open, each with its snapshot: a weak reference, and how to close it. */
const open = new Map();
let sweepAt = 100;

/** Closes the cursors that no script can reach any more, so that they hold back no space. */
shell.closeAbandoned = () => {
  for (const [reference, [db, kill]] of open) {
    const cursor = reference.deref();
    if (!cursor) db.runCommand(kill);
    if (!cursor || cursor.isClosed()) open.delete(reference);
  }
  sweepAt = 2 * open.size + 100;
};

class Cursor {
  #db;
  #id = null;
  #collection;
  #batch = [];
  #next = 0;
  #transforms = [];

  /** `_command` may change until the cursor starts. */
  constructor(db, command) {
    this.#db = db;
    this._command = command;
  }

  _set(options) {
    if (this.#id !== null) refuse(`the cursor has started, so it is too late to set ${Object.keys(options)}`);
    Object.assign(this._command, options);
    return this;
  }

  /** Starts the cursor now, so that a bad command fails where it was written. */
  _start() {
    this.hasNext();
    return this;
  }

  #fetch() {
    const batchSize = (this._command.cursor ?? this._command).batchSize || BATCH;
    const command = this.#id === null ? this._command : { getMore: this.#id, collection: this.#collection, batchSize };
    const { id, ns, firstBatch, nextBatch } = this.#db.runCommand(command).cursor;
    const isFirst = this.#id === null;
    this.#id = new Long(id);
    this.#collection = ns.slice(ns.indexOf('.') + 1);
    if (isFirst && !this.isClosed()) {
      if (open.size >= sweepAt) shell.closeAbandoned();
      open.set(new WeakRef(this), [this.#db, this.#kill()]);
    }
    this.#batch = firstBatch ?? nextBatch;
    this.#next = 0;
  }

  #kill() {
    return { killCursors: this.#collection, cursors: [this.#id] };
  }

  hasNext() {
    while (this.#next === this.#batch.length) {
      if (this.isClosed()) return false;
      this.#fetch();
    }
    return true;
  }

  next() {
    if (this.#next === this.#batch.length && !this.hasNext()) return null;
    let value = this.#batch[this.#next++];
    for (let index = 0; index < this.#transforms.length; index++) value = this.#transforms[index](value);
    return value;
  }

  tryNext() {
    return this.next();
  }

  *[Symbol.iterator]() {
    while (this.hasNext()) yield this.next();
  }

  /** Stops early if `visit` returns false. */
  forEach(visit) {
    while (this.#next < this.#batch.length || this.hasNext()) if (visit(this.next()) === false) break;
  }

  toArray() {
    const all = [];
    while (this.#next < this.#batch.length || this.hasNext()) all.push(this.next());
    return all;
  }

  itcount() {
    let count = 0;
    for (; this.hasNext(); this.#next = this.#batch.length) count += this.objsLeftInBatch();
    return count;
  }

  map(transform) {
    this.#transforms.push(transform);
    return this;
  }

  close() {
    if (this.#id !== null && !this.isClosed()) this.#db.runCommand(this.#kill());
    this.#id = new Long(0);
    this.#next = this.#batch.length;
  }

  rewind() {
    this.close();
    this.#id = null;
    return this;
  }

  batchSize(batchSize) {
    return this._set(this._command.cursor ? { cursor: { batchSize } } : { batchSize });
  }
  maxTimeMS(maxTimeMS) {
    return this._set({ maxTimeMS });
  }
  explain(verbosity) {
    return shell.explain(this.#db, this._command, verbosity);
  }
  isClosed() {
    return this.#id !== null && this.#id.isZero();
  }
  isExhausted() {
    return this.isClosed() && this.objsLeftInBatch() === 0;
  }
  objsLeftInBatch() {
    return this.#batch.length - this.#next;
  }
  pretty() {
    return this;
  }
  toBSON() {
    refuse('a cursor is not a value; call toArray() on it');
  }
  toJSON() {
    return this.toArray();
  }
  [shell.inspect]() {
    return this.toArray();
  }
}

class FindCursor extends Cursor {
  #db;

  constructor(db, command) {
    super(db, command);
    this.#db = db;
  }

  /** As in mongosh, `skip` and `limit` apply. */
  count() {
    const { find, filter, skip, limit, hint, maxTimeMS, collation } = this._command;
    const command = { count: find, query: filter, skip, limit: limit || undefined, hint, maxTimeMS, collation };
    return Number(this.#db.runCommand(defined(command)).n);
  }

  size() {
    return this.count();
  }
  sort(sort) {
    return this._set({ sort });
  }
  skip(skip) {
    return this._set({ skip });
  }
  limit(limit) {
    return this._set({ limit: limit < 0 ? -limit : limit });
  }
  hint(hint) {
    return this._set({ hint });
  }
  projection(projection) {
    return this._set({ projection });
  }
  project(projection) {
    return this._set({ projection });
  }
  comment(comment) {
    return this._set({ comment });
  }
  collation(collation) {
    return this._set({ collation });
  }
  min(min) {
    return this._set({ min });
  }
  max(max) {
    return this._set({ max });
  }
  allowDiskUse(allowDiskUse = true) {
    return this._set({ allowDiskUse });
  }
  noCursorTimeout() {
    return this._set({ noCursorTimeout: true });
  }
  returnKey(returnKey = true) {
    return this._set({ returnKey });
  }
  showRecordId() {
    return this._set({ showRecordId: true });
  }
  tailable() {
    return this._set({ tailable: true });
  }
  readConcern(level) {
    return this._set({ readConcern: { level } });
  }
  readPref() {
    return this;
  }
}

/** What `explain().find()` returns: it takes a cursor's options, and its value is the plan. */
class ExplainCursor extends FindCursor {
  #verbosity;

  constructor(db, command, verbosity) {
    super(db, command);
    this.#verbosity = verbosity;
  }

  finish() {
    return this.explain(this.#verbosity);
  }
  next() {
    return this.finish();
  }
  toBSON() {
    return this.finish();
  }
  [shell.inspect]() {
    return this.finish();
  }
}

shell.explain = (db, explain, verbosity) => {
  if (typeof verbosity !== 'string') verbosity = verbosity ? 'allPlansExecution' : 'queryPlanner';
  return db.runCommand({ explain, verbosity });
};

Object.assign(shell, { Cursor, FindCursor, ExplainCursor });

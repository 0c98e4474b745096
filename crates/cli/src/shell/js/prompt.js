// The globals and commands of the prompt, and the functions that engine.rs and terminal.rs call.

const { Collection, Cursor, Database, ExplainCursor, FindCursor, mongo, refuse } = shell;

const HELP = `\
use NAME                  Switch to a database
show dbs                  List the databases
show collections          List the collections of this one
db.NAME.find({ a: 1 })    Query a collection; \`it\` shows the next documents
db.help()                 List a database's methods
db.NAME.help()            List a collection's methods
print(), printjson()      Print values
load(FILE), sleep(MS)     Run a script; wait
exit                      Leave (or Ctrl-D). Tab completes, and Ctrl-C stops a statement`;

const OPERATORS = `$addFields $addToSet $all $and $avg $bit $bitsAllClear $bitsAllSet $bitsAnyClear $bitsAnySet
  $collStats $concat $cond $count $currentDate $each $elemMatch $eq $exists $expr $first $group $gt $gte $ifNull $in
  $inc $indexStats $last $limit $lookup $lt $lte $match $max $min $mod $mul $ne $nin $nor $not $or $pop $position
  $project $pull $pullAll $push $regex $rename $replaceRoot $sample $set $setOnInsert $size $skip $slice $sort
  $sortByCount $sum $type $unset $unwind`;
const OPTIONS = 'arrayFilters expireAfterSeconds partialFilterExpression returnDocument sparse unique upsert';

const settings = new Map([['displayBatchSize', 20]]);
const setting = (name) => (settings.has(name) ? name : refuse(`the only setting is ${[...settings.keys()]}`));
const rejections = new Map();
let lastValue;
let lastCursor;

/** A value whose text is not its JSON. */
class Listing {
  constructor(value, text) {
    Object.assign(this, { value, text });
  }
}

function toJson(value) {
  if (value instanceof Collection || value instanceof Database) value = String(value);
  if (!(value instanceof Cursor) || value instanceof ExplainCursor) return native.toJson(value, true);
  return `[${Array.from(value, (item) => native.toJson(item, true)).join(',')}]`;
}

const text = (value) =>
  typeof value === 'string'
    ? value
    : native.json && typeof value === 'object'
      ? toJson(value)
      : native.inspect(value, true);
const print = (...values) => native.print(values.map(text).join(' '));
const printjson = (value) => native.print(native.json ? toJson(value) : native.inspect(value, true));

/** Names come from stored data, and must not command the terminal. */
const plain = (name) => (/[\0-\x1f\x7f-\x9f]/.test(name) ? native.quote(name) : name);

function showPage(cursor) {
  const page = [];
  while (page.length < settings.get('displayBatchSize') && cursor.hasNext()) page.push(cursor.next());
  lastCursor = cursor;
  print(page);
  if (cursor.hasNext()) print('Type "it" for more');
}

/** Prints a statement's value. */
shell.show = (value) => {
  lastValue = value;
  if (value === undefined) return;
  if (native.json) native.print(toJson(value instanceof Listing ? value.value : value));
  else if (value instanceof Listing) value.text && print(value.text);
  else if (value instanceof Cursor && !(value instanceof ExplainCursor)) showPage(value);
  else
    print(
      typeof value === 'string'
        ? value.replace(/[\0-\b\v-\x1f\x7f-\x9f]/g, (control) => native.quote(control).slice(1, -1))
        : value,
    );
};

function use(name) {
  globalThis.db = mongo.getDB(name);
  return `switched to db ${name}`;
}

function size(bytes) {
  const power = Math.max(1, Math.floor(Math.log2(bytes) / 10));
  return `${(bytes / 1024 ** power).toFixed(2)} ${' KMGTP'[power]}iB`;
}

function show(topic) {
  if (topic === 'collections' || topic === 'tables') {
    const names = db.getCollectionNames();
    return new Listing(names, names.map(plain).join('\n'));
  }
  if (topic !== 'dbs' && topic !== 'databases') refuse('`show` takes `dbs` or `collections`');
  const { databases } = mongo.getDBs();
  const width = databases.reduce((most, { name }) => Math.max(most, name.length), 0);
  const line = ({ name, sizeOnDisk }) => `${plain(name).padEnd(width)}  ${size(Number(sizeOnDisk)).padStart(10)}`;
  return new Listing(databases, databases.map(line).join('\n'));
}

const exit = (status = 0) => native.exit(status & 255);
const commands = {
  use,
  show,
  it: () => (lastCursor?.hasNext() ? lastCursor : 'no cursor'),
  help: () => print(HELP),
  cls: () => native.print('\x1b[2J\x1b[H'),
  exit: () => exit(),
  quit: () => exit(),
};

shell.runShellCommand = (line) => {
  const [, name, argument] = /^(\w+)\s*(.*)$/.exec(line);
  return commands[name](argument.replace(/^(["'])(.*)\1$/, '$2'));
};

/** `compact` waits for open cursors, and the user may not know that `it` keeps one. */
shell.closeUnnamed = () => {
  lastCursor = lastValue = undefined;
  shell.closeAbandoned();
};

shell.databaseName = () => String(db);

shell.finishStatement = () => {
  shell.closeAbandoned();
  for (const reason of rejections.values()) throw reason;
};

/** An uncaught error's message, and the name and line of the input that raised it. */
shell.describe = (error, source) => {
  rejections.clear();
  lastValue = undefined;
  if (!(error instanceof Error)) return [native.inspect(error, false), undefined, undefined];
  let message = `${error.name}${error.codeName ? `[${error.codeName}]` : ''}: ${error.message}`;
  // A misspelt method is taken for the name of a collection, and QuickJS doesn't say what it tried to call.
  if (error.message === 'not a function' && source.includes(`.${shell.lastUnknown}(`)) {
    message = `TypeError: ${shell.lastUnknown} is not a function`;
  }
  if (error instanceof MongoBulkWriteError) {
    const counts = Object.entries(error.result).filter(([name, count]) => name.endsWith('Count') && count > 0);
    const kept = counts.map((count) => count.join(': ')).join(', ') || 'nothing';
    message += `\n${error.writeErrors.length} failed, the first at index ${error.index}. Kept: ${kept}`;
  }
  const place = /^ +at (?:[^(\n]* \()?(.*)@(\d+):(\d+)(?::\d+)?\)?$/m.exec(error.stack);
  return [message, place?.[1], place ? Number(place[2]) + Number(place[3]) - 1 : undefined];
};

function membersOf(value) {
  const names =
    value instanceof Database ? value.getCollectionNames().filter((name) => /^[a-z][\w.]*$/i.test(name)) : [];
  for (let holder = value; holder && holder !== Object.prototype; holder = Object.getPrototypeOf(holder)) {
    // The methods that only refuse are the ones that can't be redefined.
    const isOffered = (name) => holder === value || Object.getOwnPropertyDescriptor(holder, name).configurable;
    names.push(...Object.getOwnPropertyNames(Object(holder)).filter(isOffered));
  }
  return names.filter((name) => /^[a-z]/i.test(name) && !['constructor', 'toBSON', 'toJSON'].includes(name));
}

shell.listMethods = (type) =>
  print(
    membersOf(Object.create(type.prototype, { getCollectionNames: { value: () => [] } }))
      .sort()
      .join('\n'),
  );

/** The word before the cursor, and what it could become. Nothing that the user typed is run. */
shell.complete = (line) => {
  const [, path, typed] = /((?:[\w$]*\.)*)([\w$]*)$/.exec(line.slice(-500));
  const before = line.slice(0, line.length - path.length - typed.length);
  let names;
  if (/^\s*use\s+$/.test(before)) names = mongo.getDBNames().map(plain);
  else if (/^\s*show\s+$/.test(before)) names = ['collections', 'dbs'];
  else if (path.startsWith('.'))
    names = membersOf(/getCollection\([^()]*\)$/.test(before) ? db.getCollection('any') : new FindCursor());
  else if (path)
    names = membersOf(
      path
        .slice(0, -1)
        .split('.')
        .reduce((value, name) => value?.[name], globalThis),
    );
  else if (typed)
    names = [...membersOf(globalThis), ...Object.keys(commands), ...`${OPERATORS} ${OPTIONS}`.split(/\s+/)];
  return [typed, [...new Set(names)].filter((name) => name.startsWith(typed)).sort()];
};

Object.defineProperties(globalThis, {
  [native.rejectionHook]: {
    value: (promise, reason, isHandled) => (isHandled ? rejections.delete(promise) : rejections.set(promise, reason)),
  },
  __lastValue: {
    value() {
      if (lastValue === undefined) refuse('this line begins with `.`, but the statement before it left no value');
      return lastValue instanceof Cursor ? lastValue.rewind() : lastValue;
    },
  },
});

const timers = new Map();
Error.stackTraceLimit = 30;

Object.assign(globalThis, {
  use,
  print,
  printjson,
  printjsononeline: (value) => print(shell.oneLine(value)),
  tojson: (value) => native.inspect(value, false),
  console: {
    ...Object.fromEntries(['log', 'info', 'warn', 'error', 'debug'].map((name) => [name, print])),
    dir: printjson,
    time: (label = 'default') => void timers.set(label, performance.now()),
    timeEnd: (label = 'default') => print(`${label}: ${(performance.now() - timers.get(label)).toFixed(3)}ms`),
  },
  config: { get: (name) => settings.get(setting(name)), set: (name, value) => void settings.set(setting(name), value) },
  sleep: (millis) => native.sleep(Number(millis)),
  load: (path) => (native.load(String(path)), true),
  bsonsize: (document) => native.size(document),
  version: () => native.version,
  help: commands.help,
  exit,
  quit: exit,
});

// Errors under mongosh's names, and the checks that the methods share.

class MongoServerError extends Error {
  constructor(reply) {
    super(reply.errmsg);
    Object.assign(this, reply);
  }
}

class MongoBulkWriteError extends MongoServerError {
  constructor(writeErrors, result) {
    super(writeErrors[0]);
    Object.assign(this, { writeErrors, result });
  }
}

class MongoInvalidArgumentError extends Error {}

for (const type of [MongoServerError, MongoBulkWriteError, MongoInvalidArgumentError]) {
  Object.defineProperty(type.prototype, 'name', { value: type.name, writable: true });
  globalThis[type.name] = type;
}

shell.refuse = (message) => {
  throw new MongoInvalidArgumentError(message);
};

/** Gives a successful reply back, and throws any other. */
shell.check = (reply) => {
  if (!reply.ok) throw new MongoServerError(reply);
  return reply;
};

shell.isDocument = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

/** Gives `value` back if it is a document. A forgotten filter must not come to mean every document. */
shell.document = (value, what) => (shell.isDocument(value) ? value : shell.refuse(`${what} must be a document`));

/** Drops the fields that are undefined, which would otherwise be sent as null. */
shell.defined = (fields) => {
  const kept = {};
  for (const name in fields) if (fields[name] !== undefined) kept[name] = fields[name];
  return kept;
};

/** Adds methods that say by name what ebbdb lacks. */
shell.lacks = (type, names) => {
  for (const name of names.split(' ')) {
    Object.defineProperty(type.prototype, name, {
      value: () => shell.refuse(`the ebbdb shell does not support ${name}()`),
    });
  }
};

/** Adds the methods of `extension` to `type`. */
shell.extend = (type, extension) => {
  const { constructor, ...methods } = Object.getOwnPropertyDescriptors(extension.prototype);
  Object.defineProperties(type.prototype, methods);
};

// BSON's types, under mongosh's names.
//
// ObjectId, Long and Date are common, so Rust reads and makes them directly. Each of the others gives its
// canonical Extended JSON from `toExtendedJSON`, which Rust encodes, and has a function in `makers`.

const inspect = Symbol('inspect');
const doubles = Symbol('doubles');
const order = Symbol('order');
const { quote } = native;
const show = (value) => native.inspect(value, false).replace(/\n */g, ' ');

/** Makes a class global, and callable with or without `new`. */
function publish(type, ...aliases) {
  const callable = new Proxy(type, { apply: (_, __, parameters) => new type(...parameters) });
  for (const name of [type.name, ...aliases]) globalThis[name] = callable;
}

class BSONValue {
  get _bsontype() { return this.constructor.name; }
  toJSON() { return this.toExtendedJSON(); }
  toString() { return this[inspect](); }
  equals(other) { return other instanceof BSONValue && this[inspect]() === other[inspect](); }
}

class ObjectId extends BSONValue {
  constructor(id) {
    super();
    if (id === undefined || id === null) this.value = native.newObjectId();
    else if (typeof id === 'number') this.value = hexSeconds(id) + native.newObjectId().slice(8);
    else if (ObjectId.isValid(id)) this.value = String(id).toLowerCase();
    else throw new TypeError(`an ObjectId is 24 hexadecimal digits, not ${show(id)}`);
  }
  static isValid(id) { return id instanceof ObjectId || (typeof id === 'string' && /^[0-9a-f]{24}$/i.test(id)); }
  static createFromHexString(hex) { return new ObjectId(String(hex)); }
  static createFromTime(seconds) { return new ObjectId(hexSeconds(seconds).padEnd(24, '0')); }
  static fromDate(date) { return ObjectId.createFromTime(date / 1000); }
  get str() { return this.value; }
  getTimestamp() { return new Date(parseInt(this.value.slice(0, 8), 16) * 1000); }
  equals(other) { return ObjectId.isValid(other) && this.value === String(other).toLowerCase(); }
  toHexString() { return this.value; }
  toString() { return this.value; }
  toJSON() { return this.value; }
  toExtendedJSON() { return { $oid: this.value }; }
  [inspect]() { return `ObjectId('${this.value}')`; }
}

const hexSeconds = (seconds) => (seconds >>> 0).toString(16).padStart(8, '0');

/** A number of a stated type. In arithmetic it acts as a JavaScript number. */
class Numeric extends BSONValue {
  valueOf() { return Number(this.value); }
  toNumber() { return Number(this.value); }
  toString(radix) { return this.value.toString(radix); }
  toJSON() { return this.valueOf(); }
}

class Long extends Numeric {
  constructor(value = 0, high) {
    super();
    if (typeof high === 'number') this.value = (BigInt(high | 0) << 32n) | BigInt(value >>> 0);
    else if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
      throw new RangeError(`${value} has lost digits as a JavaScript number; give the Long a string`);
    } else this.value = BigInt(typeof value === 'number' ? Math.trunc(value) : String(value));
    if (BigInt.asIntN(64, this.value) !== this.value) throw new RangeError(`${value} does not fit in a Long`);
  }
  static fromNumber(value) { return new Long(value); }
  static fromString(value) { return new Long(value); }
  static fromBigInt(value) { return new Long(value); }
  static fromBits(low, high) { return new Long(low, high); }
  get low() { return Number(BigInt.asIntN(32, this.value)); }
  get high() { return Number(this.value >> 32n); }
  add(other) { return new Long(this.value + new Long(other).value); }
  subtract(other) { return new Long(this.value - new Long(other).value); }
  multiply(other) { return new Long(this.value * new Long(other).value); }
  divide(other) { return new Long(this.value / new Long(other).value); }
  compare(other) { return Math.sign(Number(this.value - new Long(other).value)); }
  equals(other) { return this.compare(other) === 0; }
  lessThan(other) { return this.compare(other) < 0; }
  greaterThan(other) { return this.compare(other) > 0; }
  isZero() { return this.value === 0n; }
  toInt() { return this.low; }
  toBigInt() { return this.value; }
  toJSON() { return Number.isSafeInteger(this.valueOf()) ? this.valueOf() : this.toString(); }
  toExtendedJSON() { return { $numberLong: this.toString() }; }
  [inspect]() { return `Long('${this.value}')`; }
}

class Int32 extends Numeric {
  constructor(value = 0) {
    super();
    this.value = Number(value) | 0;
    if (this.value !== Math.trunc(value)) throw new RangeError(`${show(value)} does not fit in an Int32`);
  }
  toExtendedJSON() { return { $numberInt: this.toString() }; }
  [inspect]() { return `Int32(${this.value})`; }
}

class Double extends Numeric {
  constructor(value = 0) {
    super();
    this.value = Number(value);
  }
  toExtendedJSON() { return { $numberDouble: show(this.value) }; }
  [inspect]() { return `Double(${show(this.value)})`; }
}

class Decimal128 extends BSONValue {
  constructor(value = '0') {
    super();
    this.value = native.parseDecimal(String(value));
  }
  static fromString(value) { return new Decimal128(value); }
  toString() { return this.value; }
  toExtendedJSON() { return { $numberDecimal: this.value }; }
  [inspect]() { return `Decimal128('${this.value}')`; }
}

class Binary extends BSONValue {
  constructor(bytes = [], subtype = 0) {
    super();
    if (typeof bytes !== 'object') throw new TypeError('Binary takes bytes; for base64, use BinData(subtype, text)');
    if (subtype !== (subtype & 255)) throw new RangeError('a binary subtype is a number from 0 to 255');
    this.buffer = new Uint8Array(bytes);
    this.sub_type = subtype;
  }
  static createFromBase64(text, subtype) { return new Binary(Uint8Array.fromBase64(text), subtype); }
  static createFromHexString(text, subtype) { return new Binary(Uint8Array.fromHex(text), subtype); }
  length() { return this.buffer.length; }
  subtype() { return this.sub_type; }
  base64() { return this.buffer.toBase64(); }
  hex() { return this.buffer.toHex(); }
  toString(encoding) { return encoding === 'hex' ? this.hex() : this.base64(); }
  toJSON() { return this.toString(); }
  toExtendedJSON() { return { $binary: { base64: this.base64(), subType: this.sub_type.toString(16) } }; }
  [inspect]() { return `Binary.createFromBase64('${this.base64()}', ${this.sub_type})`; }
}

class UUID extends Binary {
  constructor(id = native.newUuid()) {
    const hex = String(id).replaceAll('-', '');
    if (!/^[0-9a-f]{32}$/i.test(hex)) throw new TypeError(`a UUID is 32 hexadecimal digits, not ${show(id)}`);
    super(Uint8Array.fromHex(hex), 4);
  }
  toHexString() { return this.hex().replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'); }
  toString(encoding) { return encoding ? super.toString(encoding) : this.toHexString(); }
  [inspect]() { return `UUID('${this}')`; }
}

class Timestamp extends BSONValue {
  constructor(t = 0, i = 0) {
    super();
    if (typeof t === 'object') ({ t, i } = t);
    if (t !== t >>> 0 || i !== i >>> 0) throw new RangeError('a Timestamp is two unsigned 32-bit integers');
    Object.assign(this, { t, i });
  }
  getHighBits() { return this.t; }
  getLowBits() { return this.i; }
  toExtendedJSON() { return { $timestamp: { t: this.t, i: this.i } }; }
  [inspect]() { return `Timestamp({ t: ${this.t}, i: ${this.i} })`; }
}

class BSONRegExp extends BSONValue {
  constructor(pattern, options = '') {
    super();
    Object.assign(this, { pattern, options });
  }
  toExtendedJSON() { return { $regularExpression: { pattern: this.pattern, options: this.options } }; }
  [inspect]() { return `BSONRegExp(${quote(this.pattern)}, ${quote(this.options)})`; }
}

class Code extends BSONValue {
  constructor(code, scope) {
    super();
    Object.assign(this, { code: String(code), scope });
  }
  toExtendedJSON() { return this.scope ? { $code: this.code, $scope: this.scope } : { $code: this.code }; }
  [inspect]() { return `Code(${quote(this.code)}${this.scope ? `, ${show(this.scope)}` : ''})`; }
}

class BSONSymbol extends BSONValue {
  constructor(value) {
    super();
    this.value = String(value);
  }
  toString() { return this.value; }
  toExtendedJSON() { return { $symbol: this.value }; }
  [inspect]() { return `BSONSymbol(${quote(this.value)})`; }
}

class MinKey extends BSONValue {
  toExtendedJSON() { return { $minKey: 1 }; }
  [inspect]() { return 'MinKey()'; }
}

class MaxKey extends BSONValue {
  toExtendedJSON() { return { $maxKey: 1 }; }
  [inspect]() { return 'MaxKey()'; }
}

/** A stored value that JavaScript has no form for. It can be shown and written back. */
class Opaque extends BSONValue {
  constructor(wrapper) {
    super();
    this.wrapper = wrapper;
  }
  toExtendedJSON() { return this.wrapper; }
  [inspect]() { return `EJSON.deserialize(${native.toJson(this, false)})`; }
}

[ObjectId, Binary, UUID, Timestamp, BSONRegExp, Code, BSONSymbol, MinKey, MaxKey, Double].forEach((type) => publish(type));
publish(Long, 'NumberLong');
publish(Int32, 'NumberInt');
publish(Decimal128, 'NumberDecimal');

// Plain functions, since people write `new` before these too.
Object.assign(globalThis, {
  ISODate: function (date = Date.now()) { return new Date(typeof date === 'string' ? native.parseDate(date) : +date); },
  BinData: function (subtype, base64) { return makers.binary(base64, subtype); },
  HexData: function (subtype, hex) { return Binary.createFromHexString(hex, subtype); },
  MD5: function (hex) { return Binary.createFromHexString(hex, 5); },
  DBRef: function ($ref, $id, $db) { return $db === undefined ? { $ref, $id } : { $ref, $id, $db }; },
});

/** The names of an object that was read with `names`: those first, in their order, then any that were added. */
const inOrder = (names) => (object) => [...new Set(names.filter((name) => Object.hasOwn(object, name)).concat(Object.keys(object)))];

const makers = {
  farDate: (millis) => new Opaque({ $date: new Long(millis) }),
  decimal: (value) => ({ __proto__: Decimal128.prototype, value }),
  binary(base64, sub_type) {
    const binary = Binary.createFromBase64(base64, sub_type);
    return sub_type === 4 && binary.length() === 16 ? Object.setPrototypeOf(binary, UUID.prototype) : binary;
  },
  timestamp: (t, i) => new Timestamp(t, i),
  regex(pattern, options) {
    try {
      const regex = new RegExp(pattern, options);
      if (regex.source === pattern && storedFlags(regex) === options) return regex;
    } catch {
      // JavaScript lacks some of the syntax and options that a stored pattern may have.
    }
    return new BSONRegExp(pattern, options);
  },
  code: (code, scope) => new Code(code, scope),
  symbol: (value) => new BSONSymbol(value),
  pointer: ($ref, $oid) => new Opaque({ $dbPointer: { $ref, $id: new ObjectId($oid) } }),
  undefined: () => new Opaque({ $undefined: true }),
  minKey: () => new MinKey(),
  maxKey: () => new MaxKey(),
  order: inOrder,
};

const storedFlags = (regex) => regex.flags.replace(/[^imsu]/g, '');

function fromMap(map) {
  const object = Object.fromEntries(map);
  object[order] = inOrder([...map.keys()].map(String));
  return object;
}

/** How Rust is to store a value that it doesn't know: as another `value`, as a type `wrapper`, or as its `fields`. */
function lower(value) {
  if (value instanceof BSONValue) return ['wrapper', value.toExtendedJSON()];
  if (typeof value === 'bigint') return ['value', new Long(value)];
  if (value === globalThis.MinKey || value === globalThis.MaxKey) return ['value', value()];
  if (typeof value === 'function') return ['value', new Code(value)];
  if (value instanceof RegExp) return ['value', new BSONRegExp(value.source, storedFlags(value))];
  if (value instanceof Date) return ['value', new Date(+value)];
  if (value instanceof Map) return ['value', fromMap(value)];
  if (value instanceof Set || Array.isArray(value)) return ['value', [...value]];
  if (value instanceof Uint8Array) return ['value', new Binary(value)];
  if (value instanceof Number || value instanceof String || value instanceof Boolean) return ['value', value.valueOf()];
  if (value instanceof Error) return ['value', { name: value.name, message: value.message, ...value }];
  if (typeof value === 'symbol' || value instanceof Promise) throw new TypeError(`${show(value)} has no BSON form`);
  return typeof value.toBSON === 'function' ? ['value', value.toBSON()] : ['fields', value];
}

for (const [type, method] of [
  [Date, function () { return isNaN(this) ? 'Invalid Date' : `ISODate('${this.toISOString()}')`; }],
  [RegExp, RegExp.prototype.toString],
  [Function, function () { return this.name ? `[Function: ${this.name}]` : '[Function (anonymous)]'; }],
  [Error, Error.prototype.toString],
  [Promise, () => 'Promise'],
  [Map, function () { return fromMap(this); }],
  [Set, function () { return [...this]; }],
]) {
  Object.defineProperty(type.prototype, inspect, { value: method });
}

/** `EJSON.stringify(value, options)` and `EJSON.stringify(value, replacer, space, options)` are both in use. */
function stringify(value, ...rest) {
  const options = rest.find((item) => item?.relaxed !== undefined);
  const [replacer, space] = rest.map((item) => (item === options ? undefined : item));
  const text = native.toJson(value, options?.relaxed !== false);
  if (!replacer && !space) return text;
  // Long integers would lose digits on the way through a JavaScript number.
  const exact = (_, item, context) => (typeof item === 'number' && Math.abs(item) > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(context.source) : item);
  return JSON.stringify(JSON.parse(text, exact), replacer, space);
}

globalThis.EJSON = {
  stringify,
  parse: (text) => native.fromJson(text),
  serialize: (value, options) => JSON.parse(stringify(value, options?.relaxed === false ? options : undefined)),
  deserialize: (value) => native.fromJson(native.toJson(value, false)),
};

shell.inspect = inspect;
shell.types = {
  plain: Object.prototype,
  objectId: ObjectId.prototype,
  long: Long.prototype,
  date: Date.prototype,
  newDate: Date,
  getTime: Date.prototype.getTime,
  makers,
  lower,
  doubles,
  order,
  inspect,
};

// BSON's types, under mongosh's names.
//
// ObjectId, Long and Date are common, so Rust reads and makes them directly. Each of the others gives its
// canonical Extended JSON from `toExtendedJSON`, which Rust encodes, and has a maker in conversion.js.

const inspect = Symbol('inspect');
const { quote } = native;
const show = (value) => native.inspect(value, false).replace(/\n */g, ' ');

/** Makes a class global, and callable with or without `new`. */
function publish(type, ...aliases) {
  const callable = new Proxy(type, { apply: (_, __, parameters) => new type(...parameters) });
  for (const name of [type.name, ...aliases]) globalThis[name] = callable;
}

class BSONValue {
  get _bsontype() {
    return this.constructor.name;
  }
  toJSON() {
    return this.toExtendedJSON();
  }
  toString() {
    return this[inspect]();
  }
  equals(other) {
    return other instanceof BSONValue && this[inspect]() === other[inspect]();
  }
}

class ObjectId extends BSONValue {
  constructor(id) {
    super();
    if (id === undefined || id === null) this.value = native.newObjectId();
    else if (typeof id === 'number') this.value = hexSeconds(id) + native.newObjectId().slice(8);
    else if (ObjectId.isValid(id)) this.value = String(id).toLowerCase();
    else throw new TypeError(`an ObjectId is 24 hexadecimal digits, not ${show(id)}`);
  }
  static isValid(id) {
    return id instanceof ObjectId || (typeof id === 'string' && /^[0-9a-f]{24}$/i.test(id));
  }
  static createFromHexString(hex) {
    return new ObjectId(String(hex));
  }
  static createFromTime(seconds) {
    return new ObjectId(hexSeconds(seconds).padEnd(24, '0'));
  }
  static fromDate(date) {
    return ObjectId.createFromTime(date / 1000);
  }
  get str() {
    return this.value;
  }
  getTimestamp() {
    return new Date(parseInt(this.value.slice(0, 8), 16) * 1000);
  }
  equals(other) {
    return ObjectId.isValid(other) && this.value === String(other).toLowerCase();
  }
  toHexString() {
    return this.value;
  }
  toString() {
    return this.value;
  }
  toJSON() {
    return this.value;
  }
  toExtendedJSON() {
    return { $oid: this.value };
  }
  [inspect]() {
    return `ObjectId('${this.value}')`;
  }
}

const hexSeconds = (seconds) => (seconds >>> 0).toString(16).padStart(8, '0');

/** A number of a stated type. In arithmetic it acts as a JavaScript number. */
class Numeric extends BSONValue {
  valueOf() {
    return Number(this.value);
  }
  toNumber() {
    return Number(this.value);
  }
  toString(radix) {
    return this.value.toString(radix);
  }
  toJSON() {
    return this.valueOf();
  }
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
  static fromNumber(value) {
    return new Long(value);
  }
  static fromString(value) {
    return new Long(value);
  }
  static fromBigInt(value) {
    return new Long(value);
  }
  static fromBits(low, high) {
    return new Long(low, high);
  }
  get low() {
    return Number(BigInt.asIntN(32, this.value));
  }
  get high() {
    return Number(this.value >> 32n);
  }
  add(other) {
    return new Long(this.value + new Long(other).value);
  }
  subtract(other) {
    return new Long(this.value - new Long(other).value);
  }
  multiply(other) {
    return new Long(this.value * new Long(other).value);
  }
  divide(other) {
    return new Long(this.value / new Long(other).value);
  }
  compare(other) {
    return Math.sign(Number(this.value - new Long(other).value));
  }
  equals(other) {
    return this.compare(other) === 0;
  }
  lessThan(other) {
    return this.compare(other) < 0;
  }
  greaterThan(other) {
    return this.compare(other) > 0;
  }
  isZero() {
    return this.value === 0n;
  }
  toInt() {
    return this.low;
  }
  toBigInt() {
    return this.value;
  }
  toJSON() {
    return Number.isSafeInteger(this.valueOf()) ? this.valueOf() : this.toString();
  }
  toExtendedJSON() {
    return { $numberLong: this.toString() };
  }
  [inspect]() {
    return `Long('${this.value}')`;
  }
}

class Int32 extends Numeric {
  constructor(value = 0) {
    super();
    this.value = Number(value) | 0;
    if (this.value !== Math.trunc(value)) throw new RangeError(`${show(value)} does not fit in an Int32`);
  }
  toExtendedJSON() {
    return { $numberInt: this.toString() };
  }
  [inspect]() {
    return `Int32(${this.value})`;
  }
}

class Double extends Numeric {
  constructor(value = 0) {
    super();
    this.value = Number(value);
  }
  toExtendedJSON() {
    return { $numberDouble: show(this.value) };
  }
  [inspect]() {
    return `Double(${show(this.value)})`;
  }
}

class Decimal128 extends BSONValue {
  constructor(value = '0') {
    super();
    this.value = native.parseDecimal(String(value));
  }
  static fromString(value) {
    return new Decimal128(value);
  }
  toString() {
    return this.value;
  }
  toExtendedJSON() {
    return { $numberDecimal: this.value };
  }
  [inspect]() {
    return `Decimal128('${this.value}')`;
  }
}

class Binary extends BSONValue {
  constructor(bytes = [], subtype = 0) {
    super();
    if (typeof bytes !== 'object') throw new TypeError('Binary takes bytes; for base64, use BinData(subtype, text)');
    if (subtype !== (subtype & 255)) throw new RangeError('a binary subtype is a number from 0 to 255');
    this.buffer = new Uint8Array(bytes);
    this.sub_type = subtype;
  }
  static createFromBase64(text, subtype) {
    return new Binary(Uint8Array.fromBase64(text), subtype);
  }
  static createFromHexString(text, subtype) {
    return new Binary(Uint8Array.fromHex(text), subtype);
  }
  length() {
    return this.buffer.length;
  }
  subtype() {
    return this.sub_type;
  }
  base64() {
    return this.buffer.toBase64();
  }
  hex() {
    return this.buffer.toHex();
  }
  toString(encoding) {
    return encoding === 'hex' ? this.hex() : this.base64();
  }
  toJSON() {
    return this.toString();
  }
  toExtendedJSON() {
    return { $binary: { base64: this.base64(), subType: this.sub_type.toString(16) } };
  }
  [inspect]() {
    return `Binary.createFromBase64('${this.base64()}', ${this.sub_type})`;
  }
}

class UUID extends Binary {
  constructor(id = native.newUuid()) {
    const hex = String(id).replaceAll('-', '');
    if (!/^[0-9a-f]{32}$/i.test(hex)) throw new TypeError(`a UUID is 32 hexadecimal digits, not ${show(id)}`);
    super(Uint8Array.fromHex(hex), 4);
  }
  toHexString() {
    return this.hex().replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  }
  toString(encoding) {
    return encoding ? super.toString(encoding) : this.toHexString();
  }
  [inspect]() {
    return `UUID('${this}')`;
  }
}

class Timestamp extends BSONValue {
  constructor(t = 0, i = 0) {
    super();
    if (typeof t === 'object') ({ t, i } = t);
    if (t !== t >>> 0 || i !== i >>> 0) throw new RangeError('a Timestamp is two unsigned 32-bit integers');
    Object.assign(this, { t, i });
  }
  getHighBits() {
    return this.t;
  }
  getLowBits() {
    return this.i;
  }
  toExtendedJSON() {
    return { $timestamp: { t: this.t, i: this.i } };
  }
  [inspect]() {
    return `Timestamp({ t: ${this.t}, i: ${this.i} })`;
  }
}

class BSONRegExp extends BSONValue {
  constructor(pattern, options = '') {
    super();
    Object.assign(this, { pattern, options });
  }
  toExtendedJSON() {
    return { $regularExpression: { pattern: this.pattern, options: this.options } };
  }
  [inspect]() {
    return `BSONRegExp(${quote(this.pattern)}, ${quote(this.options)})`;
  }
}

class Code extends BSONValue {
  constructor(code, scope) {
    super();
    Object.assign(this, { code: String(code), scope });
  }
  toExtendedJSON() {
    return this.scope ? { $code: this.code, $scope: this.scope } : { $code: this.code };
  }
  [inspect]() {
    return `Code(${quote(this.code)}${this.scope ? `, ${show(this.scope)}` : ''})`;
  }
}

class BSONSymbol extends BSONValue {
  constructor(value) {
    super();
    this.value = String(value);
  }
  toString() {
    return this.value;
  }
  toExtendedJSON() {
    return { $symbol: this.value };
  }
  [inspect]() {
    return `BSONSymbol(${quote(this.value)})`;
  }
}

class MinKey extends BSONValue {
  toExtendedJSON() {
    return { $minKey: 1 };
  }
  [inspect]() {
    return 'MinKey()';
  }
}

class MaxKey extends BSONValue {
  toExtendedJSON() {
    return { $maxKey: 1 };
  }
  [inspect]() {
    return 'MaxKey()';
  }
}

/** A stored value that JavaScript has no form for. It can be shown and written back. */
class Opaque extends BSONValue {
  constructor(wrapper) {
    super();
    this.wrapper = wrapper;
  }
  toExtendedJSON() {
    return this.wrapper;
  }
  [inspect]() {
    return `EJSON.deserialize(${native.toJson(this, false)})`;
  }
}

[ObjectId, Binary, UUID, Timestamp, BSONRegExp, Code, BSONSymbol, MinKey, MaxKey, Double].forEach((type) =>
  publish(type),
);
publish(Long, 'NumberLong');
publish(Int32, 'NumberInt');
publish(Decimal128, 'NumberDecimal');

// Plain functions, since people write `new` before these too.
Object.assign(globalThis, {
  ISODate: function (date = Date.now()) {
    return new Date(typeof date === 'string' ? native.parseDate(date) : +date);
  },
  BinData: function (subtype, base64) {
    return Binary.createFromBase64(base64, subtype);
  },
  HexData: function (subtype, hex) {
    return Binary.createFromHexString(hex, subtype);
  },
  MD5: function (hex) {
    return Binary.createFromHexString(hex, 5);
  },
  DBRef: function ($ref, $id, $db) {
    return $db === undefined ? { $ref, $id } : { $ref, $id, $db };
  },
});

Object.assign(shell, { BSONValue, Opaque, inspect, oneLine: show });

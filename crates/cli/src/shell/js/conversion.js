// What Rust needs to convert values to and from BSON (see types.rs), and EJSON.

const { BSONValue, Opaque, inspect, oneLine: show } = shell;
// Taken now, since a script may reuse these names.
const { ObjectId, Long, Decimal128, Binary, UUID, Timestamp, BSONRegExp, Code, BSONSymbol, MinKey, MaxKey } =
  globalThis;
const doubles = Symbol('doubles');
const order = Symbol('order');

/** The names of an object that was read with `names`: those first, in their order, then any that were added. */
const inOrder = (names) => (object) => [
  ...new Set(names.filter((name) => Object.hasOwn(object, name)).concat(Object.keys(object))),
];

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
  if (value === MinKey || value === MaxKey) return ['value', value()];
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
  [
    Date,
    function () {
      return isNaN(this) ? 'Invalid Date' : `ISODate('${this.toISOString()}')`;
    },
  ],
  [RegExp, RegExp.prototype.toString],
  [
    Function,
    function () {
      return this.name ? `[Function: ${this.name}]` : '[Function (anonymous)]';
    },
  ],
  [Error, Error.prototype.toString],
  [Promise, () => 'Promise'],
  [
    Map,
    function () {
      return fromMap(this);
    },
  ],
  [
    Set,
    function () {
      return [...this];
    },
  ],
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
  const exact = (_, item, context) =>
    typeof item === 'number' && Math.abs(item) > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(context.source) : item;
  return JSON.stringify(JSON.parse(text, exact), replacer, space);
}

globalThis.EJSON = {
  stringify,
  parse: (text) => native.fromJson(text),
  serialize: (value, options) => JSON.parse(stringify(value, options?.relaxed === false ? options : undefined)),
  deserialize: (value) => native.fromJson(native.toJson(value, false)),
};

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

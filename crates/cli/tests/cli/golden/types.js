// Every BSON type is stored as it was written, and is the same after a trip through JavaScript.
use types
void db.c.insertOne({
  _id: ObjectId("0123456789abcdef01234567"),
  numbers: [1, 1.5, 2 ** 31, -0, NaN, Double(5), NumberInt("7"), NumberLong("9007199254740993"), 8n, NumberDecimal("1.10")],
  whole: Double(2),
  dates: [ISODate("2031-03-09 10:00"), new Date(-1), EJSON.parse('{"$date": {"$numberLong": "9000000000000000000"}}')],
  bytes: [BinData(2, "AQI="), UUID("73ffd264-44b3-4c69-90e8-e7d1dfc035d4"), new Uint8Array([255])],
  patterns: [/a.b/gi, BSONRegExp("a/b # c", "x")],
  rare: [Timestamp(4e9, 2), MinKey, new MaxKey(), Code("x", { y: Double(1) }), BSONSymbol("s"), DBRef("c", 1), undefined],
  old: EJSON.parse('[{"$undefined": true}, {"$dbPointer": {"$ref": "c", "$id": {"$oid": "0123456789abcdef01234567"}}}]'),
  names: new Map([["b", 1], ["2", 2], ["__proto__", { x: 3 }]]),
  text: "é😀\0\x1b[0m it's",
})
const read = db.c.findOne()
read
void db.copy.insertOne({ ...read })
EJSON.stringify(db.copy.findOne(), { relaxed: false }) === EJSON.stringify(read, { relaxed: false })
EJSON.stringify(db.copy.findOne(), { relaxed: false })
db.copy.countDocuments({ whole: { $type: "double" }, "numbers.5": { $type: "double" }, "old.0": { $type: "undefined" } })
read.whole === 2
read._id.getTimestamp()
read.numbers[7].add(1)
EJSON.stringify({ n: read.numbers[7], at: new Date(0) }, null, 1)

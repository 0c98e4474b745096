// Each mistake gets a message that names it, stores nothing, and leaves the next statement to run.
const cyclic = { list: [] }; void cyclic.list.push(cyclic)
cyclic
db.c.insertMany([{ fine: 1 }, cyclic])
const nested = (depth) => { let value = {}; while (--depth) value = { a: value }; return value }
db.c.insertOne(nested(100000))
try { db.c.insertOne(nested(181)) } catch (error) { error.name }
try { db.c.insertOne({ text: "x".repeat(16 * 1024 * 1024) }) } catch (error) { error.name }
db.c.insertOne({ at: new Date("never") })
db.c.insertOne({ text: "\ud800" })
db.c.insertOne({ "a\0": 1 })
db.c.insertOne({ found: db.c.find() })
db.c.insertMany([1])
db.c.countDocuments()
void db.c.insertOne(nested(180))
db.c.deleteMany()
db.c.deleteMany({ a: undefined, b: 1 })
db.c.updateOne({}, { a: 1 })
db.c.createIndex({ a: 1 }, {}, { unique: true })
db.c.fnid({})
db.c.watch()
NumberLong(2 ** 60)
NumberInt(2 ** 31)
ISODate("01/02/2031")
ObjectId("12")
db.c.find({ a: 1 )
print("no closing quote)
db.c.find({ a: 1 }
function recurse() { recurse() }
recurse()
[1].forEach(n => {
  throw new Error("on its own line")
})
void (async () => { throw new Error("nobody awaits this") })()
await Promise.resolve("awaited")
show nothing
db.c.countDocuments()

// Each method once. MongoDB and mongosh give the same values.
use methods
db.c.insertOne({ _id: 1, a: 1, tags: ["x", "y"] })
db.c.insertMany([{ _id: 2, a: 2 }, { _id: 3, a: 3 }])
db.c.insert({ _id: 4, a: 3 })
db.c.updateOne({ _id: 5 }, { $set: { a: 5 } }, { upsert: true })
db.c.updateMany({ a: 3 }, [{ $set: { b: { $add: ["$a", 1] } } }])
db.c.updateOne({ _id: 1 }, { $set: { "tags.$[t]": "z" } }, { arrayFilters: [{ t: "y" }] })
db.c.replaceOne({ _id: 2 }, { a: 20 })
db.c.update({ a: 3 }, { $inc: { b: 1 } }, { multi: true })
db.c.findOneAndUpdate({ a: 3 }, { $inc: { a: 1 } }, { sort: { _id: -1 }, returnDocument: "after", projection: { a: 1 } })
db.c.findOneAndReplace({ _id: 5 }, { a: 50 })
db.c.findAndModify({ query: { _id: 6 }, update: { $set: { a: 6 } }, upsert: true, new: true })
db.c.findOneAndDelete({ _id: 6 })
db.c.findOne({ _id: 6 })
db.c.bulkWrite([
  { insertOne: { document: { _id: 7 } } },
  { updateOne: { filter: { _id: 8 }, update: { $set: { a: 8 } }, upsert: true } },
  { replaceOne: { filter: { _id: 7 }, replacement: { a: 7 } } },
  { deleteMany: { filter: { _id: { $gt: 6 } } } },
])
try { db.c.insertMany([{ _id: 9 }, { _id: 1 }, { _id: 10 }], { ordered: false }) } catch (e) { print(e.name, e.code, e.writeErrors[0].index, e.result.insertedIds) }
try { db.c.insertOne({ _id: 1 }) } catch (e) { print(e.name, e.keyValue) }
var bulk = db.c.initializeOrderedBulkOp()
void bulk.find({ _id: 11 }).upsert().updateOne({ $set: { a: 11 } })
bulk.execute().upsertedCount
db.c.deleteOne({ _id: 11 })
db.c.remove({ a: { $exists: false } })
db.c.find()
db.c.find({}, { a: 1, _id: 0 }).sort({ a: -1 }).skip(1).limit(2).map(d => d.a).toArray()
db.c.find().batchSize(2).itcount()
db.c.find().limit(2).count()
db.c.find().limit(2).size()
db.c.countDocuments({ a: { $gt: 3 } })
db.c.estimatedDocumentCount()
db.c.distinct("tags")
db.c.aggregate([{ $group: { _id: null, total: { $sum: "$a" } } }])
db.c.aggregate({ $match: { a: 1 } }, { $unwind: "$tags" }, { $count: "n" }).next()
db.c.createIndexes([{ a: 1 }, { b: -1, a: 1 }], { sparse: true })
db.c.hideIndex("a_1").hidden_new
db.c.unhideIndex({ a: 1 }).hidden_new
db.c.explain().find({ a: 1 }).finish().queryPlanner.winningPlan.inputStage.indexName
db.c.explain().remove({}).ok
db.c.getIndexKeys()
db.c.dropIndexes().nIndexesWas
db.c.stats().count
db.c.validate().valid
db.createCollection("log.recent", { capped: true, size: 4096, max: 2 })
db.log.recent.isCapped()
db.c.renameCollection("d")
db.getSiblingDB("methods").getCollectionNames()
db.d.drop()
void db.many.insertMany(Array.from({ length: 23 }, (_, _id) => ({ _id })))
db.many.find().map(d => d._id)
it
it
db.dropDatabase()

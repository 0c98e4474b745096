// The official Node.js driver, with its default handshake and with that of the Stable API.

import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { after, describe, test } from "node:test";
import { GridFSBucket, MongoClient } from "mongodb";
import { uri, uriOf } from "./support.ts";

const variants = {
  plain: {},
  serverApi: { serverApi: { version: "1", strict: true, deprecationErrors: true } },
  compressed: { compressors: ["zlib"] },
};

for (const [name, options] of Object.entries(variants)) {
  describe(`the driver, ${name}`, () => {
    const client = new MongoClient(uri(`driver_${name}`), options);
    const db = client.db();
    after(() => client.close());

    test("reads and writes, across batches", async () => {
      const orders = db.collection("orders");
      await orders.insertMany(Array.from({ length: 500 }, (_, _id) => ({ _id, total: _id % 10 })));
      const { modifiedCount, upsertedCount, deletedCount } = await orders.bulkWrite([
        { updateMany: { filter: { total: 0 }, update: { $set: { free: true } } } },
        { updateOne: { filter: { _id: 500 }, update: { $set: { total: 3 } }, upsert: true } },
        { deleteMany: { filter: { total: 9 } } },
      ]);
      assert.deepEqual([modifiedCount, upsertedCount, deletedCount], [50, 1, 50]);
      assert.equal((await orders.find().batchSize(40).toArray()).length, 451);
      assert.equal(await orders.countDocuments({ free: true }), 50);
      const sums = await orders.aggregate([{ $group: { _id: null, sum: { $sum: "$total" } } }]).toArray();
      assert.deepEqual(sums, [{ _id: null, sum: 1803 }]);
      const changed = await orders.findOneAndUpdate({ _id: 1 }, { $inc: { total: 1 } }, { returnDocument: "after" });
      assert.deepEqual(changed, { _id: 1, total: 2 });
    });

    test("keeps a partial unique index and a TTL index", async () => {
      const codes = db.collection("codes");
      await codes.createIndex({ code: 1 }, { unique: true, partialFilterExpression: { used: false } });
      await codes.createIndex({ until: 1 }, { expireAfterSeconds: 0 });
      await codes.insertMany([{ code: 1, used: true }, { code: 1, used: false }, { code: 2, until: new Date(0) }]);
      await assert.rejects(codes.insertOne({ code: 1, used: false }), { code: 11000, keyValue: { code: 1 } });
      assert.equal(await codes.findOne({ code: 2 }), null);
      assert.deepEqual((await codes.indexes()).map((index) => index.name), ["_id_", "code_1", "until_1"]);
    });

    test("is told that there are no transactions", async () => {
      await using session = client.startSession();
      const write = () => db.collection("never").insertOne({}, { session });
      await assert.rejects(session.withTransaction(write), (error) => {
        assert.equal((error.originalError ?? error).code, 20);
        return true;
      });
      assert.equal(await db.collection("never").countDocuments(), 0);
    });
  });
}

test("GridFS stores a file of many chunks", async () => {
  await using client = new MongoClient(uri("files"));
  const [bucket, bytes] = [new GridFSBucket(client.db()), Buffer.alloc(1_000_000, "ebb and flow")];
  await pipeline([bytes], bucket.openUploadStream("tide"));
  assert.ok(bytes.equals(await buffer(bucket.openDownloadStreamByName("tide"))));
});

test("a user of one database logs in there, and only with the right password", async () => {
  await using root = new MongoClient(uri("tenant"));
  await root.db().command({ createUser: "inés", pwd: "p@ss:\u2168", roles: ["read"] });
  await using reader = new MongoClient(uriOf("inés", "p@ss:IX", "tenant"));
  assert.equal(await reader.db().collection("a").findOne(), null);
  await assert.rejects(reader.db().collection("a").insertOne({}), { code: 13 });
  await using guesser = new MongoClient(uriOf("inés", "p@ss", "tenant"));
  await assert.rejects(guesser.connect(), { code: 18 });
});

"""pymongo, and a rate limiter on top of it."""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import limits
from bson import Int64, Timestamp
from pymongo import AsyncMongoClient, MongoClient, WriteConcern
from pymongo.errors import BulkWriteError, OperationFailure

URI = os.environ["EBBDB_URI"]


class Pymongo(unittest.TestCase):
    def setUp(self):
        self.client = self.enterContext(MongoClient(URI))
        self.db = self.client[self._testMethodName]

    def test_bulk_writes_go_past_one_message(self):
        self.db.big.insert_many({"_id": n, "text": "x" * 10_000_000} for n in range(6))
        self.assertEqual([len(found["text"]) for found in self.db.big.find()], [10_000_000] * 6)

    def test_duplicates_are_reported_by_position(self):
        self.db.people.create_index("email", unique=True, sparse=True)
        with self.assertRaises(BulkWriteError) as raised:
            self.db.people.insert_many([{"email": "a"}, {}, {"email": "a"}, {}], ordered=False)
        (error,) = raised.exception.details["writeErrors"]
        self.assertEqual((error["index"], error["keyValue"]), (2, {"email": "a"}))
        self.assertEqual(self.db.validate_collection("people")["keysPerIndex"], {"_id_": 3, "email_1": 1})

    def test_unacknowledged_writes_arrive(self):
        self.db.events.with_options(write_concern=WriteConcern(w=0)).insert_one({"_id": 1})
        self.assertEqual(list(self.db.events.find()), [{"_id": 1}])

    def test_expiry_is_counted(self):
        def deleted():
            self.client.admin.command("fsync")
            return self.client.admin.command("serverStatus")["metrics"]["ttl"]["deletedDocuments"]

        self.db.codes.create_index("at", expireAfterSeconds=0)
        before = deleted()
        self.assertIs(self.client.admin.command("setParameter", ttlMonitorEnabled=False)["was"], True)
        self.db.codes.insert_one({"at": datetime(2001, 1, 1)})
        self.assertEqual(self.db.codes.count_documents({}), 1)
        self.assertIs(self.client.admin.command("setParameter", ttlMonitorEnabled=True)["was"], False)
        self.assertEqual((self.db.codes.count_documents({}), deleted()), (0, before + 1))

    def test_transactions_are_refused(self):
        with self.client.start_session() as session, self.assertRaises(OperationFailure) as raised:
            session.with_transaction(lambda session: self.db.never.insert_one({}, session=session))
        self.assertEqual((raised.exception.code, self.db.never.count_documents({})), (20, 0))

    def test_what_mongorestore_and_mongoimport_send(self):
        old = {"key": {"sku": 1}, "name": "sku_1", "ns": "old.s", "unique": True, "background": True, "safe": None}
        with self.assertRaises(OperationFailure) as raised:
            self.db.command("createIndexes", "s", indexes=[old])
        self.assertEqual(raised.exception.code, 197)
        self.db.command("createIndexes", "s", indexes=[old], ignoreUnknownIndexOptions=True)
        expected = {"v": 2, "key": [("sku", 1)], "background": True, "unique": True}
        self.assertEqual(self.db.s.index_information()["sku_1"], expected)

        # The tools send bypassEmptyTsReplacement only to these versions.
        self.assertGreaterEqual(self.client.server_info()["versionArray"], [7, 0, 13])
        imported = [{"_id": 1, "n": Int64(2**53 + 1)}, {"_id": 2, "t": Timestamp(0, 0)}]
        self.db.command("insert", "t", documents=imported, bypassEmptyTsReplacement=True)
        self.assertEqual(list(self.db.t.find()), imported)
        self.db.t.insert_one({"_id": 3, "t": Timestamp(0, 0)})
        self.assertGreater(self.db.t.find_one(3)["t"].time, 0)

    def test_limits_lets_exactly_its_allowance_through_a_burst(self):
        storage = limits.storage.storage_from_string(URI, database_name=self.db.name)
        self.addCleanup(storage.storage.close)
        for name, strategy in limits.strategies.STRATEGIES.items():
            with self.subTest(name), ThreadPoolExecutor(8) as pool:
                limiter, allowance = strategy(storage), limits.parse("10 per day")
                self.assertEqual(sum(pool.map(lambda _: limiter.hit(allowance, name), range(40))), 10)
                self.assertEqual(limiter.get_window_stats(allowance, name).remaining, 0)


class AsyncPymongo(unittest.IsolatedAsyncioTestCase):
    async def test_a_cursor_goes_on_across_batches(self):
        async with AsyncMongoClient(URI) as client:
            await client.asynchronous.numbers.insert_many({"_id": n} for n in range(300))
            found = client.asynchronous.numbers.find(batch_size=7).sort("_id")
            self.assertEqual([number["_id"] async for number in found], list(range(300)))

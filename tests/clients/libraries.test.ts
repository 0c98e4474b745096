// A session store and a rate limiter that were written for MongoDB.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import MongoStore from "connect-mongo";
import express from "express";
import session from "express-session";
import { MongoClient } from "mongodb";
import { RateLimiterMongo } from "rate-limiter-flexible";
import { uri } from "./support.ts";

const client = await MongoClient.connect(uri("libraries"));
after(() => client.close());

test("connect-mongo keeps a session until it expires", async () => {
  const app = express();
  app.use(session({ store: MongoStore.create({ client }), secret: "test", resave: false, saveUninitialized: false }));
  app.get("/", (request, response) => {
    request.session.visits = (request.session.visits ?? 0) + 1;
    request.session.save(() => response.json(request.session.visits));
  });
  await using server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  const visit = (cookie = "") => fetch(`http://127.0.0.1:${server.address().port}/`, { headers: { cookie } });

  const first = await visit();
  const cookie = first.headers.getSetCookie()[0].split(";")[0];
  assert.deepEqual([await first.json(), await (await visit(cookie)).json()], [1, 2]);

  const sessions = client.db().collection("sessions");
  await sessions.updateMany({}, { $set: { expires: new Date(0) } });
  assert.equal(await sessions.countDocuments(), 0);
  assert.equal(await (await visit(cookie)).json(), 1);
});

test("rate-limiter-flexible lets exactly its allowance through a burst", async () => {
  const options = { storeClient: client, dbName: "libraries", points: 10, duration: 600, disableIndexesCreation: true };
  const limiter = new RateLimiterMongo(options);
  await limiter.createIndexes();
  const outcomes = await Promise.allSettled(Array.from({ length: 50 }, () => limiter.consume("ines")));
  assert.equal(outcomes.filter(({ status }) => status === "fulfilled").length, 10);
  assert.equal((await limiter.get("ines")).consumedPoints, 50);
});

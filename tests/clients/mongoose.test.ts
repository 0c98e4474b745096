import assert from "node:assert/strict";
import { after, test } from "node:test";
import mongoose, { Schema } from "mongoose";
import { uri } from "./support.ts";

await mongoose.connect(uri("mongoose"));
after(() => mongoose.disconnect());

const account = new Schema({ email: String, phone: { type: String, unique: true, sparse: true }, tags: [String], closed: Date });
account.index({ email: 1 }, { unique: true, partialFilterExpression: { closed: null } });
const Account = mongoose.model("Account", account);
const login = new Schema({ account: { type: Schema.ObjectId, ref: "Account" }, at: { type: Date, expires: "1h" } });
const Login = mongoose.model("Login", login);
await Promise.all([Account.init(), Login.init()]);

test("mongoose finds its indexes as it declared them", async () => {
  for (const model of [Account, Login]) {
    assert.deepEqual(await model.diffIndexes(), { toDrop: [], toCreate: [] });
    assert.deepEqual(await model.syncIndexes(), []);
  }
});

test("mongoose saves, populates and meets the indexes", async () => {
  const ines = await Account.create({ email: "ines@example.com" });
  await assert.rejects(Account.create({ email: ines.email }), { code: 11000 });
  ines.closed = new Date();
  ines.tags.push("former");
  await ines.save();
  await Account.create({ email: ines.email });

  await Login.insertMany([{ account: ines, at: new Date() }, { account: ines, at: new Date(0) }]);
  const logins = await Login.find().populate("account").lean();
  assert.deepEqual(logins.map((login) => login.account.tags), [["former"]]);
});

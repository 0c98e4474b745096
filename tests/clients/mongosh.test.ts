import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { uri } from "./support.ts";

/** With these settings, mongosh talks to nothing but the database. */
const OFFLINE = { enableTelemetry: false, telemetryEndpoint: "", updateURL: "", snippetIndexSourceURLs: "" };

/** Types `lines` at the prompt, and returns all that was shown. */
function mongosh(lines: string): string {
  using home = mkdtempDisposableSync(join(tmpdir(), "mongosh-"));
  mkdirSync(join(home.path, ".mongodb/mongosh"), { recursive: true });
  writeFileSync(join(home.path, ".mongodb/mongosh/config"), JSON.stringify(OFFLINE));
  const env = { PATH: process.env.PATH, HOME: home.path };
  const program = join(import.meta.dirname, "node_modules/.bin/mongosh");
  return execFileSync(program, [uri("mongosh")], { input: `${lines}\nexit\n`, env, encoding: "utf8" });
}

test("mongosh connects, and its helpers work", () => {
  const steps: [string, RegExp][] = [
    [`"offline " + [config.get("enableTelemetry"), config.get("updateURL")]`, /offline false,\n/],
    [`db.carts.createIndex({ at: 1 }, { expireAfterSeconds: 60 })`, /at_1/],
    [`db.carts.insertMany([{ _id: 1, at: new Date() }, { _id: 2, at: new Date(0) }])`, /acknowledged: true/],
    [`db.carts.find({}, { at: 0 })`, /\[ \{ _id: 1 \} \]/],
    [`db.carts.find({ at: { $gt: new Date(0) } }).explain().queryPlanner.winningPlan`, /IXSCAN/],
    [`"counted " + [db.carts.stats().count, db.stats().objects, db.carts.validate().valid]`, /counted 1,1,true/],
    [`db.serverStatus().metrics.ttl`, /deletedDocuments/],
    [`show dbs`, /mongosh +[\d.]+ K?i?B/],
    [`show collections`, /> carts\n/],
    [`db.createUser({ user: "omar", pwd: "first", roles: ["read"] })`, /ok: 1/],
    [`db.changeUserPassword("omar", "second")`, /ok: 1/],
    [`show users`, /_id: 'mongosh.omar'/],
    [`db.auth("omar", "second")`, /ok: 1/],
    [`try { db.carts.drop() } catch (error) { print("refused", error.code) }`, /refused 13/],
  ];
  const shown = mongosh(steps.map(([line]) => line).join("\n"));
  assert.match(shown, /Using MongoDB:\s+7\.0\.0/);
  assert.doesNotMatch(shown, /Error/);
  for (const [, expected] of steps) assert.match(shown, expected);
});

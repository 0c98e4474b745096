// A tour of ebbdb's indexes. From the top of the repository:
//
//     cargo run -p ebbdb-cli -- shell /tmp/ebbdb-tour crates/cli/examples/tour.js
//
// It starts by emptying its own database, so it can be run again. `void` keeps a statement's value from being printed.
use ebbdb_tour
void db.dropDatabase()

function planOf(cursor) {
  const { queryPlanner, executionStats } = cursor.explain("executionStats")
  let stage = queryPlanner.winningPlan
  while (stage.inputStage) stage = stage.inputStage
  return { stage: stage.stage, index: stage.indexName ?? null, documentsRead: executionStats.totalDocsExamined }
}

print("\n1. A partial index holds only the documents that match its filter: here, 10 orders of 1,000.")
const order = (n) => ({ _id: n, total: 5 + n, status: n % 100 ? "shipped" : "pending" })
void db.orders.insertMany(Array.from({ length: 1000 }, (_, n) => order(n)))
db.orders.createIndex({ total: 1 }, { partialFilterExpression: { status: "pending" } })

print("\nA query that asks for pending orders uses it:")
db.orders.find({ status: "pending", total: { $gt: 800 } })
planOf(db.orders.find({ status: "pending", total: { $gt: 800 } }))

print("\nOne that doesn't has to read every order, and explain() says what it would take:")
planOf(db.orders.find({ total: { $gt: 800 } }))
db.orders.find({ total: { $gt: 800 } }).explain().queryPlanner.unusedIndexes

print("\n2. An email is unique when present. Any number of users may have none.")
db.users.createIndex({ email: 1 }, { unique: true, partialFilterExpression: { email: { $type: "string" } } })
void db.users.insertMany([{ name: "Ada", email: "ada@example.com" }, { name: "Ben" }, { name: "Cleo" }])
try {
  db.users.insertOne({ name: "Dev", email: "ada@example.com" })
} catch (error) {
  print(error.message)
}
db.users.find({}, { _id: 0 })

print("\n3. A one-time code lives for a second. It is gone at its deadline, not at some later sweep.")
db.codes.createIndex({ issued: 1 }, { expireAfterSeconds: 1 })
void db.codes.insertOne({ code: "492817", issued: new Date() })
print("now:", db.codes.findOne({}, { _id: 0, code: 1 }))
sleep(1000)
print("a second later:", db.codes.findOne({}, { _id: 0, code: 1 }))

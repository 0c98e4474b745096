//! A crash test finds the bug in a transfer that is written as two updates, and passes once it is a transaction.
//!
//! Run it with `cargo run -p ebbdb --example transfer`.

use ebbdb::bson::{Document, doc};
use ebbdb::crash::CrashTest;
use ebbdb::{Client, Collection, Error, Result};

fn accounts(client: &Client) -> Collection<Document> {
    client.database("bank").collection("accounts")
}

fn open_accounts(client: &Client) -> Result<()> {
    let owners = ["ines", "omar"].map(|owner| doc! { "_id": owner, "balance": 100 });
    accounts(client).insert_many(owners).run().map(drop)
}

fn transfer_in_two_updates(client: &Client) -> Result<()> {
    let accounts = accounts(client);
    accounts.update_one(doc! { "_id": "ines" }, doc! { "$inc": { "balance": -30 } }).run()?;
    accounts.update_one(doc! { "_id": "omar" }, doc! { "$inc": { "balance": 30 } }).run()?;
    Ok(())
}

fn transfer_in_a_transaction(client: &Client) -> Result<()> {
    let accounts = accounts(client);
    client.transaction(|tx| {
        accounts.update_one(doc! { "_id": "ines" }, doc! { "$inc": { "balance": -30 } }).run_in(tx)?;
        accounts.update_one(doc! { "_id": "omar" }, doc! { "$inc": { "balance": 30 } }).run_in(tx)?;
        Ok(())
    })
}

fn no_money_is_lost(client: &Client) -> Result<()> {
    let mut total = 0;
    for account in accounts(client).find(doc! {}).run()? {
        total += account?.get_i32("balance")?;
    }
    if total == 200 { Ok(()) } else { Err(Error::custom(format!("the bank holds {total}, not 200"))) }
}

fn main() -> Result<()> {
    let test = CrashTest::new();
    let failure = test.run(open_accounts, transfer_in_two_updates, no_money_is_lost).expect_err("the bug is found");
    println!("Two updates fail {failure}");
    let report = test.run(open_accounts, transfer_in_a_transaction, no_money_is_lost)?;
    println!("A transaction survives {} crash states at {} crash points", report.crash_states, report.crash_points);
    Ok(())
}

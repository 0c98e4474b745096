//! Does something when a cart expires: it puts the cart's items back in stock, exactly once, across restarts.
//!
//! Run it with `cargo run -p ebbdb --example expired_carts`.

use std::error::Error;
use std::time::Duration;

use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::{DeleteReason, IndexModel, Operation, Retention};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Cart {
    item: String,
    count: i32,
    changed: DateTime,
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let client = ebbdb::open(&folder)?;
    let shop = client.database("shop");
    let carts = shop.collection::<Cart>("carts");
    let (stock, progress) = (shop.collection::<Document>("stock"), shop.collection::<Document>("progress"));

    carts.create_index(IndexModel::new(doc! { "changed": 1 }).expire_after(Duration::from_secs(1))).run()?;
    // Carts are also swept while no feed is open, as just after a start. This keeps those changes for a week.
    client.set_retention(Some(Retention::Time(Duration::from_hours(7 * 24))))?;

    let changes = match progress.find_one(doc! { "_id": "carts" }).run()? {
        Some(saved) => carts.watch().resume_after(saved.get_str("token")?.parse()?).run()?,
        None => carts.watch().start_at_oldest().run()?,
    };

    carts.insert_one(Cart { item: "kettle".into(), count: 2, changed: DateTime::now() }).run()?;
    println!("A cart holds 2 kettles. Waiting for it to expire...");

    for change in changes {
        let change = change?;
        if let (Operation::Delete(DeleteReason::Expired), Some(cart)) = (change.operation, change.document) {
            // The effect and the token are one commit, so a crash neither repeats the effect nor skips it.
            client.transaction(|tx| {
                let (restock, token) = (doc! { "count": cart.count }, doc! { "token": change.token.to_string() });
                stock.update_one(doc! { "_id": &cart.item }, doc! { "$inc": restock }).upsert(true).run_in(tx)?;
                progress.update_one(doc! { "_id": "carts" }, doc! { "$set": token }).upsert(true).run_in(tx)
            })?;
            // A real program would go on waiting.
            break;
        }
    }
    let kettles = stock.find_one(doc! {}).run()?.unwrap_or_default();
    assert_eq!(kettles, doc! { "_id": "kettle", "count": 2 });
    println!("Back in stock: {kettles}");
    Ok(())
}

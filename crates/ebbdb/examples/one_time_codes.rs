//! One-time codes: each lives for five minutes, allows three guesses and works once. A phone gets one a minute.
//!
//! Run it with `cargo run -p ebbdb --example one_time_codes`.

use std::time::Duration;

use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::{Client, Collection, Error, ErrorKind, IndexModel, OpenOptions, Result, TestClock};
use serde::{Deserialize, Serialize};

const LIFETIME: Duration = Duration::from_mins(5);
const PAUSE: Duration = Duration::from_mins(1);
const GUESSES: i32 = 3;

#[derive(Serialize, Deserialize)]
struct Code {
    #[serde(rename = "_id")]
    phone: String,
    digits: String,
    guesses_left: i32,
    sent: DateTime,
}

struct Codes {
    client: Client,
    codes: Collection<Code>,
    /// The phones that have just had a code.
    paused: Collection<Document>,
}

impl Codes {
    fn open(client: &Client) -> Result<Self> {
        let app = client.database("app");
        let (codes, paused) = (app.collection("codes"), app.collection("paused"));
        codes.create_index(IndexModel::new(doc! { "sent": 1 }).expire_after(LIFETIME)).run()?;
        paused.create_index(IndexModel::new(doc! { "sent": 1 }).expire_after(PAUSE)).run()?;
        Ok(Self { client: client.clone(), codes, paused })
    }

    /// A new code, which replaces the phone's last one. None if it is too soon for another.
    fn issue(&self, phone: &str) -> Result<Option<String>> {
        let digits = format!("{:06}", getrandom::u64().map_err(|error| Error::custom(error.to_string()))? % 1_000_000);
        let code = Code { phone: phone.into(), digits, guesses_left: GUESSES, sent: self.client.now() };
        let stored = self.client.transaction(|tx| {
            // An `_id` is free again at its document's deadline, which makes it a rate limit.
            self.paused.insert_one(doc! { "_id": phone, "sent": code.sent }).run_in(tx)?;
            self.codes.replace_one(doc! { "_id": phone }, &code).upsert(true).run_in(tx)
        });
        match stored {
            Err(error) if error.kind() == ErrorKind::DuplicateKey => Ok(None),
            other => other.map(|_| Some(code.digits)),
        }
    }

    /// Whether the guess is right. No filter mentions the time, since a code past its lifetime matches nothing.
    fn redeem(&self, phone: &str, guess: &str) -> Result<bool> {
        self.client.transaction(|tx| {
            let right = doc! { "_id": phone, "digits": guess, "guesses_left": { "$gt": 0 } };
            if self.codes.find_one_and_delete(right).run_in(tx)?.is_some() {
                return Ok(true);
            }
            let open = doc! { "_id": phone, "guesses_left": { "$gt": 0 } };
            self.codes.update_one(open, doc! { "$inc": { "guesses_left": -1 } }).run_in(tx)?;
            Ok(false)
        })
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A real program calls `ebbdb::open`. This clock spares us the waiting.
    let (folder, clock) = (tempfile::tempdir()?, TestClock::new(0));
    let codes = Codes::open(&OpenOptions::new().clock(clock.clone()).open(&folder)?)?;
    let phone = "555-0100";
    let issue = || codes.issue(phone).map(|code| code.expect("the pause is over"));

    let code = issue()?;
    assert!(!codes.redeem(phone, "wrong")? && codes.redeem(phone, &code)? && !codes.redeem(phone, &code)?);
    println!("The code {code} worked once.");

    assert_eq!(codes.issue(phone)?, None);
    clock.advance(PAUSE);
    let code = issue()?;
    println!("The next came only after a minute.");

    for _ in 0..GUESSES {
        codes.redeem(phone, "wrong")?;
    }
    assert!(!codes.redeem(phone, &code)?);
    println!("After {GUESSES} wrong guesses, the right one failed.");

    clock.advance(PAUSE);
    for (wait, works) in [(LIFETIME - Duration::from_millis(1), true), (LIFETIME, false)] {
        let code = issue()?;
        clock.advance(wait);
        assert_eq!(codes.redeem(phone, &code)?, works);
        println!("After {wait:?}, a code {}.", if works { "still worked" } else { "was gone" });
    }
    Ok(())
}

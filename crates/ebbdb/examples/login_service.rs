//! The logins of an async web service, on axum and Tokio. A login ends after half an hour without a request.
//!
//! Run it with `cargo run -p ebbdb --example login_service`. It serves on a free port of 127.0.0.1, and calls itself.

use std::error::Error;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{delete, get, post};
use ebbdb::bson::{DateTime, doc};
use ebbdb::{Client, Collection, IndexModel, OpenOptions, TestClock};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const IDLE_LIMIT: Duration = Duration::from_mins(30);

#[derive(Serialize, Deserialize)]
struct Login {
    /// The token's hash, so that a stolen backup logs nobody in.
    #[serde(rename = "_id")]
    token_hash: String,
    user: String,
    seen: DateTime,
}

type Logins = Collection<Login>;
type Reply<T = String> = Result<T, StatusCode>;

fn service(client: &Client) -> ebbdb::Result<Router> {
    let logins: Logins = client.database("app").collection("logins");
    let idle = IndexModel::new(doc! { "seen": 1 }).expire_after(IDLE_LIMIT);
    logins.create_indexes([idle, IndexModel::new(doc! { "user": 1 })]).run()?;
    let routes = Router::new().route("/logins/{user}", post(log_in)).route("/me", get(user));
    Ok(routes.route("/logins", delete(log_out_everywhere)).with_state(logins))
}

/// Gives a new token. A real service checks the user's password first.
async fn log_in(State(logins): State<Logins>, Path(user): Path<String>) -> Reply {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(internal)?;
    let token = hex::encode(secret);
    let login = Login { token_hash: hash(token.as_bytes()), user, seen: logins.client().now() };
    blocking(move || logins.insert_one(login).run()).await?;
    Ok(token)
}

/// Names the token's user and prolongs the login, in one step. A login that has expired matches nothing.
async fn user(State(logins): State<Logins>, headers: HeaderMap) -> Reply {
    let token = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    let filter = doc! { "_id": hash(token.ok_or(StatusCode::UNAUTHORIZED)?) };
    let login = blocking(move || logins.find_one_and_update(filter, doc! { "$currentDate": { "seen": true } }).run());
    Ok(login.await?.ok_or(StatusCode::UNAUTHORIZED)?.user)
}

async fn log_out_everywhere(State(logins): State<Logins>, headers: HeaderMap) -> Reply {
    let user = user(State(logins.clone()), headers).await?;
    let ended = blocking(move || logins.delete_many(doc! { "user": user }).run()).await?;
    Ok(format!("{} logins ended", ended.deleted_count))
}

/// A write waits for the disk, so it runs on a thread that may block. Concurrent writes share one sync.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> ebbdb::Result<T> + Send + 'static) -> Reply<T> {
    tokio::task::spawn_blocking(work).await.map_err(internal)?.map_err(internal)
}

fn internal(error: impl std::fmt::Display) -> StatusCode {
    eprintln!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR
}

fn hash(token: &[u8]) -> String {
    hex::encode(Sha256::digest(token))
}

fn main() -> Result<(), Box<dyn Error>> {
    // A real program calls `ebbdb::open`. This clock spares us the waiting.
    let (folder, clock) = (tempfile::tempdir()?, TestClock::new(0));
    let client = OpenOptions::new().clock(clock.clone()).open(&folder)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    runtime.spawn(axum::serve(listener, service(&client)?).into_future());

    let log_in = |user| call(address, &format!("POST /logins/{user}"), "");
    let (laptop, phone, tablet, other) = (log_in("ines")?, log_in("ines")?, log_in("ines")?, log_in("omar")?);
    assert_eq!(call(address, "GET /me", "a guess")?, "401");

    clock.advance(IDLE_LIMIT / 2);
    for (token, user) in [(&laptop, "ines"), (&phone, "ines"), (&other, "omar")] {
        assert_eq!(call(address, "GET /me", token)?, user);
    }
    clock.advance(IDLE_LIMIT / 2);
    assert_eq!(call(address, "GET /me", &tablet)?, "401");

    assert_eq!(call(address, "DELETE /logins", &laptop)?, "2 logins ended");
    assert_eq!(call(address, "GET /me", &phone)?, "401");
    assert_eq!(call(address, "GET /me", &other)?, "omar");
    Ok(client.close()?)
}

/// The body of the answer or, after a failure, its status.
fn call(address: SocketAddr, request: &str, token: &str) -> Result<String, Box<dyn Error>> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    write!(stream, "{request} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n")?;
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").ok_or("the answer is not HTTP")?;
    let outcome = head.split(' ').nth(1).filter(|status| *status != "200").unwrap_or(body);
    println!("{request}: {outcome}");
    Ok(outcome.into())
}

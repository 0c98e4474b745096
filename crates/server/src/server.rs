//! Starting, accepting and stopping.

use std::fmt;
use std::io;
use std::mem::DropGuard;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bson::DateTime;
use ebbdb::{Client, Error, Result, Session};

use crate::command::Caller;
use crate::connections::Connections;
use crate::users::Users;
use crate::{connection, first_user};

/// The port that MongoDB's clients try when they are given none.
pub const DEFAULT_PORT: u16 = 27017;

/// As on a main thread. Filters and pipelines recurse, up to their limits; untouched stack costs no memory.
const STACK_BYTES: usize = 8 << 20;
const BACKLOG: i32 = 4096;
/// How long running commands have to answer, when the server stops.
const GRACE: Duration = Duration::from_secs(5);
/// Out of descriptors or threads, trying again at once would only spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// Serves `client` on `port` of 127.0.0.1, in the background, until the [`Server`] is dropped. Port 0 picks a free one.
///
/// Clients need a password, which is in [`Server::uri`]. The first call on a folder stores a user with a random one,
/// and keeps that in the private file `ebbdb.password` there. If the database is read-only or in memory, or the disk is
/// full, a new password lasts only as long as the server.
///
/// It raises the process's soft limit on open files to make room for 4,000 connections.
pub fn serve(client: &Client, port: u16) -> Result<Server> {
    ServeOptions::new().port(port).serve(client)
}

/// The ways to serve that [`serve`] doesn't offer.
///
/// ```
/// let client = ebbdb::OpenOptions::new().open_in_memory()?;
/// let server = ebbdb_server::ServeOptions::new().port(0).authentication(false).serve(&client)?;
/// assert_eq!(server.uri(), format!("mongodb://{}/", server.address()));
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ServeOptions {
    port: u16,
    authentication: bool,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self { port: DEFAULT_PORT, authentication: true }
    }
}

impl ServeOptions {
    /// [`DEFAULT_PORT`], with authentication.
    pub fn new() -> Self {
        Self::default()
    }

    /// The port on 127.0.0.1. 0 picks a free one.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Off, no user is made, and every program on the machine may do all that `root` may.
    pub fn authentication(self, authentication: bool) -> Self {
        Self { authentication, ..self }
    }

    /// Starts the server.
    pub fn serve(self, client: &Client) -> Result<Server> {
        let wanted = SocketAddr::from((Ipv4Addr::LOCALHOST, self.port));
        let cannot_listen = |error: io::Error| {
            Error::custom(io::Error::new(error.kind(), format!("cannot listen on {wanted}: {error}")))
        };
        let listener = TcpListener::bind(wanted).map_err(cannot_listen)?;
        // The standard library queues 128. A connection past that, as when pools fill, would wait a second to try again.
        socket2::SockRef::from(&listener).listen(BACKLOG).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let users = Users::load(client)?;
        let password = if self.authentication { first_user::password(client, &users)? } else { None };
        let uri = match password {
            Some(password) => format!("mongodb://{}:{password}@{address}/?authSource=admin", first_user::NAME),
            None => format!("mongodb://{address}/"),
        };
        let shared = Arc::new(Shared::new(client, self.authentication, users));
        let for_thread = shared.clone();
        let acceptor = thread::Builder::new().name("ebbdb-accept".into()).spawn(move || accept(&listener, &for_thread));
        Ok(Server { address, uri, shared, acceptor: Some(acceptor.map_err(cannot_listen)?) })
    }
}

/// A running server. Dropping it lets running commands answer, closes the connections and frees the port. The
/// database stays open.
#[must_use = "the server stops when it is dropped"]
pub struct Server {
    address: SocketAddr,
    uri: String,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    /// What to give a client. It holds the password of a `root` user, so keep it out of logs.
    ///
    /// It holds none if authentication is off, or if that user was dropped or given another password.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        // Nothing but a connection wakes a thread from `accept` on every system.
        if TcpStream::connect_timeout(&self.address, GRACE).is_ok()
            && let Some(acceptor) = self.acceptor.take()
        {
            let _ = acceptor.join();
        }
        self.shared.connections.close_all(GRACE);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

/// What all connections share.
pub(crate) struct Shared {
    pub client: Client,
    pub authentication: bool,
    /// Runs the commands of connections that have not authenticated.
    pub anonymous: Session,
    /// Closes any cursor, for `root`.
    pub overseer: Session,
    pub users: Users,
    pub connections: Connections,
    pub started: DateTime,
    stopping: AtomicBool,
}

impl Shared {
    pub fn new(client: &Client, authentication: bool, users: Users) -> Self {
        Self {
            client: client.clone(),
            authentication,
            anonymous: client.session(),
            overseer: client.session().overseeing(),
            users,
            connections: Connections::new(),
            started: DateTime::now(),
            stopping: AtomicBool::new(false),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

fn accept(listener: &TcpListener, server: &Arc<Shared>) {
    for stream in listener.incoming().take_while(|_| !server.is_stopping()) {
        if let Err(error) = stream.and_then(|stream| start(Arc::new(stream), server)) {
            tracing::warn!("cannot take a connection: {error}");
            thread::sleep(PAUSE_AFTER_FAILURE);
        }
    }
}

fn start(stream: Arc<TcpStream>, server: &Arc<Shared>) -> io::Result<()> {
    let Some(id) = server.connections.add(stream.clone(), !server.authentication) else {
        tracing::warn!("refusing a connection: {} are open, which is the limit", server.connections.counts().current);
        return Ok(());
    };
    let server = DropGuard::new(server.clone(), move |server| server.connections.remove(id));
    let thread = thread::Builder::new().name("ebbdb-client".into()).stack_size(STACK_BYTES);
    let serve = move || {
        let _span = tracing::warn_span!("connection", id).entered();
        if let Err(error) = connection::serve(&stream, Caller::new(&server, id)) {
            tracing::debug!("the connection broke: {error}");
        }
    };
    thread.spawn(serve).map(drop)
}

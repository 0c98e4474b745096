//! A server in memory, and a client that sends exactly what it is told to.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, Document, doc};
use ebbdb::{Client, OpenOptions};
use ebbdb_server::Server;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

pub const UNAUTHORIZED: i32 = 13;
pub const AUTHENTICATION_FAILED: i32 = 18;
pub const CURSOR_NOT_FOUND: i32 = 43;

/// `shop.orders` and `bank.orders` each hold three documents.
pub fn start() -> (Client, Server) {
    start_with(OpenOptions::new())
}

pub fn start_with(options: OpenOptions) -> (Client, Server) {
    let client = options.open_in_memory().unwrap();
    for database in ["shop", "bank"] {
        let orders = (1..=3).map(|id| doc! { "_id": id, "from": database });
        client.database(database).collection::<Document>("orders").insert_many(orders).run().unwrap();
    }
    let server = ebbdb_server::serve(&client, 0).unwrap();
    (client, server)
}

pub fn password(server: &Server) -> Option<&str> {
    Some(server.uri().strip_prefix("mongodb://ebbdb:")?.split_once('@')?.0)
}

pub fn frame(opcode: u32, payload: &[u8]) -> Vec<u8> {
    [[16 + payload.len() as u32, 7, 0, opcode].map(u32::to_le_bytes).as_flattened(), payload].concat()
}

/// An `OP_MSG`, with `tail` after its command.
pub fn message(flags: u32, database: &str, mut command: Document, tail: &[u8]) -> Vec<u8> {
    command.insert("$db", database);
    frame(2013, &[&flags.to_le_bytes()[..], &[0], &command.to_vec().unwrap(), tail].concat())
}

/// A reply's code, or 0 for success.
pub fn code(reply: &Document) -> i32 {
    reply.get_i32("code").unwrap_or(0)
}

pub fn batch(reply: &Document) -> &[Bson] {
    let cursor = reply.get_document("cursor").unwrap();
    cursor.get_array("firstBatch").or(cursor.get_array("nextBatch")).unwrap()
}

pub struct Connection(pub TcpStream);

impl Connection {
    pub fn to(server: &Server) -> Self {
        let stream = TcpStream::connect(server.address()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Self(stream)
    }

    pub fn root(server: &Server) -> Self {
        Self::of(server, "ebbdb", password(server).unwrap())
    }

    pub fn of(server: &Server, user: &str, password: &str) -> Self {
        let mut connection = Self::to(server);
        assert_eq!(connection.log_in("admin", user, password), 0);
        connection
    }

    /// Makes a user in `admin` whose password is its name, and logs in as it.
    pub fn of_new_user(server: &Server, name: &str, roles: &[(&str, &str)]) -> Self {
        let roles: Vec<_> = roles.iter().map(|(role, db)| doc! { "role": role, "db": db }).collect();
        Self::root(server).ok("admin", doc! { "createUser": name, "pwd": name, "roles": roles });
        Self::of(server, name, name)
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// The next reply, or nothing if the server has closed the connection.
    pub fn receive(&mut self) -> Option<Document> {
        let mut header = [0; 16];
        match self.0.read_exact(&mut header) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("the server is silent"),
            result => result.ok()?,
        }
        let [length, _, _, opcode] = [0, 1, 2, 3].map(|index| u32::from_le_bytes(header.as_chunks().0[index]));
        let mut payload = vec![0; length as usize - 16];
        self.0.read_exact(&mut payload).unwrap();
        Some(Document::from_reader(&payload[if opcode == 1 { 20 } else { 5 }..]).unwrap())
    }

    pub fn run(&mut self, database: &str, command: Document) -> Document {
        self.send(&message(0, database, command, &[]));
        self.receive().unwrap()
    }

    pub fn code(&mut self, database: &str, command: Document) -> i32 {
        code(&self.run(database, command))
    }

    #[track_caller]
    pub fn ok(&mut self, database: &str, command: Document) -> Document {
        let reply = self.run(database, command);
        assert!(reply.get_f64("ok").is_ok_and(|ok| ok == 1.0) && !reply.contains_key("writeErrors"), "{reply}");
        reply
    }

    /// Returns the code of the step that failed, or 0.
    pub fn log_in(&mut self, database: &str, user: &str, password: &str) -> i32 {
        let (opening, challenge) = self.begin_login(database, user);
        if code(&challenge) != 0 {
            return code(&challenge);
        }
        match code(&self.prove(database, &opening, &challenge, password)) {
            0 => self.code(database, sasl("saslContinue", "")),
            code => code,
        }
    }

    pub fn begin_login(&mut self, database: &str, user: &str) -> (String, Document) {
        let opening = format!("n={},r=nonce", user.replace('=', "=3D").replace(',', "=2C"));
        let challenge = self.run(database, sasl("saslStart", &format!("n,,{opening}")));
        (opening, challenge)
    }

    pub fn prove(&mut self, database: &str, opening: &str, challenge: &Document, password: &str) -> Document {
        let hmac = |key: &[u8], text: &str| Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize();
        let challenge = str::from_utf8(challenge.get_binary_generic("payload").unwrap()).unwrap();
        let [nonce, salt, rounds] = Vec::from_iter(challenge.split(',').map(|part| &part[2..])).try_into().unwrap();
        let salt = BASE64_STANDARD.decode(salt).unwrap();
        let salted = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), &salt, rounds.parse().unwrap());
        let (key, echo) = (hmac(&salted, "Client Key").into_bytes(), format!("c=biws,r={nonce}"));
        let signature = hmac(&Sha256::digest(key), &format!("{opening},{challenge},{echo}")).into_bytes();
        let proof: Vec<_> = key.iter().zip(signature).map(|(a, b)| a ^ b).collect();
        self.run(database, sasl("saslContinue", &format!("{echo},p={}", BASE64_STANDARD.encode(proof))))
    }
}

pub fn sasl(command: &str, payload: &str) -> Document {
    let payload = Binary { subtype: BinarySubtype::Generic, bytes: payload.into() };
    doc! { command: 1, "mechanism": "SCRAM-SHA-256", "conversationId": 1, "payload": payload }
}

//! A connection without a socket, for the fuzzer.

use ebbdb::Client;

use crate::command::{Caller, failure};
use crate::server::Shared;
use crate::users::Users;
use crate::wire::{Header, Request};

/// Answers whole `messages` as a connection would, and returns the framed replies.
pub fn converse<'a>(client: &Client, authentication: bool, messages: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let server = Shared::new(client, authentication, Users::load(client).expect("the database is readable"));
    let mut caller = Caller::new(&server, 0);
    let answer = |message: &[u8]| {
        let (header, mut framed) = (Header::parse(message.first_chunk()?), Vec::new());
        let reply =
            Request::parse(header, message).map_or_else(|error| failure(&error), |request| caller.run(&request));
        header.answer(&mut framed, &reply).ok().map(|()| framed)
    };
    messages.map_while(answer).collect()
}

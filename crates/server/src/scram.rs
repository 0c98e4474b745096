//! The server's half of SCRAM-SHA-256 (RFC 5802 and RFC 7677), without channel binding.
//!
//! ```text
//! client:  n,,n=USER,r=NONCE
//! server:  r=NONCE+MORE,s=SALT,i=ITERATIONS
//! client:  c=biws,r=NONCE+MORE,p=PROOF
//! server:  v=SIGNATURE
//! ```
//!
//! The password never travels, and what is stored of it is not enough to log in with.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ebbdb::{Error, Result};
use ebbdb_query::fail;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub(crate) const MECHANISM: &str = "SCRAM-SHA-256";
/// For a password that a person chose. It is MongoDB's number.
pub(crate) const ITERATIONS: u32 = 15_000;
/// The fewest that clients accept. They do for a random password, which no number of guesses finds.
pub(crate) const FEWEST_ITERATIONS: u32 = 4096;

/// What is stored of a password. The texts are Base64.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credential {
    iteration_count: u32,
    salt: String,
    stored_key: String,
    server_key: String,
}

impl Credential {
    pub fn new(password: &str, iterations: u32) -> Result<Self> {
        // Some drivers insist on the length that MongoDB's salts have.
        Self::derive(password, &random::<28>()?, iterations)
    }

    fn derive(password: &str, salt: &[u8], iterations: u32) -> Result<Self> {
        let Some(password) = stringprep::saslprep(password).ok().filter(|password| !password.is_empty()) else {
            fail!(BadValue, "the password is empty, or holds a character that SASLprep forbids")
        };
        let salted = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), salt, iterations);
        Ok(Self {
            iteration_count: iterations,
            salt: BASE64_STANDARD.encode(salt),
            stored_key: BASE64_STANDARD.encode(Sha256::digest(hmac(&salted, "Client Key"))),
            server_key: BASE64_STANDARD.encode(hmac(&salted, "Server Key")),
        })
    }

    pub fn is_of(&self, password: &str) -> bool {
        let derived = decode(&self.salt).map(|salt| Self::derive(password, &salt, self.iteration_count));
        matches!(derived, Some(Ok(derived)) if derived == *self)
    }
}

/// The client's first message.
pub(crate) struct Opening<'a> {
    pub user: String,
    nonce: &'a str,
    /// The message is these two.
    header: &'a str,
    bare: &'a str,
}

impl<'a> Opening<'a> {
    pub fn parse(message: &'a str) -> Option<Self> {
        let (header, bare) = message.split_at_checked(3).filter(|(header, _)| matches!(*header, "n,," | "y,,"))?;
        let mut attributes = bare.split(',');
        let user = attributes.next()?.strip_prefix("n=")?.replace("=2C", ",").replace("=3D", "=");
        Some(Self { user, nonce: attributes.next()?.strip_prefix("r=")?, header, bare })
    }

    /// The server's first message, and what it needs to check the answer. `nonce` must be fresh and random.
    pub fn challenge(&self, credential: Credential, nonce: &str) -> (String, Challenge) {
        let nonce = [self.nonce, nonce].concat();
        let message = format!("r={nonce},s={},i={}", credential.salt, credential.iteration_count);
        let challenge = Challenge {
            credential,
            transcript: format!("{},{message}", self.bare),
            echo: format!("c={},r={nonce}", BASE64_STANDARD.encode(self.header)),
        };
        (message, challenge)
    }
}

/// A conversation that waits for the client's proof.
pub(crate) struct Challenge {
    pub credential: Credential,
    transcript: String,
    /// What must come before the proof.
    echo: String,
}

impl Challenge {
    /// The server's last message, if the client's last proves that it has the password.
    pub fn verify(&self, message: &str) -> Option<String> {
        let proof: [u8; 32] = decode(message.strip_prefix(&self.echo)?.strip_prefix(",p=")?)?.try_into().ok()?;
        let signed = format!("{},{}", self.transcript, self.echo);
        let (stored_key, server_key) = (decode(&self.credential.stored_key)?, decode(&self.credential.server_key)?);
        let signature = hmac(&stored_key, &signed);
        let client_key: [u8; 32] = std::array::from_fn(|index| proof[index] ^ signature[index]);
        let is_right = bool::from(Sha256::digest(client_key)[..].ct_eq(&stored_key));
        is_right.then(|| format!("v={}", BASE64_STANDARD.encode(hmac(&server_key, &signed))))
    }
}

/// 192 random bits, as text that needs no escaping in a URI or a SCRAM message.
pub(crate) fn random_text() -> Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random::<24>()?))
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::custom(format!("the system has no randomness: {error}")))?;
    Ok(bytes)
}

fn hmac(key: &[u8], message: &str) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_example_of_rfc_7677() {
        let credential = Credential::derive("pencil", &decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap(), 4096).unwrap();
        assert!(credential.is_of("pen\u{AD}cil") && !credential.is_of("pen"));
        let opening = Opening::parse("n,,n=user,r=rOprNGfwEbeRWgbNEkqO").unwrap();
        let (first, challenge) = opening.challenge(credential.clone(), "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
        assert_eq!(first, "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
        let last = "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,\
                    p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
        assert_eq!(challenge.verify(last).unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");

        assert_eq!(challenge.verify(&last.replace("p=d", "p=e")), None);
        assert_eq!(opening.challenge(credential, "another").1.verify(last), None, "a recorded login can't be reused");
    }
}

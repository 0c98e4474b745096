//! Seeded orders and sessions, for the benchmark and for `ebbdb amp`.
//!
//! Each document is a pure function of its position and the scale, so any one can be rebuilt alone, and every run
//! sees the same bytes.

use bson::oid::ObjectId;
use bson::raw::cstr;
use bson::{DateTime, RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};
use fastrand::Rng;

/// The status of one order in a hundred.
pub const PENDING: &str = "pending";
/// The length of a wide order's `_id`.
pub const TEXT_ID_BYTES: usize = 24;
const DAY_MILLIS: i64 = 86_400_000;
/// When the first document arrives: the start of 2026.
pub const START_MILLIS: i64 = 1_767_225_600_000;
/// Expired sessions are dated before this instant, and live ones about a century after it.
pub const SWEEP_MILLIS: i64 = START_MILLIS + 30 * DAY_MILLIS;
/// How many orders a customer has, on average. It is also the smallest scale.
pub const ORDERS_PER_CUSTOMER: usize = 10;
/// The length of `orderRef`.
pub const REFERENCE_BYTES: usize = 16;
const WIDE_BYTES: usize = 2048;

const SYLLABLES: [&str; 32] = [
    "al", "ber", "cam", "dor", "el", "fair", "glen", "har", "ing", "jas", "ken", "lin", "mar", "nor", "oak", "port",
    "quin", "ros", "stan", "ton", "ul", "ver", "wood", "yor", "ash", "bury", "ford", "ley", "mont", "ville", "wick",
    "dale",
];

/// The independent series of random numbers.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each is named after what it draws")]
pub enum Stream {
    Order = 1,
    Price,
    Home,
    City,
    Word,
    Session,
    Workload,
}

/// The random numbers of one series at one position.
pub fn rng(stream: Stream, position: usize) -> Rng {
    Rng::with_seed((stream as u64) << 48 ^ position as u64).fork()
}

/// A number below `bound`, with small ones far more popular.
fn skewed(rng: &mut Rng, bound: usize) -> usize {
    let most = rng.usize(..bound);
    rng.usize(..=most)
}

fn token(rng: &mut Rng, len: usize) -> String {
    (0..len).map(|_| rng.alphanumeric()).collect()
}

fn word(rng: &mut Rng) -> String {
    (0..rng.usize(2..=3)).map(|_| SYLLABLES[rng.usize(..SYLLABLES.len())]).collect()
}

fn place(rng: &mut Rng) -> String {
    let mut name = word(rng);
    name[..1].make_ascii_uppercase();
    name
}

/// Ten documents arrive each second.
fn arrival_millis(position: usize) -> i64 {
    START_MILLIS + position as i64 * 100
}

fn object_id(position: usize) -> ObjectId {
    let [_, counter @ ..] = (position as u32).to_be_bytes();
    ObjectId::from_parts((arrival_millis(position) / 1000) as u32, [0x5e, 0x1f, 0xa2, 0x09, 0xc4], counter)
}

/// What an order holds besides the fields that the workloads index and query.
pub enum Shape {
    /// Items and an address: about 317 bytes in all.
    Orders,
    /// Those, and prose up to 2 KB, under a random string `_id`.
    Wide {
        /// The words of the prose, the commonest first.
        vocabulary: Vec<String>,
    },
    /// The documents of a file, in turn.
    Samples(Vec<RawDocumentBuf>),
}

impl Shape {
    /// The wide shape, with its vocabulary.
    pub fn wide() -> Self {
        Self::Wide { vocabulary: Vec::from_fn(5000, |rank| word(&mut rng(Stream::Word, rank))) }
    }

    /// The order at `position` in a shop of `scale` orders. One in a hundred is pending.
    pub fn order(&self, position: usize, scale: usize) -> RawDocumentBuf {
        let rng = &mut rng(Stream::Order, position);
        let customer = rng.usize(..scale / ORDERS_PER_CUSTOMER);
        let (items, total) = items(rng);
        let id: RawBson = match self {
            Self::Wide { .. } => token(rng, TEXT_ID_BYTES).into(),
            _ => object_id(position).into(),
        };
        let status = match rng.u8(..100) {
            0 => PENDING,
            1..=4 => "cancelled",
            5..=24 => "shipped",
            _ => "delivered",
        };
        let mut order = rawdoc! {
            "_id": id,
            "customerId": customer as i32,
            "orderRef": token(rng, REFERENCE_BYTES),
            "status": status,
            "createdAt": DateTime::from_millis(arrival_millis(position) - rng.i64(0..2000)),
            "total": total,
        };
        if let Self::Samples(samples) = self {
            for (name, value) in samples[position % samples.len()].iter().flatten() {
                order.append(name, value);
            }
        } else {
            order.append(cstr!("items"), items);
            order.append(cstr!("address"), address(customer));
        }
        if let Self::Wide { vocabulary } = self {
            let mut notes = String::with_capacity(WIDE_BYTES);
            while order.as_bytes().len() + notes.len() < WIDE_BYTES - 16 {
                // The first word is twice as common as the second, and so on, as in real text.
                notes.extend([&vocabulary[(vocabulary.len() as f32).powf(rng.f32()) as usize - 1], " "]);
            }
            order.append(cstr!("notes"), notes);
        }
        // A copy has no spare capacity, which would double the memory that a run needs.
        order.clone()
    }
}

fn items(order: &mut Rng) -> (RawArrayBuf, f64) {
    let mut items = RawArrayBuf::new();
    let mut total_cents = 0;
    for _ in 0..order.usize(1..=3) {
        let sku = skewed(order, 20_000);
        let cents = 99 + 100 * skewed(&mut rng(Stream::Price, sku), 200);
        let quantity = 1 + skewed(order, 4);
        total_cents += cents * quantity;
        items.push(rawdoc! { "sku": format!("SKU-{sku:05}"), "qty": quantity as i32, "price": cents as f64 / 100.0 });
    }
    (items, total_cents as f64 / 100.0)
}

fn address(customer: usize) -> RawDocumentBuf {
    let home = &mut rng(Stream::Home, customer);
    let city = skewed(home, 500);
    let kind = ["St", "Ave", "Road", "Lane", "Blvd", "Way"][home.usize(..6)];
    rawdoc! {
        "street": format!("{} {} {kind}", 1 + skewed(home, 9999), place(home)),
        "city": place(&mut rng(Stream::City, city)),
        "zip": format!("{:03}{:02}", 100 + city, home.u8(..100)),
    }
}

/// The session at `position` of `scale`. The older half has expired or, if `scattered`, every other one has, in an
/// order unrelated to `_id`, as with sliding expiry.
pub fn session(position: usize, scale: usize, scattered: bool) -> RawDocumentBuf {
    let rng = &mut rng(Stream::Session, position);
    let (expired, rank) =
        if scattered { (position.is_multiple_of(2), rng.usize(..scale)) } else { (position < scale / 2, position) };
    let expires = arrival_millis(rank) + rng.i64(0..2000) + if expired { 0 } else { 36_500 * DAY_MILLIS };
    let browser = ["Chrome", "Firefox", "Safari", "Edge"][skewed(rng, 4)];
    let system = ["Windows", "macOS", "Android", "iOS", "Linux"][skewed(rng, 5)];
    rawdoc! {
        "_id": object_id(position),
        "token": token(rng, 22),
        "userId": rng.usize(..scale / 10) as i32,
        "expiresAt": DateTime::from_millis(expires),
        "ip": format!("10.{}.{}.{}", rng.u8(..), rng.u8(..), rng.u8(..)),
        "userAgent": format!("{browser}/{}.0 ({system})", 140 - skewed(rng, 20)),
    }
}

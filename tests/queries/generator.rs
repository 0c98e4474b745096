//! Random documents, filters and indexes, from so few names and values that they often meet.

use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Document, JavaScriptCodeWithScope, RawDocumentBuf, Regex, Timestamp, bson, doc};

const FIELDS: [&str; 3] = ["a", "b", "c"];
const PATHS: [&str; 14] = ["a", "a", "a", "a", "b", "b", "c", "a.x", "a.x", "a.y", "b.x", "a.x.y", "a.0", "a.0.x"];
const RANGES: [&str; 4] = ["$gt", "$gte", "$lt", "$lte"];
const TYPES: [&str; 9] = ["number", "int", "string", "symbol", "null", "undefined", "array", "object", "bool"];

pub struct Generator {
    pub random: fastrand::Rng,
    /// The chance that a value is an array.
    pub arrays: f64,
}

pub fn raw(document: &Document) -> RawDocumentBuf {
    document.try_into().unwrap()
}

pub fn decimal(text: &str) -> Bson {
    Bson::Decimal128(text.parse().unwrap())
}

pub fn regex(pattern: &str, options: &str) -> Bson {
    Bson::RegularExpression(Regex { pattern: pattern.try_into().unwrap(), options: options.try_into().unwrap() })
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), arrays: [0.3, 0.1, 0.0][seed as usize % 3] }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn some<T>(&mut self, least: usize, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.random.usize(least..=most)).map(|_| make(self)).collect()
    }

    /// A scalar that a filter may compare with.
    fn operand(&mut self) -> Bson {
        match self.random.u8(..26) {
            0..10 => self.random.i32(0..4).into(),
            10..13 => Bson::Null,
            13 | 14 => self.pick(&[1.0, 2.5, -0.0, f64::NAN, f64::INFINITY, 2f64.powi(53)]).into(),
            15 => self.pick(&[2, (1i64 << 53) + 1]).into(),
            16 => decimal(self.pick(&["3.0", "2.5", "0.1", "NaN"])),
            17..20 => self.pick(&["", "a", "ab", "b", "a\0", "a\u{1}"]).into(),
            20 | 21 => self.random.bool().into(),
            22 => DateTime::from_millis(self.random.i64(-1..2)).into(),
            23 => self.pick(&[Bson::MinKey, Bson::MaxKey]),
            _ => match self.random.u8(..6) {
                0 => Bson::Symbol("a".into()),
                1 => ObjectId::from_bytes([self.pick(&[0, 255]); 12]).into(),
                2 => Binary {
                    subtype: BinarySubtype::from(self.pick(&[0, 128])),
                    bytes: self.some(0, 2, |g| g.pick(&[0, 255])),
                }
                .into(),
                3 => Timestamp { time: self.pick(&[0, 256]), increment: self.pick(&[1, u32::MAX]) }.into(),
                4 => Bson::JavaScriptCode("a".into()),
                _ => JavaScriptCodeWithScope { code: "a".into(), scope: doc! { "x": self.random.i32(0..2) } }.into(),
            },
        }
    }

    /// Each name is present with its own probability.
    fn fields(&mut self, names: [(&str, f64); 3], value: impl Fn(&mut Self) -> Bson) -> Document {
        let mut document = Document::new();
        for (name, probability) in names {
            if self.chance(probability) {
                document.insert(name, value(self));
            }
        }
        document
    }

    fn nest(&mut self, depth: u8, scalar: fn(&mut Self) -> Bson) -> Bson {
        if depth > 0 && self.chance(self.arrays) {
            self.some(0, 3, |g| g.nest(depth - 1, scalar)).into()
        } else if depth > 0 && self.chance(0.3) {
            self.fields([("x", 0.7), ("y", 0.6), ("0", 0.03)], |g| g.nest(depth - 1, scalar)).into()
        } else {
            scalar(self)
        }
    }

    pub fn value(&mut self) -> Bson {
        self.nest(3, |g| if g.chance(0.03) { g.pick(&[Bson::Undefined, regex("^a", "")]) } else { g.operand() })
    }

    pub fn document(&mut self) -> Document {
        self.fields(FIELDS.map(|name| (name, 0.8)), Self::value)
    }

    /// Operators that a partial filter may hold.
    fn positive(&mut self) -> Document {
        let compared = |g: &mut Self| if g.chance(0.6) { g.operand() } else { g.nest(1, Self::operand) };
        match self.random.u8(..9) {
            0..3 => doc! { "$eq": compared(self) },
            3 | 4 => doc! { self.pick(&RANGES): compared(self) },
            5 => {
                doc! { self.pick(&RANGES[..2]): self.random.i32(0..3), self.pick(&RANGES[2..]): self.random.i32(1..4) }
            }
            6 => doc! { "$in": self.some(0, 3, |g| if g.chance(0.1) { regex("^a", "") } else { compared(g) }) },
            7 => doc! { "$exists": true },
            _ => doc! { "$type": self.some(1, 2, |g| g.pick(&TYPES)) },
        }
    }

    fn operators(&mut self) -> Document {
        match self.random.u8(..26) {
            0 => doc! { "$ne": self.nest(1, Self::operand) },
            1 => doc! { "$nin": [self.operand(), self.operand()] },
            2 => doc! { "$exists": false },
            3 | 4 => doc! { "$not": self.operators() },
            5 => doc! { "$size": self.random.i32(0..3) },
            6 => doc! { "$all": self.some(0, 2, Self::operand) },
            7 | 8 => doc! { "$elemMatch": self.operators() },
            9 => doc! { "$elemMatch": { self.pick(&["x", "y", "0", "x.y"]): self.operators() } },
            10 => doc! { "$elemMatch": { "x": self.operators(), "y": self.operators() } },
            11 => self.pick(&[
                doc! { "$mod": [2, 0] },
                doc! { "$bitsAnySet": 1 },
                doc! { "$regex": "^ab?" },
                doc! { "$regex": "^ab{0}" },
            ]),
            _ => self.positive(),
        }
    }

    /// Most of its conditions are on `paths`.
    pub fn filter(&mut self, paths: &[&str], depth: u8) -> Document {
        if depth > 0 && self.chance(0.3) {
            return doc! { self.pick(&["$or", "$or", "$and", "$nor"]): self.some(1, 3, |g| g.filter(paths, depth - 1)) };
        }
        let condition = |g: &mut Self| {
            let among = if paths.is_empty() || g.chance(0.3) { &PATHS } else { paths };
            (g.pick(among).to_owned(), bson!(g.operators()))
        };
        self.some(1, 2, condition).into_iter().collect()
    }

    pub fn partial_filter(&mut self) -> Document {
        let leaf = |g: &mut Self| doc! { g.pick(&PATHS): g.positive() };
        if self.chance(0.7) {
            leaf(self)
        } else {
            doc! { self.pick(&["$and", "$or"]): self.some(2, 2, leaf) }
        }
    }

    /// Directions for one to three paths.
    pub fn key_pattern(&mut self) -> Document {
        self.some(1, 3, |g| (g.pick(&PATHS).to_owned(), bson!(g.pick(&[1, -1])))).into_iter().collect()
    }
}

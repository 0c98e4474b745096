//! Keys sort exactly as their values do, and none is the start of another.

#![no_main]

use arbitrary::Arbitrary;
use bson::{Bson, DateTime, Decimal128, Document, JavaScriptCodeWithScope, RawDocumentBuf, Timestamp, doc};
use ebbdb_query::{compare, equal, fields, key, validate};

#[derive(Arbitrary, Debug)]
enum Input<'a> {
    /// Any bytes. They reach the values that the `bson` crate would not write.
    Raw(&'a [u8]),
    Built(Vec<Item>),
}

#[derive(Arbitrary, Debug)]
enum Item {
    Int32(i32),
    Int64(i64),
    Double(f64),
    Decimal([u8; 16]),
    /// One number in each type, and its neighbours: the hard cases, which chance would never find.
    Alike(i64, i8),
    Text(String),
    Symbol(String),
    Binary(u8, Vec<u8>),
    Date(i64),
    Timestamp(u32, u32),
    Code(String, Option<Vec<(String, Item)>>),
    Simple(u8),
    Array(Vec<Item>),
    Document(Vec<(String, Item)>),
}

fn document(items: &[(String, Item)]) -> Document {
    items.iter().flat_map(|(name, item)| values(item).pop().map(|value| (name.clone(), value))).collect()
}

fn values(item: &Item) -> Vec<Bson> {
    vec![match item {
        &Item::Int32(number) => number.into(),
        &Item::Int64(number) => number.into(),
        &Item::Double(number) => number.into(),
        &Item::Decimal(bytes) => Decimal128::from_bytes(bytes).into(),
        &Item::Alike(digits, exponent) => {
            let text = format!("{digits}e{exponent}");
            let double: f64 = text.parse().unwrap();
            let decimals = [text, format!("{double:.33e}")].map(|text| text.parse::<Decimal128>().unwrap().into());
            let doubles = [double, double.next_up(), double.next_down()].map(Bson::from);
            return [&[digits.into(), (double as i64).into()][..], &doubles, &decimals].concat();
        }
        Item::Text(text) => text.into(),
        Item::Symbol(text) => Bson::Symbol(text.clone()),
        Item::Binary(subtype, bytes) => bson::Binary { subtype: (*subtype).into(), bytes: bytes.clone() }.into(),
        &Item::Date(millis) => DateTime::from_millis(millis).into(),
        &Item::Timestamp(time, increment) => Timestamp { time, increment }.into(),
        Item::Code(code, None) => Bson::JavaScriptCode(code.clone()),
        Item::Code(code, Some(scope)) => JavaScriptCodeWithScope { code: code.clone(), scope: document(scope) }.into(),
        &Item::Simple(which) => [Bson::Null, Bson::Undefined, Bson::MinKey, Bson::MaxKey, true.into(), false.into()]
            [which as usize % 6]
            .clone(),
        Item::Array(items) => Bson::Array(items.iter().flat_map(values).collect()),
        Item::Document(items) => document(items).into(),
    }]
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let bytes = match input {
        Input::Raw(body) => [&(body.len() as u32 + 5).to_le_bytes(), body, &[0]].concat(),
        Input::Built(items) => {
            let list = doc! { "": items.iter().flat_map(values).collect::<Vec<_>>() };
            RawDocumentBuf::try_from(&list).map(RawDocumentBuf::into_bytes).unwrap_or_default()
        }
    };
    let Ok(document) = validate(&bytes) else { return };
    let all = fields(document).flat_map(|(_, value)| value.elements().chain([value]));
    let keyed: Vec<_> = all.take(24).map(|value| (value, key::of(value))).collect();
    for (a, a_key) in &keyed {
        assert!(!matches!(a_key[0], 0 | 255), "{a}");
        assert_eq!(key::as_date(a_key), a.as_date());
        for (b, b_key) in &keyed {
            assert_eq!(a_key.cmp(b_key), compare(*a, *b), "{a} and {b}");
            assert_eq!(b_key.starts_with(a_key), equal(*a, *b), "{a} and {b}");
        }
    }
});

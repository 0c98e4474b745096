use bson::{Bson, Document, RawDocumentBuf};
use proptest::prelude::*;

use super::*;

fn text(document: &RawDocumentBuf, mode: Mode) -> String {
    let mut out = Vec::new();
    write_document(&mut out, document, mode).unwrap();
    String::from_utf8(out).unwrap()
}

fn any_document() -> impl Strategy<Value = Document> {
    let leaf = prop_oneof![
        any::<i32>().prop_map(Bson::from),
        any::<i64>().prop_map(Bson::from),
        any::<f64>().prop_map(Bson::from),
        any::<bool>().prop_map(Bson::from),
        "(?s).{0,8}".prop_map(Bson::from),
        "(?s).{0,8}".prop_map(Bson::JavaScriptCode),
        any::<i64>().prop_map(|millis| bson::DateTime::from_millis(millis >> (millis & 31)).into()),
        any::<[u8; 12]>().prop_map(|bytes| bson::oid::ObjectId::from_bytes(bytes).into()),
        any::<(u32, u32)>().prop_map(|(time, increment)| bson::Timestamp { time, increment }.into()),
        any::<(u8, Vec<u8>)>().prop_map(|(subtype, bytes)| bson::Binary { subtype: subtype.into(), bytes }.into()),
        "-?[0-9]{1,30}E-?[0-9]{1,3}".prop_map(|number| Bson::Decimal128(number.parse().unwrap())),
        prop::sample::select(vec![Bson::Null, Bson::MinKey, Bson::MaxKey, Bson::Undefined]),
    ];
    let fields = |value| prop::collection::vec(("[^\0]{0,4}", value), 0..5).prop_map(Document::from_iter);
    let value = leaf.prop_recursive(3, 20, 5, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..5).prop_map(Bson::from), fields(inner).prop_map(Bson::from)]
    });
    fields(value.boxed())
}

proptest! {
    #[test]
    fn both_forms_are_json_and_read_back(document in any_document()) {
        let document = RawDocumentBuf::try_from(document).unwrap();
        let (canonical, relaxed) = (text(&document, Mode::Canonical), text(&document, Mode::Relaxed));
        serde_json::from_str::<serde_json::Value>(&canonical).unwrap();
        serde_json::from_str::<serde_json::Value>(&relaxed).unwrap();
        prop_assert_eq!(parse_document(&canonical).unwrap(), document);
        prop_assert_eq!(text(&parse_document(&relaxed).unwrap(), Mode::Relaxed), relaxed);
    }

    #[test]
    fn text_that_is_cut_short_is_refused(document in any_document(), cut in any::<prop::sample::Index>()) {
        let whole = text(&RawDocumentBuf::try_from(document).unwrap(), Mode::Relaxed);
        prop_assert!(parse_document(&whole[..whole.floor_char_boundary(cut.index(whole.len()))]).is_err());
    }
}

#[test]
fn older_and_shell_forms_are_read() {
    for (given, canonical) in [
        (r#"{"$date": 5}"#, r#"{"$date":{"$numberLong":"5"}}"#),
        (r#"{"$date": "1970-01-01T01:00:00.005+0100"}"#, r#"{"$date":{"$numberLong":"5"}}"#),
        (r#"new Date('1970-01-01')"#, r#"{"$date":{"$numberLong":"0"}}"#),
        (r#"{"$type": "80", "$binary": "AQ=="}"#, r#"{"$binary":{"base64":"AQ==","subType":"80"}}"#),
        (r#"BinData(128, "AQ==")"#, r#"{"$binary":{"base64":"AQ==","subType":"80"}}"#),
        (r#"{"$regex": "a", "$options": "mi"}"#, r#"{"$regularExpression":{"pattern":"a","options":"im"}}"#),
        (r#"NumberLong(7)"#, r#"{"$numberLong":"7"}"#),
        (r#"/* pair */ "\ud83d\ude00""#, r#""😀""#),
        (r#"{$type: 'string',}"#, r#"{"$type":"string"}"#),
    ] {
        let document = parse_document(&format!("{{a: {given}}}")).unwrap();
        assert_eq!(text(&document, Mode::Canonical), format!(r#"{{"a":{canonical}}}"#));
    }
}

#[test]
fn bad_values_name_their_cause() {
    for (given, cause) in [
        (r#"{"$oid": "12"}"#, "24 hexadecimal digits"),
        (r#"{"$numberInt": "1", "b": 2}"#, "stands alone"),
        (r#"{"b\u0000": 1}"#, "null character"),
        (r#""\ud83d""#, "surrogate"),
        (r#"{"$numberDecimal": ""}"#, "holds a number"),
        ("007", "expected a number"),
        ("1e999", "expected a number"),
        ("yes", "expected a value"),
        (&"[".repeat(100_000), "180 levels"),
    ] {
        let error = parse_document(&format!("{{a: {given}}}")).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

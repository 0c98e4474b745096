//! What the text of a cell stands for.

use std::borrow::Cow;

use bson::RawBsonRef;
use bson::oid::ObjectId;

use crate::format;

/// The digits that a double is sure to keep when it is printed again.
const DOUBLE_DIGITS: usize = 17;

/// The character before a number's fraction. The other one may group thousands.
#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// A cell that is not empty, as a number, a boolean, an ObjectId as exports write it, or else text.
pub fn value(cell: &str, mark: DecimalMark) -> RawBsonRef<'_> {
    match cell.as_bytes()[0] {
        b'0'..=b'9' | b'-' | b'.' | 0x80.. if let Some(number) = number(cell, mark) => number,
        b't' | b'T' if cell.eq_ignore_ascii_case("true") => RawBsonRef::Boolean(true),
        b'f' | b'F' if cell.eq_ignore_ascii_case("false") => RawBsonRef::Boolean(false),
        b'O' if let Some(hex) = cell.strip_prefix("ObjectId(").and_then(|rest| rest.strip_suffix(')'))
            && let Ok(id) = ObjectId::parse_str(hex.trim_matches(['"', '\''])) =>
        {
            RawBsonRef::ObjectId(id)
        }
        _ => RawBsonRef::String(text(cell)),
    }
}

/// A cell as text, without what was added to keep a spreadsheet from reading it as something else.
pub fn text(cell: &str) -> &str {
    match cell.as_bytes() {
        [b'\'', ..] if format::is_formula(cell) => &cell[1..],
        [b'=', b'"', inner @ .., b'"'] if !inner.contains(&b'"') => &cell[2..cell.len() - 1],
        _ => cell,
    }
}

/// Whether the cell is digits that no number would keep: a postcode's leading zero, or too many of them.
pub fn is_code(cell: &str) -> bool {
    !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit()) && number(cell, DecimalMark::Point).is_none()
}

/// The number that the cell holds, unless storing it would lose something of what was written.
pub fn number(cell: &str, mark: DecimalMark) -> Option<RawBsonRef<'static>> {
    let plain = plain_notation(cell, mark)?;
    let unsigned = plain.strip_prefix('-').unwrap_or(&plain);
    if matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+' | b'-', ..]) {
        return None;
    }
    if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        let number = plain.parse().ok()?;
        return Some(i32::try_from(number).map_or(RawBsonRef::Int64(number), RawBsonRef::Int32));
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, ""));
    // 12E3 is more often a code than twelve thousand.
    let is_number = mantissa.contains('.') || exponent.starts_with(['+', '-']);
    let digits = mantissa.trim_matches(['0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let number = plain.parse::<f64>().ok().filter(|number| number.is_finite())?;
    (is_number && digits <= DOUBLE_DIGITS && !cell.ends_with(['.', ','])).then_some(RawBsonRef::Double(number))
}

/// The cell with a decimal point and no grouping, if its groups are of three digits.
fn plain_notation(cell: &str, mark: DecimalMark) -> Option<Cow<'_, str>> {
    let (decimal, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    if !cell.bytes().any(|byte| matches!(byte, b',' | b' ' | b'\'' | 0x80..) || char::from(byte) == grouping) {
        return Some(cell.into());
    }
    // With plain spaces and no fraction, 555 123 is more likely a telephone number.
    let is_grouping = |c: char| "'’\u{a0}\u{202f}".contains(c) || (c == ' ' && cell.contains(decimal));
    let cell = cell.replace(is_grouping, &grouping.to_string()).replace('−', "-");
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((&cell, ""));
    let mut groups = whole.trim_start_matches('-').split(grouping);
    let first = groups.next()?;
    let is_grouped_well = !whole.contains(grouping) || (first.len() <= 3 && groups.all(|group| group.len() == 3));
    (is_grouped_well && !first.is_empty() && !fraction.contains(grouping))
        .then(|| cell.replace(grouping, "").replace(decimal, ".").into())
}

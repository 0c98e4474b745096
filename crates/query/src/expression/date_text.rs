//! Dates to and from text.

use jiff::ZonedDateTime;
use jiff::civil::Time;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{Offset, TimeZone};

use super::calendar::{millis_at, parse_offset};
use super::call::{Call, Function, Outcome, Shape, function};
use super::check_size;
use crate::{Code, Error, Result, ValueBuf, fail};

pub(super) const ISO_FORMAT: &str = "%Y-%m-%dT%H:%M:%S.%LZ";

/// The spellings that are understood without a format. With slashes the month is first, as in MongoDB.
const DAYS: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%d %B %Y",
    "%d %b %Y",
    "%a, %d %b %Y",
    "%a %b %d %Y",
    "%Y%m%d",
];
const TIMES: &[&str] = &["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

pub(super) const FUNCTIONS: &[Function] = &[
    function("$dateToString", Shape::Named(&["date", "format", "timezone", "onNull"], 1), to_string),
    function(
        "$dateFromString",
        Shape::Named(&["dateString", "format", "timezone", "onNull", "onError"], 1),
        from_string,
    ),
];

/// MongoDB's format as `strftime` spells it. Each specifier that `special` knows is replaced by its answer.
fn translate(format: &str, special: impl Fn(char) -> Option<String>) -> Result<String> {
    let mut translated = String::with_capacity(format.len() + 2);
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            translated.push(character);
            continue;
        }
        match characters.next() {
            Some(letter) if let Some(text) = special(letter) => translated += &text,
            Some(letter) if "YmdHMSjuUVGbBz%".contains(letter) => translated.extend(['%', letter]),
            Some(letter) => fail!(Location(18536), "%{letter} is not supported in the date format {format:?}"),
            None => fail!(Location(18535), "the date format {format:?} ends with a lone %"),
        }
    }
    Ok(translated)
}

pub(super) fn format(format: &str, at: &ZonedDateTime) -> Result<String> {
    if at.year() < 0 {
        fail!(Location(18537), "only the years 0 to 9999 can be written as text, not {}", at.year());
    }
    let format = translate(format, |letter| match letter {
        'L' => Some(format!("{:03}", at.millisecond())),
        'w' => Some(at.weekday().to_sunday_one_offset().to_string()),
        'Z' => Some((at.offset().seconds() / 60).to_string()),
        _ => None,
    })?;
    strtime::format(format, at).map_err(|error| Error::new(Code::BadValue, error.to_string()))
}

fn to_string(call: &Call) -> Outcome {
    let default = if call.zone(2)? == TimeZone::UTC { ISO_FORMAT } else { ISO_FORMAT.trim_suffix('Z') };
    if let Err(null) = call.value(0) {
        return call.fallback(3, null);
    }
    let text = format(call.or(1, default, Call::string)?, &call.moment(0, 2)?)?;
    check_size(text.len())?;
    Ok(text.as_str().into())
}

fn from_string(call: &Call) -> Outcome {
    if let Err(null) = call.value(0) {
        return call.fallback(3, null);
    }
    let zone = call.or(2, None, |call, at| call.zone(at).map(Some))?;
    let special = |letter| (letter == 'L').then(|| "%f".to_owned());
    let format = call.or(1, None, |call, at| Ok(Some(translate(call.string(at)?, special)?)))?;
    let text = call.string(0).map_err(|_| call.wrong_as(Code::ConversionFailure, 0, "a string"));
    match text.and_then(|text| Ok(parse(text, format.as_deref(), zone)?)) {
        Ok(millis) => Ok(ValueBuf::date(millis).into()),
        Err(failure) => call.fallback(4, failure),
    }
}

/// The milliseconds of the date in `text`. `format` is in `strptime`'s spelling.
pub(super) fn parse(text: &str, format: Option<&str>, zone: Option<TimeZone>) -> Result<i64> {
    let parsed = match format {
        Some(format) => parse_formatted(text, format),
        None => parse_unformatted(text.trim()),
    };
    let Some((local, offset)) = parsed else {
        fail!(
            ConversionFailure,
            "{text:?} is not a date in {} format",
            if format.is_some() { "the given" } else { "a known" }
        );
    };
    if offset.is_some() && zone.is_some() {
        fail!(ConversionFailure, "{text:?} has a time zone of its own, so no other may be given");
    }
    let zone = offset.map(TimeZone::fixed).or(zone).unwrap_or(TimeZone::UTC);
    millis_at(local, &zone).map_err(|error| Error { code: Code::ConversionFailure, ..error })
}

type Parsed = (jiff::civil::DateTime, Option<Offset>);

fn parse_formatted(text: &str, format: &str) -> Option<Parsed> {
    let parts = strtime::parse(format, text).or_else(|_| strtime::parse(format.replace("%z", "%:z"), text)).ok()?;
    let mut day = parts.to_date().ok()?;
    if parts.day_of_year().is_some() {
        // When it reads a date, MongoDB counts the days of the year from 0.
        day = day.tomorrow().ok()?;
    }
    let [hour, minute, second] = [parts.hour(), parts.minute(), parts.second()].map(Option::unwrap_or_default);
    let time = Time::new(hour, minute, second, parts.subsec_nanosecond().unwrap_or(0)).ok()?;
    Some((day.to_datetime(time), parts.offset()))
}

fn parse_unformatted(text: &str) -> Option<Parsed> {
    let prefix = |format: &str, text: &str| BrokenDownTime::parse_prefix(format, text).ok();
    // A year of fewer than four digits would be a guess.
    let whole_year = |parts: &BrokenDownTime| parts.year().is_some_and(|year| text.contains(&format!("{year:04}")));
    if let Some(month) = strtime::parse("%Y-%m-%d", format!("{text}-01")).ok().filter(whole_year) {
        return Some((month.to_date().ok()?.into(), None));
    }
    DAYS.iter().find_map(|format| {
        let (day, used) = prefix(format, text).filter(|(day, _)| whole_year(day))?;
        let rest = text.get(used..)?.trim_start_matches(['T', 't', ' ', ',']);
        let (time, used) = match TIMES.iter().find_map(|format| prefix(format, rest)) {
            Some((time, used)) => (time.to_time().ok()?, used),
            None => (Time::midnight(), 0),
        };
        let offset = match rest.get(used..)?.trim_start() {
            "" => None,
            "Z" | "z" | "UTC" | "GMT" => Some(Offset::UTC),
            offset => Some(parse_offset(offset.trim_prefix("GMT"))?),
        };
        Some((day.to_date().ok()?.to_datetime(time), offset))
    })
}

//! Dates as people write them. One without a zone is in UTC, and one whose day and month could swap is refused.

use anyhow::{Context, Result, bail};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

/// Spellings that have one reading, besides ISO 8601 and RFC 2822.
const DAYS: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%a %b %d %Y",
];
const TIMES: [&str; 8] = [
    "",
    " %H:%M:%S GMT%z",
    " %H:%M",
    " %H:%M:%S%.f",
    " %I:%M %p",
    " %I:%M:%S %p",
    " %H:%M:%S%.f %z",
    " %H:%M:%S%.f %:z",
];

/// The `--date-format` for a count of milliseconds since 1970, which `strptime` has no code for.
const MILLIS: &str = "millis";

/// Milliseconds since 1970.
pub fn parse(text: &str) -> Result<i64> {
    let text = text.trim();
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Ok(instant.as_millisecond());
    }
    // JavaScript names the zone after its offset.
    let local = text.split_once(" (").filter(|(time, _)| time.contains("GMT")).map_or(text, |(time, _)| time);
    let local = local.trim_end_matches(" UTC");
    if let Ok(datetime) = local.parse() {
        return at_offset(datetime, Offset::UTC);
    }
    if let Ok(zoned) = rfc2822::parse(text) {
        return Ok(zoned.timestamp().as_millisecond());
    }
    // `%Y` would read the 03 of 01/02/03 as a year.
    let has_full_year = text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() == 4);
    if has_full_year {
        let days = DAYS.iter().filter(|day| strtime::BrokenDownTime::parse_prefix(day, local).is_ok());
        let mut formats = days.flat_map(|day| TIMES.map(|time| format!("{day}{time}")));
        if let Some(millis) = formats.find_map(|format| parse_as(local, &format).ok()) {
            return Ok(millis);
        }
    }
    if has_three_numbers(text) && text.bytes().take_while(u8::is_ascii_digit).count() <= 2 {
        bail!("{text:?} could have its day or its month first");
    }
    bail!("{text:?} is not a date like 2031-03-09 or 2031-03-09T10:00:00Z")
}

/// A year before this came from reading a day as the year.
const YEAR_100: i64 = -59_011_459_200_000;

/// Milliseconds since 1970, from text in a `strptime` format.
pub fn parse_as(text: &str, format: &str) -> Result<i64> {
    let parse = || {
        if format == MILLIS {
            return Ok(text.trim().parse()?);
        }
        let parts = strtime::parse(format, text.trim())?;
        match parts.to_timestamp() {
            Ok(instant) => Ok(instant.as_millisecond()),
            Err(_) => at_offset(parts.to_datetime()?, parts.offset().unwrap_or(Offset::UTC)),
        }
    };
    let millis = parse().ok().with_context(|| format!("{text:?} is not a date of the form {format}"))?;
    if format.contains("%Y") && millis < YEAR_100 {
        bail!("{text:?} does not have the four-digit year that %Y stands for; use %y for two digits");
    }
    Ok(millis)
}

/// Whether a person would take the text for a date, even if it has no single reading.
pub fn looks_like_one(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
        && (has_three_numbers(text.trim()) || parse(text).is_ok() || parse_as(text, "%d-%b-%y").is_ok())
}

/// ISO 8601 in UTC, with milliseconds if there are any. None outside the years that have four digits.
pub fn iso(millis: i64) -> Option<String> {
    let instant = Timestamp::from_millisecond(millis).ok().filter(|_| millis > YEAR_100)?;
    Some(if millis % 1000 == 0 { instant.to_string() } else { format!("{instant:.3}") })
}

fn at_offset(datetime: civil::DateTime, offset: Offset) -> Result<i64> {
    let since_1970 = datetime.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0));
    Ok(since_1970.as_millis() as i64 - i64::from(offset.seconds()) * 1000)
}

/// Whether the text begins like 1/2/2031, 01.02.31 or 2031-02-30.
fn has_three_numbers(text: &str) -> bool {
    let day = text.split([' ', 'T', ',']).next().unwrap_or(text);
    let lengths: Vec<usize> = day.split(['/', '-', '.']).map(str::len).collect();
    day.bytes().all(|byte| byte.is_ascii_digit() || b"/-.".contains(&byte))
        && matches!(lengths[..], [1 | 2, 1 | 2, 2 | 4] | [4, 1 | 2, 1 | 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_with_one_reading_agree() {
        let day = parse("2031-03-09T00:00:00Z").unwrap();
        for text in ["2031-03-09", "2031-3-9", "2031/03/09", "9 March 2031", "Mar 9, 2031", "09-Mar-2031"] {
            assert_eq!(parse(text).unwrap(), day, "{text}");
        }
        for text in [
            "2031-03-09 14:30",
            "2031-03-09T16:30:00.000+0200",
            "2031-03-09 14:30:00 UTC",
            "2031-03-09 16:30:00 +0200",
            "2031/03/09 2:30 PM",
            "Sun, 09 Mar 2031 14:30:00 GMT",
        ] {
            assert_eq!(parse(text).unwrap(), day + 870 * 60_000, "{text}");
        }
        assert_eq!(parse("9999-12-31").unwrap(), 253_402_214_400_000);
    }

    #[test]
    fn doubtful_dates_are_noticed_but_not_guessed() {
        for text in ["01/02/2031", "01-02-03", "1.2.2031 10:00", "01/02/03 10:00:00 +0100", "2031-02-30"] {
            assert!(parse(text).is_err() && looks_like_one(text), "{text}");
        }
        assert_eq!(parse_as("09/03/2031", "%d/%m/%Y").unwrap(), parse("2031-03-09").unwrap());
        assert_eq!(parse_as("86400", "%s").unwrap(), 86_400_000);
        assert!(!looks_like_one("never") && !looks_like_one("1.2.3") && !looks_like_one("42"));
    }
}

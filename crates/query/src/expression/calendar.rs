//! Dates as a calendar in some time zone shows them. The zone rules are built in, so answers don't depend on the host.

use jiff::civil::{DateTime, Weekday};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ZonedDateTime};

use super::call::{Call, Outcome, Stop};
use crate::{Code, Error, Kind, Result, Value, ValueBuf};

pub(super) const DAY_MILLIS: i64 = 86_400_000;

impl From<jiff::Error> for Stop {
    fn from(error: jiff::Error) -> Self {
        out_of_range(error).into()
    }
}

fn out_of_range(error: jiff::Error) -> Error {
    Error::new(Code::Overflow, format!("calendar operators support the years -9999 to 9999: {error}"))
}

/// The moment of a date, or the one that a timestamp or an ObjectId records.
pub(super) fn millis_of(value: Value) -> Option<i64> {
    match value.kind() {
        Kind::Timestamp => value.as_timestamp().map(|timestamp| i64::from(timestamp.time) * 1000),
        Kind::ObjectId => value.as_object_id().map(|id| id.timestamp().timestamp_millis()),
        _ => value.as_date(),
    }
}

pub(super) fn in_zone(millis: i64, zone: TimeZone) -> Result<ZonedDateTime> {
    Ok(Timestamp::from_millisecond(millis).map_err(out_of_range)?.to_zoned_datetime(zone))
}

/// The date at which clocks in `zone` show `local`. A skipped time counts as if the clocks had not changed yet, and
/// a repeated one is its second occurrence.
pub(super) fn millis_at(local: DateTime, zone: &TimeZone) -> Result<i64> {
    let moment = zone.to_ambiguous_timestamp(local).later().map_err(out_of_range)?;
    Ok(moment.as_nanosecond().div_euclid(1_000_000) as i64)
}

pub(super) fn date_at(local: DateTime, zone: &TimeZone) -> Outcome {
    Ok(ValueBuf::date(millis_at(local, zone)?).into())
}

/// `+hh`, `+hhmm` or `+hh:mm`.
pub(super) fn parse_offset(text: &str) -> Option<Offset> {
    let (sign, digits) =
        text.strip_prefix('+').map(|rest| (1, rest)).or(text.strip_prefix('-').map(|rest| (-1, rest)))?;
    let (hours, minutes) = digits.split_at_checked(2)?;
    let two_digits = |part: &str| part.parse::<u8>().ok().filter(|_| part.len() == 2 && !part.starts_with('+'));
    let minutes = if minutes.is_empty() { 0 } else { two_digits(minutes.trim_prefix(':'))? };
    Offset::from_seconds(sign * (i32::from(two_digits(hours)?) * 3600 + i32::from(minutes) * 60)).ok()
}

fn parse_zone(name: &str) -> Option<TimeZone> {
    parse_offset(name).map(TimeZone::fixed).or_else(|| TimeZoneDatabase::bundled().get(name).ok())
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Months(i64),
    Days(i64),
    Millis(i64),
}

impl Unit {
    pub const WEEK: Self = Self::Days(7);

    fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::WEEK,
            "day" => Self::Days(1),
            "hour" => Self::Millis(3_600_000),
            "minute" => Self::Millis(60_000),
            "second" => Self::Millis(1000),
            "millisecond" => Self::Millis(1),
            _ => return None,
        })
    }
}

fn parse_weekday(name: &str) -> Option<Weekday> {
    let days = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
    let index = days.iter().position(|day| name.eq_ignore_ascii_case(day) || name.eq_ignore_ascii_case(&day[..3]))?;
    Weekday::from_sunday_zero_offset(index as i8).ok()
}

impl Call<'_> {
    /// The time zone at `position`, or UTC if it was left out.
    pub fn zone(&self, position: usize) -> Outcome<TimeZone> {
        let wanted = "a time zone, such as \"Europe/Paris\" or \"+05:30\",";
        self.or(position, TimeZone::UTC, |call, at| call.read(at, wanted, |name| parse_zone(name.as_str()?)))
    }

    /// The date at `position`, in the time zone at `zone`.
    pub fn moment(&self, position: usize, zone: usize) -> Outcome<ZonedDateTime> {
        self.value(position)?;
        let zone = self.zone(zone)?;
        Ok(in_zone(self.read(position, "a date", millis_of)?, zone)?)
    }

    pub fn unit(&self, position: usize) -> Outcome<Unit> {
        let wanted = "year, quarter, month, week, day, hour, minute, second or millisecond";
        Unit::parse(self.string(position)?).ok_or_else(|| self.wrong_as(Code::FailedToParse, position, wanted))
    }

    /// The first day of the week, which is read only if the unit is a week.
    pub fn week_start(&self, position: usize, unit: Unit) -> Outcome<Option<Weekday>> {
        if unit != Unit::WEEK {
            return Ok(None);
        }
        let read = |call: &Self, at| {
            parse_weekday(call.string(at)?).ok_or_else(|| call.wrong_as(Code::FailedToParse, at, "a day of the week"))
        };
        self.or(position, Weekday::Sunday, read).map(Some)
    }
}

//! Operators that take dates apart, put them together and count between them.

use jiff::civil::{Date, DateTime, ISOWeekDate, Weekday, date};
use jiff::{SignedDuration, Span, ZonedDateTime};

use super::calendar::{DAY_MILLIS, Unit, date_at};
use super::call::{Call, Function, Outcome, Shape, function};
use crate::{Builder, Value, ValueBuf, fail};

const PART: Shape = Shape::FirstOrNamed(&["date", "timezone"]);
const SHIFT: Shape = Shape::Named(&["startDate", "unit", "amount", "timezone"], 3);
const PARTS: &[&str] = &[
    "year",
    "month",
    "day",
    "isoWeekYear",
    "isoWeek",
    "isoDayOfWeek",
    "hour",
    "minute",
    "second",
    "millisecond",
    "timezone",
];
/// Where the bins of `$dateTrunc` are counted from.
const ORIGIN: Date = date(2000, 1, 1);

pub(super) const FUNCTIONS: &[Function] = &[
    function("$year", PART, |call| part(call, |at| at.year())),
    function("$month", PART, |call| part(call, |at| at.month().into())),
    function("$dayOfMonth", PART, |call| part(call, |at| at.day().into())),
    function("$dayOfWeek", PART, |call| part(call, |at| at.weekday().to_sunday_one_offset().into())),
    function("$dayOfYear", PART, |call| part(call, |at| at.day_of_year())),
    function("$hour", PART, |call| part(call, |at| at.hour().into())),
    function("$minute", PART, |call| part(call, |at| at.minute().into())),
    function("$second", PART, |call| part(call, |at| at.second().into())),
    function("$millisecond", PART, |call| part(call, |at| at.millisecond())),
    function("$week", PART, |call| part(call, week)),
    function("$isoWeek", PART, |call| part(call, |at| at.iso_week_date().week().into())),
    function("$isoWeekYear", PART, |call| Ok(i64::from(call.moment(0, 1)?.iso_week_date().year()).into())),
    function("$isoDayOfWeek", PART, |call| part(call, |at| at.weekday().to_monday_one_offset().into())),
    function("$dateToParts", Shape::Named(&["date", "timezone", "iso8601"], 1), to_parts),
    function("$dateFromParts", Shape::Named(PARTS, 0), from_parts),
    function("$dateAdd", SHIFT, |call| shift(call, 1)),
    function("$dateSubtract", SHIFT, |call| shift(call, -1)),
    function("$dateDiff", Shape::Named(&["startDate", "endDate", "unit", "timezone", "startOfWeek"], 3), difference),
    function("$dateTrunc", Shape::Named(&["date", "unit", "binSize", "timezone", "startOfWeek"], 2), truncate),
];

fn part(call: &Call, part: fn(DateTime) -> i16) -> Outcome {
    Ok(i32::from(part(call.moment(0, 1)?.datetime())).into())
}

/// Week 1 begins on the year's first Sunday.
fn week(at: DateTime) -> i16 {
    (at.day_of_year() + 6 - i16::from(at.weekday().to_sunday_zero_offset())) / 7
}

fn to_parts(call: &Call) -> Outcome {
    let iso = call.or(2, false, |call, at| call.read(at, "a boolean", Value::as_bool))?;
    let at = call.moment(0, 1)?.datetime();
    let week = at.iso_week_date();
    let (names, day) = match iso {
        true => (&PARTS[3..6], [week.year(), week.week().into(), week.weekday().to_monday_one_offset().into()]),
        false => (&PARTS[..3], [at.year(), at.month().into(), at.day().into()]),
    };
    let time = [at.hour().into(), at.minute().into(), at.second().into(), at.millisecond()];
    let mut parts = Builder::new();
    for (name, value) in names.iter().zip(day).chain(PARTS[6..].iter().zip(time)) {
        parts.put(name, i32::from(value));
    }
    Ok(parts.finish().into())
}

/// A part beyond its usual range carries into the next, so month 14 is February of the next year.
fn from_parts(call: &Call) -> Outcome {
    let iso = call.has(3);
    let (first, other) = if iso { (3, 0) } else { (0, 3) };
    if !call.has(first) || (other..other + 3).any(|position| call.has(position)) {
        fail!(FailedToParse, "$dateFromParts needs year, month and day, or isoWeekYear, isoWeek and isoDayOfWeek");
    }
    let year =
        call.read(first, "a year from 1 to 9999", |year| year.to_exact_i64().filter(|year| (1..=9999).contains(year)))?;
    let small = |position, default| {
        let read = |part: Value| i16::try_from(part.to_exact_i64()?).ok().map(i64::from);
        call.or(position, default, |call, at| call.read(at, "a whole number from -32768 to 32767", read))
    };
    let (middle, day) = (small(first + 1, 1)? - 1, small(first + 2, 1)? - 1);
    let start = match iso {
        true => {
            ISOWeekDate::new(year as i16, 1, Weekday::Monday)?.date().checked_add(Span::new().try_weeks(middle)?)?
        }
        false => date(year as i16, 1, 1).checked_add(Span::new().try_months(middle)?)?,
    };
    let minutes = (day * 24 + small(6, 0)?) * 60 + small(7, 0)?;
    let seconds = call.or(8, 0, Call::long)?.saturating_add(minutes * 60);
    let millis = call.or(9, 0, Call::long)?.saturating_add(seconds.saturating_mul(1000));
    date_at(DateTime::from(start).checked_add(SignedDuration::from_millis(millis))?, &call.zone(10)?)
}

/// Days and months follow the calendar across changes of the clocks; shorter units are exact.
fn shift(call: &Call, sign: i64) -> Outcome {
    call.pass_nulls()?;
    let (start, unit, amount) = (call.moment(0, 3)?, call.unit(1)?, call.long(2)?.saturating_mul(sign));
    let end = match unit {
        Unit::Months(months) => start.checked_add(Span::new().try_months(amount.saturating_mul(months))?),
        Unit::Days(days) => start.checked_add(Span::new().try_days(amount.saturating_mul(days))?),
        Unit::Millis(millis) => start.checked_add(SignedDuration::from_millis(amount.saturating_mul(millis))),
    };
    Ok(ValueBuf::date(end?.timestamp().as_millisecond()).into())
}

/// Cuts time into bins of one or more units, numbered from [`ORIGIN`].
struct Bins {
    unit: Unit,
    origin: Date,
}

impl Bins {
    fn new(unit: Unit, week_start: Option<Weekday>) -> Outcome<Self> {
        let origin = week_start.map_or(Ok(ORIGIN), |weekday| ORIGIN.nth_weekday_of_month(1, weekday))?;
        Ok(Self { unit, origin })
    }

    /// How far `at` is from the origin, and how long a unit is, both in months, days or milliseconds.
    fn measure(&self, at: &ZonedDateTime) -> Outcome<(i64, i64)> {
        Ok(match self.unit {
            Unit::Months(months) => (i64::from(at.year() - ORIGIN.year()) * 12 + i64::from(at.month() - 1), months),
            Unit::Days(days) => (at.date().duration_since(self.origin).as_millis() as i64 / DAY_MILLIS, days),
            Unit::Millis(millis) => {
                let origin = at.time_zone().to_timestamp(self.origin.into())?;
                (at.timestamp().as_millisecond() - origin.as_millisecond(), millis)
            }
        })
    }
}

/// Counts the boundaries of the unit that lie between the two dates.
fn difference(call: &Call) -> Outcome {
    (0..3).try_for_each(|position| call.value(position).map(drop))?;
    let unit = call.unit(2)?;
    let bins = Bins::new(unit, call.week_start(4, unit)?)?;
    let ((start, length), (end, _)) = (bins.measure(&call.moment(0, 3)?)?, bins.measure(&call.moment(1, 3)?)?);
    Ok((end.div_euclid(length) - start.div_euclid(length)).into())
}

fn truncate(call: &Call) -> Outcome {
    call.value(0)?;
    let positive = |size: Value| size.to_exact_i64().filter(|&size| size > 0);
    let (unit, size) = (call.unit(1)?, call.or(2, 1, |call, at| call.read(at, "a positive whole number", positive))?);
    let (bins, at) = (Bins::new(unit, call.week_start(4, unit)?)?, call.moment(0, 3)?);
    let (distance, length) = bins.measure(&at)?;
    let excess = distance.rem_euclid(length.saturating_mul(size));
    let span = match unit {
        Unit::Months(_) => Span::new().try_months(distance - excess)?,
        Unit::Days(_) => Span::new().try_days(distance - excess)?,
        Unit::Millis(_) => return Ok(ValueBuf::date(at.timestamp().as_millisecond().saturating_sub(excess)).into()),
    };
    date_at(bins.origin.checked_add(span)?.into(), at.time_zone())
}

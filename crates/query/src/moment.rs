//! Moments as people write and read them.

use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use regex::Regex;

use crate::{QueryError, Window};

const DAY: i64 = 24 * 3600 * 1_000_000_000;
const CLOCK_TIME: &str = r"(?ix)^
    (?: (?<date> \d{4}-\d\d-\d\d ) [T\ ]* )?
    (?: (?<hour> \d\d? ) : (?<minute> \d\d ) (?: : (?<second> \d\d ) (?: [.,] (?<fraction> \d{1,9} ) )? )?
        \ * (?: (?<half> [ap] ) m \b )? \ * (?<zone> .* ) )?
    $";

/// The value of `--from` or `--to`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    AfterStart(i64),
    BeforeEnd(i64),
    Instant(i64),
    TimeOfDay(Time, TimeZone),
}

/// A time with its unit, in nanoseconds. A day has 24 hours.
pub fn parse_duration(text: &str) -> Option<i64> {
    let with_days = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    text.parse::<SignedDuration>().ok().or_else(with_days)?.as_nanos().try_into().ok()
}

fn timestamp(nanoseconds: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanoseconds.into()).expect("64 bits of nanoseconds are within its range")
}

fn nanoseconds(time: Timestamp) -> Option<i64> {
    time.as_nanosecond().try_into().ok()
}

/// Two, in the hour that clocks repeat when they are put back.
fn instants(time: DateTime, zone: &TimeZone) -> Vec<i64> {
    let ambiguous = zone.to_ambiguous_timestamp(time);
    let mut both: Vec<i64> =
        [ambiguous.earlier(), ambiguous.later()].into_iter().flatten().filter_map(nanoseconds).collect();
    both.dedup();
    both
}

fn parse_zone(text: &str, local: &TimeZone) -> Option<TimeZone> {
    // As in `+01:00[Europe/Berlin]`, where the offset is the more exact.
    let text = text.split(['[', ']']).map(str::trim).find(|part| !part.is_empty());
    match text {
        None => Some(local.clone()),
        Some(text) if ["z", "utc", "gmt"].contains(&&*text.to_lowercase()) => Some(TimeZone::UTC),
        // Reports name the local zone in this way.
        Some(text) if text.eq_ignore_ascii_case(local.to_offset_info(Timestamp::now()).abbreviation()) => {
            Some(local.clone())
        }
        Some(text) => DateTimeParser::new().parse_time_zone(text).ok(),
    }
}

impl Moment {
    fn parse_clock_time(text: &str, local: &TimeZone) -> Option<Self> {
        let found = Regex::new(CLOCK_TIME).expect("the pattern is valid").captures(text)?;
        let part = |name| found.name(name).map_or("", |it| it.as_str());
        let number = |name| part(name).parse::<i8>().unwrap_or(0);
        let hour = match &*part("half").to_lowercase() {
            "" => number("hour"),
            _ if !(1..=12).contains(&number("hour")) => return None,
            "a" => number("hour") % 12,
            _ => number("hour") % 12 + 12,
        };
        let fraction = format!("{:0<9}", part("fraction")).parse().ok()?;
        let time = Time::new(hour, number("minute"), number("second"), fraction).ok()?;
        let zone = parse_zone(part("zone"), local)?;
        if part("date").is_empty() {
            return (!part("hour").is_empty()).then_some(Self::TimeOfDay(time, zone));
        }
        let date: Date = part("date").parse().ok()?;
        instants(date.to_datetime(time), &zone).first().copied().map(Self::Instant)
    }

    fn parse(text: &str, local: &TimeZone) -> Option<Self> {
        let text = text.trim();
        if let Some(moment) = Self::parse_clock_time(text, local) {
            return Some(moment);
        }
        // jiff would take `17:44:48` for a length of time.
        if text.contains(':') {
            return None;
        }
        let length = parse_duration(text).or_else(|| parse_duration(&format!("{text}s")))?;
        Some(if length < 0 || text.starts_with('-') { Self::BeforeEnd(-length) } else { Self::AfterStart(length) })
    }

    pub fn needs_end(&self) -> bool {
        matches!(self, Self::BeforeEnd(_) | Self::TimeOfDay(..))
    }

    /// A time of day lies on the day that brings it nearest to the recording.
    pub fn resolve(&self, recording: Window) -> Result<i64, QueryError> {
        let (time, zone) = match self {
            Self::AfterStart(offset) => return Ok(recording.from.saturating_add(*offset)),
            Self::BeforeEnd(offset) => return Ok(recording.to.saturating_sub(*offset)),
            Self::Instant(time) => return Ok(*time),
            Self::TimeOfDay(time, zone) => (*time, zone),
        };
        let first_day = zone.to_datetime(timestamp(recording.from.saturating_sub(DAY))).date();
        let days = first_day.series(Span::new().days(1)).take(4);
        let mut candidates: Vec<i64> = days.flat_map(|day| instants(day.to_datetime(time), zone)).collect();
        let distance = |&time: &i64| recording.from.saturating_sub(time).max(time.saturating_sub(recording.to)).max(0);
        candidates.sort_by_key(distance);
        match candidates[..] {
            [first, second, ..] if distance(&second) == 0 => {
                let example = timestamp(first).display_with_offset(zone.to_offset(timestamp(first))).to_string();
                Err(QueryError::RepeatedTime { time: time.to_string(), example })
            }
            _ => candidates.first().copied().ok_or_else(|| QueryError::Time(time.to_string())),
        }
    }
}

impl FromStr for Moment {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        Self::parse(text, &TimeZone::system()).ok_or_else(|| QueryError::Time(text.into()))
    }
}

/// Nothing for times that count from a boot or from a program's start, as those of some tools do.
fn local_time(time: i64) -> Option<jiff::ZonedDateTime> {
    const YEAR_2000: i64 = 10_957 * DAY;
    (time >= YEAR_2000).then(|| timestamp(time).to_zoned_datetime(TimeZone::system()))
}

/// Such as `17:44:48`.
pub fn time_of_day(time: i64) -> Option<String> {
    Some(local_time(time)?.strftime("%T").to_string())
}

/// Such as `2025-03-01 17:44:48 to 17:46:00 CET`.
pub fn clock_range(range: Window) -> Option<String> {
    let (from, to) = (local_time(range.from)?, local_time(range.to.max(range.from))?);
    let end = to.strftime(if from.date() == to.date() { "%T %Z" } else { "%F %T %Z" });
    Some(format!("{} to {end}", from.strftime("%F %T")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> i64 {
        nanoseconds(text.parse().unwrap()).unwrap()
    }

    fn resolve(text: &str, from: &str, to: &str) -> Result<i64, QueryError> {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let moment = Moment::parse(text, &berlin).ok_or_else(|| QueryError::Time(text.into()))?;
        moment.resolve(Window { from: at(from), to: at(to) })
    }

    #[test]
    fn every_spelling_of_one_moment() {
        for text in [
            "4m48s",
            "288",
            "-12s",
            "-12",
            "12s ago",
            "17:44:48",
            " 5:44:48 PM ",
            "17:44:48,000",
            "16:44:48Z",
            "16:44:48 utc",
            "18:44:48+02:00",
            "2025-03-01 17:44:48",
            "2025-03-01t16:44:48z",
            "2025-03-01T17:44:48+01:00[Europe/Berlin]",
        ] {
            let moment = resolve(text, "2025-03-01T16:40:00Z", "2025-03-01T16:45:00Z");
            assert_eq!(moment.ok(), Some(at("2025-03-01T16:44:48Z")), "{text}");
        }
        for text in ["", "soon", "25:00", "17:44 Mars", "13:00pm", "2025-02-30", "1:2:3", "-0:30"] {
            assert!(resolve(text, "2025-03-01T16:40:00Z", "2025-03-01T16:45:00Z").is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_of_day_takes_the_nearest_day_unless_there_are_two() {
        let around_midnight = |text| resolve(text, "2025-03-01T22:50:00Z", "2025-03-01T23:10:00Z").unwrap();
        assert_eq!(around_midnight("23:00"), at("2025-03-01T22:00:00Z"));
        assert_eq!(around_midnight("0:05"), at("2025-03-01T23:05:00Z"));
        for (from, to) in
            [("2025-03-01T00:00:00Z", "2025-03-09T00:00:00Z"), ("2025-10-26T00:00:00Z", "2025-10-26T02:00:00Z")]
        {
            assert!(matches!(resolve("2:30", from, to), Err(QueryError::RepeatedTime { .. })));
        }
    }
}

//! Points and ranges of time.

use std::str::FromStr;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, civil};

use crate::QueryError;

/// Nanoseconds since the Unix epoch, from `from` up to and without `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: i64,
    pub to: i64,
}

impl Window {
    pub const ALL: Self = Self { from: i64::MIN, to: i64::MAX };

    pub fn length(self) -> i64 {
        self.to.saturating_sub(self.from).max(0)
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), to: self.to.min(other.to) }
    }

    /// The part of an event's value that falls in the window. The parts of adjacent windows add up exactly.
    #[inline]
    pub fn portion(self, time: i64, duration: i64, value: i64) -> i64 {
        if time >= self.to {
            return 0;
        }
        if time >= self.from && time.saturating_add(duration) <= self.to {
            return value;
        }
        if duration == 0 {
            return 0;
        }
        let before = |edge: i64| {
            let elapsed = edge.saturating_sub(time).clamp(0, duration);
            (i128::from(value) * i128::from(elapsed) / i128::from(duration)) as i64
        };
        before(self.to) - before(self.from)
    }
}

/// The value of `--from` or `--to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Offset(i64),
    Utc(i64),
}

impl Moment {
    pub fn resolve(self, origin: i64) -> i64 {
        match self {
            Self::Offset(offset) => origin.saturating_add(offset),
            Self::Utc(time) => time,
        }
    }
}

impl FromStr for Moment {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        let offset = || {
            let offset: SignedDuration = text.parse().or_else(|_| format!("{text}s").parse()).ok()?;
            offset.as_nanos().try_into().ok().filter(|&offset| offset >= 0).map(Self::Offset)
        };
        let utc = || {
            let without_zone = || Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
            let time = text.parse::<Timestamp>().ok().or_else(without_zone)?;
            time.as_nanosecond().try_into().ok().map(Self::Utc)
        };
        offset().or_else(utc).ok_or_else(|| QueryError::Time(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_and_utc_times_parse() {
        let parse = |text: &str| text.parse::<Moment>().ok();
        assert_eq!(parse("1.5s"), Some(Moment::Offset(1_500_000_000)));
        assert_eq!(parse("1m30s"), parse("90"));
        assert_eq!(parse("1970-01-01T00:00:02Z"), Some(Moment::Utc(2_000_000_000)));
        assert_eq!(parse("1970-01-01 00:00:02"), parse("1970-01-01T01:00:02+01:00"));
        assert_eq!([parse("soon"), parse("-1s"), parse("")], [None; 3]);
    }
}

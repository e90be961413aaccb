//! The values of `record`'s flags.

use std::time::Duration;

use ascribe_query::moment::parse_duration;
use ascribe_record::{Arena, Keep};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

fn within(text: &str, shortest: Duration, longest: Duration) -> Result<Duration, String> {
    let nanoseconds = parse_duration(text).ok_or("write a time with its unit, such as 500us, 10ms, 30s, 5m or 1h")?;
    let duration = u64::try_from(nanoseconds).ok().map(Duration::from_nanos);
    let duration = duration.filter(|duration| (shortest..=longest).contains(duration));
    duration.ok_or_else(|| {
        format!(
            "it must be from {shortest:?} to {}",
            if longest == YEAR { "a year".into() } else { format!("{longest:?}") }
        )
    })
}

/// A bare number is seconds.
fn with_unit(text: &str) -> String {
    if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.into() }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    within(&with_unit(text), Duration::ZERO, YEAR)
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    within(&with_unit(text), Duration::from_millis(1), YEAR)
}

pub fn rotation(text: &str) -> Result<Duration, String> {
    within(&with_unit(text), Duration::from_secs(1), YEAR)
}

/// At shorter intervals, the timer's interrupts would take most of the program's time.
pub fn interval(text: &str) -> Result<Duration, String> {
    within(text, Duration::from_micros(50), Duration::from_secs(10))
}

fn bytes(text: &str) -> Option<u64> {
    let lower = text.to_lowercase();
    let (digits, unit) = lower.split_at(lower.find(|next: char| !next.is_ascii_digit()).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g"].iter().position(|known| *known == unit.trim_end_matches(['i', 'b']));
    digits.parse::<u64>().ok().zip(power).and_then(|(count, power)| count.checked_mul(1 << (10 * power)))
}

pub fn budget(text: &str) -> Result<u64, String> {
    let budget = bytes(text).filter(|bytes| (Arena::SMALLEST_BUDGET..=Arena::LARGEST_BUDGET).contains(bytes));
    budget.ok_or("write a size from 16k to 8g, such as 512m".into())
}

pub fn size(text: &str) -> Result<u64, String> {
    bytes(text)
        .filter(|bytes| (1 << 10..=1 << 30).contains(bytes))
        .ok_or("write a size from 1k to 1g, such as 512k".into())
}

/// A small `m` is minutes, as in `--rotate`. Units of bytes are decimal unless they have an `i`, as in `du` and Kubernetes.
pub fn keep(text: &str) -> Result<Keep, String> {
    const SMALLEST_BYTES: f64 = 500_000.0;
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|next: char| !next.is_ascii_digit() && next != '.').unwrap_or(text.len()));
    let (lower, unit) = (unit.trim().to_lowercase(), unit.trim());
    let prefix = lower.trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix).filter(|_| unit != "m");
    let advice = "write a number of chunks (60), a size (500MB) or an age (24h)";
    match power {
        _ if unit.is_empty() => number.parse().ok().filter(|&count| count > 0).map(Keep::Chunks).ok_or(advice.into()),
        Some(power) => {
            let base: f64 = if lower.contains('i') { 1024.0 } else { 1000.0 };
            let bytes = number.parse::<f64>().map_err(|_| advice)? * base.powi(power as i32);
            (bytes >= SMALLEST_BYTES).then_some(Keep::Bytes(bytes as u64)).ok_or("a size must be 500kB or more".into())
        }
        None => within(text, Duration::from_secs(1), YEAR).map(Keep::Age).map_err(|_| advice.into()),
    }
}

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, such as service=checkout")?;
    // `--by` takes a list of axes.
    let is_plain = !key.is_empty() && key == key.trim() && !key.contains(',');
    is_plain.then(|| (key.into(), value.into())).ok_or("give it a key, without commas or spaces around it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_units_and_limits() {
        assert_eq!(interval("200us"), Ok(Duration::from_micros(200)));
        assert_eq!(interval("0.1ms"), Ok(Duration::from_micros(100)));
        assert_eq!(duration("90"), duration("1m30s"));
        assert!(
            [interval("1"), interval("1ns"), duration("-1s"), positive_duration("0"), duration("soon")]
                .iter()
                .all(Result::is_err)
        );
    }

    #[test]
    fn what_to_keep_is_told_by_its_unit() {
        let minutes = |count: u64| Keep::Age(Duration::from_secs(60 * count));
        for (text, expected) in [
            ("60", Keep::Chunks(60)),
            ("60m", minutes(60)),
            ("1h30m", minutes(90)),
            ("7d", minutes(7 * 24 * 60)),
            ("60M", Keep::Bytes(60_000_000)),
            ("1.5 gb", Keep::Bytes(1_500_000_000)),
            ("2Mi", Keep::Bytes(2 << 20)),
        ] {
            assert_eq!(keep(text), Ok(expected), "{text}");
        }
        assert!(["0", "1.5", "-1", "MB", "9kB", "soon", ""].iter().all(|text| keep(text).is_err()));
    }

    #[test]
    fn sizes_are_binary() {
        assert_eq!([size("4096"), size("512k"), size("2MiB")], [Ok(4096), Ok(512 << 10), Ok(2 << 20)]);
        assert!([size("0"), size("k"), size("1t"), size("99999999999999999999")].iter().all(Result::is_err));
    }
}

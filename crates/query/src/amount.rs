//! Values and shares as people read them.

use ascribe_model::Unit;

/// Three significant digits and a unit; counts in full.
pub fn human(value: i64, unit: Unit) -> String {
    let units: &[&str] = match unit {
        Unit::Nanoseconds => &["ns", "µs", "ms", "s"],
        Unit::Bytes => &["B", "kB", "MB", "GB", "TB"],
        Unit::Microjoules => &["µJ", "mJ", "J", "kJ"],
        Unit::Count => return count(value),
    };
    if value == 0 {
        return "0".into();
    }
    let (mut scaled, mut step) = (value as f64, 0);
    while scaled.abs() >= 999.5 && step + 1 < units.len() {
        scaled /= 1000.0;
        step += 1;
    }
    let decimals = if step == 0 { 0 } else { [99.95, 9.995].iter().filter(|&&limit| scaled.abs() < limit).count() };
    format!("{scaled:.decimals$} {}", units[step])
}

pub fn duration(nanoseconds: i64) -> String {
    human(nanoseconds, Unit::Nanoseconds)
}

/// The nanoseconds of one call, which may be a fraction.
pub fn per_call(nanoseconds: f64) -> String {
    if nanoseconds < 99.95 { format!("{nanoseconds:.1} ns") } else { duration(nanoseconds.round() as i64) }
}

/// With commas between thousands.
pub fn count(value: i64) -> String {
    let digits = value.unsigned_abs().to_string();
    let mut text = String::from(if value < 0 { "-" } else { "" });
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Zero when the whole is.
pub fn share(part: i64, whole: i64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown = [0, 999, 9_996, 999_600, 12_340_000, 7_200_000_000_000].map(duration);
        assert_eq!(shown, ["0", "999 ns", "10.0 µs", "1.00 ms", "12.3 ms", "7200 s"]);
        assert_eq!([count(-1_234_567), count(999)], ["-1,234,567", "999"]);
    }
}

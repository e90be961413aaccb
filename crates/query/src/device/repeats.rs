//! Finds the loops in a sequence of launches.

use std::ops::Range;

const LONGEST_PERIOD: usize = 4096;
const MOST_CANDIDATES: usize = 256;
/// Where no loop starts, the search goes on this far ahead. Only the start of the next one can be missed so.
const STRIDE: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Loop {
    /// Whole repeats.
    pub range: Range<usize>,
    pub period: usize,
}

impl Loop {
    pub fn repeats(&self) -> usize {
        self.range.len() / self.period
    }
}

/// The longest that starts at `start`, with its shortest period.
fn starting_at<T: PartialEq>(items: &[T], start: usize, fewest_repeats: usize) -> Option<Loop> {
    let (rest, mut best) = (&items[start..], (0, 1));
    let periods = (1..=LONGEST_PERIOD.min(rest.len() / fewest_repeats)).filter(|&period| rest[period] == rest[0]);
    for period in periods.take(MOST_CANDIDATES) {
        // It would end where the best one does.
        if period < best.0 && period.is_multiple_of(best.1) {
            continue;
        }
        let length = period + rest.iter().zip(&rest[period..]).take_while(|(one, other)| one == other).count();
        if length > best.0 && length / period >= fewest_repeats {
            best = (length, period);
        }
    }
    let (length, period) = best;
    (length > 0).then(|| Loop { range: start..start + length / period * period, period })
}

pub(super) fn find<T: PartialEq>(items: &[T], fewest_repeats: usize) -> Vec<Loop> {
    let (mut loops, mut start, mut misses) = (Vec::new(), 0, 0);
    while start < items.len() {
        let found = starting_at(items, start, fewest_repeats);
        misses = if found.is_some() { 0 } else { misses + 1 };
        start = found.as_ref().map_or(start + if misses > LONGEST_PERIOD { STRIDE } else { 1 }, |it| it.range.end);
        loops.extend(found);
    }
    loops
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outer_loop_is_found_after_a_prologue() {
        let text = format!("xy{}z{}", "aaabaaabc".repeat(6), "q".repeat(9));
        let found: Vec<_> =
            find(text.as_bytes(), 5).iter().map(|it| (it.range.start, it.period, it.repeats())).collect();
        assert_eq!(found, [(2, 9, 6), (57, 1, 9)]);
        assert_eq!(find(b"aaabaaabc", 2)[0].period, 4);
        assert_eq!(find(b"abcdefabcdef", 3), []);
    }
}

//! Finds the loops in a sequence of launches.

const LONGEST_PERIOD: usize = 4096;
const MOST_CANDIDATES: usize = 256;
/// Where no loop starts, the search goes on this far ahead. Only the start of the next one can be missed so.
const STRIDE: usize = 16;

/// One turn of a loop.
pub(super) struct Repeat<'a, T> {
    pub items: &'a [T],
    pub is_first: bool,
    /// The first item of the next turn.
    pub next: Option<&'a T>,
}

/// The shortest period of the longest loop that `items` start with.
fn period<T: PartialEq>(items: &[T], fewest_repeats: usize) -> Option<usize> {
    let mut best = (0, 1);
    let periods = (1..=LONGEST_PERIOD.min(items.len() / fewest_repeats)).filter(|&period| items[period] == items[0]);
    for period in periods.take(MOST_CANDIDATES) {
        // It would end where the best one does.
        if period < best.0 && period.is_multiple_of(best.1) {
            continue;
        }
        let length = period + items.iter().zip(&items[period..]).take_while(|(one, other)| one == other).count();
        if length > best.0 && length / period >= fewest_repeats {
            best = (length, period);
        }
    }
    (best.0 > 0).then_some(best.1)
}

/// Calls `visit` with each whole turn of each loop. `fewest_repeats` is two or more.
pub(super) fn find<T: PartialEq>(
    mut items: impl Iterator<Item = T>,
    fewest_repeats: usize,
    mut visit: impl FnMut(Repeat<T>),
) {
    // Two periods that both hold this far hold equally far beyond (Fine and Wilf), so looking further decides nothing.
    let lookahead = LONGEST_PERIOD * fewest_repeats;
    let (mut buffer, mut start, mut misses, mut running) = (Vec::new(), 0, 0, None);
    loop {
        if start >= LONGEST_PERIOD || buffer.is_empty() {
            buffer.drain(..start);
            buffer.extend(items.by_ref().take(lookahead + LONGEST_PERIOD - buffer.len()));
            start = 0;
        }
        let rest = &buffer[start..];
        if rest.is_empty() {
            return;
        }
        let Some(period) = running.or_else(|| period(rest, fewest_repeats)) else {
            misses += 1;
            start += if misses > LONGEST_PERIOD { STRIDE.min(rest.len()) } else { 1 };
            continue;
        };
        let goes_on = rest[period..].starts_with(&rest[..period]);
        visit(Repeat { items: &rest[..period], is_first: running.is_none(), next: goes_on.then(|| &rest[period]) });
        (running, misses) = (goes_on.then_some(period), 0);
        start += period;
    }
}

/// The period and the repeats of each loop.
pub(super) fn loops<T: PartialEq>(items: &[T], fewest_repeats: usize) -> Vec<(usize, usize)> {
    let mut loops = Vec::<(usize, usize)>::new();
    find(items.iter(), fewest_repeats, |repeat| match loops.last_mut() {
        Some((_, repeats)) if !repeat.is_first => *repeats += 1,
        _ => loops.push((repeat.items.len(), 1)),
    });
    loops
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outer_loop_is_found_after_a_prologue() {
        let text = format!("xy{}z{}", "aaabaaabc".repeat(6), "q".repeat(9));
        assert_eq!(loops(text.as_bytes(), 5), [(9, 6), (1, 9)]);
        assert_eq!(loops(b"aaabaaabc", 2)[0].0, 4);
        assert_eq!(loops(b"abcdefabcdef", 3), []);
    }

    #[test]
    fn a_loop_may_be_longer_than_the_lookahead() {
        let longest = (0..LONGEST_PERIOD).cycle().take(7 * LONGEST_PERIOD + 9);
        let items: Vec<_> = [1, 1, 2].repeat(30_000).into_iter().chain(longest).collect();
        assert_eq!(loops(&items, 5), [(3, 30_000), (LONGEST_PERIOD, 7)]);
    }
}

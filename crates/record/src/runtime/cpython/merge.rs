//! Puts Python frames where the interpreter's own lie among the native ones.

use std::ops::Range;

use ascribe_native::{RawFrame, Walk};

use super::functions::Purpose;
use super::interpreter::Interpreter;

/// The Python frames that one call of the interpreter's loop runs.
pub struct Call {
    /// Its place in the list of all Python frames, which starts with the youngest.
    pub frames: Range<usize>,
    /// An address in the loop's native frame, from 3.12 on.
    pub entry: Option<u64>,
}

fn address_in(interpreter: &Interpreter, frame: &RawFrame) -> Option<u64> {
    match *frame {
        RawFrame::Native { module, address } if module == interpreter.module => Some(address),
        _ => None,
    }
}

/// The indexes of the loop's frames.
pub fn evaluations(interpreter: &Interpreter, frames: &[RawFrame]) -> impl Iterator<Item = usize> {
    let is_evaluation = |frame| address_in(interpreter, frame).is_some_and(|it| interpreter.is_evaluation(it));
    frames.iter().enumerate().filter(move |(_, frame)| is_evaluation(frame)).map(|(index, _)| index)
}

/// For each call, the index of the interpreter's frame that holds its entry. It ends with the first that has none.
fn places_by_entry(interpreter: &Interpreter, walk: &Walk, calls: &[Call]) -> Vec<usize> {
    let (mut places, mut step) = (Vec::new(), 0);
    for (index, frame) in walk.frames.iter().enumerate() {
        let Some(address) = address_in(interpreter, frame) else { continue };
        // Another runtime may give a step several frames, or none.
        let is_own = |&(_, pc): &(u64, u64)| pc.wrapping_sub(interpreter.bias).wrapping_sub(address) <= 1;
        let Some(distance) = walk.trail[step..].iter().position(is_own) else { break };
        step += distance + 1;
        let Some(&(end, _)) = walk.trail.get(step) else { break };
        let extent = walk.trail[step - 1].0..end;
        while calls.get(places.len()).is_some_and(|call| call.entry.is_some_and(|entry| extent.contains(&entry))) {
            places.push(index);
        }
    }
    places
}

/// The same by counting, for the releases in which nothing marks a call's native frame.
fn places_by_count(loops: &[usize], calls: usize, is_whole: bool) -> Vec<usize> {
    if !is_whole || loops.is_empty() || calls + 1 < loops.len() {
        return loops.iter().copied().take(calls).collect();
    }
    // The youngest loop may have no frame yet, or none any more. And a generator that gets an exception has no loop.
    (0..calls).map(|call| loops[(call + loops.len()).saturating_sub(calls)]).collect()
}

/// Whether it is one of the stubs through which `-X perf` calls the loop.
fn is_stub(interpreter: &Interpreter, frames: &[RawFrame], index: usize) -> bool {
    matches!(frames[index], RawFrame::Anonymous { .. })
        && evaluations(interpreter, &frames[index.saturating_sub(1)..index]).next().is_some()
}

/// The native frames that the youngest Python code has called, without those whose time belongs to its line.
pub fn below_python(interpreter: &Interpreter, frames: &[RawFrame]) -> Vec<RawFrame> {
    let Some(count) = evaluations(interpreter, frames).next() else { return frames.to_vec() };
    let (mut shown, mut is_in_operation) = (Vec::new(), false);
    for frame in frames[..count].iter().rev() {
        let is_shown = match address_in(interpreter, frame).map(|address| interpreter.purpose_at(address)) {
            None | Some(Some(Purpose::GarbageCollection)) => {
                is_in_operation = false;
                true
            }
            Some(Some(Purpose::Operation)) => {
                is_in_operation = true;
                false
            }
            Some(Some(Purpose::Dispatch)) => false,
            Some(Some(Purpose::Other)) => !(is_in_operation && interpreter.is_alone),
            Some(None) => !interpreter.is_alone,
        };
        if is_shown {
            shown.push(*frame);
        }
    }
    shown.reverse();
    shown
}

/// Above Python code, all of the interpreter's frames are part of its calling.
fn is_shown_above_python(interpreter: &Interpreter, frames: &[RawFrame], index: usize) -> bool {
    match address_in(interpreter, &frames[index]) {
        Some(address) => {
            !interpreter.is_alone && matches!(interpreter.purpose_at(address), None | Some(Purpose::Other))
        }
        None => !is_stub(interpreter, frames, index),
    }
}

/// `python` has all Python frames, and `is_whole` says whether the native walk has reached the root.
pub fn merge(interpreter: &Interpreter, walk: &mut Walk, python: &[RawFrame], calls: &[Call], is_whole: bool) {
    let places = if interpreter.layout.minor >= 12 && !walk.trail.is_empty() {
        places_by_entry(interpreter, walk, calls)
    } else {
        places_by_count(&Vec::from_iter(evaluations(interpreter, &walk.frames)), calls.len(), is_whole)
    };
    let natives = std::mem::take(&mut walk.frames);
    let old_root = walk.runtime_root.take();
    let (mut placed, mut root) = (0, 0);
    let first = evaluations(interpreter, &natives).next().into_iter().chain(places.first().copied()).min();
    walk.frames = below_python(interpreter, &natives[..first.map_or(natives.len(), |first| first + 1)]);
    let below = walk.frames.len();
    for index in first.unwrap_or(natives.len())..natives.len() {
        while places.get(placed) == Some(&index) {
            walk.frames.extend_from_slice(&python[calls[placed].frames.clone()]);
            placed += 1;
            root = walk.frames.len();
        }
        if is_shown_above_python(interpreter, &natives, index) {
            walk.frames.push(natives[index]);
        }
        if old_root == Some(index + 1) {
            root = walk.frames.len();
        }
    }
    if let Some(unplaced) = calls.get(placed) {
        // Either the native walk has ended early, or the chain holds frames of another stack, such as a coroutine's.
        if is_whole {
            walk.frames.truncate(root.max(below));
        } else {
            walk.frames.push(RawFrame::Gap);
        }
        walk.frames.extend_from_slice(&python[unplaced.frames.start..]);
        root = walk.frames.len();
    }
    walk.runtime_root = Some(root);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_counted_from_the_root_unless_that_is_missing() {
        let loops = [1, 4, 8];
        assert_eq!(places_by_count(&loops, 3, true), [1, 4, 8]);
        assert_eq!(places_by_count(&loops, 2, true), [4, 8]);
        assert_eq!(places_by_count(&loops, 4, true), [1, 1, 4, 8]);
        assert_eq!(places_by_count(&loops, 5, false), [1, 4, 8]);
        assert_eq!(places_by_count(&loops, 1, true), [1]);
    }
}

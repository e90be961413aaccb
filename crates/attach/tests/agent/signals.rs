//! Samples that the recorder's own signal causes: deep stacks and virtual threads.

use std::collections::BTreeMap;

use ascribe_attach::{Capture, Config, FrozenChunk, NoteCode, Record};

use crate::programs::{JDKS, collectors, java};
use crate::target::Target;

/// `Burn.DEPTH`.
const DEPTH: usize = 200;

/// Signals `threads`, and returns the samples that have arrived since the last call.
fn sample(target: &mut Target, threads: &[u32]) -> Vec<Capture> {
    let signal = target.channels[0].signal().unwrap();
    for &thread in threads {
        // SAFETY: the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, target.pid(), thread, signal) };
    }
    let capture = |(_, record): (u32, Record)| match record {
        Record::Cpu { capture, weight_ns: 0 } => capture,
        other => panic!("unexpected {other:?}"),
    };
    target.records.drain(..).map(capture).collect()
}

fn stack_words(capture: &Capture) -> impl Iterator<Item = u64> {
    capture.stack.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

fn counts(words: impl Iterator<Item = u64>) -> BTreeMap<u64, usize> {
    let mut counts = BTreeMap::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    counts
}

#[test]
fn a_deep_stack_is_copied_whole() {
    for jdk in JDKS {
        let mut target = Target::launch(&mut java(jdk, "-Xint Burn"), Config::default()).ready();
        assert_eq!(target.ask("deep"), "ready");
        let threads = target.threads("java");
        let deep =
            target.until(|target| sample(target, &threads).into_iter().find(|capture| capture.stack.len() > 200_000));
        assert!(counts(stack_words(&deep)).values().any(|&count| count == 5000), "JDK {jdk}");
        assert!(threads.contains(&deep.tid) && deep.frozen.is_empty());
        assert_eq!(target.ask(""), "done");
        target.end_quietly();
    }
}

#[test]
fn a_jvm_can_take_the_signal_for_itself() {
    let mut target = Target::launch(&mut java(17, "Burn"), Config::default()).ready();
    assert_eq!(target.channels[0].signal(), Some(libc::SIGURG));
    target.ask("takeSignal");
    assert_eq!(target.until(|target| target.notes().pop()), NoteCode::SignalClash);
    assert_eq!(target.channels[0].signal(), None);
    target.end_quietly();
}

/// The `Method*` of each frame of a chunk of interpreted frames, by the rules that [`FrozenChunk`] gives.
fn interpreted_methods(chunk: &FrozenChunk) -> Option<Vec<u64>> {
    let word =
        |index: i64| chunk.words.get(usize::try_from(index + 2 - i64::from(chunk.sp)).ok()?).map(|&word| word as i64);
    let (mut sp, mut methods) = (i64::from(chunk.sp), Vec::new());
    loop {
        let fp = word(sp - 2)?.checked_add(sp - 2).filter(|&fp| fp > sp && fp < i64::from(chunk.bottom))?;
        methods.push(word(fp - 3)? as u64);
        if fp + word(fp - 7)? + 1 >= i64::from(chunk.bottom) {
            return Some(methods);
        }
        sp = fp + 2;
    }
}

/// 200 samples of carrier threads, once most of them have frozen frames.
fn virtual_samples(jdk: u32, options: &str) -> Vec<Capture> {
    let mut target = Target::launch(&mut java(jdk, &format!("{options} -Xmx32m Burn")), Config::default()).ready();
    target.ask("virtual");
    let mut samples = Vec::new();
    target.wait_for(|target| {
        samples.extend(sample(target, &target.threads("ForkJoinPool")).into_iter().filter(|it| !it.frozen.is_empty()));
        samples.len() >= 200
    });
    target.ask("stopVirtual");
    target.end_quietly();
    samples
}

#[test]
fn frozen_frames_are_copied_under_every_collector() {
    for jdk in [21, 25] {
        for options in collectors(jdk) {
            let samples = virtual_samples(jdk, &format!("-Xint {options}"));
            let is_whole = |capture: &&Capture| {
                let chunks: Option<Vec<_>> = capture.frozen.iter().map(interpreted_methods).collect();
                chunks
                    .is_some_and(|chunks| counts(chunks.concat().into_iter()).values().any(|&count| count == DEPTH + 1))
            };
            // The rest were on their way down or up the recursion.
            let whole = samples.iter().filter(is_whole).count();
            println!("JDK {jdk} {options}: {whole} of {}", samples.len());
            assert!(whole * 10 >= samples.len() * 8, "JDK {jdk} {options}: {whole} of {}", samples.len());
        }
    }
}

#[test]
fn compiled_frames_are_either_frozen_or_on_the_stack() {
    for jdk in [21, 25] {
        let samples = virtual_samples(jdk, "-Xbatch -XX:-Inline -XX:TieredStopAtLevel=1");
        let is_whole = |capture: &&Capture| {
            let frozen = capture.frozen.iter().flat_map(|chunk| chunk.words.iter().copied());
            counts(frozen.chain(stack_words(capture))).values().any(|count| (DEPTH - 1..=DEPTH + 1).contains(count))
        };
        let whole = samples.iter().filter(is_whole).count();
        assert!(whole * 10 >= samples.len() * 8, "JDK {jdk}: {whole} of {}", samples.len());
    }
}

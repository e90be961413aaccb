//! Replays a sample from every instruction of a known call chain, captured by single-stepping. So each stop in each
//! prologue, epilogue, adapter and stub is tested on every run, and not only when a timer happens to land there.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;

use ascribe_record::replay::{Replay, Sample};

use crate::profile::Profile;
use crate::programs::{JDKS, build, java, jdks};
use crate::run::{Running, command, turn};

const WEIGHT: u64 = 1000;

/// A program that has been stepped, and now waits.
struct Stepped {
    running: Running,
    samples: Vec<Sample>,
}

impl Stepped {
    fn capture(program: &[String]) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let running = Running::ready(command(program).env("SAMPLES", file.path()));
        let (bytes, pid) = (fs::read(&file).unwrap(), running.pid());
        let mut samples = Vec::new();
        let mut rest = &bytes[..];
        while let Some(header) = rest.split_off(..18 * 8) {
            let word = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
            let (registers, stack) =
                (Some(std::array::from_fn(word)), rest.split_off(..word(17) as usize).unwrap().to_vec());
            // As if five threads ran the same code.
            let tid = pid + samples.len() as u32 % 5;
            samples.push(Sample { pid, tid, period: WEIGHT, registers, stack, ..Sample::default() });
        }
        Self { running, samples }
    }

    fn replay(&self, samples: &[Sample], workers: usize) -> Profile {
        let profile = Profile::inside(Arc::new(tempfile::tempdir().unwrap()));
        let mut replay = Replay::new(self.running.pid(), &profile.path, workers).unwrap();
        for batch in samples.chunks(500) {
            replay.feed(batch.to_vec()).unwrap();
        }
        replay.seal().unwrap();
        profile
    }

    /// No sample may be missing. Each stack must be whole, and hold a start of `chain` with nothing skipped.
    #[track_caller]
    fn check(&self, case: &str, chain: &[&str], least_depth: usize) {
        let stacks = self.replay(&self.samples, 1).stacks("--metric cpu");
        assert_eq!(stacks.total(), (self.samples.len() as u64 * WEIGHT) as f64, "{case}");
        let mut depths = HashSet::new();
        for (names, _) in &stacks.0 {
            let own: Vec<_> =
                names.iter().filter_map(|name| name.rsplit('.').next()).filter(|name| chain.contains(name)).collect();
            let is_whole = !names.iter().any(|name| name == "[truncated]" || name == "[unknown]");
            assert!(is_whole && chain.starts_with(&own) && own.len() >= least_depth, "{case}: {}", names.join(";"));
            depths.insert(own.len());
        }
        assert!(self.samples.len() > 100 && depths.contains(&chain.len()), "{case} was not stepped: {depths:?}");
    }
}

fn stepped_jvm(version: u32, flags: &str) -> Stepped {
    let stepper = build("libstepper.so", "cc -O2 -shared -fPIC -mno-red-zone -Wall -Wextra -Werror programs/stepper.c");
    let access = if version >= 21 { "--enable-native-access=ALL-UNNAMED" } else { "" };
    Stepped::capture(&java(version, &format!("-Xbatch {access} -XX:CompileCommand=quiet {flags} Stepped {stepper}")))
}

const JAVA_CHAIN: [&str; 5] = ["main", "drive", "outer", "middle", "inner"];

fn check_java(flags: &str) {
    let _turn = turn();
    for version in jdks(&JDKS) {
        stepped_jvm(version, flags).check(&format!("JDK {version}"), &JAVA_CHAIN, 2);
    }
}

const NO_INLINING: &str = "-XX:CompileCommand=dontinline,Stepped*::*";

#[test]
fn every_instruction_of_the_interpreter() {
    check_java("-Xint");
}

#[test]
fn every_instruction_of_c1_code() {
    check_java(&format!("-XX:TieredStopAtLevel=1 {NO_INLINING}"));
}

#[test]
fn every_instruction_of_c2_code() {
    check_java(&format!("-XX:-TieredCompilation {NO_INLINING}"));
}

#[test]
fn every_instruction_between_compiled_and_interpreted_code() {
    check_java(&format!("-XX:TieredStopAtLevel=1 {NO_INLINING} -XX:CompileCommand=exclude,Stepped*::middle"));
    check_java(&format!("-XX:TieredStopAtLevel=3 {NO_INLINING} -XX:CompileCommand=exclude,Stepped::inner"));
}

#[test]
fn every_instruction_of_inlined_methods() {
    let exact = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -XX:CompileCommand=inline,Stepped::inner";
    check_java(&format!("-XX:TieredStopAtLevel=1 {exact}"));
    check_java(&format!("-XX:-TieredCompilation {exact}"));
}

/// Their code blobs are laid out like those of no release with long-term support.
#[test]
fn every_instruction_on_jdk_23_and_24() {
    let _turn = turn();
    for (version, tier) in [(23, "-Xint"), (23, "-XX:-TieredCompilation"), (24, "-XX:TieredStopAtLevel=1")] {
        stepped_jvm(version, &format!("{tier} {NO_INLINING}")).check(&format!("JDK {version}"), &JAVA_CHAIN, 2);
    }
}

#[test]
fn any_number_of_workers_gives_the_same_profile_down_to_threads_and_lines() {
    let _turn = turn();
    let stepped = stepped_jvm(21, "-XX:TieredStopAtLevel=1 -XX:CompileCommand=exclude,Stepped*::middle");
    let [one, two, seven] = [1, 2, 7].map(|workers| {
        let mut lines: Vec<_> = stepped
            .replay(&stepped.samples, workers)
            .collapsed("--metric cpu --by thread,line")
            .lines()
            .map(String::from)
            .collect();
        lines.sort();
        lines
    });
    assert!(one.iter().any(|line| line.contains("Stepped.inner:")), "{one:?}");
    assert_eq!((&one, &one), (&two, &seven));
}

#[test]
fn a_failed_walk_keeps_its_reason() {
    let _turn = turn();
    let stepped = stepped_jvm(17, "-Xint");
    let whole = stepped.samples[stepped.samples.len() / 2].clone();
    let mut astray = whole.clone();
    astray.registers.as_mut().unwrap()[16] = 0x1000;
    let cases = [
        (Sample { stack: whole.stack[..64].to_vec(), ..whole.clone() }, "[stack deeper than its copy]"),
        (Sample { registers: None, ..whole }, "[no 64-bit user stack]"),
        (astray, "[unknown code]"),
    ];
    for (sample, reason) in cases {
        let stacks = stepped.replay(&[sample], 1).stacks("--metric cpu");
        assert_eq!(stacks.with(&["[truncated]", reason]).total(), WEIGHT as f64, "{stacks:?}");
    }
}

#[test]
fn every_instruction_of_native_code() {
    for (name, flags) in [("stepped-o0", "-O0"), ("stepped-o2", "-O2"), ("stepped-static", "-O2 -static")] {
        let program = build(name, &format!("cc {flags} -mno-red-zone programs/stepped.c programs/stepper.c -pthread"));
        Stepped::capture(&[program]).check(flags, &["_start", "main", "outer", "middle", "bare", "inner"], 2);
    }
}

#[test]
fn damaged_samples_fail_or_end_but_never_panic() {
    let _turn = turn();
    let stepped = stepped_jvm(25, "-XX:TieredStopAtLevel=1 -XX:CompileCommand=exclude,Stepped*::middle");
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut random = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize
    };
    let mut damaged = Vec::new();
    for _ in 0..20_000 {
        let mut sample = stepped.samples[random() % stepped.samples.len()].clone();
        let (registers, stack) = (sample.registers.as_mut().unwrap(), &mut sample.stack);
        for _ in 0..6 {
            let words = stack.as_chunks_mut::<8>().0;
            let values = [
                0,
                u64::MAX - random() as u64 % 64,
                u64::from_le_bytes(words[random() % 100]),
                registers[16] + random() as u64 % 999,
            ];
            match (random() % 5, values[random() % 4]) {
                (0, value) => registers[random() % 16] = value,
                (_, value) => words[random() % 100] = value.to_le_bytes(),
            }
        }
        damaged.push(sample);
    }
    let stacks = stepped.replay(&damaged, 2).stacks("--metric cpu");
    assert_eq!(stacks.total(), (20_000 * WEIGHT) as f64);
    assert!((0.1..1.0).contains(&stacks.share(&["[truncated]"])), "{}", stacks.share(&["[truncated]"]));
}

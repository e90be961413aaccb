//! Reads a recorded profile as a user would: through `export` and `report --json`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::deadline::Finish;
use crate::programs::succeed;
use crate::run::{ASCRIBE, eventually};

pub struct Profile {
    pub path: PathBuf,
    _directory: Arc<TempDir>,
}

/// Paths, root first, with their values.
#[derive(Debug)]
pub struct Stacks(pub Vec<(Vec<String>, f64)>);

impl Profile {
    pub fn inside(directory: Arc<TempDir>) -> Self {
        Self { path: directory.path().join("profile"), _directory: directory }
    }

    pub fn chunk(&self, path: PathBuf) -> Self {
        Self { path, _directory: self._directory.clone() }
    }

    pub fn ask(&self, words: &str) -> String {
        succeed(Command::new(ASCRIBE).args(words.split_whitespace()).arg(&self.path))
    }

    pub fn collapsed(&self, query: &str) -> String {
        self.ask(&format!("export --format collapsed {query}"))
    }

    pub fn stacks(&self, query: &str) -> Stacks {
        let row = |line: &str| {
            let (path, value) = line.rsplit_once(' ').unwrap();
            (path.split(';').map(String::from).collect(), value.parse().unwrap())
        };
        Stacks(self.collapsed(query).lines().map(row).collect())
    }

    pub fn json(&self, query: &str) -> Value {
        serde_json::from_str(&self.ask(&format!("report --json {query}"))).unwrap()
    }

    pub fn text(&self) -> String {
        self.ask("report")
    }

    pub fn quality(&self, field: &str) -> f64 {
        self.json("--top 1")["quality"][field].as_f64().unwrap()
    }

    /// Zero while there is no profile yet.
    pub fn samples_so_far(&self) -> u64 {
        let output = Command::new(ASCRIBE).args(["report", "--json", "--top", "1"]).arg(&self.path).finish();
        serde_json::from_slice::<Value>(&output.stdout)
            .map_or(0, |report| report["quality"]["samples"].as_u64().unwrap())
    }

    /// The first rows are written once every thread is followed.
    pub fn has_begun(&self) -> bool {
        let output = Command::new(ASCRIBE).args(["report", "--json", "--top", "1"]).arg(&self.path).finish();
        serde_json::from_slice::<Value>(&output.stdout).is_ok_and(|report| report["metrics"][0].is_object())
    }

    /// While it is being recorded: waits until a stack holds `frames`.
    pub fn await_stack(&self, query: &str, frames: &[&str]) {
        let has_stack = || self.samples_so_far() > 0 && self.stacks(query).with(frames).total() > 0.0;
        eventually(&format!("a stack holds {frames:?}"), has_stack);
    }

    pub fn status(&self) -> String {
        self.json("--top 1")["quality"]["status"].as_str().unwrap().into()
    }

    pub fn engine(&self) -> String {
        self.json("--top 1")["quality"]["engine"].as_str().unwrap().into()
    }

    pub fn diagnostic(&self, code: &str) -> Option<String> {
        let report = self.json("--top 1");
        let found = report["diagnostics"].as_array().unwrap().iter().find(|diagnostic| diagnostic["code"] == code)?;
        Some(found["message"].as_str().unwrap().into())
    }
}

impl Stacks {
    pub fn total(&self) -> f64 {
        self.0.iter().map(|(_, value)| value).sum()
    }

    /// The paths that hold `frames` in this order. A frame that ends in `*` is a prefix.
    pub fn with(&self, frames: &[&str]) -> Self {
        let matches =
            |wanted: &str, name: &str| wanted.strip_suffix('*').map_or(name == wanted, |start| name.starts_with(start));
        let holds = |path: &[String]| {
            let mut names = path.iter();
            frames.iter().all(|wanted| names.any(|name| matches(wanted, name)))
        };
        Self(self.0.iter().filter(|(path, _)| holds(path)).cloned().collect())
    }

    /// The values of the paths that end with `frames`, which are joined by semicolons.
    pub fn ending_in(&self, frames: &str) -> f64 {
        let frames: Vec<_> = frames.split(';').map(String::from).collect();
        self.0.iter().filter(|(path, _)| path.ends_with(&frames)).map(|(_, value)| value).sum()
    }

    /// Holds them against a program's lines of `truth FRAMES COUNT`.
    #[track_caller]
    pub fn assert_counts(&self, output: &str, case: &str) {
        let truth: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("truth ")?.rsplit_once(' ')).collect();
        let counted = truth.iter().map(|&(frames, calls)| (frames, calls, self.ending_in(frames).to_string()));
        let wrong: Vec<_> = counted.filter(|(_, calls, counted)| calls != counted).collect();
        assert!(!truth.is_empty() && wrong.is_empty(), "{case}: (frames, truth, counted) {wrong:#?}");
    }

    pub fn share(&self, frames: &[&str]) -> f64 {
        self.with(frames).total() / self.total()
    }

    #[track_caller]
    pub fn assert_share(&self, frames: &[&str], least: f64) {
        let mut largest: Vec<_> = self.0.iter().collect();
        largest.sort_by(|one, other| other.1.total_cmp(&one.1));
        let shown: Vec<_> =
            largest.iter().take(8).map(|(path, value)| format!("{value} {:.600}", path.join(";"))).collect();
        assert!(self.share(frames) >= least, "{frames:?} has {} of\n{}", self.share(frames), shown.join("\n"));
    }
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual / expected - 1.0).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}

/// In points: chance takes a share of this many samples further from its truth once in 15,000 times, at most.
pub fn sampling_error(samples: f64) -> f64 {
    const STANDARD_DEVIATIONS: f64 = 4.0;
    STANDARD_DEVIATIONS * 50.0 / samples.sqrt()
}

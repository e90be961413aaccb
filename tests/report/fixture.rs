//! Writes small profiles, and runs ascribe on them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use ascribe_model::{
    Attributes, Batch, Event, Frame, Id, Metric, Mode, Node, Role, RunInfo, Symbol, SymbolKind, Track, Unit, metric,
};
use ascribe_store::Writer;
use tempfile::TempDir;

/// Far more than anything here takes on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(300);
pub const MS: i64 = 1_000_000;
/// 2023-11-14T22:13:20Z
const STARTED: i64 = 1_700_000_000_000 * MS;

pub struct Fixture {
    pub info: RunInfo,
    pub batch: Batch,
    dir: TempDir,
}

impl Fixture {
    /// Events go to the thread `main` until another is started.
    pub fn new() -> Self {
        let (command, engine) = (vec!["java".into(), "App".into()], "perf events".into());
        let info = RunInfo { command, started: STARTED, interval: MS, engine, ..RunInfo::default() };
        let mut fixture = Self { info, batch: Batch::default(), dir: tempfile::tempdir().unwrap() };
        fixture.thread("main", Role::Application);
        fixture
    }

    /// A second of `main`: 600 ms in `a`, then 300 ms in `b`. And 100 ms of `worker` in `a`.
    pub fn split() -> Self {
        let mut fixture = Self::new();
        fixture.samples("run:3;a:10", 0..400).samples("run:3;a:11", 400..600).samples("run:4;b:20", 600..900);
        fixture.thread("worker", Role::Application).samples("work;a:10", 900..1000);
        fixture
    }

    pub fn thread(&mut self, name: &str, role: Role) -> &mut Self {
        let tid = 100 + self.batch.tracks.len() as i64;
        let (host, process, name) = ("box".into(), "java".into(), name.into());
        self.batch.tracks.push(Track {
            id: Id(tid),
            revision: 0,
            host,
            pid: 100,
            tid,
            process,
            name,
            role,
            rank: None,
        });
        self
    }

    /// One CPU sample in each of these milliseconds. A frame of `stack` is `name` or `name:line`.
    pub fn samples(&mut self, stack: &str, milliseconds: std::ops::Range<i64>) -> &mut Self {
        let code = self.path(stack.split(';'));
        let sample = Event { value: MS, samples: 1, code, ..self.event(metric::CPU, Unit::Nanoseconds) };
        self.batch.events.extend(milliseconds.map(|offset| Event { time: STARTED + offset * MS, ..sample }));
        self
    }

    /// One event of time that lasts for these milliseconds.
    pub fn span(
        &mut self,
        metric: &str,
        stack: &str,
        pairs: &[(&str, &str)],
        during: std::ops::Range<i64>,
    ) -> &mut Self {
        let (attributes, code) = (Attributes::new(pairs.iter().copied()), self.path(stack.split(';')));
        let (time, value) = (STARTED + during.start * MS, (during.end - during.start) * MS);
        let blank = self.event(metric, Unit::Nanoseconds);
        self.batch.events.push(Event {
            time,
            duration: Some(value),
            value,
            code,
            attributes: Some(attributes.id),
            ..blank
        });
        self.batch.attributes.push(attributes);
        self
    }

    pub fn path<'a>(&mut self, frames: impl IntoIterator<Item = &'a str>) -> Option<Id> {
        frames.into_iter().fold(None, |parent, frame| {
            let (name, line) = frame.split_once(':').map_or((frame, 0), |(name, line)| (name, line.parse().unwrap()));
            let symbol = Symbol::new(SymbolKind::Java, name, "", "App.java");
            let frame = Frame::new(symbol.id, line, Mode::Compiled);
            self.batch.symbols.push(symbol);
            self.batch.frames.push(frame);
            self.batch.nodes.push(Node::new(parent, frame.id));
            self.batch.nodes.last().map(|node| node.id)
        })
    }

    fn event(&mut self, metric: &str, unit: Unit) -> Event {
        let metric = Metric::new(metric, unit);
        let event = Event { track: self.batch.tracks.last().unwrap().id, metric: metric.id, ..Event::default() };
        self.batch.metrics.push(metric);
        event
    }

    /// Where ascribe is run, and where the profiles lie.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn writer(&self, name: &str) -> Writer {
        let mut writer = Writer::create(&self.dir().join(name), &self.info).unwrap();
        writer.append(&self.batch).unwrap();
        writer
    }

    pub fn seal(&self, name: &str) -> &Self {
        self.writer(name).seal().unwrap();
        self
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = with_deadline(env!("CARGO_BIN_EXE_ascribe"));
        command.args(words.split_whitespace()).current_dir(self.dir()).env_remove("COLUMNS");
        command
    }

    pub fn text(&self, words: &str) -> String {
        stdout(self.command(words).output().unwrap())
    }

    pub fn json(&self, options: &str) -> serde_json::Value {
        serde_json::from_str(&self.text(&format!("report --json {options}"))).unwrap()
    }

    /// The exit code and the message.
    pub fn failure(&self, words: &str) -> (i32, String) {
        let output = self.command(words).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }
}

/// The program and its children are ended at the deadline, and with them every wait for it.
pub fn with_deadline(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--verbose", "--kill-after=5", &DEADLINE.as_secs().to_string()]).arg(program);
    command
}

pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// A file of the checkout.
pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Other tools' files, which lie beside the checkout if at all.
pub fn corpus() -> Option<PathBuf> {
    let corpus = in_checkout("../shared/corpus");
    if !corpus.is_dir() {
        // Not eprintln, which the test harness would hide.
        std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: ../shared/corpus is missing\n").unwrap();
    }
    corpus.is_dir().then_some(corpus)
}

//! What to record.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ascribe_calls::{Builder, Config, Filter};
use ascribe_linux::Pid;
use ascribe_linux::perf::Counter;

#[derive(Clone, Debug)]
pub enum Target {
    Launch(Vec<OsString>),
    Attach(Pid),
    /// The directory of a cgroup.
    Cgroup(PathBuf),
}

impl Target {
    fn words(&self) -> Vec<String> {
        match self {
            Self::Launch(command) => command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            Self::Attach(pid) => ascribe_linux::proc::command_line(*pid),
            Self::Cgroup(_) => Vec::new(),
        }
    }

    /// Whether it names a class, or has opened a jar, of an engine that the agent has hooks for.
    pub(crate) fn runs_engine(&self) -> bool {
        const PARTS: [&str; 5] =
            ["org.apache.spark.", "org.apache.flink.", "spark-core", "flink-runtime", "flink-dist"];
        let mut words = self.words();
        if let Self::Attach(pid) = self {
            words.extend(ascribe_linux::proc::open_files(*pid).iter().map(|file| file.to_string_lossy().into_owned()));
        }
        let is_java = words.first().is_some_and(|program| program.ends_with("java"));
        is_java && words.iter().any(|word| PARTS.iter().any(|part| word.contains(part)))
    }

    pub fn is_launched(&self) -> bool {
        matches!(self, Self::Launch(_))
    }

    pub fn is_spark_executor(&self) -> bool {
        self.words().iter().any(|word| word.starts_with("org.apache.spark.") && word.ends_with("ExecutorBackend"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Cpu,
    Wall,
    Alloc,
    Lock,
    NativeMemory,
    Calls,
    Data,
    Accel,
    /// Any perf event. Without a period, one that suits it is chosen.
    Counter {
        name: String,
        counter: Counter,
        period: Option<u64>,
    },
}

const BUILT_IN: [SourceKind; 8] = [
    SourceKind::Cpu,
    SourceKind::Wall,
    SourceKind::Alloc,
    SourceKind::Lock,
    SourceKind::NativeMemory,
    SourceKind::Calls,
    SourceKind::Data,
    SourceKind::Accel,
];

impl fmt::Display for SourceKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::Alloc => "alloc",
            Self::Lock => "lock",
            Self::NativeMemory => "nativemem",
            Self::Calls => "calls",
            Self::Data => "data",
            Self::Accel => ascribe_model::device::SOURCE,
            Self::Counter { name, .. } => name,
        })
    }
}

impl FromStr for SourceKind {
    type Err = String;

    /// A source's name, or `EVENT[@PERIOD]`.
    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(source) = BUILT_IN.into_iter().find(|source| source.to_string() == text) {
            return Ok(source);
        }
        let (name, period) = text.split_once('@').map_or((text, None), |(name, period)| (name, Some(period)));
        let parse_period = |period: &str| {
            let count = period.parse().ok().filter(|&count| (1..1 << 62).contains(&count));
            count.ok_or_else(|| format!("the period after @ is a count of events, as in {name}@1000"))
        };
        let counter = Counter::named(name).ok_or_else(|| {
            let events = Counter::generic_names().collect::<Vec<_>>().join(", ");
            format!(
                "the sources are cpu, wall, alloc, lock, nativemem, calls, data, accel, and the perf events that `perf list` names, such as {events}"
            )
        })?;
        Ok(Self::Counter { name: name.into(), counter, period: period.map(parse_period).transpose()? })
    }
}

/// How CPU samples are captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Perf events, with exact copies by BPF.
    Bpf,
    /// Perf events, with fragments.
    Perf,
    /// The agent's timers and signal handler.
    Signal,
}

/// What stays of the finished chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Chunks(usize),
    /// Of the whole folder, with the chunk that is being written.
    Bytes(u64),
    Age(Duration),
}

#[derive(Clone, Debug)]
pub struct Rotation {
    pub every: Duration,
    /// A chunk is deleted once it is past any of these.
    pub keep: Vec<Keep>,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    pub sources: Vec<SourceKind>,
    pub interval: Duration,
    /// The mean number of bytes between allocation samples.
    pub alloc_interval: u64,
    /// How `-e calls` counts.
    pub calls: Config,
    /// The Java methods whose invocations are timed.
    pub spans: Vec<String>,
    pub output: PathBuf,
    pub labels: BTreeMap<String, String>,
    pub delay: Duration,
    pub duration: Option<Duration>,
    pub rotation: Option<Rotation>,
    /// None chooses the best that is permitted.
    pub engine: Option<Engine>,
    /// Have an attached JVM compile its code again, with exact inlining data.
    pub recompile: bool,
    pub rank: Option<i64>,
    /// What the caller knows to be wrong with this recording.
    pub warning: Option<ascribe_model::Diagnostic>,
    /// What the caller learns while it goes on. Each is moved into the current chunk.
    pub later_warnings: Arc<Mutex<Vec<ascribe_model::Diagnostic>>>,
    /// Write no literal of a query: none in plans or generated source.
    pub redact: bool,
    /// Keep every argument of the command, in files that only their owner can read.
    pub full_command: bool,
    /// Cut exact copies to a fragment's size as well, complete them by a live read, and count the wrong results.
    pub audit_live_reads: bool,
}

impl Options {
    /// CPU time, every millisecond.
    pub fn new(target: Target, output: PathBuf) -> Self {
        Self {
            target,
            sources: vec![SourceKind::Cpu],
            interval: Duration::from_millis(1),
            alloc_interval: 0,
            calls: Config { builder: Builder::Tree, budget: 0, filter: Filter::default() },
            spans: Vec::new(),
            output,
            labels: BTreeMap::new(),
            delay: Duration::ZERO,
            duration: None,
            rotation: None,
            engine: None,
            recompile: false,
            rank: None,
            warning: None,
            later_warnings: Arc::default(),
            redact: false,
            full_command: false,
            audit_live_reads: false,
        }
    }

    pub(crate) fn has(&self, source: &SourceKind) -> bool {
        self.sources.contains(source)
    }

    pub(crate) fn only_counts_calls(&self) -> bool {
        self.sources == [SourceKind::Calls]
    }

    pub(crate) fn samples_cpu(&self) -> bool {
        self.has(&SourceKind::Cpu) || self.has(&SourceKind::Wall)
    }

    /// Nanoseconds between samples. It is a little off the round interval, which a program's own timers may share.
    pub(crate) fn period(&self) -> u64 {
        self.interval.as_nanos() as u64 / 1000 * 997
    }

    /// Whoever asks for few samples wants a low cost in all else too.
    pub(crate) fn is_low_rate(&self) -> bool {
        self.interval >= Duration::from_millis(10)
    }
}

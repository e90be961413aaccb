//! What to record.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use ascribe_linux::Pid;
use ascribe_linux::perf::Counter;

#[derive(Clone, Debug)]
pub enum Target {
    Launch(Vec<OsString>),
    Attach(Pid),
}

impl Target {
    /// The class of Spark's that the command line names.
    pub(crate) fn spark_class(&self) -> Option<String> {
        let words = match self {
            Self::Launch(command) => command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            Self::Attach(pid) => ascribe_linux::proc::command_line(*pid),
        };
        words.into_iter().find(|word| word.starts_with("org.apache.spark."))
    }

    pub fn is_spark_executor(&self) -> bool {
        self.spark_class().is_some_and(|class| class.ends_with("ExecutorBackend"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Cpu,
    Wall,
    Alloc,
    Lock,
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

const BUILT_IN: [SourceKind; 7] = [
    SourceKind::Cpu,
    SourceKind::Wall,
    SourceKind::Alloc,
    SourceKind::Lock,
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
                "the sources are cpu, wall, alloc, lock, calls, data, accel, and the perf events that `perf list` names, such as {events}"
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

#[derive(Clone, Copy, Debug)]
pub struct Rotation {
    pub every: Duration,
    /// How many finished chunks to keep. None keeps all.
    pub keep: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    pub sources: Vec<SourceKind>,
    pub interval: Duration,
    /// The mean number of bytes between allocation samples.
    pub alloc_interval: u64,
    /// How `-e calls` counts.
    pub calls: ascribe_calls::Config,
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
    /// Write no literal of a query: none in plans, generated source or the command line.
    pub redact: bool,
    /// Cut exact copies to a fragment's size as well, complete them by a live read, and count the wrong results.
    pub audit_live_reads: bool,
}

impl Options {
    pub(crate) fn has(&self, source: &SourceKind) -> bool {
        self.sources.contains(source)
    }

    pub(crate) fn only_counts_calls(&self) -> bool {
        self.sources == [SourceKind::Calls]
    }

    pub(crate) fn samples_cpu(&self) -> bool {
        self.has(&SourceKind::Cpu) || self.has(&SourceKind::Wall)
    }

    /// Nanoseconds between samples. It is a little off the round interval, so as not to lock onto a periodic program.
    pub(crate) fn period(&self) -> u64 {
        self.interval.as_nanos() as u64 / 1000 * 997
    }
}

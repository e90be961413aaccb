//! What a recording says about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::named_enum;

/// The facts that are known when a recording starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub command: Vec<String>,
    /// The command was kept whole on purpose, so the profile is for its owner alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub full_command: bool,
    pub host: String,
    /// Nanoseconds since the Unix epoch.
    pub started: i64,
    /// The `-e` names, in the order given.
    pub sources: Vec<String>,
    /// Nanoseconds of CPU time between samples.
    pub interval: i64,
    /// How samples were captured, in words, such as `perf events`.
    pub engine: String,
    pub labels: BTreeMap<String, String>,
}

named_enum! {
    /// Whether a recording holds all that its recorder meant to write. Of several, the greatest describes them all.
    Status {
        Complete = "complete",
        Recording = "recording",
        /// Its recorder died, or its command was killed. All but the last moments are there.
        Incomplete = "incomplete",
    }
}

named_enum! {
    /// How much a diagnostic matters to someone who reads the profile.
    Severity {
        /// A detail of how the profile was made.
        Info = "info",
        /// The profile is missing something or is less exact, so every report shows it.
        Warning = "warning",
    }
}

/// Something that happened to the recording. Rows with the same code and message add their counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: String,
    pub message: String,
    pub count: i64,
}

impl Diagnostic {
    /// The code that makes a profile incomplete though its recorder finished.
    pub const KILLED: &str = "killed";

    /// The code of a list of what may lie in a method's [`crate::marker::INLINED_CODE`]: `METHOD: ONE, OTHER`.
    pub const INLINED_METHODS: &str = "inlined-methods";

    const JAVA_HOME: (&str, &str) = ("java-home", "The JVM is that of ");

    /// Tells the viewer where the JDK's sources are, whatever started the JVM.
    pub fn java_home(path: &str) -> Self {
        Self::info(Self::JAVA_HOME.0, format!("{}{path}", Self::JAVA_HOME.1))
    }

    pub fn as_java_home(&self) -> Option<&str> {
        self.message.strip_prefix(Self::JAVA_HOME.1).filter(|_| self.code == Self::JAVA_HOME.0)
    }

    pub fn warning(code: &str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, code: code.into(), message: message.into(), count: 1 }
    }

    pub fn info(code: &str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Info, ..Self::warning(code, message) }
    }
}

/// An amount that was measured apart from the events. Rows with the same name add up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Total {
    pub name: String,
    pub value: i64,
}

impl Total {
    /// The CPU time of the profiled processes by the kernel's own clocks, in nanoseconds: what `cpu` should add up to.
    pub const PROCESS_CPU: &str = "process-cpu";
    /// The CPU time that the recorder used, in nanoseconds.
    pub const RECORDER_CPU: &str = "recorder-cpu";
    /// The recorder's peak resident memory, in bytes.
    pub const RECORDER_PEAK_MEMORY: &str = "recorder-peak-memory";
    /// The part of `calls` that lies under [`crate::marker::RECURSION`].
    pub const FOLDED_CALLS: &str = "folded-calls";
    /// The part of `calls` that lies under [`crate::marker::OVERFLOW`].
    pub const OVERFLOWED_CALLS: &str = "overflowed-calls";

    pub fn new(name: &str, value: i64) -> Self {
        Self { name: name.into(), value }
    }
}

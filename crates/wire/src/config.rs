//! What the agent is asked to record.

use std::time::Duration;

use crate::{calls, pattern};

/// The agent's sources. With the default it only holds the process at exit and answers the recorder's signals.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// Sample Java allocation once in this many bytes, on average.
    pub alloc_interval: Option<u64>,
    /// Record lock waits. A wait at least this long is always sent. A shorter one is sent with a probability in
    /// proportion to its length and then counts as this long, which keeps the totals unbiased.
    pub lock_threshold: Option<Duration>,
    /// Sample every thread once in this much CPU time, without perf events.
    pub cpu_timer: Option<Duration>,
    /// On attach, have the JVM throw its compiled code away.
    pub recompile: bool,
    /// Count every call. Only in a launched program.
    pub calls: Option<calls::Config>,
    /// Time each invocation of the Java methods that these patterns [name](pattern::names).
    pub spans: Vec<String>,
    /// Follow every block of a native program's heap.
    pub variables: bool,
    /// Follow OpenCL and CUDA.
    pub devices: bool,
}

impl Config {
    /// Whether a launched program gets the allocator's shim.
    pub fn follows_heap(&self) -> bool {
        self.variables || self.alloc_interval.is_some()
    }

    pub(crate) fn to_text(&self) -> String {
        let number = |value: Option<u64>| value.map(|value| value.to_string()).unwrap_or_default();
        let nanos = |value: Option<Duration>| number(value.map(|value| value.as_nanos() as u64));
        let (alloc, lock, cpu) = (number(self.alloc_interval), nanos(self.lock_threshold), nanos(self.cpu_timer));
        let (calls, spans) = (self.calls.as_ref().map(calls::Config::to_text), pattern::to_text(&self.spans));
        let calls = calls.unwrap_or_default();
        let [recompile, variables, devices] = [self.recompile, self.variables, self.devices].map(u8::from);
        format!("{calls},{spans},{alloc},{lock},{cpu},{recompile},{variables},{devices}")
    }

    pub(crate) fn parse(text: &str) -> Option<Config> {
        let mut fields = text.split(',');
        let calls = match fields.next()? {
            "" => None,
            field => Some(calls::Config::parse(field)?),
        };
        let spans = pattern::parse(fields.next()?)?;
        let mut number = || match fields.next()? {
            "" => Some(None),
            field => field.parse::<u64>().ok().map(Some),
        };
        Some(Config {
            calls,
            spans,
            alloc_interval: number()?,
            lock_threshold: number()?.map(Duration::from_nanos),
            cpu_timer: number()?.map(Duration::from_nanos),
            recompile: number()? == Some(1),
            variables: number()? == Some(1),
            devices: number()? == Some(1),
        })
    }
}

//! What the agent is asked to record.

use std::time::Duration;

use crate::{Kind, calls, pattern};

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
    /// Where there are perf events and no BPF: sample a Python interpreter's threads once in this much CPU time, until
    /// the recorder's own signal takes over.
    pub python_timer: Option<Duration>,
    /// The timers count only time in user mode, so that none expires inside a system call.
    pub is_timer_in_user_mode: bool,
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
    /// Sample native allocation once in this many bytes, and follow every mapping.
    pub native_interval: Option<u64>,
    /// Record the waits of virtual threads.
    pub parked_threads: bool,
    /// Attach even if another recorder is using the agent.
    pub may_be_guest: bool,
}

impl Config {
    /// Whether a launched program gets the allocator's shim, and a JVM reports allocations.
    pub fn follows_heap(&self) -> bool {
        self.variables || self.alloc_interval.is_some()
    }

    /// Whether a record belongs to one of its sources, or to none in particular.
    pub fn takes(&self, kind: Kind) -> bool {
        match kind {
            Kind::Alloc => self.alloc_interval.is_some(),
            Kind::LargeArray => self.variables,
            Kind::Live | Kind::Freed => self.follows_heap(),
            Kind::Lock | Kind::Holder => self.lock_threshold.is_some(),
            Kind::NativeAlloc | Kind::NativeFreed => self.native_interval.is_some() || self.variables,
            Kind::Parked => self.parked_threads,
            _ => true,
        }
    }

    pub fn timer_interval(&self) -> Option<Duration> {
        self.cpu_timer.or(self.python_timer)
    }

    pub(crate) fn to_text(&self) -> String {
        let number = |value: Option<u64>| value.map(|value| value.to_string()).unwrap_or_default();
        let nanos = |value: Option<Duration>| number(value.map(|value| value.as_nanos() as u64));
        let (alloc, lock, cpu) = (number(self.alloc_interval), nanos(self.lock_threshold), nanos(self.cpu_timer));
        let (calls, spans) = (self.calls.as_ref().map(calls::Config::to_text), pattern::to_text(&self.spans));
        let (calls, python) = (calls.unwrap_or_default(), nanos(self.python_timer));
        let [user_mode, recompile, variables, devices] =
            [self.is_timer_in_user_mode, self.recompile, self.variables, self.devices].map(u8::from);
        let native = number(self.native_interval);
        let [parked, guest] = [self.parked_threads, self.may_be_guest].map(u8::from);
        format!(
            "{calls},{spans},{alloc},{lock},{cpu},{python},{user_mode},{recompile},{variables},{devices},{native},{parked},{guest}"
        )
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
            python_timer: number()?.map(Duration::from_nanos),
            is_timer_in_user_mode: number()? == Some(1),
            recompile: number()? == Some(1),
            variables: number()? == Some(1),
            devices: number()? == Some(1),
            native_interval: number()?,
            parked_threads: number()? == Some(1),
            may_be_guest: number()? == Some(1),
        })
    }
}

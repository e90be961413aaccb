//! What a recording says of how it was made, which is the only place that tells what a sample stands for.

use std::collections::BTreeMap;

use ascribe_model::Unit;

use super::chunk::{Chunk, Record};
use super::{Fault, Sink};
use crate::import::sink::unit_named;

/// async-profiler writes zero where it used its default.
const DEFAULT_CPU_INTERVAL: i64 = 10_000_000;
const DEFAULT_WALL_INTERVAL: i64 = 50_000_000;

/// An event's name in every version of the format.
pub(super) fn short_name(name: &str) -> &str {
    ["jdk.", "com.oracle.jdk.", "profiler."].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or("")
}

#[derive(Default)]
pub(super) struct Settings {
    pub pid: i64,
    /// The JDK's, between execution samples.
    pub period: Option<i64>,
    /// async-profiler's options.
    options: BTreeMap<String, String>,
}

/// What an execution sample that is no wall sample stands for.
pub(super) enum Sampling<'a> {
    Cpu(i64),
    /// Another of async-profiler's events, and its interval.
    Event(&'a str, i64),
    Unknown,
}

/// Such as `20 ms`.
fn timespan(text: &str) -> Option<i64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let (_, scale) = unit_named(unit.trim()).filter(|&(unit, _)| unit == Unit::Nanoseconds)?;
    number.parse::<i64>().ok()?.checked_mul(scale).filter(|&period| period > 0)
}

impl Settings {
    /// What a chunk does not say stays as the chunk before had it.
    pub fn update(&mut self, chunk: &Chunk, sink: &mut Sink) -> Result<(), Fault> {
        let names = chunk.types.classes.iter().map(|class| short_name(&class.name));
        let is_wanted =
            |name: &&str| matches!(*name, "ActiveSetting" | "JVMInformation" | "InitialEnvironmentVariable");
        let (wanted, mut fresh) = (names.map(|name| Some(name).filter(is_wanted)).collect::<Vec<_>>(), Self::default());
        chunk.events(&wanted, |name, event| {
            match name {
                "ActiveSetting" => fresh.set(chunk, event),
                "JVMInformation" => {
                    self.pid = event.number("pid") as i64;
                    let arguments = event.text("javaArguments");
                    sink.info.command =
                        ["java"].into_iter().chain(arguments.split_whitespace()).map(String::from).collect();
                }
                _ if event.text("key") == "HOSTNAME" => sink.info.host = event.text("value"),
                _ => {}
            }
            Ok(())
        })?;
        if fresh.period.is_some() || !fresh.options.is_empty() {
            *self = Self { pid: self.pid, ..fresh };
        }
        Ok(())
    }

    fn set(&mut self, chunk: &Chunk, setting: &Record) {
        let class = chunk.types.by_id.get(&setting.number("id")).map(|&class| &chunk.types.classes[class]);
        match (class.map_or("", |class| short_name(&class.name)), setting.text("name")) {
            ("ExecutionSample", name) if name == "period" => {
                self.period = timespan(&setting.text("value")).or(self.period)
            }
            ("ExecutionSample" | "ActiveRecording", name) if matches!(&*name, "event" | "interval" | "wall") => {
                self.options.insert(name, setting.text("value"));
            }
            _ => {}
        }
    }

    fn number(&self, option: &str) -> Option<i64> {
        self.options.get(option)?.parse().ok().filter(|&number| number > 0)
    }

    fn event(&self) -> &str {
        self.options.get("event").map_or("", String::as_str)
    }

    /// Beside another event, async-profiler gives its wall samples a state, and the others none.
    pub fn is_wall(&self, state: &str) -> bool {
        state == "STATE_SLEEPING"
            || self.event() == "wall"
            || self.options.contains_key("wall") && state == "STATE_RUNNABLE"
    }

    pub fn wall_interval(&self) -> i64 {
        self.number("wall")
            .or(self.number("interval").filter(|_| self.event() == "wall"))
            .unwrap_or(DEFAULT_WALL_INTERVAL)
    }

    pub fn sampling(&self) -> Sampling<'_> {
        match self.event() {
            "" => self.period.map_or(Sampling::Unknown, Sampling::Cpu),
            "cpu" | "itimer" | "ctimer" | "cpu-clock" => {
                Sampling::Cpu(self.number("interval").unwrap_or(DEFAULT_CPU_INTERVAL))
            }
            event => Sampling::Event(event, self.number("interval").unwrap_or(1)),
        }
    }
}

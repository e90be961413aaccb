//! The parts of a trace that are read. Writers disagree on the types of nearly all of them.

use std::fmt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::import::v8;

/// An id, which may be a number, a number in quotes, or a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(from = "Value")]
pub(super) enum Key {
    Number(i64),
    Name(Box<str>),
}

impl Default for Key {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl From<Value> for Key {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => text.parse().map_or_else(|_| Self::Name(text.into()), Self::Number),
            other => Self::Number(other.as_i64().or(other.as_f64().map(|it| it as i64)).unwrap_or(0)),
        }
    }
}

impl Key {
    pub fn number(&self) -> i64 {
        if let Self::Number(number) = self { *number } else { 0 }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Name(name) => name.fmt(out),
        }
    }
}

/// Nanoseconds, from microseconds.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Time(pub i64);

impl From<Value> for Time {
    fn from(value: Value) -> Self {
        let microseconds = value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0.0);
        // Apart, since a time since the epoch has no bits left for nanoseconds.
        let (whole, fraction) = (microseconds.trunc() as i64, (microseconds.fract() * 1000.0).round() as i64);
        Self(whole.saturating_mul(1000).saturating_add(fraction))
    }
}

#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Arguments {
    pub name: Option<Box<str>>,
    pub correlation: Option<i64>,
    pub bytes: Option<i64>,
    /// clang adds a track for each kind of work, with one span as long as all of that kind together.
    pub is_summary: bool,
    pub v8: Option<Box<v8::Profile>>,
}

impl From<Value> for Arguments {
    fn from(value: Value) -> Self {
        let (correlation, bytes) = (value["correlation"].as_i64(), value["bytes"].as_i64());
        let is_summary =
            value.get("count").is_some() && ["avg ms", "avg us"].iter().any(|key| value.get(key).is_some());
        let data =
            value.get("data").filter(|data| ["cpuProfile", "startTime"].iter().any(|key| data.get(key).is_some()));
        let v8 = data.and_then(|data| Box::deserialize(data).ok());
        Self { name: value["name"].as_str().map(Box::from), correlation, bytes, is_summary, v8 }
    }
}

fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TraceEvent {
    #[serde(deserialize_with = "text")]
    pub ph: String,
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text")]
    pub cat: String,
    pub pid: Key,
    pub tid: Key,
    pub id: Key,
    pub ts: Time,
    pub dur: Option<Time>,
    pub tdur: Option<Time>,
    pub args: Arguments,
    pub sf: Option<Key>,
    pub weight: Option<Key>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StackFrame {
    #[serde(deserialize_with = "text")]
    pub name: String,
    pub parent: Option<Key>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Device {
    pub id: Key,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Trace {
    pub trace_events: Vec<TraceEvent>,
    pub samples: Vec<TraceEvent>,
    pub stack_frames: FxHashMap<String, StackFrame>,
    pub device_properties: Vec<Device>,
    pub base_time_nanoseconds: Key,
}

impl Trace {
    /// Never zero, which would mean that an event has no time.
    pub fn time(&self, Time(time): Time) -> i64 {
        time.saturating_add(self.base_time_nanoseconds.number()).max(1)
    }
}

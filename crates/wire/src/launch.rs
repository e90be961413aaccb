//! How an agent finds its recorder.

use std::ffi::CStr;

use crate::Config;

/// What a launched program finds in its environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    pub config: Config,
    /// The name of the recorder's abstract socket. Anyone on the machine can see it and connect.
    pub socket: String,
    /// The secret that tells the recorder's descendants from everyone else.
    pub token: u128,
}

/// What an agent sends on a connection to the recorder's socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    /// Comes with the ring's file descriptor.
    Hello,
    /// Only wakes the recorder, so that the hold at exit is short.
    Wake,
}

impl LaunchConfig {
    pub const VARIABLE: &CStr = c"ASCRIBE_RECORDER";

    pub fn to_text(&self) -> String {
        format!("{}/{}/{:x}", self.config.to_text(), self.socket, self.token)
    }

    pub fn parse(text: &str) -> Option<LaunchConfig> {
        let mut fields = text.split('/');
        Some(LaunchConfig {
            config: Config::parse(fields.next()?)?,
            socket: fields.next()?.to_owned(),
            token: u128::from_str_radix(fields.next()?, 16).ok()?,
        })
    }

    /// The bytes of `message` on the socket.
    pub fn sign(&self, message: Message) -> [u8; 17] {
        let mut bytes = [message as u8; 17];
        bytes[1..].copy_from_slice(&self.token.to_le_bytes());
        bytes
    }
}

/// The options of an agent that is loaded into a running JVM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttachOptions {
    pub config: Config,
    /// Where the JVM can open the recorder's ring while the attach lasts.
    pub ring_path: String,
}

impl AttachOptions {
    pub fn to_text(&self) -> String {
        format!("{}:{}", self.config.to_text(), self.ring_path)
    }

    pub fn parse(text: &str) -> Option<AttachOptions> {
        let (config, ring_path) = text.split_once(':')?;
        Some(AttachOptions { config: Config::parse(config)?, ring_path: ring_path.to_owned() })
    }
}

/// What `Agent_OnAttach` returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachResult {
    Started = 0,
    /// Other recorders are using the agent.
    Busy = 101,
    /// The ring could not be opened or mapped.
    NoRing = 102,
    Failed = 103,
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::calls;
    use crate::pattern::Filter;

    #[test]
    fn texts_round_trip() {
        let filter = Filter { include: vec!["geo::area<int, 2>".into(), "a/b+%é".into()], exclude: Vec::new() };
        let config = Config {
            alloc_interval: Some(9),
            lock_threshold: Some(Duration::ZERO),
            recompile: true,
            calls: Some(calls::Config { builder: calls::Builder::Sites, budget: 1 << 20, filter }),
            spans: vec!["Shop.<init>".into()],
            variables: true,
            ..Config::default()
        };
        let launch = LaunchConfig { config: config.clone(), socket: "ascribe-1".into(), token: u128::MAX - 1 };
        assert_eq!(LaunchConfig::parse(&launch.to_text()), Some(launch));
        let options = AttachOptions { config, ring_path: "/proc/7/fd/3".into() };
        assert_eq!(AttachOptions::parse(&options.to_text()), Some(options));
    }

    #[test]
    fn malformed_texts_are_refused() {
        for text in ["", ",,,,,0,0", ",,,,,0,0/name", ",,,,,0,0/name/xyz", ",,a,,,0,0/name/1", ",,/name/1"] {
            assert_eq!(LaunchConfig::parse(text), None, "{text}");
        }
    }
}

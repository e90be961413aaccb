//! The user's lines that facts name. The JVM knows a call from Python only by its port and its time.

use std::collections::BTreeMap;

/// Past this many, the older half is forgotten.
const MOST_CALLS: usize = 200_000;

/// From when on each port has called from which line.
#[derive(Default)]
pub(crate) struct Lines(BTreeMap<(u16, u64), Option<Box<str>>>);

impl Lines {
    fn at(&self, port: u16, time: u64) -> Option<&str> {
        self.0.range((port, 0)..=(port, time)).next_back()?.1.as_deref()
    }

    pub fn note_call(&mut self, time: u64, port: u16, line: Option<&str>) {
        if self.0.len() == MOST_CALLS {
            let mut times = Vec::from_iter(self.0.keys().map(|&(_, time)| time));
            let middle = *times.select_nth_unstable(MOST_CALLS / 2).1;
            self.0.retain(|&(_, time), _| time > middle);
        }
        if self.at(port, time) != line {
            self.0.insert((port, time), line.map(Box::from));
        }
    }

    /// `said` is a file and a line, or `@PORT:TIME`.
    pub fn resolve<'a>(&'a self, said: &'a str) -> Option<&'a str> {
        match said.strip_prefix('@').and_then(|call| call.split_once(':')) {
            Some((port, time)) => self.at(port.parse().ok()?, time.parse().ok()?),
            None => said.rsplit('/').next().filter(|line| line.contains(':')),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_port_has_its_latest_line() {
        let mut lines = Lines::default();
        for (time, port, line) in [(10, 1, Some("a.py:1")), (20, 2, Some("a.py:2")), (30, 1, None)] {
            lines.note_call(time, port, line);
        }
        let found = ["@1:5", "@1:25", "@2:25", "@1:35", "@3:99", "/src/Job.scala:7"].map(|said| lines.resolve(said));
        assert_eq!(found, [None, Some("a.py:1"), Some("a.py:2"), None, None, Some("Job.scala:7")]);
    }
}

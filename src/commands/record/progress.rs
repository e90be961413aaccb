//! Shows that a long recording is alive.

use std::io::{self, IsTerminal};
use std::time::Duration;

use ascribe_record::{Options, Progress, Target};
use indicatif::{ProgressBar, ProgressStyle};

use super::say;

const FIRST_LINE_AFTER: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

pub enum Meter {
    Silent,
    /// Redrawn in place, when the terminal is ours alone.
    Bar(ProgressBar),
    /// Whole lines, ever rarer, which cannot garble the command's own output or a log.
    Lines {
        next_at: Duration,
    },
}

impl Meter {
    pub fn new(options: &Options, quiet: bool) -> Self {
        if quiet {
            return Self::Silent;
        }
        if matches!(options.target, Target::Launch(_)) || !io::stderr().is_terminal() {
            return Self::Lines { next_at: FIRST_LINE_AFTER };
        }
        let (bar, template) = match options.duration {
            Some(duration) => (ProgressBar::new(duration.as_millis() as u64), "{msg} {wide_bar}"),
            None => (ProgressBar::new_spinner(), "{msg}; Ctrl-C stops and saves"),
        };
        Self::Bar(
            bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())),
        )
    }

    pub fn show(&mut self, progress: Progress) {
        let status = |elapsed: Duration, samples| format!("recording for {} s, {samples} samples", elapsed.as_secs());
        match (self, progress) {
            (Self::Bar(bar), Progress::Recording { elapsed, samples }) => {
                bar.set_position(elapsed.as_millis() as u64);
                bar.set_message(status(elapsed, samples));
            }
            (Self::Lines { next_at }, Progress::Recording { elapsed, samples }) if elapsed >= *next_at => {
                *next_at = elapsed + elapsed.min(LONGEST_SILENCE);
                say(&status(elapsed, samples));
            }
            (Self::Lines { .. }, Progress::SavedEarly) => say("the profile is saved; waiting for the command to end"),
            (Self::Silent, _) => {}
            (_, Progress::Recompiling) => say("waiting for the JVM to compile its code again"),
            (_, Progress::Recompiled(cost)) => say(cost),
            _ => {}
        }
    }

    pub fn clear(self) {
        if let Self::Bar(bar) = self {
            bar.finish_and_clear();
        }
    }
}

//! What the page needs to know once about a profile.

use ascribe_model::{Severity, Status, SymbolKind, Track, metric};
use ascribe_query::amount::count;
use ascribe_query::{LabelId, Profile, Window};
use serde::Serialize;

use crate::Base;

/// Offsets from the profile's origin. Times since the epoch would not fit a JavaScript number.
#[derive(Clone, Copy, Serialize, serde::Deserialize)]
pub(crate) struct Range {
    pub from: i64,
    pub to: i64,
}

impl Range {
    /// The part of `window` in which the program ran, if the profile has times.
    pub fn of(profile: &Profile, window: Window) -> Option<Self> {
        let Window { from, to } = profile.span?.intersect(window);
        Some(Self { from: from.saturating_sub(profile.origin), to: to.max(from).saturating_sub(profile.origin) })
    }

    pub fn window(self, profile: &Profile) -> Window {
        Window { from: profile.origin.saturating_add(self.from), to: profile.origin.saturating_add(self.to) }
    }
}

#[derive(Serialize)]
pub(crate) struct About<'p> {
    title: &'p str,
    /// The title of what it is compared with.
    base: Option<&'p str>,
    quality: String,
    complete: bool,
    warnings: Vec<String>,
    pub notes: Vec<String>,
    pub metrics: Vec<&'p str>,
    axes: Vec<String>,
    /// The metrics whose value is that at a range's end.
    levels: &'static [&'static str],
    /// Whether it has frames of Java, so that hiding the native ones leaves something.
    java: bool,
    /// In milliseconds since the epoch.
    origin: f64,
    pub span: Option<Range>,
    /// Nanoseconds below which a chart would show the sampling, and not the program.
    pub resolution: i64,
}

impl<'p> About<'p> {
    pub fn new(profile: &'p Profile, title: &'p str, base: Option<&'p Base>) -> Self {
        let messages = |severity| {
            let matching = profile.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity);
            let matching = matching.filter(|diagnostic| diagnostic.code != ascribe_model::Diagnostic::INLINED_METHODS);
            let texts = matching.map(|diagnostic| match diagnostic.count {
                ..=1 => diagnostic.message.clone(),
                times => format!("{} ({} times)", diagnostic.message, count(times)),
            });
            texts.collect()
        };
        Self {
            title,
            base: base.map(|base| base.title.as_str()),
            quality: profile.quality.to_string(),
            complete: profile.quality.status == Status::Complete,
            warnings: messages(Severity::Warning),
            notes: messages(Severity::Info),
            metrics: profile.metrics(),
            axes: profile.axes().iter().map(ToString::to_string).collect(),
            levels: &metric::LEVELS,
            java: (0..profile.labels.count() as u32)
                .any(|id| profile.labels.get(LabelId(id)).kind == Some(SymbolKind::Java)),
            origin: profile.origin as f64 / 1e6,
            span: Range::of(profile, Window::ALL),
            resolution: profile.runs.iter().map(|run| run.interval).max().unwrap_or(0).max(1),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Thread<'p> {
    name: &'p str,
    tid: i64,
    process: String,
}

impl<'p> From<&'p Track> for Thread<'p> {
    fn from(track: &'p Track) -> Self {
        Self { name: &track.name, tid: track.tid, process: format!("{} [{}]", track.process, track.pid) }
    }
}

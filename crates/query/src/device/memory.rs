//! Live and peak device memory.

use ascribe_model::metric;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::sites::Sites;
use super::{Scope, by_start};
use crate::{Axis, Window};

/// In bytes. `live` is at the end of the range, and `peak` the most that was live at once inside it.
#[derive(Default, Serialize)]
pub struct Usage {
    pub allocations: i64,
    pub allocated: i64,
    pub live: i64,
    pub peak: i64,
}

#[derive(Serialize)]
pub struct Memory {
    #[serde(flatten)]
    pub all: Usage,
    /// A log has no times and no releases. Then `peak` is only that of the largest path, and `live` is zero.
    pub is_timed: bool,
    /// The highest peak first.
    pub paths: Vec<PathUsage>,
}

#[derive(Serialize)]
pub struct PathUsage {
    pub path: Vec<String>,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Usage {
    fn change(&mut self, bytes: i64, is_in_range: bool) {
        let before = self.live;
        self.live = before.saturating_add(bytes);
        if is_in_range {
            self.peak = self.peak.max(before).max(self.live);
            self.allocations += i64::from(bytes > 0);
            self.allocated += bytes.max(0);
        }
    }

    fn finished(self) -> Self {
        Self { peak: self.peak.max(self.live), ..self }
    }
}

pub(super) fn table(scope: Scope) -> Option<Memory> {
    // What was allocated before the range may be live in it.
    let from_the_start = Scope { window: Window { from: i64::MIN, ..scope.window }, ..scope };
    let changes = from_the_start.sorted(&[metric::DEVICE_ALLOC, metric::DEVICE_FREED], by_start);
    let mut sites = Sites::new(scope.profile, Axis::Line);
    let (mut all, mut by_site) = (Usage::default(), FxHashMap::<_, Usage>::default());
    for change in changes.iter() {
        let bytes = [change.value, -change.value][change.metric];
        for usage in [&mut all, by_site.entry(sites.of(change.code)).or_default()] {
            usage.change(bytes, change.start >= scope.window.from);
        }
    }
    if by_site.is_empty() {
        return None;
    }
    let paths =
        by_site.into_iter().map(|(site, usage)| PathUsage { path: sites.frames(site), usage: usage.finished() });
    let mut paths: Vec<_> = paths.filter(|it| it.usage.peak > 0).collect();
    paths.sort_by(|one, other| (other.usage.peak, &one.path).cmp(&(one.usage.peak, &other.path)));
    let (mut all, is_timed) = (all.finished(), scope.profile.span.is_some());
    if !is_timed {
        (all.peak, all.live) = (paths.first().map_or(0, |largest| largest.usage.peak), 0);
    }
    Some(Memory { all, is_timed, paths })
}

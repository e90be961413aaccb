//! The runtimes that one process has shown.

use std::sync::Arc;

use ascribe_model::Role;
use ascribe_native::ModuleId;
use rustc_hash::FxHashSet;

use crate::runtime::{self, Clue, Runtime, RuntimeProperties, RuntimeSnapshot};

#[derive(Default)]
pub struct Runtimes {
    /// With their positions in [`runtime::ALL`].
    found: Vec<(usize, Box<dyn Runtime>)>,
    /// They have not seen the latest clue yet.
    pub needs_update: bool,
    /// The modules that have been offered as clues.
    pub examined: FxHashSet<ModuleId>,
}

impl Runtimes {
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    fn iter(&self) -> impl Iterator<Item = &dyn Runtime> {
        self.found.iter().map(|(_, runtime)| &**runtime)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Box<dyn Runtime>> {
        self.found.iter_mut().map(|(_, runtime)| runtime)
    }

    pub fn consider(&mut self, clue: Clue) {
        for (kind, detect) in runtime::ALL.iter().enumerate() {
            let is_known = self.found.iter().any(|(known, _)| *known == kind);
            if is_known && !matches!(clue, Clue::Mapped(_)) {
                continue;
            }
            if let Some(runtime) = detect(clue) {
                self.needs_update = true;
                if !is_known {
                    self.found.push((kind, runtime));
                }
            }
        }
    }

    pub fn forked(&self) -> Self {
        let found = self.found.iter().filter_map(|(kind, runtime)| Some((*kind, runtime.forked()?))).collect();
        Self { found, ..Self::default() }
    }

    pub fn role_of_thread(&self, name: &str) -> Role {
        let mut roles = self.iter().map(|runtime| runtime.role_of_thread(name));
        roles.find(|&role| role != Role::Application).unwrap_or(Role::Application)
    }

    pub fn properties(&self) -> RuntimeProperties {
        self.iter().map(Runtime::properties).fold(RuntimeProperties::default(), RuntimeProperties::or)
    }

    pub fn snapshots(&self) -> Vec<Option<Arc<dyn RuntimeSnapshot>>> {
        self.iter().map(Runtime::snapshot).collect()
    }

    /// Whether one that generates code has none among `snapshots`.
    pub fn is_any_unreadable(&self, snapshots: &[Option<Arc<dyn RuntimeSnapshot>>]) -> bool {
        self.iter().zip(snapshots).any(|(runtime, snapshot)| snapshot.is_none() && runtime.properties().generates_code)
    }
}

//! One thread, and the track that stands for it.

use std::sync::Arc;

use ascribe_model::{Role, Track};

use super::tags::Switches;
use crate::time::SECOND;

/// Linux cuts names to this many bytes.
const LONGEST_KERNEL_NAME: usize = 15;
/// A young thread is looked at sooner, since that is when it gets its name.
const RENAME_EVERY: u64 = SECOND;

/// What a thread of this name does in its process.
pub type RoleOf<'a> = &'a dyn Fn(&str) -> Role;

pub struct Thread {
    pub track: Arc<Track>,
    /// The write thread has yet to hear of a new name.
    pub has_changed: bool,
    pub kernel_name: String,
    /// The kernel's name that the track's stands for, and by how many samples it leads the thread's other names. Pools
    /// rename threads between tasks, and the last name, such as "idle", would say the least.
    shown_name: String,
    lead: u64,
    was_renamed: bool,
    /// When its whole name was last looked for, and whether that was found.
    pub named_at: u64,
    has_whole_name: bool,
    pub started_at: u64,
    pub sampled_at: u64,
    pub ended_at: Option<u64>,
    pub switches: Switches,
}

impl Thread {
    pub fn new(track: Track, started_at: u64) -> Self {
        Self {
            kernel_name: track.name.clone(),
            shown_name: track.name.clone(),
            lead: 0,
            was_renamed: false,
            track: Arc::new(track),
            has_changed: false,
            named_at: 0,
            has_whole_name: false,
            started_at,
            sampled_at: 0,
            ended_at: None,
            switches: Switches::default(),
        }
    }

    fn rename(&mut self, name: &str, role_of: RoleOf) {
        let role = role_of(name);
        if self.track.name != name || self.track.role != role {
            let track = Arc::make_mut(&mut self.track);
            track.name = name.into();
            track.role = role;
            track.revision += 1;
            self.has_changed = true;
        }
    }

    fn show_kernel_name(&mut self, role_of: RoleOf) {
        self.shown_name = self.kernel_name.clone();
        self.lead = 0;
        self.named_at = 0;
        self.has_whole_name = false;
        self.rename(&self.kernel_name.clone(), role_of);
    }

    pub fn set_kernel_name(&mut self, name: &str, role_of: RoleOf) {
        if name == self.kernel_name {
            return;
        }
        self.kernel_name = name.into();
        // Its first name is only its parent's.
        if !self.was_renamed || self.lead == 0 {
            self.show_kernel_name(role_of);
        }
        self.was_renamed = true;
    }

    pub fn count_sample(&mut self, now: u64, role_of: RoleOf) {
        self.sampled_at = now;
        if self.kernel_name == self.shown_name {
            self.lead += 1;
        } else if self.lead == 0 {
            self.show_kernel_name(role_of);
        } else {
            self.lead -= 1;
        }
    }

    /// With `shows_waits`, a thread is in the profile even if it has no sample.
    pub fn needs_name(&self, shows_waits: bool) -> bool {
        let is_new = !self.has_whole_name && self.named_at < self.started_at + RENAME_EVERY;
        self.ended_at.is_none() && (self.sampled_at > self.named_at || shows_waits && is_new)
    }

    pub fn next_naming(&self) -> u64 {
        self.named_at + self.named_at.saturating_sub(self.started_at).min(RENAME_EVERY)
    }

    fn was_never_named(&self) -> bool {
        self.kernel_name == self.track.process
    }

    pub fn may_have_longer_name(&self) -> bool {
        self.kernel_name == self.shown_name && (self.kernel_name.len() >= LONGEST_KERNEL_NAME || self.was_never_named())
    }

    /// A name that does not continue the kernel's was read from an object that had moved.
    pub fn set_whole_name(&mut self, name: &str, role_of: RoleOf) {
        if name.starts_with(self.kernel_name.trim_end_matches(char::REPLACEMENT_CHARACTER)) || self.was_never_named() {
            self.has_whole_name = true;
            self.rename(name, role_of);
        }
    }
}

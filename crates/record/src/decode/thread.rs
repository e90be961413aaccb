//! One thread, and the track that stands for it.

use std::sync::Arc;

use ascribe_jvm::JavaThread;
use ascribe_model::{Role, Track};

use super::Trace;
use super::exact::Copies;
use super::tags::Switches;

/// Linux cuts names to this many bytes.
const LONGEST_KERNEL_NAME: usize = 15;

pub(crate) struct Thread {
    pub track: Track,
    /// The profile has the track, or has it as it was before a change.
    pub is_announced: bool,
    pub has_changed: bool,
    pub kernel_name: String,
    /// The kernel's name that the track's stands for, and by how many samples it leads the thread's other names. Pools
    /// rename threads between tasks, and the last name, such as "idle", would say the least.
    shown_name: String,
    lead: u64,
    was_renamed: bool,
    pub java: Option<JavaThread>,
    /// When its Java name was last looked for.
    pub named_at: u64,
    pub started_at: u64,
    pub sampled_at: u64,
    pub ended_at: Option<u64>,
    pub last_trace: Option<Arc<Trace>>,
    pub copies: Copies,
    pub switches: Switches,
}

impl Thread {
    pub fn new(track: Track, started_at: u64) -> Self {
        Self {
            kernel_name: track.name.clone(),
            shown_name: track.name.clone(),
            lead: 0,
            was_renamed: false,
            track,
            is_announced: false,
            has_changed: false,
            java: None,
            named_at: 0,
            started_at,
            sampled_at: 0,
            ended_at: None,
            last_trace: None,
            copies: Copies::default(),
            switches: Switches::default(),
        }
    }

    pub fn rename(&mut self, name: &str, is_in_jvm: bool) {
        let role = if is_in_jvm { ascribe_jvm::role_of_thread(name) } else { Role::Application };
        if (&*self.track.name, self.track.role) != (name, role) {
            (self.track.name, self.track.role) = (name.into(), role);
            self.track.revision += 1;
            self.has_changed = true;
        }
    }

    fn show_kernel_name(&mut self, is_in_jvm: bool) {
        (self.shown_name, self.lead, self.named_at) = (self.kernel_name.clone(), 0, 0);
        self.rename(&self.kernel_name.clone(), is_in_jvm);
    }

    pub fn set_kernel_name(&mut self, name: &str, is_in_jvm: bool) {
        if name != self.kernel_name {
            self.kernel_name = name.into();
            // Its first name is only its parent's.
            if !std::mem::replace(&mut self.was_renamed, true) || self.lead == 0 {
                self.show_kernel_name(is_in_jvm);
            }
        }
    }

    pub fn count_sample(&mut self, now: u64, is_in_jvm: bool) {
        self.sampled_at = now;
        match self.lead {
            _ if self.kernel_name == self.shown_name => self.lead += 1,
            0 => self.show_kernel_name(is_in_jvm),
            _ => self.lead -= 1,
        }
    }

    fn was_never_named(&self) -> bool {
        self.kernel_name == self.track.process
    }

    pub fn may_have_longer_name(&self) -> bool {
        self.kernel_name == self.shown_name && (self.kernel_name.len() >= LONGEST_KERNEL_NAME || self.was_never_named())
    }

    /// A name that does not continue the kernel's was read from an object that had moved.
    pub fn set_java_name(&mut self, name: &str) {
        let continues = name.starts_with(self.kernel_name.trim_end_matches(char::REPLACEMENT_CHARACTER));
        // The main thread takes this name when its work is done.
        if continues || self.was_never_named() && name != "DestroyJavaVM" {
            self.rename(name, true);
        }
    }
}

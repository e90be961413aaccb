//! Touches files with another user's rights, so that a privileged recorder does nothing for a target that the target
//! could not do itself.

use rustix::process::{Gid, geteuid};
use rustix::thread::{CapabilitySet, CapabilitySets};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: Vec<u32>,
}

impl User {
    /// For a user whose groups are unknown.
    pub fn without_groups(uid: u32) -> Self {
        const NO_GROUP: u32 = 65534;
        Self { uid, gid: NO_GROUP, groups: Vec::new() }
    }

    pub fn is_ours(&self) -> bool {
        self.uid == geteuid().as_raw()
    }

    fn may_do_less(&self) -> bool {
        let is_privileged = || !rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.is_empty());
        self.uid != 0 && !self.is_ours() && is_privileged()
    }

    /// Only the ids for files change. With the others, the user could send signals to this process.
    fn lend_ids_to_this_thread(&self) -> bool {
        let groups: Vec<Gid> = self.groups.iter().map(|&group| Gid::from_raw(group)).collect();
        // SAFETY: the calls touch no memory and no other thread. Each returns the earlier id, so the second of a pair
        // shows whether the first has worked.
        let has_ids = unsafe {
            libc::setfsgid(self.gid);
            libc::setfsuid(self.uid);
            (libc::setfsgid(self.gid) as u32, libc::setfsuid(self.uid) as u32) == (self.gid, self.uid)
        };
        has_ids && rustix::thread::set_thread_groups(&groups).is_ok()
    }

    /// Runs `work` with this user's rights to files. Where the recorder may not take the user's ids, `work` keeps the
    /// recorder's without its capabilities, and is passed `false`.
    pub fn act<T: Send>(&self, work: impl FnOnce(bool) -> T + Send) -> Option<T> {
        if !self.may_do_less() {
            return Some(work(true));
        }
        // Rights belong to a thread, and one that ends need not get its own back.
        let lowered = || {
            let (has_ids, none) = (self.lend_ids_to_this_thread(), CapabilitySet::empty());
            let capabilities = CapabilitySets { effective: none, permitted: none, inheritable: none };
            rustix::thread::set_capabilities(None, capabilities).ok().map(|()| work(has_ids))
        };
        std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, lowered).ok()?.join().ok()?)
    }
}

//! A value that signal handlers may use while another thread takes it away.

use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::entry::poll;

pub struct Published<T> {
    current: AtomicPtr<T>,
    /// The calls of [`Self::with`] in progress. A signal handler cannot take a lock.
    users: AtomicUsize,
}

struct User<'a>(&'a AtomicUsize);

impl Drop for User<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl<T> Published<T> {
    pub const fn none() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), users: AtomicUsize::new(0) }
    }

    /// It is async-signal-safe.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&T) -> R) -> Option<R> {
        if self.current.load(Relaxed).is_null() {
            return None;
        }
        self.users.fetch_add(1, SeqCst);
        let _user = User(&self.users);
        // SAFETY: `take` removes the value before it waits for the users to leave, and hands it over only then.
        unsafe { self.current.load(SeqCst).as_ref() }.map(work)
    }

    /// There must be none.
    pub fn set(&self, value: T) {
        self.current.store(Box::into_raw(Box::new(value)), SeqCst);
    }

    /// It must not be called inside [`Self::with`].
    pub fn take(&self) -> Option<T> {
        let value = self.current.swap(ptr::null_mut(), SeqCst);
        // A user that never leaves, such as a thread that the JVM froze on its way out, costs a leak and not a hang.
        if value.is_null() || !poll(|| self.users.load(SeqCst) == 0) {
            return None;
        }
        // SAFETY: the pointer came from `set`, and no one else can reach it any more.
        Some(*unsafe { Box::from_raw(value) })
    }

    /// In a forked child, where the users among the parent's other threads do not exist.
    pub fn take_inherited(&self) -> Option<T> {
        self.users.store(0, SeqCst);
        self.take()
    }
}

//! Whose memory this process may read, found by trying: a security module, a sandbox and capabilities all have a say.

use std::io::{self, Read, Write};
use std::ptr;

use crate::memory::ProcessMemory;
use crate::{Pid, checked};

/// Among the processes of the same user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Nobody,
    Descendants,
    Everybody,
}

static PROBE: u8 = 1;

fn can_read(pid: Pid) -> bool {
    ProcessMemory::new(pid).read(&raw const PROBE as u64, &mut [0]).is_ok()
}

/// Has a child and this process read each other. Call it while there is no other thread.
pub fn try_reading() -> io::Result<Reach> {
    let (parent, (mut answer, mut answering)) = (std::process::id(), io::pipe()?);
    // SAFETY: without other threads, the child may do anything.
    let child = checked(unsafe { libc::fork() })?;
    if child == 0 {
        let _ = answering.write_all(&[can_read(parent).into()]);
        // SAFETY: both calls take plain numbers. The parent ends the sleep.
        unsafe {
            libc::sleep(10);
            libc::_exit(0);
        }
    }
    drop(answering);
    let mut reads_parent = [0];
    let is_answered = answer.read_exact(&mut reads_parent);
    let reads_child = can_read(child as Pid);
    // SAFETY: the child is this function's own.
    unsafe {
        libc::kill(child, libc::SIGKILL);
        libc::waitpid(child, ptr::null_mut(), 0);
    }
    is_answered.map(|()| match (reads_child, reads_parent) {
        (false, _) => Reach::Nobody,
        (true, [0]) => Reach::Descendants,
        (true, _) => Reach::Everybody,
    })
}

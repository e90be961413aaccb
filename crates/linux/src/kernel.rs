//! The running kernel's version, and the faults that follow from it.

use std::fmt;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// The kernel writes its version into a note of the vDSO, where no distribution replaces the patch level.
fn from_vdso() -> Option<Version> {
    // SAFETY: the call only reads the auxiliary vector.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as *const u8;
    if start.is_null() {
        return None;
    }
    // SAFETY: the vDSO's first page, which holds its headers and notes, is readable for as long as the process lives.
    let image = unsafe { std::slice::from_raw_parts(start, rustix::param::page_size()) };
    for segment in FileHeader64::<LE>::parse(image).ok()?.program_headers(LE, image).ok()? {
        let Ok(Some(mut notes)) = segment.notes(LE, image) else { continue };
        while let Ok(Some(note)) = notes.next() {
            if let (b"Linux", &[patch, minor, major, 0]) = (note.name(), note.desc()) {
                return Some(Version(major.into(), minor.into(), patch.into()));
            }
        }
    }
    None
}

impl Version {
    pub fn running() -> Self {
        Self::of(&rustix::system::uname().release().to_string_lossy(), from_vdso())
    }

    /// Debian and Ubuntu give the patch level in `release` as 0. Where `release` and the vDSO name different series,
    /// nothing is known of the patch level, and the older series counts.
    fn of(release: &str, vdso: Option<Self>) -> Self {
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
        let [major, minor, patch] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        match vdso {
            None => Self(major, minor, patch),
            Some(vdso) if (vdso.0, vdso.1) == (major, minor) => vdso,
            Some(vdso) => Self(vdso.0, vdso.1, 0).min(Self(major, minor, 0)),
        }
    }

    /// From 5.19 on, `bpf_probe_read_user` took a lock that the interrupted code might hold, until commit d319f344561d.
    /// Before 5.15 only vendors' kernels have the helpers that ascribe needs, and they may have taken over the fault.
    pub fn can_read_user_memory_in_interrupts(self) -> bool {
        (Self(5, 15, 0)..Self(5, 19, 0)).contains(&self)
            || (Self(6, 1, 36)..Self(6, 2, 0)).contains(&self)
            || self >= Self(6, 3, 10)
    }

    /// Before 5.9, a CPU-time timer raises its signal in the tick itself, and so can interrupt a system call.
    pub fn defers_cpu_timer_signals(self) -> bool {
        self >= Self(5, 9, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bpf_reads_are_safe_only_where_the_fix_is_known_to_be() {
        let is_safe = |release| Version::of(release, None).can_read_user_memory_in_interrupts();
        for release in ["5.15.0-91-generic", "5.18.19", "6.1.36", "6.1.112-124.amzn2023", "6.3.10", "6.4.0", "7.0"] {
            assert!(is_safe(release), "{release}");
        }
        for release in ["5.14.0-284.el9", "5.19.0", "6.0.19", "6.1.35", "6.1.0-9-amd64", "6.2.16", "6.3.9", "odd"] {
            assert!(!is_safe(release), "{release}");
        }
    }

    #[test]
    fn the_vdso_gives_the_patch_level_that_debian_hides() {
        assert_eq!(Version::of("6.1.0-9-amd64", Some(Version(6, 1, 27))), Version(6, 1, 27));
        assert_eq!(Version::of("6.1.0-37-amd64", Some(Version(6, 1, 140))), Version(6, 1, 140));
        assert_eq!(Version::of("6.12.3", Some(Version(6, 1, 140))), Version(6, 1, 0));
        assert_eq!(from_vdso(), Some(Version::running()));
    }
}

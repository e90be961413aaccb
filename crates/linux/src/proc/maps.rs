//! A process's address space.

use std::io;

use crate::Pid;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub inode: u64,
    /// Tells the files apart that have had this inode. Zero if it is not known, as from /proc.
    pub generation: u32,
    pub executable: bool,
    /// As the process sees it. Empty for anonymous memory, and in square brackets for the kernel's own mappings.
    pub path: String,
}

impl Mapping {
    /// procfs-core trims the ends of a path, and fails or panics on one that starts with `/SYSV`.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            start: hex(start)?,
            end: hex(end)?,
            executable: fields.next()?.contains('x'),
            file_offset: hex(fields.next()?)?,
            inode: fields.nth(1)?.parse().ok()?,
            generation: 0,
            path: Self::plain_path(fields.next().unwrap_or_default().trim_start()),
        })
    }

    pub(crate) fn plain_path(path: &str) -> String {
        if path == "//anon" { String::new() } else { path.strip_suffix(" (deleted)").unwrap_or(path).into() }
    }
}

pub fn mappings(pid: Pid) -> io::Result<Vec<Mapping>> {
    Ok(parse_all(&super::read(super::living_thread(pid), "maps")?))
}

fn parse_all(text: &str) -> Vec<Mapping> {
    text.split('\n').filter_map(Mapping::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_their_spaces_and_lose_the_deleted_mark() {
        let mapping = Mapping::parse("7f00-7f80 r-xp 00002000 fe:00 42      /tmp/my lib.so (deleted)").unwrap();
        let path = "/tmp/my lib.so".into();
        assert_eq!(
            mapping,
            Mapping {
                start: 0x7f00,
                end: 0x7f80,
                file_offset: 0x2000,
                inode: 42,
                generation: 0,
                executable: true,
                path
            }
        );
        assert_eq!(Mapping::parse("10-20 rw-p 00000000 00:00 0").unwrap().path, "");
    }

    #[test]
    fn odd_paths_and_a_bad_line_lose_nothing_else() {
        let paths = ["/SYSV", "/SYSV-tools/a.so", "/SYSV0000002a", "/ends in space ", "/a\r", "/a\\012b", "[anon:a b]"];
        let lines = paths.map(|path| format!("10-20 r-xp 00000000 fe:00 42    {path}\n")).join("nonsense\n");
        assert_eq!(Vec::from_iter(parse_all(&lines).into_iter().map(|mapping| mapping.path)), paths);
    }

    #[test]
    fn a_mapped_file_may_have_any_bytes_in_its_name() {
        use std::os::unix::ffi::OsStrExt;

        use rustix::mm::{MapFlags, ProtFlags, mmap};

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(std::ffi::OsStr::from_bytes(b"odd \xff.so"));
        let file = std::fs::File::create_new(&path).unwrap();
        // SAFETY: The new mapping replaces none, and is never read.
        let start = unsafe { mmap(std::ptr::null_mut(), 1, ProtFlags::READ, MapFlags::PRIVATE, file, 0) }.unwrap();
        std::fs::remove_file(path).unwrap();
        let found = mappings(std::process::id()).unwrap().into_iter().find(|it| it.start == start as u64);
        assert!(found.unwrap().path.ends_with("/odd \u{fffd}.so"));
    }
}

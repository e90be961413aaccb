//! A process's address space.

use std::io;

use crate::Pid;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub inode: u64,
    pub executable: bool,
    /// As the process sees it. Empty for anonymous memory, and in square brackets for the kernel's own mappings.
    pub path: String,
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            start: hex(start)?,
            end: hex(end)?,
            executable: fields.next()?.contains('x'),
            file_offset: hex(fields.next()?)?,
            inode: fields.nth(1)?.parse().ok()?,
            path: Self::plain_path(fields.next().unwrap_or_default().trim_start()),
        })
    }

    pub(crate) fn plain_path(path: &str) -> String {
        if path == "//anon" { String::new() } else { path.strip_suffix(" (deleted)").unwrap_or(path).into() }
    }
}

pub fn mappings(pid: Pid) -> io::Result<Vec<Mapping>> {
    Ok(super::read(pid, "maps")?.lines().filter_map(Mapping::parse).collect())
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
            Mapping { start: 0x7f00, end: 0x7f80, file_offset: 0x2000, inode: 42, executable: true, path }
        );
        assert_eq!(Mapping::parse("10-20 rw-p 00000000 00:00 0").unwrap().path, "");
    }
}

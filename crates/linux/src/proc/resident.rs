//! How much of a process's memory is in RAM, in bytes.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::{Mapping, field};
use crate::Pid;

#[derive(Clone, Copy, Debug)]
pub struct Resident {
    pub anonymous: u64,
    pub files: u64,
    pub shared: u64,
}

#[derive(Clone, Debug)]
pub struct ResidentMapping {
    pub mapping: Mapping,
    pub is_accessible: bool,
    pub anonymous: u64,
    /// With each page divided among the places where it is mapped.
    pub proportional: u64,
}

fn bytes(text: &str, name: &str) -> Option<u64> {
    Some(field(text, name)?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// None for a process that has ended.
pub fn resident(pid: Pid) -> Option<Resident> {
    let status = super::read(super::living_thread(pid), "status").ok()?;
    let [anonymous, files, shared] = ["RssAnon", "RssFile", "RssShmem"].map(|name| bytes(&status, name));
    Some(Resident { anonymous: anonymous?, files: files?, shared: shared? })
}

/// The kernel walks the page tables for this, which takes about 10 ms a gigabyte.
pub fn resident_mappings(pid: Pid) -> Option<Vec<ResidentMapping>> {
    let mut mappings: Vec<ResidentMapping> = Vec::new();
    for line in BufReader::new(File::open(super::living_directory(pid).ok()?.join("smaps")).ok()?).split(b'\n') {
        let line = line.ok()?;
        let line = String::from_utf8_lossy(&line);
        if let Some(mapping) = Mapping::parse(&line) {
            let is_accessible = !line.split(' ').nth(1)?.starts_with("---");
            mappings.push(ResidentMapping { mapping, is_accessible, anonymous: 0, proportional: 0 });
        } else if let Some(last) = mappings.last_mut() {
            last.anonymous += bytes(&line, "Anonymous").unwrap_or(0);
            last.proportional += bytes(&line, "Pss").unwrap_or(0);
        }
    }
    Some(mappings)
}

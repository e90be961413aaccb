//! How large an imported file may be. docs/formats.md states these.

use std::io::Read;

use super::Fault;

/// Of what has to be in memory at once.
pub(super) const BYTES: u64 = 4 << 30;
pub(super) const LINE_BYTES: u64 = 64 << 20;
pub(super) const FRAMES: usize = 1 << 17;
/// So much may be unpacked from any file.
const FREELY_UNPACKED: u64 = 64 << 20;
pub(super) const GZIP_EXPANSION: u64 = 500;
/// perf reserves the same room for each copy of a stack, and most of that is zeros.
pub(super) const ZSTD_EXPANSION: u64 = 5000;

pub(super) fn check_bytes(bytes: u64) -> Result<(), Fault> {
    let refuse = || format!("it is larger than the limit of {} GiB: record a shorter time", BYTES >> 30);
    if bytes <= BYTES { Ok(()) } else { Err(Fault::Refused(refuse())) }
}

pub(super) fn read_all(content: impl Read) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    content.take(BYTES + 1).read_to_end(&mut bytes)?;
    check_bytes(bytes.len() as u64).map(|()| bytes)
}

pub(super) fn check_depth(frames: usize) -> Result<(), Fault> {
    let refuse = || format!("a stack is deeper than the limit of {FRAMES} frames: record with a limit on the depth");
    if frames <= FRAMES { Ok(()) } else { Err(Fault::Refused(refuse())) }
}

pub(super) fn check_expansion(packed: u64, unpacked: u64, most: u64) -> Result<(), Fault> {
    match unpacked <= FREELY_UNPACKED.max(packed.saturating_mul(most)) {
        true => Ok(()),
        false => Err(Fault::Refused(format!(
            "it unpacks to more than the limit of {most} times its size: if that is right, give it uncompressed"
        ))),
    }
}

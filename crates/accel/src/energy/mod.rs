//! Reads energy meters, and shares what they measure among the kernels that ran meanwhile.

mod nvml;
mod reader;
mod sharing;
mod sysfs;

use std::path::PathBuf;

pub use reader::Reader;
pub use sharing::Sharing;

/// What a meter measures.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Subject {
    Processor,
    Uuid(Vec<u8>),
    /// Domain, bus, device and function.
    Pci([u64; 4]),
    Other,
}

enum Reading {
    /// Microjoules so far. The count starts again after `wraps_at`, if that is known.
    Energy {
        total: u64,
        wraps_at: Option<u64>,
    },
    Microwatts(u64),
}

struct Meter {
    name: String,
    subject: Subject,
    read: Box<dyn Fn() -> Option<Reading>>,
}

/// What the reader's thread says.
pub struct Report(News);

enum News {
    Found(Vec<(String, Subject)>),
    Used { meter: usize, from: u64, to: u64, microjoules: u64 },
}

fn sysfs_root() -> PathBuf {
    std::env::var_os("ASCRIBE_SYSFS").map_or("/sys".into(), PathBuf::from)
}

fn meters() -> Vec<Meter> {
    let root = sysfs_root();
    let all = nvml::meters().into_iter().chain(sysfs::rapl(&root)).chain(sysfs::hwmon(&root));
    all.filter(|meter| (meter.read)().is_some()).collect()
}

/// The names of the meters that can be read here, or else how to get some.
pub fn survey() -> Result<Vec<String>, &'static str> {
    let names: Vec<_> = meters().into_iter().map(|meter| meter.name).collect();
    match names.is_empty() {
        false => Ok(names),
        true if sysfs::rapl(&sysfs_root()).is_empty() => Err("this machine has no meter of NVML, RAPL or hwmon"),
        true => Err("only root may read RAPL's counters"),
    }
}

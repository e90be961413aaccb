//! Finds the meters of this machine.

use std::path::PathBuf;

use super::meter::{Meter, Subject};
use super::{nvml, sysfs};

fn sysfs_root() -> PathBuf {
    std::env::var_os("ASCRIBE_SYSFS").map_or("/sys".into(), PathBuf::from)
}

pub(super) fn meters() -> Vec<Meter> {
    let root = sysfs_root();
    let mut processors = sysfs::rapl(&root);
    // An APU's meter covers its whole package.
    if sysfs::has_apu_meter(&root) {
        processors.retain(|meter| meter.subject != Subject::Processor);
    }
    let all = nvml::meters().into_iter().chain(processors).chain(sysfs::hwmon(&root));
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

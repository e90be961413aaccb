//! The meters that Linux shows as files.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Meter, Reading, Subject};

/// Other drivers of hwmon measure what RAPL does, or supplies and batteries, which would count energy twice.
const GPU_DRIVERS: [&str; 5] = ["amdgpu", "i915", "xe", "nouveau", "radeon"];

fn text(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

fn number(path: &Path) -> Option<u64> {
    text(path)?.parse().ok()
}

/// Each directory of a class that has a name, with its own and that one.
fn members(root: &Path, class: &str) -> Vec<(PathBuf, String, String)> {
    let entries = root.join("class").join(class).read_dir().into_iter().flatten().flatten();
    let named =
        entries.filter_map(|it| Some((it.path(), it.file_name().into_string().ok()?, text(&it.path().join("name"))?)));
    let mut members: Vec<_> = named.collect();
    members.sort();
    members
}

/// Packages and their memory. The other zones are parts of a package, or hold them all.
pub(super) fn rapl(root: &Path) -> Vec<Meter> {
    let meter = |(directory, zone, name): (PathBuf, String, String)| {
        let package = zone.strip_prefix("intel-rapl:")?.split(':').next()?;
        let (name, subject) = match &*name {
            "dram" => (format!("RAPL dram-{package}"), Subject::Other),
            _ if name.starts_with("package") => (format!("RAPL {name}"), Subject::Processor),
            _ => return None,
        };
        let (counter, wraps_at) = (directory.join("energy_uj"), number(&directory.join("max_energy_range_uj")));
        Some(Meter {
            name,
            subject,
            read: Box::new(move || Some(Reading::Energy { total: number(&counter)?, wraps_at })),
        })
    };
    members(root, "powercap").into_iter().filter_map(meter).collect()
}

/// From `0000:03:00.0`.
fn pci_address(name: &str) -> Option<[u64; 4]> {
    let parts: Option<Vec<_>> = name.split([':', '.']).map(|part| u64::from_str_radix(part, 16).ok()).collect();
    parts?.try_into().ok()
}

pub(super) fn hwmon(root: &Path) -> Vec<Meter> {
    let meter = |(directory, own_name, driver): (PathBuf, String, String)| {
        let device = directory.join("device").read_link().ok();
        let place = device.as_ref().and_then(|device| device.file_name()?.to_str()).unwrap_or(&own_name);
        let (name, subject) =
            (format!("hwmon {driver} {place}"), pci_address(place).map_or(Subject::Other, Subject::Pci));
        let read = move || {
            let of = |file| number(&directory.join(file));
            let energy = of("energy1_input").map(|total| Reading::Energy { total, wraps_at: None });
            energy.or_else(|| of("power1_average").or_else(|| of("power1_input")).map(Reading::Microwatts))
        };
        Meter { name, subject, read: Box::new(read) }
    };
    members(root, "hwmon").into_iter().filter(|(_, _, driver)| GPU_DRIVERS.contains(&&**driver)).map(meter).collect()
}

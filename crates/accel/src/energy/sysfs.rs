//! The meters that Linux shows as files.

use std::fs;
use std::path::{Path, PathBuf};

use super::meter::{Meter, Reading, Subject};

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
            is_stepped: false,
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
            // Some of Intel's cards have only the second, which is their package's.
            let energy = of("energy1_input")
                .or_else(|| of("energy2_input"))
                .map(|total| Reading::Energy { total, wraps_at: None });
            energy.or_else(|| of("power1_average").or_else(|| of("power1_input")).map(Reading::Microwatts))
        };
        Meter { name, subject, is_stepped: false, read: Box::new(read) }
    };
    members(root, "hwmon").into_iter().filter(|(_, _, driver)| GPU_DRIVERS.contains(&&**driver)).map(meter).collect()
}

/// Of amdgpu's devices, only an APU has a second voltage, that of its north bridge.
pub(super) fn has_apu_meter(root: &Path) -> bool {
    members(root, "hwmon").iter().any(|(directory, _, driver)| {
        let has_power = ["power1_average", "power1_input"].iter().any(|file| number(&directory.join(file)).is_some());
        driver == "amdgpu" && directory.join("in1_input").exists() && has_power
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apu_is_told_from_a_card_and_xe_has_a_second_counter() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join("class/hwmon").join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        };
        for (path, text) in [("0/name", "xe"), ("0/energy2_input", "7"), ("1/name", "amdgpu"), ("1/power1_input", "5")]
        {
            write(path, text);
        }
        assert!(matches!((hwmon(root.path())[0].read)(), Some(Reading::Energy { total: 7, .. })));
        assert!(!has_apu_meter(root.path()));
        write("1/in1_input", "900");
        assert!(has_apu_meter(root.path()));
    }
}

//! `-e accel`. OpenCL runs on PoCL. CUDA, NVML and the meters of sysfs are doubles.

mod doubles;
mod faults;
mod opencl;
mod runtimes;

use std::fs;
use std::path::Path;

use ascribe_model::Event;
use ascribe_store::Recording;
use serde_json::Value;

use crate::profile::Profile;
use crate::programs::{build, text, tool, words};
use crate::run::{Recorded, Recorder, eventually};

const C: &str = "cc -O2 -g -std=c2x -Wall -Wextra -Werror";

/// A prefix that sets variables. PoCL takes seconds to compile a kernel that is not in its cache.
fn with(variables: &[String]) -> Vec<String> {
    let cache = format!("POCL_CACHE_DIR={}/pocl-cache", env!("CARGO_TARGET_TMPDIR"));
    [&["env".into(), cache], variables].concat()
}

fn record(variables: &[String], target: &[String]) -> Recorded {
    Recorder::new("-e accel").under(&with(variables)).run(target)
}

/// Cases of devices/opencl.c.
fn opencl(cases: &str) -> Vec<String> {
    let program = build("opencl", &format!("{C} devices/opencl.c -lOpenCL"));
    [vec![program], words(&cases.split(' ').collect::<Vec<_>>())].concat()
}

/// A path inside NVIDIA's Python packages.
fn nvidia(path: &str) -> String {
    let python = fs::read_dir(tool("venv/lib")).unwrap().next().unwrap().unwrap().file_name();
    tool(&format!("venv/lib/{}/site-packages/nvidia/cu13/{path}", text(python)))
}

/// The variable that makes a program use NVIDIA's loader of OpenCL, which has no layers.
fn loader_without_layers() -> String {
    format!("LD_LIBRARY_PATH={}", text(Path::new(&nvidia("lib/libOpenCL.so.1")).parent().unwrap()))
}

/// The variable that leaves the driver of devices/driver.c as the only one.
fn mock_driver() -> String {
    let driver = build("libmock.so", &format!("{C} -shared -fPIC -Wl,-z,relro,-z,now devices/driver.c"));
    let vendors = Path::new(&driver).with_file_name("vendors");
    let _ = fs::create_dir(&vendors).and_then(|()| fs::write(vendors.join("mock.icd"), &driver));
    eventually("the driver is listed", || fs::read(vendors.join("mock.icd")).is_ok_and(|it| !it.is_empty()));
    format!("OCL_ICD_VENDORS={}/", text(vendors))
}

fn truth(recorded: &Recorded, name: &str) -> i64 {
    let value = recorded.stdout.lines().find_map(|line| line.strip_prefix(&format!("truth {name} ")));
    value.unwrap_or_else(|| panic!("no {name} in {}", recorded.stdout)).parse().unwrap()
}

/// The one row of a JSON list that has this `value` for `key`.
#[track_caller]
fn row<'v>(rows: &'v Value, key: &str, value: &str) -> &'v Value {
    let found: Vec<_> = rows.as_array().unwrap().iter().filter(|row| row[key] == value).collect();
    assert_eq!(found.len(), 1, "{key} is {value} in {rows:#}");
    found[0]
}

fn warnings(report: &Value) -> Vec<&str> {
    let diagnostics = report["diagnostics"].as_array().unwrap().iter();
    // These are about the machine.
    let is_ours = |code: &&str| !["no-perf-events", "rate-limited"].contains(code);
    diagnostics
        .filter(|it| it["severity"] == "warning")
        .map(|it| it["code"].as_str().unwrap())
        .filter(is_ours)
        .collect()
}

/// Those of one metric, in order of time.
fn events(profile: &Profile, metric: &str) -> Vec<Event> {
    let batches: Vec<_> = Recording::open(&profile.path).unwrap().unwrap().map(Result::unwrap).collect();
    let id = batches.iter().flat_map(|batch| &batch.metrics).find(|it| it.name == metric).unwrap().id;
    let mut events: Vec<_> = batches.into_iter().flat_map(|batch| batch.events).filter(|it| it.metric == id).collect();
    events.sort_by_key(|event| event.time);
    events
}

fn end(event: &Event) -> i64 {
    event.time + event.duration.unwrap()
}

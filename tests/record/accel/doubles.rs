//! What needs hardware that a test machine lacks.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{C, end, events, loader_without_layers, mock_driver, nvidia, opencl, record, row, warnings, with};
use crate::profile::assert_near;
use crate::programs::{build, text};
use crate::run::{Recorded, Recorder, turn};

fn record_cuda(variables: &[&str]) -> Recorded {
    let compiler = format!("{C} -isystem {}", nvidia("include"));
    let cupti = build("libcupti.so.13", &format!("{compiler} -shared -fPIC devices/cupti.c -ldl"));
    build("libnvidia-ml.so.1", &format!("{compiler} -shared -fPIC devices/nvml.c"));
    let program = build("cuda", &format!("{compiler} devices/cuda.c {cupti}"));
    let libraries = format!("LD_LIBRARY_PATH={}", text(Path::new(&cupti).parent().unwrap()));
    let own = [libraries, format!("REAL_CUPTI={}", nvidia("lib/libcupti.so.13"))];
    let environment: Vec<_> = own.into_iter().chain(variables.iter().map(|it| it.to_string())).collect();
    let recorded = Recorder::new("-e accel").under(&with(&environment)).try_run(&[program]);
    assert_eq!(recorded.code, (!variables.contains(&"END_BY_KILL=1")).then_some(0), "{}", recorded.stderr);
    assert_eq!(recorded.stdout, "done\n");
    recorded
}

#[test]
fn cuptis_records_join_their_calls_and_nvml_is_shared_out() {
    const KERNEL: f64 = 1e7;

    let _turn = turn();
    let profile = record_cuda(&[]).profile;
    let (report, time) = (profile.json(""), profile.stacks("--metric kernel-time --by kernel,code"));
    assert_eq!(time.with(&["Double GPU", "net::matmul<4>", "main", "forward"]).total(), 10.0 * KERNEL, "{time:?}");
    assert_eq!(time.with(&["Double GPU", "node", "main", "replay"]).total(), 30.0 * KERNEL, "{time:?}");
    let device = &report["device"];
    for (name, bytes) in [("copy in", 40960), ("copy out", 128), ("copy on device", 256), ("fill memory", 512)] {
        let transfers = row(&device["transfers"], "name", name);
        assert_eq!([&transfers["bytes"], &transfers["time"]], [bytes, bytes]);
    }
    profile.stacks("--metric transfer-bytes --where kernel=device|fill").assert_share(&["main", "prepare"], 1.0);
    assert_eq!(device["split"]["compile"], 1_400_000);
    assert_eq!([&device["memory"]["peak"], &device["memory"]["live"]], [5 * 4096, 4096]);
    assert_eq!(events(&profile, "device-wait").len(), 11);
    assert_eq!(row(&report["spans"], "name", "step")["count"], 10);
    let uploads = row(&device["waste"], "kind", "likely-unchanged");
    assert!(uploads["count"] == 9 && uploads["buffer"].to_string().contains("`weights`"), "{uploads}");
    assert_eq!(row(&device["waste"], "kind", "recompile")["count"], 1);

    let unfinished = row(&device["kernels"], "name", "unfinished");
    assert!(unfinished["launches"] == 1 && unfinished["time"].is_null());
    assert_eq!(warnings(&report), ["lost", "unfinished-commands"]);
    assert_eq!(report["quality"]["lost"], 3);

    let watts = |meter| row(&device["power"], "meter", meter)["mean"].as_f64().unwrap();
    assert_near(watts("NVML 0: Double GPU"), 200.0, 0.1);
    assert_near(row(&device["power"], "meter", "NVML 0: Double GPU")["max"].as_f64().unwrap(), 200.0, 0.1);
    assert_near(watts("NVML 1: Old GPU"), 50.0, 0.01);
    assert_near(row(&device["kernels"], "name", "node")["energy"].as_f64().unwrap(), 200.0 * 30.0 * KERNEL / 1e3, 0.3);
}

#[test]
fn records_that_cupti_holds_back_arrive_at_any_exit_and_are_counted_after_a_kill() {
    let _turn = turn();
    let report = record_cuda(&["CUPTI_BUSY=1", "END_BY_EXIT=1"]).profile.json("");
    assert_eq!(row(&report["device"]["kernels"], "name", "node")["launches"], 30);
    // Ten each of uploads, kernels and graphs, a fill, and two copies.
    assert_eq!(record_cuda(&["CUPTI_BUSY=1", "END_BY_KILL=1"]).profile.json("")["quality"]["lost"], 33);
}

#[test]
fn cuda_runs_on_with_one_warning_when_another_tool_has_it() {
    let _turn = turn();
    for (variable, explanation) in
        [("CUPTI_HELD=1", "another tool holds CUPTI"), ("CUDA_INJECTION64_PATH=/no/tool.so", "names another tool")]
    {
        let profile = record_cuda(&[variable]).profile;
        assert_eq!(warnings(&profile.json("")), ["cuda-unavailable"]);
        assert!(profile.diagnostic("cuda-unavailable").unwrap().contains(explanation));
        assert!(profile.stacks("--metric cpu").with(&["main"]).total() > 0.0);
    }
}

#[test]
fn a_driver_without_timestamps_gives_counts_and_times_that_are_not_measured() {
    let _turn = turn();
    let no_meters = "ASCRIBE_SYSFS=/nonexistent".into();
    let profile = record(&[mock_driver(), "MOCK_CLOCK=none".into(), no_meters], &opencl("launches")).profile;
    let (report, text) = (profile.json(""), profile.text());
    assert_eq!(warnings(&report), ["untimed-commands"]);
    let kernel = &report["device"]["kernels"][0];
    assert!(kernel["launches"] == 200 && kernel["time"].is_null() && kernel["energy"].is_null(), "{kernel}");
    assert!(text.contains("kernel not measured") && text.contains("Energy and power\n  not measured"), "{text}");
}

/// Through the hook, since the mock's table is read-only. Its card's meter is found by its PCI address.
#[test]
fn a_clock_that_is_offset_and_drifts_keeps_commands_between_their_call_and_their_wait() {
    let (_turn, sysfs) = (turn(), tempfile::tempdir().unwrap());
    let meter = sysfs.path().join("class/hwmon/hwmon3");
    fs::create_dir_all(&meter).unwrap();
    fs::write(meter.join("name"), "amdgpu\n").and(fs::write(meter.join("power1_average"), "75000000\n")).unwrap();
    std::os::unix::fs::symlink("../../../0000:03:00.0", meter.join("device")).unwrap();
    let variables = [mock_driver(), loader_without_layers(), format!("ASCRIBE_SYSFS={}", text(sysfs.path()))];
    let profile = record(&variables, &opencl(&["launches"; 10].join(" "))).profile;

    let kernels: BTreeMap<_, _> = events(&profile, "kernel-time").into_iter().map(|it| (it.link, it)).collect();
    let [launches, queued, waits] = ["launches", "queue-time", "device-wait"].map(|metric| events(&profile, metric));
    assert_eq!([kernels.len(), launches.len(), queued.len(), waits.len()], [2000; 4]);
    for ((launch, queued), wait) in launches.iter().zip(queued).zip(waits) {
        let kernel = kernels[&launch.link];
        assert!(launch.time <= queued.time && queued.time <= wait.time && end(&kernel) <= end(&wait));
        assert_eq!([queued.value, kernel.time - queued.time, kernel.value], [2000, 2000, 5000]);
    }
    let device = &profile.json("")["device"];
    assert_near(row(&device["power"], "meter", "hwmon amdgpu 0000:03:00.0")["max"].as_f64().unwrap(), 75.0, 0.01);
    assert!(device["kernels"][0]["energy"].as_i64().unwrap() > 0);
}

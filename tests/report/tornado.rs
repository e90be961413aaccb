//! TornadoVM's profiler logs.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::fixture::{Fixture, corpus};

/// As TornadoVM 0.8 wrote it.
const OLD: &str = r#"{
    "s0": {
        "TOTAL_TASK_SCHEDULE_TIME": "9000",
        "DISPATCH_TIME": "70",
        "COPY_IN_TIME": "30",
        "TOTAL_KERNEL_TIME": "2500",
        "TOTAL_GRAAL_COMPILE_TIME": "600",
        "s0.t0": {
            "METHOD": "Vectors.add",
            "DEVICE": "Old GPU",
            "TASK_COPY_IN_SIZE_BYTES": "4096",
            "TASK_COPY_OUT_SIZE_BYTES": "1024",
            "TASK_KERNEL_TIME": "2000"
        }
    }
}"#;

fn with_power(milliwatts: u32) -> String {
    format!(
        r#"{{"g": {{"TOTAL_TASK_GRAPH_TIME": "5", "TOTAL_DISPATCH_KERNEL_TIME": "0", "g.t": {{"DEVICE": "GPU", "METHOD": "A.b",
        "TASK_KERNEL_TIME": "1000000", "POWER_USAGE_mW": "{milliwatts}", "SYSTEM_POWER_CONSUMPTION_W": "400"}}}}}}"#
    )
}

fn report(log: &str) -> Value {
    let fixture = Fixture::new();
    fs::write(fixture.dir().join("log"), log).unwrap();
    serde_json::from_str(&fixture.text("report log --json")).unwrap()
}

fn launches(report: &Value) -> i64 {
    report["device"]["kernels"].as_array().unwrap().iter().map(|kernel| kernel["launches"].as_i64().unwrap()).sum()
}

#[test]
fn real_logs_have_the_totals_that_were_measured_beside_them() {
    let Some(corpus) = corpus() else { return };
    let read = |name| fs::read_to_string(corpus.join(format!("tornadovm/tornadovm-5.2-pocl-{name}"))).unwrap();
    let expected = read("profile.expected.tsv");
    let expected: BTreeMap<_, i64> = expected
        .lines()
        .skip(1)
        .filter_map(|line| line.split_once('\t'))
        .map(|(name, value)| (name, value.parse().unwrap()))
        .collect();
    let device = &report(&read("profile.json"))["device"];
    let kernels = device["kernels"].as_array().unwrap();
    assert_eq!(kernels.len(), 4);
    for kernel in kernels {
        assert_eq!(kernel["time"], expected[&*format!("{}_kernel_ns", kernel["task"].as_str().unwrap())]);
        assert_eq!(kernel["launches"], expected["launches_per_task"]);
        assert!(kernel["energy"].is_null());
    }
    for (transfers, name) in device["transfers"].as_array().unwrap().iter().zip(["upload", "download"]) {
        assert_eq!(transfers["time"], expected[&*format!("{name}_ns")]);
        assert_eq!(transfers["bytes"], expected[&*format!("{name}_bytes")]);
    }
    assert_eq!(
        device["graphs"].as_array().unwrap().iter().map(|it| it["executions"].as_i64().unwrap()).sum::<i64>(),
        expected["executions"]
    );
    assert_eq!(device["memory"]["peak"], 82000, "a log does not say that both graphs held theirs at once");

    assert_eq!(report(&read("on-demand.json"))["device"]["graphs"][0]["bytes_out"], 16400);
    let console = read("console.txt");
    assert_eq!(launches(&report(&console)), console.matches("TASK_KERNEL_TIME").count() as i64);
}

#[test]
fn old_keys_mean_the_same_among_other_output() {
    let report = report(&format!(
        "\x1b[34mstarting\x1b[0m\n{{\"mine\": {{\"a\": \"1\"}}}}\nresult: {OLD}{OLD}\nvoid f() {{\n}}\n"
    ));
    assert_eq!(report["diagnostics"], serde_json::json!([]));
    let graph = &report["device"]["graphs"][0];
    let fields = ["kernel", "dispatch", "copy_in", "compile", "bytes_in", "bytes_out", "elapsed", "executions"];
    assert_eq!(fields.map(|field| &graph[field]), [5000, 140, 60, 1200, 8192, 2048, 18000, 2]);
    assert!(graph["copy_out"].is_null());
    assert_eq!(report["device"]["kernels"][0]["task"], "s0.t0");
}

#[test]
fn power_readings_give_the_mean_the_maximum_and_an_estimate_of_energy() {
    let device = &report(&(with_power(100_000) + &with_power(200_000)))["device"];
    assert_eq!(
        [&device["power"][0]["mean"], &device["power"][0]["max"], &device["power"][1]["mean"]],
        [150.0, 200.0, 400.0]
    );
    assert_eq!(device["kernels"][0]["energy"], 300_000);
    assert!(device["split"]["dispatch"].is_null(), "its 0 was never measured");
}

#[test]
fn a_log_that_is_cut_short_gives_its_whole_objects_and_a_warning() {
    for kept in [2, 25, 60, 300, OLD.len() - 8] {
        for rest in [String::new(), OLD.into()] {
            let report = report(&format!("{OLD}\n{}{rest}", &OLD[..kept]));
            assert_eq!(launches(&report), 1 + i64::from(!rest.is_empty()), "{kept}");
            let is_warned = report["diagnostics"][0]["code"] == "cut";
            assert!(is_warned || kept == 2 && !rest.is_empty(), "{kept}: {}", report["diagnostics"]);
        }
    }
}

//! Cost per operator in DuckDB's wheel, against its own profiler in the same run.

use std::collections::BTreeMap;
use std::process::Command;

use crate::programs::{in_repository, succeed, text, tool};
use crate::run::{alone, record};

#[test]
fn each_kind_of_operator_has_the_share_that_duckdb_gives_it() {
    let _alone = alone();
    let data = tempfile::tempdir().unwrap();
    succeed(Command::new(tool("venv/bin/tpchgen-cli")).args(["parquet", "-s", "0.3", "--output-dir"]).arg(data.path()));
    let script = in_repository("tests/truth/duck.py");
    let recorded =
        record("-i 250us", &[tool("venv/bin/python"), script.clone(), text(data.path()), in_repository("bench/tpch")]);
    let line = 1 + std::fs::read_to_string(script).unwrap().lines().position(|it| it.ends_with("# measured")).unwrap();
    let query = format!("DuckDB at duck.py:{line}");
    let all = recorded.profile.stacks("--by operator").with(&[&query, "pipeline*"]);
    assert!(all.with(&["[no operator]"]).total() < 0.06 * all.total(), "{all:?}");

    // DuckDB does not time the tasks that finalize a sink. A join fills its table there, at the cost of page faults.
    let timed = recorded.profile.stacks("--by operator --focus PipelineExecutor::").with(&[&query, "pipeline*"]);
    assert!(timed.total() > 0.8 * all.total(), "{timed:?}");
    let truth: BTreeMap<String, f64> = serde_json::from_str(&recorded.stdout).unwrap();
    let named = timed.total() - timed.with(&["[no operator]"]).total() - timed.with(&["[profiler]"]).total();
    for (kind, seconds) in &truth {
        let error = timed.with(&[kind]).total() / named - seconds / truth.values().sum::<f64>();
        assert!(error.abs() <= 0.06, "{kind} is off by {error}: {truth:?} against {timed:?}");
    }
    assert!(recorded.profile.text().contains("HASH_JOIN"));
}

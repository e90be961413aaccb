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
        record("", &[tool("venv/bin/python"), script.clone(), text(data.path()), in_repository("bench/tpch")]);
    let line = 1 + std::fs::read_to_string(script).unwrap().lines().position(|it| it.ends_with("# measured")).unwrap();
    let query = recorded.profile.stacks("--by operator").with(&[&format!("DuckDB at duck.py:{line}"), "pipeline*"]);
    let unnamed = query.with(&["[no operator]"]).total();
    assert!(unnamed < 0.06 * query.total(), "{query:?}");

    let truth: BTreeMap<String, f64> = serde_json::from_str(&recorded.stdout).unwrap();
    let named = query.total() - unnamed - query.with(&["[profiler]"]).total();
    for (kind, seconds) in &truth {
        let error = query.with(&[kind]).total() / named - seconds / truth.values().sum::<f64>();
        assert!(error.abs() <= 0.06, "{kind} is off by {error}: {truth:?} against {query:?}");
    }
    assert!(recorded.profile.text().contains("HASH_JOIN"));
}

//! views.sql on DuckDB and on Spark, and the job that reduces a fleet, against `report`.

use std::fs;

use ascribe_model::{Operator, Role, metric};
use serde_json::{Value, json};

use crate::fixture::{in_checkout, sorted, stdout, with_deadline};
use crate::fleet::fleet;

/// Each row as its cells with spaces between them, in order.
fn lines(rows: &Value) -> Vec<String> {
    let cell = |cell: &Value| cell.as_str().map_or(cell.to_string(), String::from);
    let line = |row: &Value| row.as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(" ");
    let mut lines: Vec<_> = rows.as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn both_engines_and_the_reduced_profile_agree_with_a_report() {
    let mut fixture = fleet();
    let deep = ["run:3"].into_iter().chain(["a:10", "b:20"].repeat(150)).collect::<Vec<_>>().join(";");
    fixture.thread("it's renamed", Role::Application).samples(&deep, 0..20).samples("none", 20..25);
    let (operator, last) = (fixture.path(["query", "stage", "Filter"]), fixture.batch.events.len() - 1);
    (fixture.batch.events[last].code, fixture.batch.events[0].operator) = (None, operator);
    fixture.span(metric::WALL, &deep, &[("state", "io")], 0..30).span(metric::WALL, "park", &[("state", "idle")], 0..9);
    let renamed = fixture.batch.tracks.last().cloned().unwrap();
    fixture.batch.tracks.push(ascribe_model::Track { revision: 1, name: "renamed".into(), ..renamed });
    fixture.batch.operators.push(Operator { query: "query".into(), name: "Filter".into(), ..Operator::default() });
    fixture.seal("fleet/zone=west/a host/chunk-000001").seal("fleet/zone=west/a host/chunk-000002");
    for (file, call) in
        [("duckdb.sql", "sql fleet"), ("spark.sql", "sql fleet --engine spark"), ("reduce.py", "sql --reduce-job")]
    {
        fs::write(fixture.dir().join(file), fixture.text(call)).unwrap();
    }
    let mut engines = with_deadline(in_checkout(".tools/venv/bin/python"));
    engines.arg(in_checkout("tests/readers/engines.py")).env("JAVA_HOME", in_checkout(".tools/jdk21"));
    let answers: Value = serde_json::from_str(&stdout(engines.current_dir(fixture.dir()).output().unwrap())).unwrap();

    let stacks = |profile: &str, query: &str| fixture.text(&format!("export {profile} --format collapsed {query}"));
    let report = fixture.json("fleet");
    let methods =
        report["methods"].as_array().unwrap().iter().map(|row| json!([row["name"], row["self"], row["total"]]));
    let (methods, groups) = (lines(&methods.collect()), "--by label:zone,host,thread,operator");
    for engine in ["duckdb", "spark"] {
        assert_eq!(lines(&answers[engine]["methods"]), methods, "{engine}");
        assert_eq!(lines(&answers[engine]["stacks"]), sorted(&stacks("fleet", "--metric wall")), "{engine}");
        assert_eq!(lines(&answers[engine]["groups"]), sorted(&stacks("fleet", groups)), "{engine}");
    }
    for query in
        [groups, "--by line --metric samples", "--metric lock --by class,label:app", "--metric wall --idle --by state"]
    {
        assert_eq!(stacks("reduced", query), stacks("fleet", query), "{query}");
    }
    let rows = |dir: &str, count: fn(&ascribe_model::Batch) -> usize| {
        ascribe_store::Recording::open(&fixture.dir().join(dir))
            .unwrap()
            .unwrap()
            .map(|batch| count(&batch.unwrap()))
            .sum::<usize>()
    };
    assert!(rows("reduced", |batch| batch.events.len()) < 60 && rows("reduced", |batch| batch.operators.len()) == 1);
}

//! Reports and diffs of queries whose plans and costs are known.

use ascribe_model::{Mode, Node, Operator, QueryRun, Symbol, SymbolKind};
use serde_json::Value;

use crate::fixture::Fixture;

/// An operator's kind, its detail, and the milliseconds of its one expression.
type Step<'a> = (&'a str, &'a str, i64);

const READ: Step = ("Scan parquet", "[id, name]", 100);

/// As a driver writes it. The operators' own numbers follow from the query's, as they shift in Spark.
fn add_query(fixture: &mut Fixture, number: i64, (line, description): (i64, &str), steps: &[Step]) {
    let query = format!("query {number}: save ({description})");
    let title = format!("query {number}: save at etl.py:{line} ({description})");
    fixture.batch.queries.push(QueryRun {
        name: query.clone(),
        title,
        started: number,
        ended: number + 1,
        ..QueryRun::default()
    });
    for (position, &(kind, detail, cost)) in (0..).zip(steps) {
        let name = format!("{kind} #{}", 10 * number + position);
        fixture.batch.operators.push(Operator {
            query: query.clone(),
            name: name.clone(),
            title: format!("{kind} #{position} at etl.py:{}", line - position),
            position,
            parent: (position > 0).then_some(position - 1),
            detail: detail.into(),
            rows: Some(1000),
            lines: [("total".into(), format!("etl.py:{}", line - position))].into(),
            ..Operator::default()
        });
        let mut end = None;
        for name in [query.clone(), format!("stage {}", 3 * number), name, "sum AS total".into()] {
            let frame = fixture.batch.define(Symbol::new(SymbolKind::Operator, name, "", ""), 0, Mode::Plain);
            let node = Node::new(end, frame);
            fixture.batch.nodes.push(node);
            end = Some(node.id);
        }
        let first = fixture.batch.events.len();
        fixture.samples("run", 0..cost);
        for event in &mut fixture.batch.events[first..] {
            event.operator = end;
        }
    }
}

fn diff(fixture: &Fixture, options: &str) -> Value {
    let output = fixture.command(&format!("diff --json before after {options}")).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

fn before() -> Fixture {
    let mut fixture = Fixture::new();
    add_query(&mut fixture, 0, (10, "load"), &[("Project", "[name]", 2000), READ]);
    add_query(
        &mut fixture,
        1,
        (20, "sum"),
        &[("HashAggregate", "sum(id)", 5000), ("BroadcastHashJoin", "[id]", 500), READ],
    );
    fixture.seal("before");
    fixture.batch = Fixture::new().batch;
    fixture
}

#[test]
fn an_added_query_and_moved_lines_change_nothing_else() {
    let mut fixture = before();
    add_query(&mut fixture, 0, (12, "load"), &[("Project", "[name]", 2000), ("Filter", "id > 0", 5), READ]);
    add_query(&mut fixture, 1, (20, "debug"), &[("Range", "(0, 1)", 5)]);
    add_query(&mut fixture, 2, (23, "sum"), &[("HashAggregate", "sum(id)", 5000), ("SortMergeJoin", "[id]", 50), READ]);
    fixture.seal("after");
    let report = diff(&fixture, "--by operator --fail-above 1%");
    assert_eq!(report["gate"]["failed"], false, "{report}");
    let changes =
        Vec::from_iter(report["plans"].as_array().unwrap().iter().map(|plan| plan["changes"][0].as_str().unwrap()));
    assert_eq!(
        changes,
        ["Filter #1 at etl.py:11 is new", "BroadcastHashJoin became SortMergeJoin #1 at etl.py:22", "the query is new"]
    );
}

#[test]
fn a_slower_expression_is_named_by_its_column_and_line() {
    let mut fixture = before();
    add_query(&mut fixture, 4, (11, "load"), &[("Project", "[name]", 2000), READ]);
    add_query(
        &mut fixture,
        5,
        (21, "sum"),
        &[("HashAggregate", "sum(id)", 6000), ("BroadcastHashJoin", "[id]", 500), READ],
    );
    fixture.seal("after");
    let path = ["query 5: save at etl.py:21 (sum)", "HashAggregate #0 at etl.py:21", "sum AS total at etl.py:21"];
    assert_eq!(
        diff(&fixture, "--by operator --fail-above 5%")["gate"]["regressions"][0]["path"],
        Value::from(&path[..])
    );
    assert_eq!(diff(&fixture, "")["operators"][0]["path"], Value::from(&path[..]));
}

#[test]
fn a_report_opens_with_the_job_and_shows_a_repeated_plan_once() {
    let mut fixture = Fixture::new();
    for batch in 0..50 {
        add_query(
            &mut fixture,
            batch,
            (9, &format!("clicks batch {batch}")),
            &[("Project", "[name]", 30), ("Range", "", 10)],
        );
    }
    let text = fixture.seal("p").text("report p");
    assert!(text.lines().take(8).any(|line| line.contains("75.0%") && line.contains("etl.py:9")), "{text}");
    assert!(
        text.contains("(clicks batch 0), 50 times") && text.contains("50,000") && text.lines().count() < 60,
        "{text}"
    );
}

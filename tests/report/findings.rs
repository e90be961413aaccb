//! Each rule fires on its case, and not on a healthy program.

use ascribe_model::{Operator, QueryRun, Role, StageRun, metric};

use crate::fixture::{Fixture, MS};

/// Two busy threads for three seconds, with a little of everything that the rules look for.
fn healthy() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.samples("work", 0..3000).span(metric::PAUSE, "[gc pause]", &[], 100..150);
    fixture.span(metric::PAUSE, "[safepoint]", &[], 1000..2000).span(metric::THROTTLED, "[throttled]", &[], 0..10);
    fixture.thread("C2", Role::Compiler).samples("compile", 0..1500);
    fixture.thread("worker", Role::Application).samples("work", 0..3000);
    fixture.span(metric::LOCK, "work", &[("class", "Cache")], 0..100);
    fixture
}

/// The one finding's rule, its saving in milliseconds, and its sentence. The query that it points to must work.
fn only_finding(fixture: &Fixture, options: &str) -> (String, i64, String) {
    let findings = fixture.seal("p").json(options)["findings"].take();
    let [finding] = &findings.as_array().unwrap()[..] else { panic!("{findings}") };
    let (report, text) =
        (fixture.text(&format!("report {options}")), |key: &str| finding[key].as_str().unwrap().to_owned());
    let pointer = report.lines().find_map(|line| line.strip_prefix("    See: ")).unwrap();
    assert!(report.contains(&text("sentence")) && fixture.json(pointer)["total"] != 0, "{report}");
    (text("rule"), finding["saving"].as_i64().unwrap() / MS, text("sentence"))
}

fn assert_finds(fixture: &Fixture, options: &str, (rule, saving, evidence): (&str, i64, &str)) {
    let found = only_finding(fixture, options);
    assert!((found.0.as_str(), found.1) == (rule, saving) && found.2.contains(evidence), "{found:?}");
}

#[test]
fn a_healthy_program_has_none() {
    assert_eq!(healthy().seal("p").json("")["findings"], serde_json::json!([]));
}

#[test]
fn gc_bound_by_pauses_or_by_cpu() {
    assert_finds(healthy().span(metric::PAUSE, "[gc pause]", &[], 200..750), "", ("gc-bound", 600, "20.0% of the run"));
    let concurrent = ("gc-bound", 2500, "25.0% of the CPU time");
    assert_finds(healthy().thread("ZWorker", Role::Gc).samples("mark", 0..2500), "", concurrent);
}

#[test]
fn a_jit_is_warming_if_it_is_busy_at_the_end_of_the_range() {
    assert_finds(&healthy(), "--to 1.5s", ("jit-warming", 1500, "33.3% in the last third"));
}

#[test]
fn lock_contention_by_lock_or_by_wall() {
    let by_lock = ("lock-contention", 1000, "90.0% of it on Queue");
    assert_finds(healthy().span(metric::LOCK, "put", &[("class", "Queue")], 0..900), "", by_lock);
    let blocked = [("state", "blocked")];
    assert_finds(Fixture::new().span(metric::WALL, "put", &blocked, 0..900), "", ("lock-contention", 900, "900 ms"));
}

#[test]
fn throttling() {
    assert_finds(healthy().span(metric::THROTTLED, "[throttled]", &[], 10..300), "", ("cpu-throttling", 300, "10.0%"));
}

#[test]
fn one_thread_does_all_the_work() {
    assert_finds(&Fixture::split(), "", ("one-thread", 900, "\"main\" used 90.0%"));
}

#[test]
fn a_driver_works_alone_between_queries() {
    let with_second_query_at = |second: i64| {
        let mut fixture = healthy();
        for (name, from, to) in [("query 0", 0, 1000), ("query 1", second, 3000)] {
            let [started, ended] = [from, to].map(|offset| fixture.info.started + offset * MS);
            let (query, batch) = (name.to_owned(), &mut fixture.batch);
            batch.queries.push(QueryRun { name: query.clone(), driver: 100, started, ended, ..QueryRun::default() });
            batch.operators.push(Operator { query: query.clone(), name: "Range #1".into(), ..Operator::default() });
            batch.stages.push(StageRun { query, name: "stage 0".into(), started, ended, ..StageRun::default() });
        }
        fixture
    };
    assert_finds(&with_second_query_at(2500), "", ("driver-gaps", 1500, "1.50 s, before \"query 1\""));
    assert_eq!(with_second_query_at(1500).seal("p").json("")["findings"], serde_json::json!([]));
}

#[test]
fn a_lack_of_cpus_comes_before_a_larger_saving() {
    let mut fixture = healthy();
    for _ in 0..4 {
        fixture.span(metric::LOCK, "work", &[("class", "Cache")], 0..3000);
    }
    for _ in 0..2 {
        fixture.span(metric::RUNNABLE, "[runnable]", &[], 0..3000);
    }
    let findings = fixture.seal("p").json("")["findings"].take();
    assert_eq!([&findings[0]["rule"], &findings[1]["rule"]], ["cpu-starved", "lock-contention"]);
}

//! Many profiles as one: labels, `merge`, and the spread across hosts and ranks.

use std::fs;

use ascribe_model::{Id, metric};
use serde_json::json;

use crate::fixture::Fixture;

/// Six hosts in two zones under `fleet`, of which the fifth spends half as much again, in `slow`.
pub fn fleet() -> Fixture {
    let mut fixture = Fixture::split();
    fixture.span(metric::LOCK, "run:3;wait", &[("class", "Gate")], 100..150);
    let usual = fixture.batch.clone();
    for index in 0..6 {
        fixture.batch = usual.clone();
        fixture
            .samples(if index == 4 { "work;slow" } else { "work" }, 1000..if index == 4 { 1500 } else { 1000 + index });
        let renumber = |id: &mut Id| id.0 += 1000 * index;
        for track in &mut fixture.batch.tracks {
            renumber(&mut track.id);
            (track.host, track.rank) = (format!("host-{index}"), Some(index));
        }
        for event in &mut fixture.batch.events {
            renumber(&mut event.track);
        }
        fixture.info.labels = [("zone", ["east", "west"][index as usize % 2]), ("app", "shop")]
            .map(|(key, value)| (key.into(), value.into()))
            .into();
        fixture.seal(&format!("fleet/host-{index}"));
    }
    fixture
}

#[test]
fn labels_filter_and_group() {
    let fixture = fleet();
    let text = fixture.text("export fleet --format collapsed --metric samples --by label:app,label:zone");
    assert_eq!(text, "shop;east 3502\nshop;west 3009\n");
    assert_eq!(fixture.json("fleet --metric samples --where label:zone=west")["total"], 3009);
}

#[test]
fn the_spread_shows_the_outlier() {
    let fixture = fleet();
    let text = fixture.text("report fleet");
    assert!(
        text.contains("Spread of cpu across 6 hosts\nmin 1.00 s, median 1.00 s, mean 1.09 s, max 1.50 s: 1 outlier"),
        "{text}"
    );
    assert!(text.contains("+49.6%  host-4  outlier") && text.contains("+49.6%  4  outlier"), "{text}");
    let summary = |options| {
        let spread = fixture.json(options)["spread"][0].clone();
        json!([spread["count"], spread["outliers"], spread["min"]])
    };
    assert_eq!(summary("fleet --metric samples --focus slow"), json!([6, 1, 0]));
    assert_eq!(summary("fleet --metric samples --where label:zone=west"), json!([3, 0, 1001]));
    assert_eq!(summary("fleet/host-0"), json!([null, null, null]));
}

#[test]
fn a_merged_profile_answers_as_its_parts_do() {
    let fixture = fleet();
    fs::write(fixture.dir().join("other.txt"), "f;g 5\n").unwrap();
    drop(fixture.writer("fleet/unfinished"));
    fixture.text("merge fleet other.txt -o one --label build=7 --label zone=none");
    for query in [
        "--by host,thread,line",
        "--metric lock --by class,label:app,code",
        "--from 300ms --to 1.2s",
        "--metric samples",
    ] {
        let stacks = |profiles| fixture.text(&format!("export {profiles} --format collapsed {query}"));
        assert_eq!(stacks("one"), stacks("fleet other.txt"), "{query}");
    }
    let labels = |query| fixture.text(&format!("export one --format collapsed --by label:build,label:zone {query}"));
    assert_eq!(
        [labels("--metric lock"), labels("--metric samples")],
        ["7;west 200000000\n7;east 150000000\n", "7;none 5\n"]
    );
    assert!(fixture.text("report one").contains("warning: A recording was not finished"));
}

#[test]
fn a_merge_overwrites_nothing_and_leaves_nothing_when_it_fails() {
    let fixture = fleet();
    assert!(fixture.failure("merge fleet -o fleet/host-0").1.contains("overwrites nothing"));
    assert_eq!(fixture.failure("merge fleet -o one --label zone").0, 2);
    fs::write(fixture.dir().join("fleet/host-3/events.parquet"), "").unwrap();
    assert!(fixture.failure("merge fleet -o one").1.contains("damaged") && !fixture.dir().join("one").exists());
}

/// A fleet this large is summed by stack across its threads, which a merged one never is.
#[test]
fn a_large_fleet_answers_as_exactly_as_a_small_one() {
    let mut fixture = Fixture::new();
    for index in 0..70 {
        (fixture.batch.events, fixture.info.labels) = (Vec::new(), [("zone".into(), (index % 2).to_string())].into());
        let track = &mut fixture.batch.tracks[0];
        (track.id, track.host, track.name) = (Id(index), format!("host-{index}"), format!("thread-{}", index % 3));
        fixture.samples("run:3;a:10", 0..index + 1).samples("run:4;b:20", 50..60);
        drop(fixture.writer(&format!("fleet/{index:02}")));
    }
    fixture.text("merge fleet -o one");
    for query in [
        "",
        "--by host --to 55ms",
        "--by thread,code",
        "--focus b --from 52ms",
        "--where label:zone=1",
        "--thread 2 --by line",
    ] {
        let (parts, merged) = (fixture.json(&format!("fleet {query}")), fixture.json(&format!("one {query}")));
        for field in ["total", "unfiltered", "methods", "lines", "tree", "spread"] {
            assert_eq!(parts[field], merged[field], "{field} of {query}");
        }
    }
}

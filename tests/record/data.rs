//! `-e data` on programs that know what each of their variables costs.

use serde_json::Value;

use crate::profile::{Profile, Stacks, sampling_error};
use crate::programs::{build, is_thorough, java, words};
use crate::run::{Recorded, Recorder, announce, as_nobody, turn};

const C: &str = "cc -g -Wall -Wextra -Werror";

/// The largest distance from a true share, in points, with each name's share of all stall time.
fn error(recorded: &Recorded, stacks: &Stacks) -> (f64, Vec<(String, f64, f64)>) {
    let truth = recorded.stdout.lines().filter_map(|line| line.strip_prefix("truth ")?.split_once(' '));
    let shares: Vec<_> =
        truth.map(|(name, it)| (name.to_owned(), it.parse::<f64>().unwrap(), stacks.share(&[name]))).collect();
    assert!(shares.len() >= 3, "{}", recorded.stdout);
    let named: f64 = shares.iter().map(|(.., seen)| seen).sum();
    assert!(named > 0.8, "{shares:?}\n{}", recorded.profile.text());
    (shares.iter().map(|(_, truth, seen)| 100.0 * (truth - seen / named).abs()).fold(0.0, f64::max), shares)
}

/// Allows `points`, or as many as chance can take of the samples that were stalls.
fn assert_within(points: f64, prefix: &[String], query: &str, target: &[String]) -> Profile {
    let recorded = Recorder::new("-e data").under(prefix).run(target);
    let stacks = recorded.profile.stacks(&format!("--by data {query}"));
    let (error, shares) = error(&recorded, &stacks);
    let samples = stacks.total() / 1e6;
    if is_thorough() {
        announce(&format!("{:?}: {error:.1} points\n", &target[target.len().saturating_sub(4)..]));
    }
    assert!(samples >= 500.0 && error <= points.max(sampling_error(samples)), "{shares:?} of {samples} samples");
    recorded.profile
}

/// The costliest of this name. A name is qualified whenever a local pointer of the same name gets a sample too.
pub fn variable(report: &Value, name: &str) -> Value {
    let list = report["variables"]["list"].as_array().unwrap();
    let is_named = |it: &&Value| it["name"].as_str().unwrap().split(" (").next() == Some(name);
    list.iter().find(is_named).unwrap_or_else(|| panic!("no {name} in {list:#?}")).clone()
}

pub fn findings(report: &Value, rule: &str) -> Vec<String> {
    let found = report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == rule);
    found.map(|finding| finding["sentence"].as_str().unwrap().into()).collect()
}

/// Each variable's storage and costliest field.
fn assert_kinds(profile: &Profile, expected: &[(&str, &str, &str)]) {
    let report = profile.json("");
    for &(name, storage, field) in expected {
        let found = variable(&report, name);
        assert_eq!(
            (found["storage"].as_str(), found["fields"][0]["name"].as_str().unwrap_or("")),
            (Some(storage), field)
        );
    }
}

#[test]
fn each_variable_gets_its_time_and_the_report_leads_from_it_to_its_lines_and_back() {
    let _turn = turn();
    let program = build("variables", &format!("{C} -O2 truth/data/variables.c"));
    let profile = assert_within(4.0, &as_nobody(), "", &words(&[&program, "1.2"]));
    let report = profile.json("");
    let names: Vec<_> = report["variables"]["list"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names[..5], ["nodes", "words (make_table:25)", "grid", "words (make_stream:30)", "hot_counts"]);
    let [total, exact, inferred] = ["total", "exact", "inferred"].map(|key| report["variables"][key].as_f64().unwrap());
    assert!(exact > 0.4 * total && inferred > 0.25 * total && exact + inferred > 0.97 * total);

    let nodes = variable(&report, "nodes");
    let path: Vec<_> = nodes["path"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(path[path.len() - 3..], ["main", "make_list", "nodes"]);
    assert_eq!([&nodes["fields"][0]["name"], &nodes["lines"][0]["name"]], ["node.next", "chase_list"]);
    assert!(nodes["first_touch"]["path"].as_array().unwrap().iter().any(|it| it["name"] == "make_list"));
    assert_eq!(report["variables"]["lines"][0]["variables"][0]["name"], "nodes");
    profile.stacks("--by variable --focus stride_grid").assert_share(&["grid"], 0.95);

    let strides = findings(&report, "large-stride");
    assert!(strides.len() == 1 && strides[0].contains("`grid` is accessed with a stride of 16.4 kB"), "{strides:?}");
    assert!(
        profile.text().contains("Time stalled on each variable")
            && findings(&report, "serial-initialisation").is_empty()
    );
}

#[test]
fn unoptimised_code_loses_most_addresses_and_still_names_its_variables() {
    let _turn = turn();
    let program = build("variables-0", &format!("{C} -O0 truth/data/variables.c"));
    let report = assert_within(6.0, &[], "", &words(&[&program, "1.2"])).json("");
    assert_eq!(variable(&report, "nodes")["fields"][0]["name"], "node.next");
    assert_eq!(findings(&report, "large-stride").len(), 1);
}

#[test]
fn small_nodes_mappings_locals_and_reused_addresses_are_told_apart() {
    let _turn = turn();
    for (level, points) in [("-O2", 4.0), ("-O0", 6.0)].into_iter().take(1 + usize::from(is_thorough())) {
        let program = build(&format!("kinds{level}"), &format!("{C} {level} truth/data/kinds.c"));
        let profile = assert_within(points, &[], "--focus take_turns", &words(&[&program, "1.2"]));
        let expected = [
            ("fresh", "heap", "link.next"),
            ("bodies", "heap", "body.position.y"),
            ("pages", "mmap", ""),
            ("local", "stack", ""),
        ];
        assert_kinds(&profile, &expected);
        profile.stacks("--by data --where data=twig").assert_share(&["main", "grow", "twig"], 0.95);
    }
}

#[test]
fn cpp_containers_have_their_names_and_element_types() {
    let _turn = turn();
    for (level, points) in [("-O0", 6.0), ("-O2", 4.0)].into_iter().take(1 + usize::from(is_thorough())) {
        let program = build(
            &format!("containers{level}"),
            &format!("c++ {level} -g -Wall -Wextra -Werror truth/data/containers.cpp"),
        );
        let profile = assert_within(points, &[], "--focus take_turns", &words(&[&program, "1"]));
        assert_kinds(&profile, &[("Book::orders", "heap", "Order.quantity"), ("bids", "heap", "")]);
        profile.stacks("--by storage --focus walk_map --where field=^_Rb_tree_node").assert_share(&["heap"], 0.99);
    }
}

#[test]
fn fortran_and_rust_variables_have_their_names_and_fields() {
    let _turn = turn();
    let modules = env!("CARGO_TARGET_TMPDIR");
    let fortran = build("arrays", &format!("gfortran -O2 -g -Wall -Werror -J{modules} truth/data/arrays.f90"));
    assert_kinds(
        &assert_within(4.0, &[], "", &[fortran]),
        &[("cells", "heap", "cell.flux"), ("history", "static", "")],
    );
    let rust = build("boxes", "rustc --edition 2024 -O -g truth/data/boxes.rs");
    assert_kinds(
        &assert_within(4.0, &[], "", &[rust]),
        &[("accounts", "heap", "Account.balance"), ("node", "heap", "Node.next")],
    );
}

#[test]
fn java_cost_goes_to_fields_and_array_types() {
    let _turn = turn();
    let usual = [(8, "-XX:+UseParallelGC"), (17, "-XX:+UseG1GC"), (25, "-XX:+UseZGC")];
    let others = [
        (11, "-XX:+UseG1GC"),
        (17, "-XX:+UseZGC"),
        (17, "-XX:+UseShenandoahGC"),
        (21, "-XX:+UseSerialGC -XX:-UseCompressedOops"),
        (21, "-XX:+UseZGC -XX:+ZGenerational"),
        (25, "-XX:+UseG1GC -XX:+UseCompactObjectHeaders"),
    ];
    for (version, flags) in usual.into_iter().chain(others.into_iter().filter(|_| is_thorough())) {
        let profile = assert_within(3.0, &[], "--focus takeTurns", &java(version, &format!("{flags} Fields 1")));
        profile
            .stacks("--by class,data --focus audit")
            .assert_share(&["Fields$Account", "Fields$Account.balance"], 0.7);
    }
}

//! Names that are the author's own, and findings that go away when they are followed.

use serde_json::Value;

use crate::data::{findings, variable};
use crate::profile::{Profile, assert_near};
use crate::programs::{build, java, words};
use crate::run::{alone, record, turn};

const FLAGS: &str = "-g -Wall -Wextra -Werror -fopenmp";

fn habit(arguments: &[&str]) -> Profile {
    let library = build("libopaque.so", "cc -O2 -Wall -Wextra -Werror -shared -fPIC programs/opaque.c");
    let program = build("habits", &format!("cc -O2 {FLAGS} programs/habits.c {library}"));
    record("-q -e data", &[vec![program], words(arguments)].concat()).profile
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn a_librarys_own_block_gets_neither_the_type_nor_the_name_on_its_callers_line() {
    let _turn = turn();
    let profile = habit(&["libraries"]);
    assert_eq!(profile.collapsed("--by field --where field=^solver --focus solver_run --where size=^\\d{6}"), "");
    profile.stacks("--by data --focus solver_run").assert_share(&["main", "solver_alloc"], 0.8);
    let peaks = profile.collapsed("--metric peak --by variable");
    assert!(peaks.contains(&format!("keys {}\n", 5 << 20)) && peaks.matches("keys").count() == 1, "{peaks}");
    assert!(peaks.contains("[block of qsort") && peaks.contains("[block at 0x"), "{peaks}");
}

#[test]
fn a_temporary_that_is_faulted_in_at_each_step_is_the_top_finding_until_it_is_kept() {
    let _alone = alone();
    let (before, after) = (habit(&["temporary"]).json(""), habit(&["temporary", "mended"]).json(""));
    let found = before["findings"].as_array().unwrap().iter().find(|it| it["rule"] != "cpu-starved").unwrap();
    assert!(found["rule"] == "refaulted-temporary" && found["sentence"].to_string().contains("`fluxes`"), "{found}");
    let fluxes = variable(&before, "fluxes");
    assert_eq!(fluxes["peak"], 40 << 20);
    // All but the first of its 20 turns are avoidable, and so is releasing it.
    assert!(
        (0.9..2.0).contains(&(number(&found["saving"]) / number(&fluxes["first_touch"]["time"]))),
        "{found} {fluxes}"
    );
    assert_eq!(findings(&after, "refaulted-temporary"), [""; 0]);
}

#[test]
fn uneven_work_is_found_and_a_table_that_all_read_gets_no_advice() {
    let _alone = alone();
    let report = habit(&["lookups"]).json("");
    assert_eq!(findings(&report, "serial-initialisation"), [""; 0]);
    let (uneven, sentences) = (&report["parallel"]["imbalances"][0], findings(&report, "imbalance"));
    assert!(
        sentences.len() == 1 && sentences[0].contains("2 threads in") && sentences[0].contains("_omp_fn"),
        "{report}"
    );
    assert_near(number(&uneven["saving"]) / number(&uneven["most"]), 1.0 / 3.0, 0.3);
    assert_eq!(findings(&habit(&["lookups", "mended"]).json(""), "imbalance"), [""; 0]);
}

#[test]
fn members_are_grouped_under_their_class() {
    let _turn = turn();
    let report =
        record("-q -e data", &[build("domain", &format!("c++ -O2 {FLAGS} programs/domain.cpp"))]).profile.json("");
    let object = &report["variables"]["objects"][0];
    assert_eq!(object["name"], "Domain", "{}", report["variables"]);
    let members = ["Domain::m_x", "Domain::m_y"].map(|name| number(&variable(&report, name)["total"]));
    assert_eq!(number(&object["total"]), members[0] + members[1]);
}

#[test]
fn a_teams_calls_lie_under_their_region_and_have_their_authors_names() {
    let _turn = turn();
    let counted = "-O1 -finstrument-functions -finstrument-functions-exclude-file-list=/usr/include";
    let program = build("domain-counted", &format!("c++ {counted} {FLAGS} programs/domain.cpp"));
    let profile = record("-q -e calls,cpu", &[program]).profile;
    assert_eq!(profile.collapsed("--focus gather"), "main;mesh::step;mesh::step._omp_fn.0;mesh::gather 1000\n");
    assert!(!profile.collapsed("--metric cpu").contains("ascribe_"), "{}", profile.collapsed("--metric cpu"));

    let modules = env!("CARGO_TARGET_TMPDIR");
    let program = build("names", &format!("gfortran -O0 -g -finstrument-functions -J{modules} programs/names.f90"));
    assert_eq!(
        record("-q -e calls", &[program]).profile.collapsed("--focus bump"),
        "main;driver;solver::sweep;bump 2\n"
    );
}

#[test]
fn java_arrays_and_off_heap_memory_are_named_by_their_field_or_their_line() {
    let _turn = turn();
    for (version, sources, collector) in [(25, "data", "G1"), (17, "data,alloc", "Parallel")] {
        let profile =
            record(&format!("-q -e {sources}"), &java(version, &format!("-XX:+Use{collector}GC Sparse"))).profile;
        let stalls = profile.stacks("--by variable --focus Sparse.(gather|read)");
        let names = ["long[] (Sparse.shared)", "long[] (Sparse.values)", "long[] (Sparse.main:32)"];
        for name in names.into_iter().chain(["[off-heap by java.nio.ByteBuffer.allocateDirect] (Sparse.main:33)"]) {
            stalls.assert_share(&[name], 0.1);
        }
    }
}

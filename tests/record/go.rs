//! Go programs, as they are built for debugging and for release.

use std::process::Command;

use crate::programs::{in_repository, succeed};
use crate::run::{Recorder, as_nobody, turn};
use crate::truth::Score;

fn built(name: &str, flags: &[&str]) -> Vec<String> {
    let program = format!("{}/go-{name}", env!("CARGO_TARGET_TMPDIR"));
    let mut go = Command::new("go");
    go.args(["build", "-buildvcs=false", "-o", &program]).args(flags).current_dir(in_repository("tests/truth/go"));
    succeed(&mut go);
    vec![program]
}

#[test]
fn a_goroutine_keeps_its_callers_on_other_stacks_with_or_without_symbols() {
    let _turn = turn();
    let stripped = built("stripped", &["-ldflags=-s -w", "-buildmode=pie"]);
    for (target, prefix) in [(built("plain", &[]), vec![]), (stripped, as_nobody())] {
        let recorded = Recorder::new("").under(&prefix).run(&target);
        let score = Score::of(&recorded);
        assert!(score.is_true(98.0), "{target:?}: {score:?}");

        let stacks = recorded.profile.stacks("");
        stacks.with(&["main.compute"]).assert_share(&["main.work", "main.compute", "main.mix"], 0.3);
        stacks.with(&["runtime.(*mheap).allocSpan"]).assert_share(&["main.main", "main.allocate"], 0.9);
        let lines = recorded.profile.collapsed("--by line --focus main.mix");
        assert!(lines.contains("main.mix:36"), "{lines}");
    }
}

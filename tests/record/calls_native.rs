//! `-e calls` in C and C++.

use crate::programs::{build, words};
use crate::run::{Recorder, record, turn, without_perf};

fn counted(level: &str) -> String {
    let compiler = format!("c++ {level} -g -Wall -Wextra -Werror -finstrument-functions programs/counted.cpp -pthread");
    build(&format!("counted{level}"), &compiler)
}

#[test]
fn jumps_exceptions_signals_threads_and_forks_keep_their_contexts() {
    let _turn = turn();
    for (level, prefix) in [("-O0", without_perf()), ("-O2", Vec::new())] {
        let recorded = Recorder::new("-q -e calls").under(&prefix).run(&[counted(level)]);
        recorded.profile.stacks("").assert_counts(&recorded.stdout, level);
        assert_eq!(recorded.profile.quality("full_context"), 1.0);
    }
}

#[test]
fn short_threads_do_not_use_up_the_budget() {
    let _turn = turn();
    let relay = build("relay", "cc -g -Wall -Wextra -Werror -finstrument-functions programs/relay.c -pthread");
    let recorded = record("-q -e calls --memory-budget 1m", &[relay]);
    recorded.profile.stacks("").assert_counts(&recorded.stdout, "relay");
    assert_eq!(recorded.profile.quality("full_context"), 1.0);
    assert_eq!(recorded.profile.stacks("--thread later").ending_in("runner"), 2000.0);
}

#[test]
fn a_killed_program_leaves_its_counts() {
    let _turn = turn();
    let killed = Recorder::new("-q -e calls").try_run(&words(&[&counted("-O2"), "crash"]));
    assert_eq!(killed.code, None);
    killed.profile.stacks("").assert_counts(&killed.stdout, "killed");
    assert_eq!(killed.profile.stacks("--thread ^worker$").ending_in("worker;fib"), 3.0);
}

#[test]
fn a_function_that_is_left_out_passes_its_callees_up() {
    let _turn = turn();
    let stacks = record("-q -e calls --exclude jumps,geo", &[counted("-O2")]).profile.stacks("");
    assert_eq!(
        [stacks.ending_in("main;after"), stacks.with(&["jumps"]).total(), stacks.with(&["geo*"]).total()],
        [100.0, 0.0, 0.0]
    );
}

#[test]
fn libraries_that_take_turns_at_one_address_keep_their_names() {
    let _turn = turn();
    let compile = |name, flags: &str| {
        build(name, &format!("cc -g -Wall -Wextra -Werror -finstrument-functions {flags} programs/plugins.c"))
    };
    let [first, other] = ["first", "other"].map(|name| compile(name, &format!("-shared -fPIC -DPLUGIN={name}")));
    let stacks =
        record("-q -e calls", &words(&[&compile("plugins", ""), &first, "libz.so.1", &other])).profile.stacks("");
    let counts = ["main;use", "use;run;first", "use;run;other"].map(|path| stacks.ending_in(path));
    assert_eq!(counts, [60.0, 20.0, 20.0], "{stacks:?}");
}

//! Many threads that each run for less than a sampling period at a time.

use crate::programs::{build, words};
use crate::run::{Recorder, Running, alone, as_nobody, command, eventually};

#[test]
fn a_quiet_pool_gets_its_share_launched_or_attached_with_root_or_without() {
    let _alone = alone();
    let pool = words(&[&build("pool", "cc -O2 -Wall -Wextra -Werror truth/pool.c -pthread"), "200", "5", "300000"]);
    for (prefix, is_attached) in [(vec![], false), (vec![], true), (as_nobody(), false), (as_nobody(), true)] {
        let (recorder, printed) = if is_attached {
            let mut running = Running::ready(&mut command(&[&prefix[..], &pool].concat()));
            let recorder = Recorder::new(&format!("-q -p {}", running.pid())).under(&prefix);
            let recording = Running::start(&mut recorder.command(&[]));
            eventually("the recording has begun", || recorder.profile().has_begun());
            running.tell();
            let printed = running.finish().0;
            assert!(recording.finish().1.success());
            (recorder, printed)
        } else {
            let recorder = Recorder::new("-q").under(&prefix);
            let printed = Running::ready(&mut recorder.command(&pool)).finish().0;
            (recorder, printed)
        };
        let times = Vec::from_iter(printed.split_whitespace().map(|time| time.parse::<f64>().unwrap()));
        let stacks = recorder.profile().stacks("--focus _work$");
        let (share, truth) = (stacks.share(&["pool_work"]), times[0] / (times[0] + times[1]));
        assert!((share - truth).abs() <= 0.03, "attached: {is_attached}, {prefix:?}: {share} against {truth}");
    }
}

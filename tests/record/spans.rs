//! `record --span`

use serde_json::Value;

use crate::deadline::Finish;
use crate::profile::Profile;
use crate::programs::{java, jdks, words};
use crate::run::{ASCRIBE, Recorder, Running, alone, command, eventually, record, signal, turn};

/// Empty while there is no profile yet.
fn spans(profile: &Profile) -> Vec<Value> {
    let output = command(&words(&[ASCRIBE, "report", "--json"])).arg(&profile.path).finish();
    serde_json::from_slice::<Value>(&output.stdout)
        .map_or(Vec::new(), |report| report["spans"].as_array().unwrap().clone())
}

#[test]
fn each_invocation_is_timed_and_the_slow_ones_show_their_cause() {
    let _turn = turn();
    for version in jdks(&[17]) {
        let recorded =
            record("--span Requests.apply,PrintStream.println,Requests.absent", &java(version, "Requests 600"));
        let [requests, printing] = &spans(&recorded.profile)[..] else { panic!("{}", recorded.profile.text()) };
        let count = |span: &Value| (span["name"].as_str().unwrap().to_owned(), span["count"].as_u64().unwrap());
        assert_eq!(
            [count(requests), count(printing)],
            [("Requests.apply".into(), 600), ("java.io.PrintStream.println".into(), 2)]
        );
        assert!(requests["p50"].as_u64() >= Some(200_000) && requests["max"].as_u64() >= Some(150_000_000));
        assert!(recorded.stderr.contains("--span Requests.absent timed nothing"), "{}", recorded.stderr);
        recorded.profile.stacks("--span Requests.apply --slower-than p99").assert_share(&["Requests.rare"], 0.9);
    }
}

#[test]
fn spans_are_timed_beside_calls_without_being_counted() {
    let _turn = turn();
    let profile = record("-q -e calls --span Calls.round", &java(21, "Calls 5")).profile;
    let stacks = profile.stacks("--focus ^Calls.round$");
    assert_eq!((spans(&profile)[0]["count"].as_f64(), stacks.ending_in("Calls.round")), (Some(23.0), 23.0));
    assert_eq!(stacks.ending_in("Calls.round;java.lang.System.nanoTime"), 0.0);
}

#[test]
fn an_attach_times_methods_and_leaves_none_timed() {
    let _turn = turn();
    for version in jdks(&[8, 25]) {
        let mut server = Running::ready(&mut command(&java(version, "Requests")));
        for method in ["Requests.apply", "Requests.usual"] {
            let recorder = Recorder::new(&format!("-q -p {} --span {method}", server.pid()));
            let recording = Running::start(&mut recorder.command(&[]));
            eventually("spans have come", || !spans(&recorder.profile()).is_empty());
            signal(recording.pid(), libc::SIGINT);
            assert!(recording.finish().1.success());
            let names: Vec<_> = spans(&recorder.profile()).iter().map(|span| span["name"].clone()).collect();
            assert_eq!(names, [method]);
        }
        server.tell();
        assert_eq!(server.finish().0, "done\n");
    }
}

#[test]
fn a_span_holds_only_its_own_code_when_threads_wait_for_cpus() {
    let _alone = alone();
    let profile = record("-e wall --span Crowd.inside", &java(21, "Crowd")).profile;
    let stacks = profile.stacks("--span Crowd.inside");
    stacks.assert_share(&["Crowd.inside"], 0.95);
    assert!(stacks.share(&["Crowd.outside"]) <= 0.02, "{stacks:?}");
}

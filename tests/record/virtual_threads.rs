//! The waits, spans and pinning of virtual threads.

use crate::profile::assert_near;
use crate::programs::java;
use crate::run::{Recorder, Running, alone, command, eventually, record, skipped_without_root, turn};

#[test]
fn a_span_follows_its_thread_between_carriers() {
    let _alone = alone();
    for version in [21, 25] {
        let profile = record("-e wall,cpu --span Parking.handle", &java(version, "Parking requests")).profile;
        let inside = profile.stacks("--span Parking.handle --by state,code");
        assert_near(inside.with(&["waiting", "Parking.handle", "Parking.borrow"]).total(), 1.2e9, 0.2);
        assert_near(inside.with(&["sleeping", "Parking.handle", "Parking.nap"]).total(), 2.94e9, 0.1);
        assert_near(inside.total(), profile.stacks("--metric span").total(), 0.1);
        let cpu = profile.stacks("--span Parking.handle --metric cpu");
        assert!(cpu.with(&["Parking.inside"]).total() > 2e8 && cpu.share(&["Parking.outside"]) == 0.0, "{cpu:?}");
        profile.stacks("--span Parking.handle --slower-than 500ms").assert_share(&["Parking.nap"], 0.85);
        assert_near(profile.stacks("--by state,code").with(&["sleeping", "Parking.outside"]).total(), 4.4e8, 0.4);
    }
}

#[test]
fn a_monitor_pins_a_thread_before_jdk_24_and_parks_it_since() {
    let _turn = turn();
    let old = record("-e wall", &java(21, "Parking monitor")).profile;
    assert!(old.stacks("--by state,code").with(&["pinned", "Parking.holding"]).total() > 7e8);
    assert!(old.text().contains("pinned to their carriers"), "{}", old.text());

    let mut target = Running::ready(&mut command(&java(25, "-XX:+EnableDynamicAgentLoading Parking monitor")));
    let recorder = Recorder::new(&format!("-q -e wall -p {}", target.pid()));
    let recording = Running::start(&mut recorder.command(&[]));
    let is_agent = |tid| ascribe_linux::proc::stat(tid).is_some_and(|stat| stat.name == "ascribe-agent");
    eventually("the agent has come", || ascribe_linux::proc::threads(target.pid()).into_iter().any(is_agent));
    target.tell();
    assert!(target.finish().1.success() && recording.finish().1.success());
    let states = recorder.profile().stacks("--by state,code");
    assert_near(states.with(&["sleeping", "Parking.holding"]).total(), 8e8, 0.1);
    assert_near(states.with(&["blocked", "Parking.holding"]).total(), 1.4e9, 0.25);
    assert_eq!(states.with(&["pinned"]).total(), 0.0);
}

#[test]
fn time_in_the_kernel_has_the_frozen_frames_too() {
    let _turn = turn();
    if skipped_without_root("sampling the kernel") {
        return;
    }
    let stacks = record("", &java(21, "Parking kernel")).profile.stacks("");
    stacks.with(&["Parking.readRandom", "vfs_read"]).assert_share(&["jdk.internal.vm.Continuation.enter"], 0.5);
}

#[test]
fn a_hundred_thousand_are_sampled_and_weighed() {
    let _alone = alone();
    let recorded = record("-e wall", &java(25, "Parking crowd"));
    let truth: f64 = recorded.stdout.lines().last().unwrap().parse().unwrap();
    let waits = recorded.profile.json("--thread ^virtual --focus CountDownLatch --metric samples")["total"].as_f64();
    assert!(waits.unwrap() < 15_000.0 && recorded.profile.quality("lost") == 0.0);
    assert_near(recorded.profile.stacks("--thread ^virtual --focus CountDownLatch").total(), truth, 0.2);
}

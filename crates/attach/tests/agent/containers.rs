//! Attaching across namespaces and users. These tests need root.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc;
use std::{fs, thread};

use ascribe_attach::{Config, attach};
use rustix::process::Uid;

use crate::programs::{JDKS, java};
use crate::target::{TIMEOUT, Target};
use crate::timers;

const NOBODY: u32 = 65534;

/// Makes the root read-only and /tmp private and noexec. Directories in /tmp stay, as the checkout may be in one.
const CONFINE: &str = r#"
    set -e
    mount --rbind /tmp /mnt
    mount -t tmpfs -o noexec tmpfs /tmp
    for path in "$JAVA" "$CLASSES"; do
        top=$(echo "$path" | cut -d/ -f3)
        case "$path" in /tmp/*) mkdir -p "/tmp/$top"; mount --rbind "/mnt/$top" "/tmp/$top";; esac
    done
    mount -o remount,bind,ro /
    exec "$@"
"#;

fn contained(jdk: u32, namespaces: &str, user: &str) -> Target {
    let java = java(jdk, "Burn");
    let mut command = Command::new("unshare");
    command.args(["--mount", "--net", "--kill-child"]).args(namespaces.split_whitespace());
    command.args(["sh", "-c", CONFINE, "sh", "setpriv", "--pdeathsig=keep"]).args(user.split_whitespace());
    command.arg(java.get_program()).args(java.get_args());
    Target::start(command.env("JAVA", java.get_program()).env("CLASSES", crate::programs::classes())).ready()
}

fn check_attach(mut target: Target) {
    let unshare = target.pid();
    let pid = target.proc_file(&format!("task/{unshare}/children")).trim().parse().unwrap();
    target.channels.push(attach(pid, &timers::every(1)).unwrap());
    assert!(fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("memfd:libascribe-agent"));
    target.wait_for(|target| {
        target.ask("cpuTime");
        target.cpu_time(pid) > 0
    });
    target.end_quietly();
    assert_eq!(target.held, [pid]);
}

#[test]
fn from_the_host_to_an_ordinary_user() {
    for jdk in JDKS {
        check_attach(contained(jdk, "--pid --mount-proc", "--reuid=65534 --regid=65534 --clear-groups"));
    }
}

#[test]
fn from_the_host_to_a_root_without_capabilities() {
    check_attach(contained(17, "--pid --mount-proc", "--bounding-set=-all"));
}

#[test]
fn from_the_host_into_a_user_namespace() {
    check_attach(contained(8, "--user --map-root-user --pid --mount-proc", ""));
}

#[test]
fn from_a_side_container_that_shares_the_pids() {
    check_attach(contained(25, "", "--reuid=65534 --regid=65534 --clear-groups"));
}

/// Attaches from a thread that has become `NOBODY`.
fn attach_as_nobody(pid: u32) -> Result<(), String> {
    let unprivileged = move || {
        let (uid, gid) = (Uid::from_raw(NOBODY), rustix::process::Gid::from_raw(NOBODY));
        rustix::thread::set_thread_res_gid(gid, gid, gid)
            .and_then(|()| rustix::thread::set_thread_res_uid(uid, uid, uid))
            .unwrap();
        attach(pid, &Config::default()).map(drop).map_err(|error| error.to_string())
    };
    let (sender, result) = mpsc::channel();
    thread::spawn(move || sender.send(unprivileged()));
    result.recv_timeout(TIMEOUT).unwrap()
}

#[test]
fn an_ordinary_user_reaches_only_their_own_jvm() {
    let mut own = Target::start(java(17, "Life").uid(NOBODY).gid(NOBODY).current_dir("/")).ready();
    assert_eq!(attach_as_nobody(own.pid()), Ok(()));
    own.end_quietly();
    let mut foreign = Target::start(&mut java(17, "Life")).ready();
    assert!(attach_as_nobody(foreign.pid()).unwrap_err().contains("CAP_SYS_PTRACE"));
    foreign.end_quietly();
}

#[test]
fn a_launched_jvm_may_drop_its_user() {
    let mut target =
        Target::launch(java(17, "Life").uid(NOBODY).gid(NOBODY).current_dir("/"), Config::default()).ready();
    target.end_quietly();
    assert_eq!(target.held, [target.pid()]);
}

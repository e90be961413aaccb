//! Holds every context against the JVM's own account of the same run, which `programs/oracle.c` takes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::programs::{build, java, jdks, text, tool};
use crate::run::{record, turn};

/// The interpreter runs these without telling JVMTI.
const UNREPORTED: [&str; 5] =
    ["Math.sqrt", "Math.abs", "Thread.currentThread", "ref.Reference.get", "Thread.currentCarrierThread"];

type Contexts = BTreeMap<Vec<String>, u64>;

struct Call<'a> {
    depth: usize,
    calls: u64,
    is_native: bool,
    class: &'a str,
    method: &'a str,
}

impl<'a> Call<'a> {
    fn parse(line: &'a str) -> Self {
        let [depth, calls, native, class, method] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        Self { depth: depth.parse().unwrap(), calls: calls.parse().unwrap(), is_native: native == "1", class, method }
    }

    fn name(&self) -> String {
        format!("{}.{}", ascribe_jvm::class_name(self.class), self.method)
    }

    /// The name of a hidden class ends with a number.
    fn is_hidden(&self) -> bool {
        self.class.rsplit(['/', '.']).next().unwrap().starts_with(char::is_numeric)
    }
}

/// The contexts outside intrinsics, and the names of what is counted at call sites.
fn read_oracle(text: &str) -> (Contexts, BTreeSet<String>) {
    let calls: Vec<_> = text.lines().map(Call::parse).collect();
    let (mut ancestors, mut intrinsics) = (Vec::new(), BTreeSet::new());
    for (index, call) in calls.iter().enumerate() {
        ancestors.truncate(call.depth);
        intrinsics.extend(ancestors.last().filter(|_| call.name() == "java.lang.AscribeCalls.mute").copied());
        ancestors.push(index);
    }
    let (mut contexts, mut at_sites) = (Contexts::new(), BTreeSet::from(["java.lang.Object.<init>".to_owned()]));
    // Each ancestor's name unless it is hidden, and whether it lies in an intrinsic.
    let mut path: Vec<(Option<String>, bool)> = Vec::new();
    for (index, call) in calls.iter().enumerate().filter(|(_, call)| !call.class.contains("Ascribe")) {
        path.truncate(call.depth);
        let (is_muted, is_intrinsic) = (path.last().is_some_and(|parent| parent.1), intrinsics.contains(&index));
        at_sites.extend((call.is_native || is_intrinsic).then(|| call.name()));
        path.push(((!call.is_hidden()).then(|| call.name()), is_muted || is_intrinsic));
        if !is_muted && !call.is_hidden() {
            *contexts.entry(path.iter().filter_map(|(name, _)| name.clone()).collect()).or_default() += call.calls;
        }
    }
    at_sites.extend(UNREPORTED.map(|name| format!("java.lang.{name}")));
    (contexts, at_sites)
}

/// A call site sees other calls of a native method than the JVM does, so those frames are left out on both sides.
fn comparable(contexts: impl IntoIterator<Item = (Vec<String>, u64)>, at_sites: &BTreeSet<String>) -> Contexts {
    let mut kept = Contexts::new();
    for (mut path, calls) in contexts {
        if path.iter().any(|name| name.starts_with("Corners") || name.starts_with("Calls"))
            && !at_sites.contains(&path[path.len() - 1])
        {
            path.retain(|name| !at_sites.contains(name));
            *kept.entry(path).or_default() += calls;
        }
    }
    kept
}

#[test]
fn no_context_differs_from_what_the_jvm_reports() {
    let _turn = turn();
    let include = tool("jdk17/include");
    let flags = format!("-O2 -Wall -Wextra -Werror -shared -fPIC -I{include} -I{include}/linux");
    let oracle = build("oracle.so", &format!("cc {flags} programs/oracle.c"));
    for (version, program) in jdks(&[17]).into_iter().flat_map(|version| [(version, "Corners 5"), (version, "Calls 1")])
    {
        let scratch = tempfile::tempdir().unwrap();
        let file = text(scratch.path().join("tree"));
        let recorded = record("-q -e calls", &java(version, &format!("-Xint -agentpath:{oracle}={file} {program}")));
        let (truth, at_sites) = read_oracle(&fs::read_to_string(file).unwrap());
        let counted = recorded.profile.stacks("").0.into_iter().map(|(path, calls)| (path, calls as u64));
        let (truth, counted) = (comparable(truth, &at_sites), comparable(counted, &at_sites));
        let mut different: BTreeSet<_> =
            truth.keys().chain(counted.keys()).filter(|&path| truth.get(path) != counted.get(path)).collect();
        // Older JVMs check a class's access to the probe before the first probe can run, so it goes to the caller.
        different.retain(|path| version >= 17 || !path.iter().any(|name| name.ends_with(".checkPackageAccess")));
        let describe =
            |path: &&Vec<String>| format!("{:?} {:?} {}\n", truth.get(*path), counted.get(*path), path.join(";"));
        let examples: String = different.iter().take(10).map(describe).collect();
        assert!(truth.len() > 1000, "JDK {version}: {} contexts", truth.len());
        assert!(
            different.is_empty(),
            "JDK {version}, {program}: {} of {} differ:\n{examples}",
            different.len(),
            truth.len()
        );
    }
}

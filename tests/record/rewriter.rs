//! The class-file rewriter, by itself and before a JVM's verifier.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use ascribe_classfile::{Advice, Class, Error};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::programs::{CLASSES, files_ending, is_thorough, java, jdks, succeed, text};
use crate::run::{command, record, turn};

static FILES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let mut paths = files_ending(&*CLASSES, ".class");
    paths.sort();
    paths.into_iter().map(|path| fs::read(path).unwrap()).collect()
});

fn config(cases: u32) -> ProptestConfig {
    let cases = if is_thorough() { 20 * cases } else { cases };
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// A class file with a few bytes changed, mostly in its methods, which lie in its later half.
fn mutants() -> impl Strategy<Value = Vec<u8>> {
    let change = (any::<Index>(), any::<bool>(), prop_oneof![1..3u8, any::<u8>()]);
    (any::<Index>(), vec(change, 1..3)).prop_map(|(file, changes)| {
        let mut bytes = file.get(&FILES).clone();
        for (place, is_anywhere, step) in changes {
            let start = if is_anywhere { 0 } else { bytes.len() / 2 };
            let byte = place.get_mut(&mut bytes[start..]);
            *byte = byte.wrapping_add(step);
        }
        bytes
    })
}

fn advised(file: &[u8], replaces: bool) -> Result<Vec<u8>, Error> {
    let mut class = Class::parse(file)?;
    let (replaces_arguments, replaces_result) = (replaces, replaces);
    let advice = Advice {
        helper: "Helper",
        hook: 1 << 20,
        enter: true,
        exit: true,
        fail: true,
        replaces_arguments,
        replaces_result,
    };
    class.advise(|_| true, &advice)?;
    class.to_bytes()
}

/// A class `Big` whose method `run` has this many bytes of code.
fn class_with_code(size: u32) -> Vec<u8> {
    let parts: [&[u8]; 8] = [
        b"\xca\xfe\xba\xbe\0\0\0\x34\0\x08\x01\0\x03Big\x07\0\x01\x01\0\x10java/lang/Object\x07\0\x03",
        b"\x01\0\x03run\x01\0\x03()V\x01\0\x04Code",
        b"\0\x20\0\x02\0\x04\0\0\0\0\0\x01\0\x08\0\x05\0\x06\0\x01\0\x07",
        &(size + 12).to_be_bytes(),
        b"\0\0\0\0",
        &size.to_be_bytes(),
        &vec![0; size as usize - 1],
        b"\xb1\0\0\0\0\0\0",
    ];
    parts.concat()
}

fn write_all(folder: &Path, files: impl IntoIterator<Item = Vec<u8>>) -> String {
    for (index, file) in files.into_iter().enumerate() {
        fs::write(folder.join(format!("{index:06}.class")), file).unwrap();
    }
    format!("Linker {}", text(folder))
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn any_bytes_are_refused_or_written_back_as_they_were(file in mutants(), cut in any::<Index>()) {
        prop_assert!(Class::parse(&file[..cut.index(file.len())]).is_err());
        if let Ok(class) = Class::parse(&file) {
            prop_assert_eq!(class.to_bytes(), Ok(file.clone()));
        }
        if let Ok(once) = advised(&file, true) {
            prop_assert!(Class::parse(&once).is_ok());
        }
    }
}

#[test]
fn advice_passes_the_verifier_also_on_top_of_other_advice() {
    let (_turn, folder) = (turn(), tempfile::tempdir().unwrap());
    let twice = FILES.iter().map(|file| advised(&advised(file, true).unwrap(), false).unwrap());
    let linker = write_all(folder.path(), FILES.iter().cloned().chain(twice));
    let output = succeed(&mut command(&java(8, &linker)));
    let outcomes: Vec<_> = output.lines().map(|line| line.split_once(' ').unwrap().1).collect();
    let (before, after) = outcomes.split_at(FILES.len());
    assert!(
        before == after && before.iter().filter(|&&outcome| outcome == "linked").count() > FILES.len() / 2,
        "{output}"
    );
}

#[test]
fn a_damaged_class_that_links_alone_links_when_its_calls_are_counted() {
    let (_turn, folder) = (turn(), tempfile::tempdir().unwrap());
    let mut runner = TestRunner::new(config(1500));
    let mutants: Vec<_> =
        (0..runner.config().cases).map(|_| mutants().new_tree(&mut runner).unwrap().current()).collect();
    let linker = java(17, &write_all(folder.path(), mutants));
    let (alone, counted) =
        (succeed(&mut command(&linker)), record("-q -e calls --exclude java,jdk,sun", &linker).stdout);
    let broken: Vec<_> = alone
        .lines()
        .zip(counted.lines())
        .filter(|(alone, counted)| alone.ends_with("linked") && alone != counted)
        .collect();
    assert!(broken.is_empty() && alone.lines().count() == counted.lines().count(), "{broken:?}");
    assert!(alone.matches("linked").count() > 100);
}

#[test]
fn what_cannot_be_rewritten_loads_unchanged_and_is_listed() {
    let (_turn, folder) = (turn(), tempfile::tempdir().unwrap());
    let (mut newer, mut malformed) = (class_with_code(1), class_with_code(1));
    (newer[7], *malformed.iter_mut().rfind(|byte| **byte == 0xb1).unwrap()) = (200, 0xfe);
    let linker = java(
        25,
        &format!(
            "-Dstrict=true {}",
            write_all(folder.path(), [class_with_code(65_530), newer, malformed, class_with_code(1)])
        ),
    );
    let recorded = record("-e calls", &linker);
    assert_eq!(recorded.stdout, succeed(&mut command(&linker)));
    assert!(recorded.stdout.starts_with("000000.class linked") && recorded.stderr.contains("could not be rewritten"));
    let report = recorded.profile.text();
    for line in [
        "Big.run is not counted: too large",
        "Big.run is not counted: malformed",
        "version 200 is too new",
        "loader hides",
    ] {
        assert!(report.contains(line), "{report}");
    }
}

#[test]
fn all_of_the_base_module_passes_the_verifier() {
    let _turn = turn();
    for version in jdks(&[25]) {
        let recorded = record("-q -e calls", &java(version, "-Xverify:all -XX:TieredStopAtLevel=1 Linker"));
        let refused: Vec<_> = recorded
            .stdout
            .lines()
            .filter(|line| !line.ends_with("linked") && !line.starts_with("module-info"))
            .collect();
        assert!(refused.is_empty() && recorded.stdout.lines().count() > 2500, "JDK {version}: {refused:?}");
        assert_eq!(recorded.profile.diagnostic("not-rewritten"), None);
    }
}

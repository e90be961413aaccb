//! Profiles that a released version wrote open whole. `scripts/keep-profiles` adds those of a new one.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fixture::{Fixture, in_checkout};

fn folders(parent: &Path) -> Vec<PathBuf> {
    fs::read_dir(parent).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

/// What the profile holds, as far as no later version may read it otherwise.
fn contents(profile: &Path) -> Value {
    let ascribe = Fixture::new();
    std::os::unix::fs::symlink(profile, ascribe.dir().join("p")).unwrap();
    let report = ascribe.json("p --full-command");
    let each = |list: &Value, part: &dyn Fn(&Value) -> Value| Vec::from_iter(list.as_array().unwrap().iter().map(part));
    let metrics = each(&report["metrics"], &|metric| {
        let by = "thread,state,class,operator,data,kernel,line";
        let name = metric["name"].as_str().unwrap();
        let stacks = ascribe.text(&format!("export p --format collapsed --idle --metric {name} --by {by}"));
        let heaviest =
            stacks.lines().max_by_key(|line| (line.rsplit(' ').next().unwrap().parse::<i64>().unwrap(), *line));
        json!({ "name": name, "total": metric["total"], "stacks": stacks.lines().count(), "heaviest": heaviest })
    });
    json!({
        "status": report["quality"]["status"],
        "samples": report["quality"]["samples"],
        "runs": each(&report["runs"], &|run| json!([run["command"], run["labels"]])),
        "metrics": metrics,
        "spans": each(&report["spans"], &|span| json!([span["name"], span["count"]])),
        "queries": each(&report["queries"], &|query| {
            json!([query["name"], each(&query["operators"], &|it| json!([it["name"], it["rows"]]))])
        }),
    })
}

#[test]
fn every_released_profile_opens_whole() {
    let being_kept = std::env::var_os("ASCRIBE_KEEP_PROFILES").map(PathBuf::from);
    let profiles = Vec::from_iter(folders(&in_checkout("tests/report/released")).iter().flat_map(|it| folders(it)));
    assert!(profiles.len() >= 13);
    for profile in profiles {
        let (found, expected) = (contents(&profile), profile.with_extension("json"));
        if profile.parent() == being_kept.as_deref() {
            fs::write(&expected, format!("{found:#}\n")).unwrap();
        }
        assert_eq!(found, serde_json::from_slice::<Value>(&fs::read(expected).unwrap()).unwrap(), "{profile:?}");
    }
}

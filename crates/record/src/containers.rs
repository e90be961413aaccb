//! What a cgroup's path says of its container, its pod and its systemd unit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ascribe_linux::cgroup;

use crate::error::Error;

const CONTAINER_ID_DIGITS: usize = 64;
/// As `docker ps` and `crictl ps` show it.
const SHORT_ID_DIGITS: usize = 12;
const UID_LENGTHS: [usize; 2] = [32, 36];

/// `path` is a directory, or is written as /proc/PID/cgroup and systemd write it.
pub fn find_cgroup(path: &Path) -> Result<PathBuf, Error> {
    let refuse = |why| Error::Cgroup { path: path.into(), why };
    let below = path.strip_prefix("/").unwrap_or(path);
    let mounted = cgroup::mount_points().into_iter().map(|mount| mount.join(below));
    let mut candidates = std::iter::once(path.to_owned()).chain(mounted);
    let Some(directory) = candidates.find(|directory| directory.join("cgroup.procs").is_file()) else {
        return Err(refuse("there is none; give its directory under /sys/fs/cgroup, or its path in /proc/PID/cgroup"));
    };
    if cgroup::is_machine_root(&directory) {
        return Err(refuse("it holds the whole machine; name that of a container or a unit"));
    }
    if std::fs::read(directory.join("cgroup.procs")).is_err() {
        return Err(refuse("its processes may not be listed; run as root"));
    }
    if cgroup::processes(&directory).contains(&0) {
        return Err(refuse("its processes lie in another PID namespace; record from the host's, or share theirs"));
    }
    Ok(directory.canonicalize().unwrap_or(directory))
}

pub fn labels_of_cgroup(path: &str) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for name in path.split('/') {
        if name.ends_with(".service") {
            labels.insert("unit".into(), name.into());
        }
        // systemd's names take a dash for a level, and so have underscores in a pod's id.
        let uid =
            name.split_once(['.', ':']).map_or(name, |it| it.0).rsplit_once("pod").map(|it| it.1.replace('_', "-"));
        let is_uid = |uid: &String| uid.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
        if let Some(uid) = uid.filter(|uid| UID_LENGTHS.contains(&uid.len()) && is_uid(uid)) {
            labels.insert("pod".into(), uid);
        }
        let is_id = |part: &&str| part.len() == CONTAINER_ID_DIGITS && part.chars().all(|it| it.is_ascii_hexdigit());
        if let Some(id) = name.split(['-', '.', ':']).find(is_id) {
            labels.insert("container".into(), id[..SHORT_ID_DIGITS].into());
        }
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_spelling_gives_the_same_labels() {
        let (id, uid) = ("0123456789ab".to_owned() + &"c".repeat(52), "2c48913c-b29f-11e7-9350-020968147796");
        let slice = format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
        for path in [
            format!("/kubepods/burstable/pod{uid}/{id}"),
            format!("/kubepods.slice/kubepods-burstable.slice/{slice}/cri-containerd-{id}.scope"),
            format!("/{slice}:cri-containerd:{id}"),
        ] {
            let expected = [("container".into(), "0123456789ab".into()), ("pod".into(), uid.into())];
            assert_eq!(labels_of_cgroup(&path), BTreeMap::from(expected), "{path}");
        }
        assert_eq!(labels_of_cgroup(&format!("/system.slice/docker-{id}.scope")).len(), 1);
        assert_eq!(labels_of_cgroup("/system.slice/podman.service")["unit"], "podman.service");
    }
}

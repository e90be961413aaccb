//! The embedded agent, and its copy on disk.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, process};

use rustix::fs::StatVfsMountFlags;
use rustix::process::geteuid;

use crate::Error;
use crate::arch::{OTHER_ARCHITECTURES, OWN_ARCHITECTURE};

pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));
/// Both the file name and the soname. It holds a hash of the content.
pub(crate) const NAME: &str = env!("AGENT_NAME");

/// The allocator's functions, which jump into the agent.
const SHIM: (&str, &[u8]) = (env!("SHIM_NAME"), include_bytes!(concat!(env!("OUT_DIR"), "/shim.so")));

/// Gives the agent to a JVM as it is created.
const LOADER: (&str, &[u8]) = (env!("LOADER_NAME"), include_bytes!(concat!(env!("OUT_DIR"), "/loader.so")));

const IS_FOR_MUSL: bool = cfg!(target_env = "musl");
const TOKEN: &str = "${PLATFORM}";

/// Whether a path in a process's memory map is the agent's, be it a file or a memfd.
pub fn is_agent(path: &str) -> bool {
    path.contains("libascribe-agent-")
}

/// Returns the path of the agent, which is never deleted, since programs outlive their recorder.
pub(crate) fn install() -> Result<PathBuf, Error> {
    let (chosen, mut failures) = (env::var_os("ASCRIBE_AGENT_DIR"), Vec::new());
    for directory in chosen.as_ref().map_or_else(directories, |chosen| vec![chosen.into()]) {
        // Whoever names a place vouches for the way to it.
        let checked = if chosen.is_some() { Ok(directory.clone()) } else { with_trusted_parents(&directory) };
        match checked.and_then(|directory| install_in(&directory)) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error}", directory.display())),
        }
    }
    Err(Error::NoAgentDirectory(failures.join("; ")))
}

/// Shared directories come before the home, which a child that changes its user may be unable to enter.
fn directories() -> Vec<PathBuf> {
    let own = format!("ascribe-{}", geteuid().as_raw());
    let shared = ["/var/tmp", "/tmp", "/dev/shm"].map(|parent| Path::new(parent).join(&own));
    shared.into_iter().chain(env::home_dir().map(|home| home.join(".cache/ascribe"))).collect()
}

/// `directory` without links on the way to it, unless another user could rename it or a parent, and put their own there.
fn with_trusted_parents(directory: &Path) -> io::Result<PathBuf> {
    const STICKY: u32 = 0o1000;
    // In a user namespace, the machine's root has another number.
    let trusted = [0, geteuid().as_raw(), fs::metadata("/")?.uid()];
    let existing = directory.ancestors().skip(1).find(|path| path.exists()).ok_or(io::ErrorKind::NotFound)?;
    let real = existing.canonicalize()?;
    for parent in real.ancestors() {
        let metadata = fs::symlink_metadata(parent)?;
        let is_shared = metadata.mode() & 0o022 != 0;
        // What is missing of the way could be made by another user first.
        let is_guarded = metadata.mode() & STICKY != 0 && (parent != real || directory.parent() == Some(existing));
        if !trusted.contains(&metadata.uid()) || is_shared && !is_guarded {
            return Err(io::Error::other(format!("another user can change {}", parent.display())));
        }
    }
    Ok(real.join(directory.strip_prefix(existing).map_err(io::Error::other)?))
}

fn install_in(directory: &Path) -> io::Result<PathBuf> {
    let mut directory = std::path::absolute(directory)?;
    // LD_PRELOAD and -agentpath have no way to quote these.
    if directory.to_str().is_none_or(|text| text.contains(|c: char| c.is_whitespace() || ":=$'\"".contains(c))) {
        return Err(io::Error::other("the path has a space, a quote, ':', '=' or '$'"));
    }
    prepare(&directory)?;
    // The two builds need different things under the same names.
    if IS_FOR_MUSL {
        directory.push("musl");
        prepare(&directory)?;
    }
    for name in if IS_FOR_MUSL { &[TOKEN] } else { OWN_ARCHITECTURE.platforms } {
        match symlink(".", directory.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    let own_with_glibc = IS_FOR_MUSL.then_some(OWN_ARCHITECTURE);
    for architecture in OTHER_ARCHITECTURES.into_iter().chain(own_with_glibc) {
        for platform in architecture.platforms {
            prepare(&directory.join(platform))?;
            for name in [LOADER.0, SHIM.0, NAME] {
                write(&directory.join(platform), (name, &architecture.empty_library()))?;
            }
        }
    }
    write(&directory, LOADER)?;
    write(&directory, SHIM)?;
    write(&directory, (NAME, BYTES))
}

/// The entries for `LD_PRELOAD`: the heap's shim, the agent and the JVM's loader.
///
/// glibc's loader expands the token in them, and so finds a library of its own architecture. musl's takes it for a
/// folder's name, and silently skips what it cannot find. So neither meets a library that was built for the other, for
/// which it would refuse to start the program.
pub(crate) fn for_preloading(agent: &Path) -> [String; 3] {
    // SAFETY: the call only reads the auxiliary vector.
    let is_token_known = unsafe { libc::getauxval(libc::AT_PLATFORM) } != 0;
    let directory = agent.with_file_name(if is_token_known { TOKEN } else { "" });
    [SHIM.0, NAME, LOADER.0].map(|name| directory.join(name).display().to_string())
}

fn write(directory: &Path, (name, bytes): (&str, &[u8])) -> io::Result<PathBuf> {
    let path = directory.join(name);
    if fs::read(&path).is_ok_and(|content| content == bytes) {
        // Cleaners of temporary directories go by age. The file is usable even if this fails.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        return Ok(path);
    }
    let draft = directory.join(format!(".draft-{}-{}", process::id(), ascribe_wire::now()));
    let written = File::options().write(true).create_new(true).mode(0o500).open(&draft).and_then(|mut file| {
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(0o555))?;
        fs::rename(&draft, &path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.map(|()| path)
}

/// Makes sure that `directory` exists, allows execution, and can be changed by this user alone.
fn prepare(directory: &Path) -> io::Result<()> {
    let is_new = !directory.exists();
    DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    let metadata = fs::symlink_metadata(directory)?;
    if !metadata.is_dir() || metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("it is a link, or another user can write to it"));
    }
    if is_new {
        // Whatever the umask is, a child that changes its user must be able to load the agent.
        fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    }
    if rustix::fs::statvfs(directory)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_copy_is_replaced_and_anyone_can_load_it() {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join("new");
        let path = install_in(&directory).unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, "damaged").unwrap();
        assert_eq!(install_in(&directory).unwrap(), path);
        assert!(fs::read(&path).unwrap() == BYTES && is_agent(path.to_str().unwrap()));
        assert!([path, directory].iter().all(|path| path.metadata().unwrap().mode() & 0o555 == 0o555));
    }

    #[test]
    fn a_parent_that_others_can_change_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let is_trusted = |mode, below| {
            fs::set_permissions(&parent, Permissions::from_mode(mode)).unwrap();
            with_trusted_parents(&parent.path().join(below)).is_ok()
        };
        assert!(is_trusted(0o755, ".cache/new") && is_trusted(0o1777, "new"));
        assert!(!is_trusted(0o777, "new") && !is_trusted(0o1777, ".cache/new"));
    }

    #[test]
    fn unsafe_directories_are_refused() {
        let parent = tempfile::tempdir().unwrap();
        let (open, link) = (parent.path().join("open"), parent.path().join("link"));
        fs::create_dir(&open).unwrap();
        fs::set_permissions(&open, Permissions::from_mode(0o777)).unwrap();
        std::os::unix::fs::symlink(parent.path(), &link).unwrap();
        for directory in [open, link, parent.path().join("a space")] {
            assert!(install_in(&directory).is_err(), "{directory:?}");
        }
    }
}

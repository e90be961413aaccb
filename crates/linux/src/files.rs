//! The one way to open a path that a target has chosen, and that may name anything.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::{Pid, User, proc};

/// Finds a file without opening it. Opening a FIFO would block, and opening a device can act on it.
const LOOK_UP: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// Holes cost a target nothing, and take as long to read as data. File systems that compress stay below the ratio.
const LARGEST_HOLLOW: u64 = 256 << 20;
const MOST_BYTES_PER_STORED: u64 = 32;

fn open_found(found: OwnedFd) -> Option<File> {
    let found = File::from(found);
    let metadata = found.metadata().ok().filter(fs::Metadata::is_file)?;
    let plausible = LARGEST_HOLLOW.max(metadata.blocks().saturating_mul(512 * MOST_BYTES_PER_STORED));
    (metadata.len() <= plausible).then_some(())?;
    // A lease on the file would hold up a blocking open.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(format!("/proc/self/fd/{}", found.as_raw_fd()), flags, Mode::empty()).ok().map(File::from)
}

/// Opens a regular file under our own root and with our own rights.
pub fn open_regular(path: &Path) -> Option<File> {
    open_found(rustix::fs::open(path, LOOK_UP, Mode::empty()).ok()?)
}

/// What [`proc::Mapping::generation`] is for the file, if its file system says.
pub fn generation(file: &File) -> Option<u32> {
    let mut generation: libc::c_long = 0;
    // SAFETY: the descriptor is open, and the request writes at most a long.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &mut generation) };
    Some(generation as u32).filter(|&generation| result == 0 && generation != 0)
}

/// For kernels before 5.6, which cannot keep links inside a root.
fn look_up_without_links(root: &OwnedFd, path: &Path) -> Option<OwnedFd> {
    path.components().try_fold(root.try_clone().ok()?, |directory, component| match component {
        Component::Normal(name) => rustix::fs::openat(directory, name, LOOK_UP | OFlags::NOFOLLOW, Mode::empty()).ok(),
        Component::ParentDir => None,
        _ => Some(directory),
    })
}

/// A process's root directory, which stays usable after the process has ended. The default is ours.
#[derive(Debug, Default)]
pub struct Root(Option<OwnedFd>);

impl Root {
    pub fn of(pid: Pid) -> Option<Self> {
        let directory = proc::living_directory(pid).ok()?;
        let is_shared = |entry: &str| {
            let identity = |process: &Path| fs::metadata(process.join(entry)).ok().map(|it| (it.dev(), it.ino()));
            identity(&directory) == identity("/proc/self".as_ref())
        };
        let root = rustix::fs::open(directory.join("root"), LOOK_UP, Mode::empty()).ok()?;
        Some(Self((!is_shared("root") || !is_shared("ns/mnt")).then_some(root)))
    }

    pub fn is_ours(&self) -> bool {
        self.0.is_none()
    }

    /// Opens a regular file with our own rights. Neither a link nor `..` leads out of the root.
    pub fn open(&self, path: &Path) -> Option<File> {
        self.open_with(path, OFlags::empty())
    }

    fn open_with(&self, path: &Path, flags: OFlags) -> Option<File> {
        let Some(root) = &self.0 else {
            return open_found(rustix::fs::open(path, LOOK_UP | flags, Mode::empty()).ok()?);
        };
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        open_found(match rustix::fs::openat2(root, path, LOOK_UP | flags, Mode::empty(), confined) {
            Err(Errno::NOSYS | Errno::PERM) => look_up_without_links(root, path)?,
            found => found.ok()?,
        })
    }
}

/// The files that a process could read itself.
#[derive(Debug)]
pub struct View {
    pub root: Root,
    pub user: User,
}

impl View {
    /// None once the process has ended.
    pub fn of(pid: Pid) -> Option<Self> {
        Some(Self { root: Root::of(pid)?, user: proc::user(pid)? })
    }

    pub fn ours() -> Self {
        Self { root: Root::default(), user: User::without_groups(rustix::process::geteuid().as_raw()) }
    }

    fn as_its_user(&self, open: impl FnOnce() -> Option<File> + Send) -> Option<File> {
        let is_public = |file: &File| file.metadata().is_ok_and(|metadata| metadata.mode() & 0o004 != 0);
        self.user.act(|has_its_ids| open().filter(|file| has_its_ids || is_public(file)))?
    }

    pub fn open(&self, path: &Path) -> Option<File> {
        self.as_its_user(|| self.root.open(path))
    }

    /// Under our root instead of the process's.
    pub fn open_outside(&self, path: &Path) -> Option<File> {
        self.as_its_user(|| open_regular(path))
    }

    /// For a directory that anyone can write to: the file must be no link, and belong to the user or to root.
    pub fn open_own(&self, path: &Path) -> Option<File> {
        let file = self.user.act(|_| self.root.open_with(path, OFlags::NOFOLLOW))??;
        file.metadata().is_ok_and(|metadata| [0, self.user.uid].contains(&metadata.uid())).then_some(file)
    }
}

#[cfg(test)]
mod tests {
    use std::io::read_to_string;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_leads_out_of_a_root() {
        let outer = tempfile::tempdir().unwrap();
        let (inner, secret) = (outer.path().join("root"), outer.path().join("file"));
        fs::create_dir(&inner).unwrap();
        fs::write(&secret, "outside").unwrap();
        fs::write(inner.join("file"), "inside").unwrap();
        symlink(&secret, inner.join("out")).unwrap();
        symlink(outer.path(), inner.join("up")).unwrap();
        let directory = || rustix::fs::open(&inner, LOOK_UP, Mode::empty()).unwrap();
        let confined = |path: &str| Root(Some(directory())).open(path.as_ref());
        let without_links = |path: &str| open_found(look_up_without_links(&directory(), path.as_ref())?);
        for open in [&confined as &dyn Fn(&str) -> Option<File>, &without_links] {
            let read = |path| open(path).map(|file| read_to_string(file).unwrap());
            assert_eq!(["/file", "/out", "/up/file"].map(read), [Some("inside".into()), None, None]);
            assert_ne!(read("/../file").as_deref(), Some("outside"));
        }
    }

    #[test]
    fn what_would_block_or_never_end_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let [fifo, hollow] = ["fifo", "hollow"].map(|name| directory.path().join(name));
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, Mode::RWXU).unwrap();
        File::create(&hollow).unwrap().set_len(16 << 30).unwrap();
        for path in [&fifo, &hollow, Path::new("/dev/zero"), directory.path()] {
            assert!(open_regular(path).is_none(), "{path:?}");
        }
    }
}

//! Finds the files behind mappings, wherever the process's root is, and even when they have been deleted. Lets go of
//! them once no process maps them, since a deleted file keeps its room on the disk for as long as we hold it.

use std::fs::{File, Metadata};
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::UNIX_EPOCH;

use ascribe_linux::files::{self, Root, View, open_regular};
use ascribe_linux::memory::ProcessMemory;
use ascribe_linux::proc::{self, Mapping};
use ascribe_linux::{Pid, User, clock};
use ascribe_native::{Bytes, Files, Module, ModuleId, ModuleSource, Origin, Region};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::time::SECOND;

const VDSO: &str = "[vdso]";
const LARGEST_COPIED_IMAGE: u64 = 256 << 20;
/// A file that was made during the recording may soon be deleted or overwritten. Such files are copied, up to this
/// many bytes in all.
const MOST_COPIED: u64 = 64 << 20;
/// A build starts the same compiler over and over, so files that no process maps are kept for a moment.
const KEPT_IDLE_FOR: u64 = 3 * SECOND;
const MOST_IDLE: usize = 48;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    path: String,
    inode: u64,
    len: u64,
    /// A file's generation and time of change, or a hash of an image's code.
    version: (u32, i64),
}

struct Known {
    /// Address spaces hold the other references.
    module: Arc<Module>,
    /// Of a file that is mapped and not copied, to learn when it is deleted.
    file: Option<File>,
    /// It was made during the recording, or has been deleted.
    is_temporary: bool,
    idle_since: Option<u64>,
}

/// Code that a process has replaced or unloaded.
pub struct Replacement {
    pub pid: Pid,
    pub time: u64,
    pub addresses: Range<u64>,
}

#[derive(Default)]
struct Modules {
    known: FxHashMap<Key, Known>,
    count: u32,
    /// Since the Unix epoch.
    began: i64,
    /// Those of the batch that is being decoded. After one, the process no longer shows what earlier samples ran.
    replacements: Vec<Replacement>,
    changes: ModuleChanges,
}

/// What the write thread must hear of.
#[derive(Default)]
pub struct ModuleChanges {
    /// It has a `Module` of its own on the same bytes, which does not count as a user.
    pub new: Vec<Arc<Module>>,
    /// No later trace is walked through these.
    pub released: Vec<ModuleId>,
    /// The memory that they take until the write thread lets go of them too.
    pub released_bytes: usize,
}

/// A module is loaded by whichever thread first finds a frame in it.
pub struct ModuleCache(Mutex<Modules>);

/// Loads the modules that one process had at one time.
pub struct ModuleFinder<'a> {
    cache: &'a ModuleCache,
    pid: Pid,
    time: u64,
}

struct Loader<'a> {
    modules: &'a mut Modules,
    pid: Pid,
    time: u64,
}

pub fn region_of(Mapping { start, end, file_offset, inode, generation, path, .. }: Mapping) -> Region {
    Region { start, end, file_offset, inode, generation, path }
}

fn nanoseconds(seconds: i64, nanoseconds: i64) -> i64 {
    seconds.saturating_mul(SECOND as i64).saturating_add(nanoseconds)
}

fn changed_at(metadata: &Metadata) -> i64 {
    nanoseconds(metadata.ctime(), metadata.ctime_nsec())
}

/// The latest time at which the file may have got its content. Deleting a file counts as a change, and is none.
fn written_at(metadata: &Metadata) -> i64 {
    if metadata.nlink() > 0 {
        return changed_at(metadata);
    }
    let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    nanoseconds(metadata.mtime(), metadata.mtime_nsec()).max(created.map_or(0, |time| time.as_nanos() as i64))
}

impl Known {
    fn is_deleted(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|metadata| metadata.nlink() == 0))
    }

    fn copied_bytes(&self) -> u64 {
        if self.module.bytes.is_mapped() { 0 } else { self.module.bytes.len() as u64 }
    }
}

impl Modules {
    fn add(
        &mut self,
        key: Key,
        origin: Origin,
        bytes: Bytes,
        file: Option<File>,
        is_temporary: bool,
    ) -> Result<Arc<Module>, &'static str> {
        let id = ModuleId(self.count);
        let file = file.filter(|_| bytes.is_mapped());
        let parse = || {
            Module::parse(id, origin.clone(), bytes.clone()).map(Arc::new).ok_or("it is no ELF file for this processor")
        };
        let module = parse()?;
        self.changes.new.push(parse()?);
        self.count = self.count.wrapping_add(1);
        self.known.insert(key, Known { module: module.clone(), file, is_temporary, idle_since: None });
        Ok(module)
    }

    fn release_unmapped(&mut self, now: u64) {
        let mut idle_since = Vec::new();
        for known in self.known.values_mut() {
            let is_idle = Arc::strong_count(&known.module) == 1;
            known.idle_since = is_idle.then(|| known.idle_since.unwrap_or(now));
            idle_since.extend(known.idle_since);
        }
        if idle_since.is_empty() {
            return;
        }
        idle_since.sort_unstable();
        let crowded_until = idle_since.iter().rev().nth(MOST_IDLE).copied().unwrap_or(0);
        let is_short_of_room = self.room_for_copies() < MOST_COPIED / 2;
        let is_due = |known: &Known, since: u64| {
            let takes_room = is_short_of_room && known.is_temporary;
            since <= crowded_until || since + KEPT_IDLE_FOR < now || takes_room || known.is_deleted()
        };
        for (_, known) in self.known.extract_if(|_, known| known.idle_since.is_some_and(|since| is_due(known, since))) {
            self.changes.released_bytes += known.copied_bytes() as usize;
            self.changes.released.push(known.module.id);
        }
    }

    fn room_for_copies(&self) -> u64 {
        MOST_COPIED.saturating_sub(self.known.values().filter(|it| it.is_temporary).map(Known::copied_bytes).sum())
    }
}

impl ModuleCache {
    pub fn new() -> Self {
        // File times come from a coarser clock.
        let began = clock::monotonic() as i64 + clock::epoch_offset() - SECOND as i64;
        Self(Mutex::new(Modules { began, ..Modules::default() }))
    }

    fn lock(&self) -> MutexGuard<'_, Modules> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn finder(&self, pid: Pid, time: u64) -> ModuleFinder<'_> {
        ModuleFinder { cache: self, pid, time }
    }

    pub fn set_replacements(&self, replacements: Vec<Replacement>) {
        self.lock().replacements = replacements;
    }

    /// The modules that their processes are likely to unload.
    pub fn temporary(&self) -> FxHashSet<ModuleId> {
        let mut temporary = FxHashSet::default();
        for known in self.lock().known.values_mut() {
            if known.is_temporary || known.is_deleted() {
                known.is_temporary = true;
                temporary.insert(known.module.id);
            }
        }
        temporary
    }

    /// Returns whether any released module has yet to be taken.
    pub fn release_unmapped(&self) -> bool {
        let mut modules = self.lock();
        modules.release_unmapped(clock::monotonic());
        !modules.changes.released.is_empty()
    }

    pub fn take_changes(&self) -> ModuleChanges {
        std::mem::take(&mut self.lock().changes)
    }
}

#[derive(Debug)]
struct TargetFiles(View);

impl Files for TargetFiles {
    fn open(&self, path: &Path) -> Option<File> {
        self.0.open(path)
    }

    fn open_outside(&self, path: &Path) -> Option<File> {
        (!self.0.root.is_ours()).then(|| self.0.open_outside(path))?
    }
}

fn origin(region: &Region, view: Option<View>, loaded_at: Option<u64>) -> Origin {
    let path = if region.path == VDSO { "vdso".into() } else { region.path.clone().into() };
    Origin { path, files: view.map(|view| Arc::new(TargetFiles(view)) as _), loaded_at }
}

impl Loader<'_> {
    /// The path and the inode may be another file's by now. A time in the future comes from a file server's clock.
    fn is_mapped_file(&self, file: &File, region: &Region) -> bool {
        let Ok(metadata) = file.metadata() else { return false };
        let written_at = written_at(&metadata) - clock::epoch_offset();
        let is_written_since = written_at > self.time as i64 && written_at <= clock::monotonic() as i64;
        metadata.ino() == region.inode
            && !is_written_since
            && (region.generation == 0 || files::generation(file).is_none_or(|it| it == region.generation))
    }

    fn is_replaced_since(&self, region: &Region) -> bool {
        self.modules.replacements.iter().any(|Replacement { pid, time, addresses }| {
            let overlaps = addresses.start < region.end && region.start < addresses.end;
            *pid == self.pid && *time > self.time && overlaps
        })
    }

    /// With our own rights, since a process keeps what it has mapped when it gives up its own.
    fn open_mapped(&self, region: &Region) -> Option<File> {
        let (path, is_right) = (Path::new(&region.path), |file: &File| self.is_mapped_file(file, region));
        Root::of(self.pid).and_then(|root| root.open(path)).filter(is_right).or_else(|| {
            let process = proc::living_directory(self.pid).unwrap_or_default();
            let link = process.join(format!("map_files/{:x}-{:x}", region.start, region.end));
            [&link, path, &process.join("exe")].into_iter().filter_map(open_regular).find(is_right)
        })
    }

    fn load_file(&mut self, region: &Region) -> Result<Arc<Module>, &'static str> {
        let file = self.open_mapped(region).ok_or("its file is gone, replaced or may not be read")?;
        let metadata = file.metadata().map_err(|_| "its file has no status")?;
        let version = (files::generation(&file).unwrap_or(0), changed_at(&metadata));
        let key = Key { path: region.path.clone(), inode: region.inode, len: metadata.len(), version };
        if let Some(known) = self.modules.known.get(&key) {
            return Ok(known.module.clone());
        }
        // Without a generation, the region may have been read from /proc after its sample's library had gone.
        let is_temporary = changed_at(&metadata) > self.modules.began || metadata.nlink() == 0;
        if is_temporary && region.generation == 0 && self.is_replaced_since(region) {
            return Err("it has been unloaded since the sample");
        }
        let most_copied = if is_temporary { self.modules.room_for_copies() } else { 0 };
        let bytes = Bytes::copied_up_to(most_copied, &file).map_err(|_| "its file cannot be mapped")?;
        // Once the process is gone, the rights are those of the file's owner, who chose the paths in it.
        let owners = || View { root: Root::default(), user: User::without_groups(metadata.uid()) };
        let origin = origin(region, Some(View::of(self.pid).unwrap_or_else(owners)), None);
        self.modules.add(key, origin, bytes, Some(file), is_temporary)
    }

    /// Puts the file together again from its mappings. That gives unwind tables and exported names.
    fn load_image(&mut self, region: &Region) -> Result<Arc<Module>, &'static str> {
        if self.is_replaced_since(region) {
            return Err("it has been unloaded since the sample");
        }
        let mut mappings = proc::mappings(self.pid).map_err(|_| "its process has ended")?;
        mappings.retain(|mapping| mapping.path == region.path && mapping.inode == region.inode);
        let start = mappings.first().ok_or("it is no longer mapped")?.start;
        let len = mappings.iter().map(|it| it.file_offset.saturating_add(it.end - it.start)).max().unwrap_or(0);
        if len > LARGEST_COPIED_IMAGE {
            return Err("it is too large to copy");
        }
        let memory = ProcessMemory::new(self.pid);
        let mut image = vec![0; len as usize];
        let mut content = 0;
        for mapping in &mappings {
            let part = &mut image[mapping.file_offset as usize..][..(mapping.end - mapping.start) as usize];
            let _ = memory.read(mapping.start, part);
            if mapping.executable || mapping.file_offset == 0 {
                content = FxBuildHasher.hash_one((content, &*part));
            }
        }
        let key = Key { path: region.path.clone(), inode: region.inode, len, version: (0, content as i64) };
        if let Some(known) = self.modules.known.get(&key) {
            return Ok(known.module.clone());
        }
        self.modules.add(key, origin(region, View::of(self.pid), Some(start)), image.into(), None, region.path != VDSO)
    }
}

impl ModuleSource for ModuleFinder<'_> {
    fn load(&mut self, region: &Region) -> Option<Arc<Module>> {
        let (pid, time, path) = (self.pid, self.time, &region.path);
        let modules = &mut *self.cache.lock();
        let loaded = if path == VDSO {
            // Every process has the same one, and ours is there when theirs is gone.
            match modules.known.iter().find(|(key, _)| key.path == VDSO) {
                Some((_, known)) => Ok(known.module.clone()),
                None => Loader { modules, pid: std::process::id(), time }.load_image(region),
            }
        } else if path.starts_with('/') {
            let mut loader = Loader { modules, pid, time };
            loader.load_file(region).or_else(|why| {
                tracing::debug!(pid, path, "a module is copied from its process, since {why}");
                loader.load_image(region)
            })
        } else {
            return None;
        };
        loaded.inspect_err(|why| tracing::info!(pid, path, "a module cannot be loaded, since {why}")).ok()
    }
}

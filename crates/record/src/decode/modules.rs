//! Finds the files behind mappings, wherever the process's root is, and even when they have been deleted.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ascribe_linux::memory::ProcessMemory;
use ascribe_linux::{Pid, proc};
use ascribe_native::{Bytes, Module, ModuleId, ModuleSource, Origin, Region};
use rustc_hash::{FxHashMap, FxHashSet};

const VDSO: &str = "[vdso]";
const LARGEST_COPIED_IMAGE: u64 = 256 << 20;

#[derive(Default)]
pub(super) struct Modules {
    /// By path, inode, size and time of change.
    known: FxHashMap<(String, u64, u64, i64), Option<Arc<Module>>>,
    count: u32,
    /// Those whose frames lie between a thread's start and its first Java frame.
    launchers: FxHashSet<ModuleId>,
    pub new: Vec<Arc<Module>>,
}

pub(super) struct Finder<'a> {
    modules: &'a mut Modules,
    pid: Pid,
}

impl Modules {
    pub fn of(&mut self, pid: Pid) -> Finder<'_> {
        Finder { modules: self, pid }
    }

    pub fn launches_java(&self, module: ModuleId) -> bool {
        self.launchers.contains(&module)
    }

    fn get(
        &mut self,
        key: (String, u64, u64, i64),
        read: impl FnOnce() -> Option<(Origin, Bytes)>,
    ) -> Option<Arc<Module>> {
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let (origin, bytes) = read()?;
        let module = Module::parse(ModuleId(self.count), origin, bytes).map(Arc::new);
        self.count += 1;
        if let Some(module) = &module {
            let name = module.name();
            if ["libjvm.", "libjli.", "libjava.", "libc.", "libc-", "libpthread", "ld-musl"]
                .iter()
                .any(|it| name.starts_with(it))
            {
                self.launchers.insert(module.id);
            }
            self.new.push(module.clone());
        }
        self.known.insert(key, module.clone());
        module
    }
}

/// The path is the target's to choose, so it may name anything by now.
fn open_regular(path: &Path, inode: u64) -> Option<File> {
    let is_right = |metadata: fs::Metadata| metadata.is_file() && metadata.ino() == inode;
    fs::metadata(path).is_ok_and(is_right).then_some(())?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    file.metadata().is_ok_and(is_right).then_some(file)
}

impl Finder<'_> {
    fn origin(&self, region: &Region, loaded_at: Option<u64>) -> Origin {
        let root = proc::directory(self.pid).map_or("/".into(), |directory| directory.join("root"));
        Origin { path: if region.path == VDSO { "vdso".into() } else { region.path.clone().into() }, root, loaded_at }
    }

    fn load_file(&mut self, region: &Region) -> Option<Arc<Module>> {
        let origin = self.origin(region, None);
        let process = proc::directory(self.pid).unwrap_or_default();
        let places: [PathBuf; 4] = [
            origin.root.join(region.path.trim_start_matches('/')),
            origin.path.clone(),
            process.join(format!("map_files/{:x}-{:x}", region.start, region.end)),
            process.join("exe"),
        ];
        let file = places.iter().find_map(|path| open_regular(path, region.inode))?;
        let metadata = file.metadata().ok()?;
        let changed = metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec());
        self.modules.get((region.path.clone(), region.inode, metadata.len(), changed), || {
            Some((origin, Bytes::of_file(&file).ok()?))
        })
    }

    /// Puts the file together again from its mappings. That gives unwind tables and exported names.
    fn load_image(&mut self, region: &Region) -> Option<Arc<Module>> {
        let mut mappings = proc::mappings(self.pid).ok()?;
        mappings.retain(|mapping| mapping.path == region.path && mapping.inode == region.inode);
        let len = mappings
            .iter()
            .map(|it| it.file_offset.saturating_add(it.end - it.start))
            .max()
            .filter(|&len| len <= LARGEST_COPIED_IMAGE)?;
        let (origin, memory) = (self.origin(region, Some(mappings.first()?.start)), ProcessMemory::new(self.pid));
        self.modules.get((region.path.clone(), region.inode, len, 0), || {
            let mut image = vec![0; len as usize];
            for mapping in &mappings {
                let offset = mapping.file_offset as usize;
                let _ = memory.read(mapping.start, &mut image[offset..offset + (mapping.end - mapping.start) as usize]);
            }
            image.starts_with(b"\x7fELF").then(|| (origin, image.into()))
        })
    }
}

impl ModuleSource for Finder<'_> {
    fn load(&mut self, region: &Region) -> Option<Arc<Module>> {
        match &*region.path {
            // Every process has the same one, and ours is there when theirs is gone.
            VDSO => self.modules.of(std::process::id()).load_image(region),
            path if path.starts_with('/') => self.load_file(region).or_else(|| self.load_image(region)),
            _ => None,
        }
    }
}

//! Finds the files behind mappings, wherever the process's root is, and even when they have been deleted.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use ascribe_linux::files::{Root, View, open_regular};
use ascribe_linux::memory::ProcessMemory;
use ascribe_linux::{Pid, User, proc};
use ascribe_native::{Bytes, Files, Module, ModuleId, ModuleSource, Origin, Region};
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

impl Finder<'_> {
    /// With our own rights, since a process keeps what it has mapped when it gives up its own.
    fn open_mapped(&self, region: &Region) -> Option<File> {
        let (path, process) = (Path::new(&region.path), proc::directory(self.pid).unwrap_or_default());
        let is_right = |file: &File| file.metadata().is_ok_and(|metadata| metadata.ino() == region.inode);
        let link = process.join(format!("map_files/{:x}-{:x}", region.start, region.end));
        let in_its_root = Root::of(self.pid).and_then(|root| root.open(path)).filter(is_right);
        in_its_root.or_else(|| [&link, path, &process.join("exe")].into_iter().filter_map(open_regular).find(is_right))
    }

    fn load_file(&mut self, region: &Region) -> Option<Arc<Module>> {
        let (pid, file) = (self.pid, self.open_mapped(region)?);
        let metadata = file.metadata().ok()?;
        let changed = metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec());
        self.modules.get((region.path.clone(), region.inode, metadata.len(), changed), || {
            // Once the process is gone, the rights are those of the file's owner, who chose the paths in it.
            let owners = || View { root: Root::default(), user: User::without_groups(metadata.uid()) };
            Some((origin(region, Some(View::of(pid).unwrap_or_else(owners)), None), Bytes::of_file(&file).ok()?))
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
        let (pid, start, memory) = (self.pid, mappings.first()?.start, ProcessMemory::new(self.pid));
        self.modules.get((region.path.clone(), region.inode, len, 0), || {
            let mut image = vec![0; len as usize];
            for mapping in &mappings {
                let offset = mapping.file_offset as usize;
                let _ = memory.read(mapping.start, &mut image[offset..offset + (mapping.end - mapping.start) as usize]);
            }
            image.starts_with(b"\x7fELF").then(|| (origin(region, View::of(pid), Some(start)), image.into()))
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

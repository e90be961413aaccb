//! Names the addresses of a file that has no names, from the binaries on this machine that are the same builds.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ascribe_linux::files::open_regular;
use ascribe_model::{Id, Mode, Symbol, SymbolKind};
use ascribe_native::{
    AddressSpace, Bytes, Files, Module, ModuleId, ModuleSource, Origin, Region, Symbolizer, demangle,
};
use rustc_hash::FxHashMap;

use super::Sink;

/// How many missing binaries a warning names.
const NAMED_IN_WARNING: usize = 5;

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Leaves alone what is not mangled, which may be the name in any language.
pub(super) fn readable(name: &str) -> Cow<'_, str> {
    if name.starts_with("_Z") || name.starts_with("_R") { demangle(name).into() } else { name.into() }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A path is the imported file's to choose.
pub(super) fn read_regular(path: &Path) -> Option<(u64, Bytes)> {
    let file = open_regular(path)?;
    Some((file.metadata().ok()?.ino(), Bytes::of_file(&file).ok()?))
}

#[derive(Debug)]
struct OurFiles;

impl Files for OurFiles {
    fn open(&self, path: &Path) -> Option<File> {
        open_regular(path)
    }
}

#[derive(Default)]
pub(super) struct Binaries {
    /// In hexadecimal, by path.
    build_ids: FxHashMap<String, String>,
    by_region: FxHashMap<(String, u64), Option<Arc<Module>>>,
    modules: Vec<(Arc<Module>, OnceCell<Symbolizer>)>,
    frames: FxHashMap<(ModuleId, u64), Vec<Id>>,
    offsets: FxHashMap<(String, u64), Id>,
    missing: BTreeSet<String>,
}

impl Binaries {
    pub fn expect(&mut self, path: &str, build_id: String) {
        if !build_id.is_empty() {
            self.build_ids.insert(path.into(), build_id);
        }
    }

    /// Another build would give wrong names, so a file must have the build id, or failing that the inode.
    fn find(&self, region: &Region) -> Option<Module> {
        let build_id = self.build_ids.get(&region.path).filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let perf_cache = build_id.zip(std::env::var_os("HOME")).and_then(|(id, home)| {
            let (first, rest) = id.split_at_checked(2)?;
            let file = if region.path == "[vdso]" { "vdso" } else { "elf" };
            Some(Path::new(&home).join(format!(".debug/.build-id/{first}/{rest}/{file}")))
        });
        let own = Some(PathBuf::from(&region.path)).filter(|path| path.is_absolute());
        own.into_iter().chain(perf_cache).find_map(|place| {
            let (inode, bytes) = read_regular(&place)?;
            let origin = Origin {
                path: region.path.trim_matches(['[', ']']).into(),
                files: Some(Arc::new(OurFiles)),
                loaded_at: None,
            };
            let module = Module::parse(ModuleId(self.modules.len() as u32), origin, bytes)?;
            // perf pads a short build id with zeros.
            let is_same = |expected: &String| {
                module.build_id().is_some_and(|id| hex(id).trim_end_matches('0') == expected.trim_end_matches('0'))
            };
            build_id.map_or(inode == region.inode, is_same).then_some(module)
        })
    }

    /// The frames at one of a module's own addresses, outermost first.
    pub fn in_module(&mut self, module: ModuleId, address: u64, sink: &mut Sink) -> &[Id] {
        self.frames.entry((module, address)).or_insert_with(|| {
            let (module, symbolizer) = &self.modules[module.0 as usize];
            let locations = symbolizer.get_or_init(|| Symbolizer::new(module.clone())).locations(address).into_iter();
            let frames = locations.map(|location| {
                let symbol = Symbol::new(SymbolKind::Native, location.function, module.name(), location.file);
                sink.frame(symbol, location.line, if location.inlined { Mode::Inlined } else { Mode::Plain })
            });
            frames.collect()
        })
    }

    /// Appends the frames at an address in a process, outermost first. Returns false if no file is mapped there.
    pub fn name(&mut self, space: &AddressSpace, address: u64, sink: &mut Sink, frames: &mut Vec<Id>) -> bool {
        if let Some((module, bias)) = space.module_at(address, self) {
            frames.extend(self.in_module(module.id, address.wrapping_sub(*bias), sink));
            return true;
        }
        let is_file = |region: &&Region| !region.path.is_empty() && !region.path.starts_with("//");
        let Some(region) = space.region_at(address).filter(is_file) else { return false };
        // An offset in the file is the same wherever the file was loaded.
        let (module, offset) = (file_name(&region.path), (address - region.start).wrapping_add(region.file_offset));
        frames.push(*self.offsets.entry((module.into(), offset)).or_insert_with(|| {
            if !module.starts_with('[') {
                self.missing.insert(module.into());
            }
            sink.frame(Symbol::new(SymbolKind::Native, format!("{module}+{offset:#x}"), module, ""), 0, Mode::Plain)
        }));
        true
    }

    pub fn finish(self, sink: &mut Sink) {
        if self.missing.is_empty() {
            return;
        }
        let mut names = self.missing.iter().take(NAMED_IN_WARNING).cloned().collect::<Vec<_>>().join(", ");
        if let others @ 1.. = self.missing.len().saturating_sub(NAMED_IN_WARNING) {
            names += &format!(" and {others} more");
        }
        let remedy = "for names, run `ascribe merge` on the machine that recorded it";
        sink.warn(
            "no-binary",
            format!("Frames in {names} are offsets, since the same builds are not here: {remedy}."),
            1,
        );
    }
}

impl ModuleSource for Binaries {
    fn load(&mut self, region: &Region) -> Option<Arc<Module>> {
        let key = (region.path.clone(), region.inode);
        if let Some(known) = self.by_region.get(&key) {
            return known.clone();
        }
        let module = self.find(region).map(Arc::new);
        self.modules.extend(module.clone().map(|module| (module, OnceCell::new())));
        self.by_region.entry(key).or_insert(module).clone()
    }
}

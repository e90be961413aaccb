//! Gives an access its variable's path, and the attributes that follow from it.

use std::rc::Rc;
use std::sync::Arc;

use ascribe_data::{Holder, Named, Names, SiteFrame};
use ascribe_model::access::{self, PARTS, Recovery, Storage};
use ascribe_model::{Attributes, Batch, Diagnostic, Id, Mode, Symbol, SymbolKind, marker};
use ascribe_native::{Files, ModuleId, RawFrame};
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::Catalog;
use super::frames::Namer;
use super::python_lines;
use super::regions::Regions;
use crate::sink::{Access, Place};
use crate::unwind::Trace;

const MAX_SITES: usize = 50_000;
const JDK: [&str; 4] = ["java.", "javax.", "jdk.", "sun."];

struct Site {
    /// Held so that its address, which is the key, is not reused.
    trace: Arc<Trace>,
    path: Vec<Id>,
    named: Named,
}

#[derive(Default)]
pub struct Variables {
    names: Names,
    sites: FxHashMap<usize, Rc<Site>>,
    warned: FxHashSet<ModuleId>,
}

/// What naming one access needs.
pub struct Naming<'a> {
    pub namer: &'a mut Namer,
    pub catalog: &'a mut Catalog,
    pub regions: &'a Regions,
    pub time: u64,
}

#[derive(Default)]
struct Variable {
    /// Root first.
    path: Vec<Id>,
    storage: Option<Storage>,
    field: Option<String>,
    offset: Option<u64>,
    size: Option<u64>,
}

fn leaf(catalog: &mut Catalog, named: &Named, unnamed: &str) -> Id {
    let name = named.name.as_deref().unwrap_or(unnamed);
    catalog.frame(Symbol::new(SymbolKind::Variable, name, "", &named.file), named.line, Mode::Plain)
}

fn named_by_line(frame: Id, files: Option<&dyn Files>, catalog: &Catalog) -> Named {
    let mut named = Named::default();
    if let Some((symbol, line)) = catalog.place_of(frame) {
        named.name = files.and_then(|files| python_lines::assigned_name(files, &symbol.file, line));
        named.file.clone_from(&symbol.file);
        named.line = line;
    }
    named
}

/// The path of what a JVM allocated at `site`, down to the program's own frame. The leaf is named by `name`, which
/// gets the method that this frame calls. A `field` comes between them.
fn java_path(
    site: &Trace,
    field: Option<&str>,
    naming: &mut Naming,
    name: impl FnOnce(Option<&str>) -> String,
) -> Option<Vec<Id>> {
    let mut path = Vec::new();
    naming.namer.name(site, naming.catalog, &mut path);
    let java = |frame: &Id| naming.catalog.place_of(*frame).filter(|(symbol, _)| symbol.kind == SymbolKind::Java);
    let is_own = |frame: &Id| java(frame).is_some_and(|(it, _)| !JDK.iter().any(|start| it.name.starts_with(start)));
    let position = path.iter().rposition(is_own).or_else(|| path.iter().rposition(|frame| java(frame).is_some()))?;
    let name = name(path.get(position + 1).and_then(java).map(|(callee, _)| &*callee.name));
    let (file, line) = java(&path[position]).map(|(symbol, line)| (symbol.file.clone(), line))?;
    path.truncate(position + 1);
    for (name, line) in field.map(|field| (field, 0)).into_iter().chain([(&*name, line)]) {
        path.push(naming.catalog.frame(Symbol::new(SymbolKind::Variable, name, "", &file), line, Mode::Plain));
    }
    Some(path)
}

/// Keeps three digits, so that blocks of many sizes make few sets of attributes.
fn rounded(size: u64) -> u64 {
    let unit = 10u64.pow(size.max(100).ilog10() - 2);
    size.saturating_add(unit / 2) / unit * unit
}

impl Variable {
    fn declared(mut path: Vec<Id>, storage: Storage, named: &Named, unnamed: &str, catalog: &mut Catalog) -> Self {
        path.push(leaf(catalog, named, unnamed));
        let (offset, size) = named.extent.unzip();
        let field = named.extent.and_then(|(offset, size)| named.field_at(offset, size));
        Self { path, storage: Some(storage), field, offset, size }
    }
}

impl Variables {
    pub fn forget_modules(&mut self, released: &[ModuleId]) {
        if released.is_empty() {
            return;
        }
        self.names.forget(released);
        self.warned.retain(|module| !released.contains(module));
        let is_released =
            |frame: &RawFrame| matches!(frame, RawFrame::Native { module, .. } if released.contains(module));
        self.sites.retain(|_, site| Arc::strong_count(&site.trace) > 1);
        for site in self.sites.values_mut().filter_map(Rc::get_mut) {
            if site.trace.frames.iter().any(is_released) {
                site.named.forget_fields();
            }
        }
    }

    fn note_missing_debug_data(&mut self, module: ModuleId, naming: &mut Naming) {
        let Some(symbolizer) = naming.namer.symbolizer(module) else { return };
        let is_missing = symbolizer.debug_sections().is_none() && symbolizer.module().has_interpreter();
        let name = symbolizer.module().name();
        if !is_missing || name.starts_with("libc.") || !self.warned.insert(module) {
            return;
        }
        let message = format!(
            "{name} has no debug data, so its heap and stack variables have no names and none has fields; compile it with -g"
        );
        let diagnostics = vec![Diagnostic::warning("no-debug-data", message)];
        naming.catalog.define(Batch { diagnostics, ..Batch::default() });
    }

    fn site(&mut self, trace: &Arc<Trace>, unnamed: &str, naming: &mut Naming) -> Rc<Site> {
        if let Some(known) = self.sites.get(&Arc::as_ptr(trace).addr()) {
            return known.clone();
        }
        if self.sites.len() >= MAX_SITES {
            self.sites.clear();
        }
        let mut path = Vec::new();
        naming.namer.name(trace, naming.catalog, &mut path);
        let frames = trace.frames.iter().map_while(|frame| match *frame {
            RawFrame::Native { module, address } => {
                Some(SiteFrame { symbolizer: naming.namer.symbolizer(module)?, address })
            }
            _ => None,
        });
        let frames: Vec<SiteFrame> = frames.collect();
        let files = frames.first().and_then(|frame| frame.symbolizer.module().origin.files.as_deref());
        let (named, skipped) = match python_lines::allocating_frame(&path, naming.catalog) {
            Some(position) => (named_by_line(path[position], files, naming.catalog), path.len() - position - 1),
            None => self.names.of_site(&frames),
        };
        path.truncate(path.len().saturating_sub(skipped));
        naming.namer.hide_agent(trace, &mut path, naming.catalog);
        naming.regions.place(trace.pid, naming.time, &mut path, naming.catalog);
        path.push(leaf(naming.catalog, &named, unnamed));
        let site = Rc::new(Site { trace: trace.clone(), path, named });
        self.sites.entry(Arc::as_ptr(trace).addr()).or_insert(site).clone()
    }

    /// The path of a device's buffer, whose `trace` ends in the program's call.
    pub fn buffer_path(&mut self, trace: &Arc<Trace>, unnamed: &str, naming: &mut Naming) -> Vec<Id> {
        let site = self.site(trace, unnamed, naming);
        let mut path = site.path.clone();
        if site.named.name.as_ref().is_none_or(|name| name.starts_with('[')) {
            path.pop();
            let mut nameless = site.named.clone();
            nameless.name = None;
            path.push(leaf(naming.catalog, &nameless, unnamed));
        }
        path
    }

    fn block(&mut self, trace: Option<&Arc<Trace>>, holder: &Holder, naming: &mut Naming) -> Variable {
        let (storage, unnamed) =
            if holder.is_mapping { (Storage::Mapped, "[mmap]") } else { (Storage::Heap, "[heap]") };
        let site = trace.map(|trace| self.site(trace, unnamed, naming));
        let without_site =
            || vec![naming.catalog.marker(marker::TRUNCATED), leaf(naming.catalog, &Named::default(), unnamed)];
        Variable {
            path: site.as_ref().map_or_else(without_site, |site| site.path.clone()),
            storage: Some(storage),
            field: site.zip(holder.offset).and_then(|(site, offset)| site.named.field_at(offset, holder.size)),
            offset: holder.offset,
            size: Some(holder.size),
        }
    }

    fn variable(&mut self, place: &Place, naming: &mut Naming) -> Option<Variable> {
        let nameless = Named::default();
        Some(match *place {
            Place::Block { ref site, ref holder } => self.block(site.as_ref(), holder, naming),
            Place::Static { module, address } => {
                let symbolizer = naming.namer.symbolizer(module)?;
                let named = self.names.of_static(symbolizer, address).unwrap_or_default();
                let unnamed = format!("[data of {}]", symbolizer.module().name());
                Variable::declared(Vec::new(), Storage::Static, &named, &unnamed, naming.catalog)
            }
            Place::Local { module, pc, frame } => {
                let symbolizer = naming.namer.symbolizer(module)?;
                let named = self.names.of_local(symbolizer, pc, frame).unwrap_or_default();
                let function = naming.namer.native(module, pc, naming.catalog)?.first().copied()?;
                let function = naming.catalog.frame(naming.catalog.symbol_of(function)?.clone(), 0, Mode::Plain);
                Variable::declared(vec![function], Storage::Stack, &named, "[stack]", naming.catalog)
            }
            Place::OtherStack => Variable::declared(Vec::new(), Storage::Stack, &nameless, "[stack]", naming.catalog),
            Place::ThreadLocal => {
                Variable::declared(Vec::new(), Storage::Static, &nameless, "[thread-local]", naming.catalog)
            }
            Place::Object { ref member, ref site, ref field } => {
                let path = site
                    .as_ref()
                    .and_then(|site| java_path(site, field.as_deref(), naming, |_| member.name.to_string()));
                let path = path.unwrap_or_else(|| vec![leaf(naming.catalog, &nameless, &member.name)]);
                let (offset, size) = member.extent.unzip();
                Variable { path, storage: Some(Storage::Object), field: None, offset, size }
            }
            Place::OffHeap { ref site, offset, size } => {
                let name = |callee: Option<&str>| format!("[off-heap by {}]", callee.unwrap_or("native code"));
                let path = java_path(site, None, naming, name);
                let path = path.unwrap_or_else(|| vec![leaf(naming.catalog, &nameless, "[anonymous memory]")]);
                Variable { path, storage: Some(Storage::Heap), field: None, offset: Some(offset), size: Some(size) }
            }
            Place::Agent => return None,
            Place::Unclaimed(ref path) => {
                let (storage, name) = match path.rsplit_once('/') {
                    Some((_, file)) => (Some(Storage::Mapped), format!("[mapping of {file}]")),
                    None if path.is_empty() => (None, "[anonymous memory]".into()),
                    None => (None, format!("[other {}", path.trim_start_matches('['))),
                };
                Variable { path: vec![leaf(naming.catalog, &nameless, &name)], storage, ..Variable::default() }
            }
        })
    }

    /// Adds the access's attributes to `pairs`, and returns its variable's node. `trace` is the accessing code.
    pub fn name(
        &mut self,
        access: &Access,
        trace: Option<&Trace>,
        mut naming: Naming,
        pairs: &mut Vec<(String, String)>,
    ) -> Option<Id> {
        if let Some(&RawFrame::Native { module, .. }) = trace.and_then(|trace| trace.frames.first()) {
            self.note_missing_debug_data(module, &mut naming);
        }
        let variable = access.place.as_ref().and_then(|place| self.variable(place, &mut naming)).unwrap_or_default();
        let (has_element, text) = (access.address.is_some(), |text: &str| text.to_owned());
        // A sibling's address is that of another moment, and may stand in for many samples.
        let is_placed = has_element && access.recovery != Some(Recovery::Sibling);
        let extent = variable.offset.zip(variable.size).filter(|(offset, size)| is_placed && offset < size);
        let is_repeat = access.recovery == Some(Recovery::Reported)
            && matches!(access.place, Some(Place::Block { holder: Holder { is_repeat: true, .. }, .. }));
        let class =
            if let Some(Place::Object { member, .. }) = &access.place { Some(text(&member.class)) } else { None };
        let values = [
            (access::STORAGE, variable.storage.map(Storage::as_str).map(text)),
            (access::FIELD, variable.field.filter(|_| has_element)),
            (
                access::PART,
                extent.map(|(offset, size)| format!("{:02}", u128::from(offset) * PARTS as u128 / u128::from(size))),
            ),
            (access::SIZE, variable.size.map(|size| rounded(size).to_string())),
            (access::RECOVERY, access.recovery.map(|recovery| text(recovery.as_str()))),
            (access::LOCALITY, access.locality.map(text)),
            (access::LEVEL, access.level.map(text)),
            (access::STRIDE, access.stride.map(|stride| stride.to_string())),
            (access::SHARING, access.sharing.map(text)),
            (access::ALLOCATION, is_repeat.then(|| text(access::REPEATED))),
            (Attributes::CLASS, class),
        ];
        pairs.extend(values.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        // Variables' paths are remembered apart from any thread's.
        naming.catalog.use_path(Id::default(), &variable.path)
    }
}

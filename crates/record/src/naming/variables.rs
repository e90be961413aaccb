//! Gives an access its variable's path, and the attributes that follow from it.

use std::rc::Rc;
use std::sync::Arc;

use ascribe_data::{Holder, Named, Names, SiteFrame};
use ascribe_model::access::{self, PARTS, Storage};
use ascribe_model::{Attributes, Batch, Diagnostic, Id, Mode, Symbol, SymbolKind, marker};
use ascribe_native::{ModuleId, RawFrame};
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::Catalog;
use super::frames::Namer;
use super::regions::Regions;
use crate::decode::{Access, Place, Trace};

const MAX_SITES: usize = 50_000;

struct Site {
    /// Held so that its address, which is the key, is not reused.
    _trace: Arc<Trace>,
    path: Vec<Id>,
    named: Named,
}

#[derive(Default)]
pub(super) struct Variables {
    names: Names,
    sites: FxHashMap<usize, Rc<Site>>,
    warned: FxHashSet<ModuleId>,
}

/// What the writer lends for one access.
pub(super) struct Tools<'a> {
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
    fn note_missing_debug_data(&mut self, module: ModuleId, tools: &mut Tools) -> Option<()> {
        let symbolizer = tools.namer.symbolizer(module)?;
        let is_missing = symbolizer.debug_sections().is_none() && symbolizer.module().has_interpreter();
        let name = symbolizer.module().name();
        (is_missing && !name.starts_with("libc.") && self.warned.insert(module)).then_some(())?;
        let message = format!(
            "{name} has no debug data, so its heap and stack variables have no names and none has fields; compile it with -g"
        );
        let diagnostics = vec![Diagnostic::warning("no-debug-data", message)];
        tools.catalog.define(Batch { diagnostics, ..Batch::default() });
        Some(())
    }

    fn site(&mut self, trace: &Arc<Trace>, unnamed: &str, tools: &mut Tools) -> Rc<Site> {
        if let Some(known) = self.sites.get(&Arc::as_ptr(trace).addr()) {
            return known.clone();
        }
        if self.sites.len() >= MAX_SITES {
            self.sites.clear();
        }
        let mut path = Vec::new();
        tools.namer.name(trace, tools.catalog, &mut path);
        let frames = trace.frames.iter().map_while(|frame| match *frame {
            RawFrame::Native { module, address } => {
                Some(SiteFrame { symbolizer: tools.namer.symbolizer(module)?, address })
            }
            _ => None,
        });
        let (named, skipped) = self.names.of_site(&frames.collect::<Vec<_>>());
        path.truncate(path.len().saturating_sub(skipped));
        tools.regions.place(trace.pid, tools.time, &mut path, tools.catalog);
        path.push(leaf(tools.catalog, &named, unnamed));
        let site = Rc::new(Site { _trace: trace.clone(), path, named });
        self.sites.entry(Arc::as_ptr(trace).addr()).or_insert(site).clone()
    }

    fn block(&mut self, trace: Option<&Arc<Trace>>, holder: &Holder, tools: &mut Tools) -> Variable {
        let (storage, unnamed) =
            if holder.is_mapping { (Storage::Mapped, "[mmap]") } else { (Storage::Heap, "[heap]") };
        let site = trace.map(|trace| self.site(trace, unnamed, tools));
        let without_site =
            || vec![tools.catalog.marker(marker::TRUNCATED), leaf(tools.catalog, &Named::default(), unnamed)];
        Variable {
            path: site.as_ref().map_or_else(without_site, |site| site.path.clone()),
            storage: Some(storage),
            field: site.zip(holder.offset).and_then(|(site, offset)| site.named.field_at(offset, holder.size)),
            offset: holder.offset,
            size: Some(holder.size),
        }
    }

    fn variable(&mut self, place: &Place, tools: &mut Tools) -> Option<Variable> {
        let nameless = Named::default();
        Some(match *place {
            Place::Block { ref site, ref holder } => self.block(site.as_ref(), holder, tools),
            Place::Static { module, address } => {
                let symbolizer = tools.namer.symbolizer(module)?;
                let named = self.names.of_static(symbolizer, address).unwrap_or_default();
                let unnamed = format!("[data of {}]", symbolizer.module().name());
                Variable::declared(Vec::new(), Storage::Static, &named, &unnamed, tools.catalog)
            }
            Place::Local { module, pc, frame } => {
                let symbolizer = tools.namer.symbolizer(module)?;
                let named = self.names.of_local(symbolizer, pc, frame).unwrap_or_default();
                let function = tools.namer.native(module, pc, tools.catalog).first().copied()?;
                let function = tools.catalog.frame(tools.catalog.symbol_of(function)?.clone(), 0, Mode::Plain);
                Variable::declared(vec![function], Storage::Stack, &named, "[stack]", tools.catalog)
            }
            Place::OtherStack => Variable::declared(Vec::new(), Storage::Stack, &nameless, "[stack]", tools.catalog),
            Place::ThreadLocal => {
                Variable::declared(Vec::new(), Storage::Static, &nameless, "[thread-local]", tools.catalog)
            }
            Place::Object(ref member) => {
                let (path, (offset, size)) =
                    (vec![leaf(tools.catalog, &nameless, &member.name)], member.extent.unzip());
                Variable { path, storage: Some(Storage::Object), field: None, offset, size }
            }
            Place::Unclaimed(ref path) => {
                let (storage, name) = match path.rsplit_once('/') {
                    Some((_, file)) => (Some(Storage::Mapped), format!("[mapping of {file}]")),
                    None if path.is_empty() => (None, "[anonymous memory]".into()),
                    None => (None, format!("[other {}", path.trim_start_matches('['))),
                };
                Variable { path: vec![leaf(tools.catalog, &nameless, &name)], storage, ..Variable::default() }
            }
        })
    }

    /// Adds the access's attributes to `pairs`, and returns its variable's node. `trace` is the accessing code.
    pub fn name(
        &mut self,
        access: &Access,
        trace: Option<&Trace>,
        mut tools: Tools,
        pairs: &mut Vec<(String, String)>,
    ) -> Option<Id> {
        if let Some(&RawFrame::Native { module, .. }) = trace.and_then(|trace| trace.frames.first()) {
            self.note_missing_debug_data(module, &mut tools);
        }
        let variable = access.place.as_ref().and_then(|place| self.variable(place, &mut tools)).unwrap_or_default();
        let (has_element, text) = (access.address.is_some(), |text: &str| text.to_owned());
        let extent = variable.offset.zip(variable.size).filter(|(offset, size)| has_element && offset < size);
        let class = if let Some(Place::Object(member)) = &access.place { Some(text(&member.class)) } else { None };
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
            (Attributes::CLASS, class),
        ];
        pairs.extend(values.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        // Variables' paths are remembered apart from any thread's.
        tools.catalog.use_path(Id::default(), &variable.path)
    }
}

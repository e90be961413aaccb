//! What the source calls a static, a local or a heap block, and which of its fields an offset lies in.

mod site;
mod statement;

use std::cell::RefCell;
use std::rc::Rc;

use ascribe_native::{ModuleId, Symbolizer};
use rustc_hash::FxHashMap;

use crate::dwarf::{Base, DebugInfo, Entry, FramePlace};
pub use site::{SiteFrame, is_runtime_source};

/// A variable, as far as its module describes it.
#[derive(Clone, Default)]
pub struct Named {
    pub name: Option<String>,
    /// Where it is declared or allocated.
    pub file: String,
    pub line: u32,
    /// Of a static or a local: the offset that was asked about, and the size.
    pub extent: Option<(u64, u64)>,
    layout: Option<Rc<Layout>>,
}

/// The record that a variable is, or is an array of.
struct Layout {
    record: Entry,
    size: u64,
    fields: RefCell<FxHashMap<u64, Option<String>>>,
}

impl Layout {
    fn of(its_type: &Entry) -> Option<Rc<Self>> {
        let record = its_type.scalar().filter(Entry::has_fields)?;
        Some(Self { size: record.size().filter(|&size| size > 0)?, record, fields: RefCell::default() }.into())
    }
}

impl Named {
    fn declared(variable: &Entry, its_type: &Entry) -> Self {
        let (extent, file) = (its_type.size().map(|size| (0, size)), variable.file().unwrap_or_default());
        Self { name: variable.name(), file, line: variable.line(), extent, layout: Layout::of(its_type) }
    }

    /// None if the variable does not reach that far.
    fn at(&self, offset: u64) -> Option<Self> {
        let (_, size) = self.extent?;
        (offset < size).then(|| Self { extent: Some((offset, size)), ..self.clone() })
    }

    /// Lets go of the debug data that its fields are read from.
    pub fn forget_fields(&mut self) {
        self.layout = None;
    }

    /// The field at `offset` into a block of `size` bytes.
    pub fn field_at(&self, offset: u64, size: u64) -> Option<String> {
        /// `new[]` keeps the count of objects with destructors before them.
        const COOKIE: u64 = 8;
        const MAX_REMEMBERED: usize = 4096;
        let layout = self.layout.as_ref()?;
        let offset = match size % layout.size {
            0 => offset,
            // Its size is known only roughly.
            _ if size < ascribe_wire::heap::LARGE as u64 => offset,
            COOKIE => offset.checked_sub(COOKIE)?,
            // A header, with something else behind it.
            _ => Some(offset).filter(|&offset| offset < layout.size)?,
        } % layout.size;
        let mut fields = layout.fields.borrow_mut();
        if fields.len() >= MAX_REMEMBERED {
            fields.clear();
        }
        fields.entry(offset).or_insert_with(|| layout.record.field_at(offset)).clone()
    }
}

/// With the register that places it, and its offset from that.
type Local = (Base, i64, Named);

#[derive(Default)]
pub struct Names {
    debug: FxHashMap<ModuleId, Option<Rc<DebugInfo>>>,
    /// By module too, since each may read other files.
    sources: FxHashMap<(ModuleId, String), Option<Rc<str>>>,
    /// By module and the start of the symbol.
    statics: FxHashMap<(ModuleId, u64), Vec<(u64, Named)>>,
    /// By module and pc.
    frames: FxHashMap<(ModuleId, u64), Vec<Local>>,
}

/// gcc numbers the statics of functions: `count.0`.
fn without_serial(symbol: &str) -> &str {
    symbol.rsplit_once('.').filter(|(_, serial)| serial.parse::<u32>().is_ok()).map_or(symbol, |(name, _)| name)
}

impl Names {
    fn debug_info(&mut self, symbolizer: &Symbolizer) -> Option<Rc<DebugInfo>> {
        self.debug.entry(symbolizer.module().id).or_insert_with(|| DebugInfo::of(symbolizer).map(Rc::new)).clone()
    }

    /// Lets go of these modules' debug data.
    pub fn forget(&mut self, modules: &[ModuleId]) {
        self.debug.retain(|module, _| !modules.contains(module));
        self.sources.retain(|(module, _), _| !modules.contains(module));
        self.statics.retain(|(module, _), _| !modules.contains(module));
        self.frames.retain(|(module, _), _| !modules.contains(module));
    }

    /// The static that holds `address`, which is the file's own. None for bytes that no symbol covers.
    pub fn of_static(&mut self, symbolizer: &Symbolizer, address: u64) -> Option<Named> {
        let (symbol, extent) = symbolizer.object_at(address)?;
        let debug = (!site::is_system_module(symbolizer.module())).then(|| self.debug_info(symbolizer)).flatten();
        let known = self.statics.entry((symbolizer.module().id, extent.start)).or_default();
        let at = |(start, named): &(u64, Named)| named.at(address.checked_sub(*start)?);
        if let Some(named) = known.iter().find_map(at) {
            return Some(named);
        }
        let (name, size) = (Some(without_serial(&symbol).to_owned()), extent.end - extent.start);
        let found = match debug.and_then(|debug| debug.static_at(address, extent.start)) {
            // A Fortran COMMON block is one symbol for several variables.
            Some((variable, start, its_type)) if its_type.size().is_some_and(|own| own < size) => {
                (start, Named::declared(&variable, &its_type))
            }
            Some((variable, _, its_type)) => {
                (extent.start, Named { name, extent: Some((0, size)), ..Named::declared(&variable, &its_type) })
            }
            None => (extent.start, Named { name, extent: Some((0, size)), ..Named::default() }),
        };
        let named = at(&found);
        known.push(found);
        named
    }

    /// The local of the frame that is at `pc`. None for a spilled register or a temporary.
    pub fn of_local(&mut self, symbolizer: &Symbolizer, pc: u64, frame: FramePlace) -> Option<Named> {
        const MAX_REMEMBERED: usize = 5000;
        if self.frames.len() >= MAX_REMEMBERED {
            self.frames.clear();
        }
        let debug = (!site::is_system_module(symbolizer.module())).then(|| self.debug_info(symbolizer))??;
        let locals = self.frames.entry((symbolizer.module().id, pc)).or_insert_with(|| {
            let locals = DebugInfo::in_frame(&debug.scopes(symbolizer, pc), pc).into_iter();
            locals
                .map(|(base, offset, variable, its_type)| (base, offset, Named::declared(&variable, &its_type)))
                .collect()
        });
        locals.iter().find_map(|(base, offset, named)| {
            let base = match base {
                Base::End => frame.end,
                Base::Sp => frame.sp,
                Base::Bp => frame.bp,
            };
            named.at(base.checked_add(*offset)?.checked_neg()?.try_into().ok()?)
        })
    }
}

//! Names a heap block by the first line of the program's own that keeps it.

use std::io::Read;
use std::rc::Rc;

use ascribe_native::{Location, Memory, Module, Symbolizer};

use super::statement::Statement;
use super::{Layout, Named, Names};
use crate::arch::Listing;
use crate::dwarf::{DebugInfo, Entry};

const LARGEST_SOURCE: u64 = 8 << 20;
const LARGEST_FUNCTION: u64 = 1 << 20;
const MAX_SOURCES: usize = 64;
/// A name further up than this is not the block's.
const MOST_WRAPPERS: usize = 5;
const RUNTIMES: [&str; 8] = ["libc.", "libc-", "libstdc++", "libc++", "libgfortran", "libgcc", "ld-linux", "libstd-"];
const RUNTIME_DIRECTORIES: [&str; 5] = ["/include/c++/", "/rustc/", "/rust/deps/", "/rustlib/src/", "/usr/include/"];
const RUNTIME_FUNCTIONS: [&str; 9] =
    ["std::", "__gnu_cxx::", "operator new", "alloc::", "core::", "hashbrown::", "__rust", "__rdl_", "_gfortran"];

/// The functions of the C library that hand their caller a block, beside those that are named for allocating.
const RETURNING_A_BLOCK: [&str; 7] = ["strdup", "strndup", "wcsdup", "asprintf", "getline", "getdelim", "realpath"];

/// One frame of an allocation's call path.
pub struct SiteFrame<'a> {
    pub symbolizer: &'a Symbolizer,
    /// Inside the call, at the file's own addresses.
    pub address: u64,
}

/// A function on the path, which may be inlined.
struct Call<'a> {
    frame: &'a SiteFrame<'a>,
    /// Among the frame's locations, outermost first.
    depth: usize,
    location: Location,
}

pub(super) fn is_system_module(module: &Module) -> bool {
    let name = module.name();
    RUNTIMES.iter().any(|runtime| name.starts_with(runtime))
}

/// Whether a source file belongs to a language's standard library.
pub fn is_runtime_source(file: &str) -> bool {
    RUNTIME_DIRECTORIES.iter().any(|directory| file.contains(directory))
}

impl Call<'_> {
    fn is_runtime(&self) -> bool {
        let Location { function, file, .. } = &self.location;
        let is_named_so = || RUNTIME_FUNCTIONS.iter().any(|start| function.trim_start_matches('<').starts_with(start));
        is_system_module(self.frame.symbolizer.module()) || is_runtime_source(file) || is_named_so()
    }

    fn short_name(&self) -> String {
        let name = self.location.function.split('<').next().unwrap_or_default();
        name.rsplit("::").next().unwrap_or_default().to_lowercase()
    }

    fn is_named_like_malloc(&self) -> bool {
        ["malloc", "calloc", "realloc", "memalign"].iter().any(|word| self.short_name().contains(word))
    }

    /// `xmalloc` and `Allocate<T>` hand their block on, whatever they call it meanwhile.
    fn is_wrapper(&self) -> bool {
        self.is_named_like_malloc() || ["alloc", "allocate"].iter().any(|word| self.short_name().ends_with(word))
    }

    /// Whether the block may be this function's own affair, of which its caller's line says nothing.
    fn may_keep_block(&self) -> bool {
        let Location { function, line, .. } = &self.location;
        if !self.is_runtime() {
            return *line == 0 && !self.is_named_like_malloc();
        }
        let module = self.frame.symbolizer.module().name();
        if ["libc.", "libc-", "libgfortran"].iter().any(|start| module.starts_with(start)) {
            return !["alloc", "memalign"].iter().chain(&RETURNING_A_BLOCK).any(|word| function.contains(word));
        }
        ["sort", "stable_partition", "inplace_merge"].iter().any(|word| self.short_name().contains(word))
    }

    /// Which of several names on one line, by the order of the line's calls.
    fn choose(&self, names: Vec<String>) -> Option<String> {
        let SiteFrame { symbolizer, address } = *self.frame;
        let by_order = || {
            let function =
                symbolizer.module().function_at(address).filter(|it| it.end - it.start < LARGEST_FUNCTION)?;
            let code = symbolizer.module().up_to(function.start, (function.end - function.start) as usize);
            let mut calls = Listing::sweep(&code, function.start).calls_like(address);
            calls.retain(|&call| symbolizer.locations(call).get(self.depth) == Some(&self.location));
            calls.iter().position(|&call| call == address).filter(|_| calls.len() == names.len())
        };
        match names.len() {
            0 | 1 => names.into_iter().next(),
            _ => Some(by_order().map_or_else(|| names.join(" or "), |position| names[position].clone())),
        }
    }
}

fn read_source(module: &Module, path: &str) -> Option<Rc<str>> {
    let file = module.origin.files.as_ref()?.open(path.as_ref())?;
    let len = Some(file.metadata().ok()?.len()).filter(|&len| len <= LARGEST_SOURCE)?;
    let mut bytes = Vec::new();
    file.take(len).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

impl Names {
    fn statement(&mut self, call: &Call) -> Option<Statement> {
        let (Location { file, line, .. }, module) = (&call.location, call.frame.symbolizer.module());
        if self.sources.len() >= MAX_SOURCES {
            self.sources.clear();
        }
        let text =
            self.sources.entry((module.id, file.clone())).or_insert_with(|| read_source(module, file)).as_ref()?;
        let extension = file.rsplit('.').next().unwrap_or_default();
        (*line != 0).then(|| Statement::at(text, *line, extension.starts_with(['f', 'F'])))
    }

    fn function_of(&mut self, call: &Call) -> Option<(Rc<DebugInfo>, Entry)> {
        let SiteFrame { symbolizer, address } = *call.frame;
        let debug = (!is_system_module(symbolizer.module())).then(|| self.debug_info(symbolizer))??;
        let function = debug.functions(symbolizer, address).nth(call.depth)?;
        Some((debug, function))
    }

    /// What the block is made of, if `call`'s function returns it with a type.
    fn returned_element(&mut self, call: &Call) -> Option<Entry> {
        self.function_of(call)?.1.declared_type()?.element().filter(Entry::has_fields)
    }

    /// The variable, and how many functions at the path's end are only the language's way to allocate. `frames` are
    /// innermost first.
    pub fn of_site(&mut self, frames: &[SiteFrame]) -> (Named, usize) {
        let calls = frames.iter().flat_map(|frame| {
            let locations = frame.symbolizer.locations(frame.address).into_iter().enumerate().rev();
            locations.map(move |(depth, location)| Call { frame, depth, location })
        });
        let calls: Vec<Call> = calls.collect();
        // `_start` is in the program's module, and is none of its own code.
        let skipped =
            calls.iter().position(|call| !call.is_runtime() && call.location.function != "_start").unwrap_or(0);
        // An allocator's own types come first, and those further out may be of a container that holds the pointer.
        let is_allocator =
            |call: &&Call| call.location.function.contains("alloc") && !call.location.function.contains("alloc::");
        let mut its_type = calls[..skipped].iter().filter(is_allocator).find_map(|call| self.returned_element(call));
        if let Some(entry) = calls[..skipped].last().filter(|entry| entry.may_keep_block()) {
            let Location { file, line, .. } = calls[skipped].location.clone();
            let name = Some(format!("[block of {}]", entry.location.function));
            return (Named { name, file, line, ..Named::default() }, skipped);
        }
        let (mut named, mut has_unseen_code) = (Named::default(), false);
        for call in calls[skipped..].iter().filter(|call| !call.is_runtime()).take(MOST_WRAPPERS) {
            if call.may_keep_block() {
                break;
            }
            if call.location.line == 0 {
                has_unseen_code = true;
                continue;
            }
            let (Location { file, line, .. }, function) = (&call.location, self.function_of(call));
            let statement = self.statement(call).unwrap_or_else(|| {
                // Without the source, a variable that is declared on the line has its name in the debug data.
                let locals = function.iter().flat_map(|(_, function)| DebugInfo::locals(function));
                let mut names: Vec<_> =
                    locals.filter(|local| local.line() == *line).filter_map(|it| it.name()).collect();
                names.dedup();
                Statement { names, ..Statement::default() }
            });
            let name = call.choose(statement.names);
            // `gsl_vector_calloc` returns a handle, and allocates the data behind it too.
            let is_type_sure = !has_unseen_code || statement.has_size;
            if let (None, Some((debug, function)), true) = (&its_type, &function, is_type_sure) {
                let spelled = statement.type_name.and_then(|name| debug.type_named(function, &name));
                let declared = || debug.type_of(function, *line, name.as_ref()?)?.element();
                let returned = || function.declared_type().filter(|_| statement.returns)?.element();
                its_type = declared().filter(Entry::has_fields).or(spelled).or_else(returned).filter(Entry::has_fields);
            }
            let is_member = name.as_ref().is_some_and(|name| name.contains(['.', '>', '%', '[']));
            let owner =
                name.as_ref().zip(function).and_then(|(name, (_, function))| DebugInfo::owner_of(&function, name));
            let is_kept = is_member || owner.is_some();
            let name = name.map(|name| owner.map_or(name.clone(), |owner| format!("{owner}::{name}")));
            if name.is_some() || named.line == 0 {
                named = Named { name, file: file.clone(), line: *line, ..Named::default() };
            }
            if is_kept || !statement.returns && !call.is_wrapper() {
                break;
            }
        }
        // Without lines, only its address tells one call in a function from another.
        if let Some(call) = calls.get(skipped).filter(|_| named.line == 0) {
            named.name = Some(format!("[block at {:#x}]", call.frame.address + 1));
        }
        (Named { layout: its_type.as_ref().and_then(Layout::of), ..named }, skipped)
    }
}

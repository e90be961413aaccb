//! The ELF objects in the process: their segments and symbols, and the redirection of calls to their functions.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

use crate::arch::ADDRESS_RELOCATIONS;
use crate::loader_lock;

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// `Elf64_Rela`
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// The program, or a library that it has loaded.
pub struct Object<'a> {
    bias: usize,
    segments: &'a [Elf64_Phdr],
    path: *const c_char,
}

/// The first answer that `visit` has for an object. The loader must not be relocating one meanwhile.
pub fn find_object<T>(mut visit: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    type IsFound<'a> = &'a mut dyn FnMut(&Object) -> bool;

    unsafe extern "C" fn forward(info: *mut libc::dl_phdr_info, _size: usize, is_found: *mut c_void) -> c_int {
        // SAFETY: the loader passes an object with its program headers, and the closure that it was given.
        unsafe {
            let info = &*info;
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (*is_found.cast::<IsFound>())(&Object { bias: info.dlpi_addr as usize, segments, path: info.dlpi_name })
                .into()
        }
    }

    if loader_lock::is_stuck() {
        return None;
    }
    let mut answer = None;
    let mut is_found: IsFound = &mut |object| {
        answer = visit(object);
        answer.is_some()
    };
    // SAFETY: `forward` takes the closure, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(forward), (&raw mut is_found).cast()) };
    answer
}

pub fn each_object(mut visit: impl FnMut(&Object)) {
    find_object(|object| {
        visit(object);
        None::<()>
    });
}

/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn read_at<T>(file: &File, offset: u64) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the bytes are the value's, and the rest is the caller's promise.
    unsafe {
        file.read_exact_at(std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()), offset).ok()?;
        Some(value.assume_init())
    }
}

impl Object<'_> {
    /// glibc's is empty for the program.
    pub fn path(&self) -> &CStr {
        // SAFETY: the loader keeps this C string while the object is loaded.
        unsafe { CStr::from_ptr(self.path) }
    }

    /// It calls no `strlen`, which a sanitizer may not have set up yet.
    pub fn is_program(&self) -> bool {
        // SAFETY: as in `path`, and the other call only reads the auxiliary vector.
        unsafe {
            *self.path == 0
                || cfg!(target_env = "musl") && self.segments.as_ptr() as u64 == libc::getauxval(libc::AT_PHDR)
        }
    }

    /// The addresses of its segments of one kind that have all of `flags`.
    pub fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        self.segments.iter().filter(move |it| it.p_type == kind && it.p_flags & flags == flags).map(|it| {
            let start = self.bias.wrapping_add(it.p_vaddr as usize);
            start..start + it.p_memsz as usize
        })
    }

    fn segment_at(&self, kind: u32, address: usize) -> Option<&Elf64_Phdr> {
        let holds = |it: &&Elf64_Phdr| (address.wrapping_sub(self.bias) as u64).wrapping_sub(it.p_vaddr) < it.p_memsz;
        self.segments.iter().filter(|it| it.p_type == kind).find(holds)
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segment_at(libc::PT_LOAD, address).is_some()
    }

    /// The address of its `.eh_frame`, by the section headers in its file. It allocates nothing.
    pub fn eh_frame(&self) -> Option<usize> {
        const NAME: [u8; 10] = *b".eh_frame\0";

        let path = if self.is_program() { c"/proc/self/exe" } else { self.path() };
        let file = File::open(OsStr::from_bytes(path.to_bytes())).ok()?;
        // SAFETY: these types are plain numbers.
        unsafe {
            let header: Elf64_Ehdr = read_at(&file, 0)?;
            let section = |index: u16| {
                read_at::<Elf64_Shdr>(&file, header.e_shoff + u64::from(index) * u64::from(header.e_shentsize))
            };
            let names = section(header.e_shstrndx)?.sh_offset;
            let is_it = |it: &Elf64_Shdr| read_at(&file, names + u64::from(it.sh_name)) == Some(NAME);
            let found = (0..header.e_shnum).map_while(section).find(is_it)?;
            let start = self.bias.wrapping_add(found.sh_addr as usize);
            // Without its last entry, a search would run past its end.
            let last = (start + found.sh_size as usize).checked_sub(4).filter(|&last| self.holds(last))?;
            (self.holds(start) && (last as *const u32).read_unaligned() == 0).then_some(start)
        }
    }

    fn dynamic_value(&self, tag: usize) -> Option<usize> {
        let section = self.segments(libc::PT_DYNAMIC, 0).next()?;
        // SAFETY: the loader has mapped the section, whose entries are two words.
        let entries = unsafe { std::slice::from_raw_parts(section.start as *const [usize; 2], section.len() / 16) };
        entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// The loader relocates the dynamic section only where that is writable.
    fn table<T>(&self, tag: usize) -> Option<*mut T> {
        let address = self.dynamic_value(tag)?;
        Some(if self.holds(address) { address } else { address.wrapping_add(self.bias) } as *mut T)
    }

    fn symbol(&self, name: &CStr) -> Option<*mut Elf64_Sym> {
        let hash = name.to_bytes().iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let header = self.table::<u32>(DT_GNU_HASH)?;
        let (symbols, names) = (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        // SAFETY: this follows the tables as the loader does.
        unsafe {
            let [bucket_count, first_hashed, filter_words] = [0, 1, 2].map(|index| *header.add(index) as usize);
            let buckets = header.add(4 + 2 * filter_words);
            let mut index = *buckets.add((hash as usize).checked_rem(bucket_count)?) as usize;
            while index != 0 {
                let symbol = symbols.add(index);
                let is_function = (*symbol).st_shndx != 0 && (*symbol).st_info & 0xf == STT_FUNC;
                if is_function && CStr::from_ptr(names.add((*symbol).st_name as usize)) == name {
                    return Some(symbol);
                }
                let ends_bucket = *buckets.add(bucket_count + index - first_hashed) & 1 != 0;
                index = if ends_bucket { 0 } else { index + 1 };
            }
        }
        None
    }

    /// The address of a function that it exports.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the symbol lies in the library's table.
        Some(self.bias.wrapping_add(unsafe { (*self.symbol(name)?).st_value } as usize))
    }

    /// Changes a word of the library, and leaves its page protected as it was.
    fn overwrite(&self, place: *mut usize, value: usize) -> Option<()> {
        // SAFETY: the call has no preconditions.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (page, flags) =
            (place as usize / page_size * page_size, self.segment_at(libc::PT_LOAD, place as usize)?.p_flags);
        let is_sealed = self.segment_at(libc::PT_GNU_RELRO, page + page_size - 1).is_some();
        let access = libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        let is_writable = flags & libc::PF_W != 0 && !is_sealed;
        // SAFETY: the word lies in a private mapping of the library, and is written only while that is writable.
        unsafe {
            if !is_writable && libc::mprotect(page as *mut c_void, page_size, access | libc::PROT_WRITE) != 0 {
                return None;
            }
            place.write_unaligned(value);
            if !is_writable {
                libc::mprotect(page as *mut c_void, page_size, access);
            }
        }
        Some(())
    }

    /// Has the loader answer with `address` from now on: for lazy binding, later libraries and `dlsym`.
    pub fn export_at(&self, name: &CStr, address: usize) -> Option<()> {
        let symbol = self.symbol(name)?;
        // SAFETY: the symbol lies in the library's table.
        self.overwrite(unsafe { &raw mut (*symbol).st_value }.cast(), address.wrapping_sub(self.bias))
    }

    /// Offers the name and address of each function that the library is bound to, and binds it to the answer.
    pub fn rebind(&self, replacement: impl Fn(&CStr, usize) -> Option<usize>) -> Option<()> {
        let (symbols, names) = (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        for (table, size) in [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)] {
            let (Some(first), Some(bytes)) = (self.table::<Relocation>(table), self.dynamic_value(size)) else {
                continue;
            };
            // SAFETY: the loader has gone through the same tables, and has written to the same places.
            unsafe {
                for relocation in std::slice::from_raw_parts(first, bytes / size_of::<Relocation>()) {
                    if !ADDRESS_RELOCATIONS.contains(&relocation.kind) {
                        continue;
                    }
                    let name = CStr::from_ptr(names.add((*symbols.add(relocation.symbol as usize)).st_name as usize));
                    let place = self.bias.wrapping_add(relocation.offset) as *mut usize;
                    if let Some(address) = replacement(name, place.read_unaligned()) {
                        self.overwrite(place, address);
                    }
                }
            }
        }
        Some(())
    }
}

//! HotSpot's description of its own layout, and its flags.

use std::ffi::{CStr, c_char, c_void};

use crate::{libraries, memory};

/// Stands for the exported tables of the JVM that the agent lives in. They are part of libjvm, so they are trusted.
#[derive(Clone, Copy)]
pub struct VmStructs {
    library: usize,
}

/// A `-XX` flag.
struct Flag<T> {
    value: *mut T,
    is_default: bool,
}

/// # Safety
/// `address` must hold a `T`.
unsafe fn load<T>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read_unaligned() }
}

/// # Safety
/// `address` must hold null or a pointer to a static C string.
unsafe fn name_at(address: usize) -> Option<&'static CStr> {
    // SAFETY: the caller's promise.
    unsafe { load::<*const c_char>(address).as_ref().map(|name| CStr::from_ptr(name)) }
}

impl VmStructs {
    /// Finds the tables of the library that holds `address`. Other JVMs than HotSpot give `None` from every lookup.
    pub fn of_library_at(address: *const c_void) -> Option<VmStructs> {
        // SAFETY: the path is a C string, and RTLD_NOLOAD runs no code.
        let library =
            unsafe { libc::dlopen(libraries::library_at(address)?.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!library.is_null()).then_some(VmStructs { library: library as usize })
    }

    /// The value of the exported variable `gHotSpotVM<name>`.
    fn export(self, name: &str) -> Option<usize> {
        let symbol = format!("gHotSpotVM{name}\0");
        // SAFETY: the name is a C string, and each of these variables is one word.
        unsafe { libc::dlsym(self.library as *mut c_void, symbol.as_ptr().cast()).cast::<usize>().as_ref().copied() }
    }

    /// # Safety
    /// `F` must be the type of a pointer to the function of libjvm with this name.
    pub unsafe fn function<F>(self, name: &CStr) -> Option<F> {
        // SAFETY: the name is a C string, and the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&libc::dlsym(self.library as *mut c_void, name.as_ptr())) }
    }

    /// The JDK's feature version.
    pub fn version(self) -> Option<u32> {
        // JDK 8 has one code heap, and gives HotSpot's own number, 25, as its version.
        if self.address(c"CodeCache", c"_heap").is_some() {
            return Some(8);
        }
        memory::half_word(self.address(c"Abstract_VM_Version", c"_vm_major_version")?)
    }

    /// Whether the JVM was started with an option, from whichever source.
    pub fn has_option(self, option: &CStr) -> Option<bool> {
        // SAFETY: these describe the JVM's array of options, which are C strings that it never frees.
        unsafe {
            let first: usize = load(self.address(c"Arguments", c"_jvm_args_array")?);
            let count: u32 = load(self.address(c"Arguments", c"_num_jvm_args")?);
            Some((first..).step_by(size_of::<usize>()).take(count as usize).any(|entry| name_at(entry) == Some(option)))
        }
    }

    /// Takes options out of the JVM's record of them, which programs log and hand to their children. Call it only
    /// while the JVM starts, before it has a second thread.
    pub fn forget_options_ending_in(self, end: &[u8]) -> Option<()> {
        let count = self.address(c"Arguments", c"_num_jvm_args")? as *mut u32;
        // SAFETY: these describe the JVM's array of options, which are C strings that it never frees.
        unsafe {
            let options: *mut *const c_char = load(self.address(c"Arguments", c"_jvm_args_array")?);
            let mut kept = 0;
            for index in 0..*count as usize {
                let option = *options.add(index);
                if !CStr::from_ptr(option).to_bytes().ends_with(end) {
                    *options.add(kept) = option;
                    kept += 1;
                }
            }
            *count = kept as u32;
        }
        Some(())
    }

    /// The word in `column` of the first row of `table` whose named columns match `keys`.
    fn lookup(self, table: &str, keys: &[(&str, &CStr)], column: &str) -> Option<usize> {
        let offset = |column: &str| self.export(&format!("{table}Entry{column}Offset"));
        let keys: Vec<_> = keys.iter().map(|&(key, name)| Some((offset(key)?, name))).collect::<Option<_>>()?;
        let (first, stride) = (self.export(&format!("{table}s"))?, self.export(&format!("{table}EntryArrayStride"))?);
        // SAFETY: the table describes its own rows, and ends with one whose names are null.
        unsafe {
            let mut rows = (first..).step_by(stride).take_while(|row| name_at(row + keys[0].0).is_some());
            let row = rows.find(|row| keys.iter().all(|&(key, name)| name_at(row + key) == Some(name)))?;
            Some(load(row + offset(column)?))
        }
    }

    pub fn offset(self, class: &CStr, field: &CStr) -> Option<usize> {
        self.lookup("Struct", &[("TypeName", class), ("FieldName", field)], "Offset")
    }

    /// The address of a static field.
    pub fn address(self, class: &CStr, field: &CStr) -> Option<usize> {
        self.lookup("Struct", &[("TypeName", class), ("FieldName", field)], "Address").filter(|&address| address != 0)
    }

    pub fn size(self, class: &CStr) -> Option<usize> {
        self.lookup("Type", &[("TypeName", class)], "Size")
    }

    pub fn is_on(self, flag: &CStr) -> Option<bool> {
        // SAFETY: the flag is a static boolean of libjvm.
        self.flag::<bool>(flag).map(|flag| unsafe { flag.value.read_volatile() })
    }

    /// Sets a boolean flag, unless the user has set it.
    pub fn switch_by_default(self, flag: &CStr, is_on: bool) {
        self.set_by_default(flag, is_on);
    }

    /// Sets a flag that holds text, unless the user has set it.
    pub fn set_text_by_default(self, flag: &CStr, text: &'static CStr) {
        self.set_by_default(flag, text.as_ptr());
    }

    fn set_by_default<T>(self, flag: &CStr, value: T) {
        if let Some(flag) = self.flag::<T>(flag).filter(|flag| flag.is_default) {
            // SAFETY: the flag is a static, writable variable of libjvm, of this type.
            unsafe { flag.value.write_volatile(value) };
        }
    }

    /// Returns the way from a `Method` to the `InstanceKlass` that declares it.
    pub fn holder_finder(self) -> Option<impl Fn(usize) -> Option<usize>> {
        let path = [
            self.offset(c"Method", c"_constMethod")?,
            self.offset(c"ConstMethod", c"_constants")?,
            self.offset(c"ConstantPool", c"_pool_holder")?,
        ];
        Some(move |method| path.iter().try_fold(method, |address, offset| memory::word(address + offset)))
    }

    /// Finds a flag, which must be of type `T`.
    fn flag<T>(self, name: &CStr) -> Option<Flag<T>> {
        /// The bits of a flag's `_flags` that say where its value came from.
        const ORIGIN: u32 = 0xf;

        let class = [c"JVMFlag", c"Flag"].into_iter().find(|class| self.size(class).is_some())?;
        let (size, name_offset) = (self.size(class)?, self.offset(class, c"_name")?);
        // SAFETY: every address and offset comes from the JVM's own description of its array of flags.
        unsafe {
            let (first, count): (usize, usize) =
                (load(self.address(class, c"flags")?), load(self.address(class, c"numFlags")?));
            let flag = (first..).step_by(size).take(count).find(|flag| name_at(flag + name_offset) == Some(name))?;
            let is_default = load::<u32>(flag + self.offset(class, c"_flags")?) & ORIGIN == 0;
            Some(Flag { value: load(flag + self.offset(class, c"_addr")?), is_default })
        }
    }
}

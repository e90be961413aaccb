//! Reads the files of classes that are not loaded yet, with the JDK's own libraries and without running Java code.

use std::ffi::{CStr, CString, c_char};
use std::fs;
use std::path::PathBuf;

use crate::hotspot::jvmti::Jvmti;
use crate::libraries::Library;

type Text = *const c_char;

/// The JDK's classes, from JDK 9 on.
struct Image {
    handle: usize,
    module_of: Option<extern "C" fn(image: usize, package: Text) -> Text>,
    find: extern "C" fn(image: usize, module: Text, version: Text, name: Text, size: &mut i64) -> i64,
    read: extern "C" fn(image: usize, location: i64, buffer: *mut u8, size: i64) -> i64,
}

#[derive(Clone, Copy)]
struct Zip {
    open: extern "C" fn(path: Text, error: &mut Text) -> usize,
    find: extern "C" fn(zip: usize, name: Text, size: &mut i32, name_size: &mut i32) -> usize,
    read: extern "C" fn(zip: usize, entry: usize, buffer: *mut u8, name: *mut u8) -> bool,
}

enum Source {
    Image(Image),
    Jar(Zip, usize),
    Folder(PathBuf),
}

/// The JDK's classes and the class path, in the order in which the JVM searches them.
pub struct ClassPath(Vec<Source>);

/// # Safety
/// `F` must be the type of a pointer to the function with this name.
unsafe fn function<F: Copy>(folders: &str, library: &str, name: &CStr) -> Option<F> {
    let library = Library::open(format!("{}/{library}", folders.split(':').next()?))?;
    // SAFETY: the caller's promise.
    unsafe { library.function(name) }
}

impl Image {
    fn open(libraries: &str, home: &str) -> Option<Image> {
        const LIBRARY: &str = "libjimage.so";

        let path = CString::new(format!("{home}/lib/modules")).ok()?;
        // SAFETY: these are the signatures of the JDK's jimage.hpp.
        unsafe {
            let open: extern "C" fn(Text, &mut i32) -> usize = function(libraries, LIBRARY, c"JIMAGE_Open")?;
            Some(Image {
                handle: Some(open(path.as_ptr(), &mut 0)).filter(|&handle| handle != 0)?,
                module_of: function(libraries, LIBRARY, c"JIMAGE_PackageToModule"),
                find: function(libraries, LIBRARY, c"JIMAGE_FindResource")?,
                read: function(libraries, LIBRARY, c"JIMAGE_GetResource")?,
            })
        }
    }

    fn read(&self, file: &CStr) -> Option<Vec<u8>> {
        let package = CString::new(file.to_str().ok()?.rsplit_once('/')?.0).ok()?;
        let module = self.module_of.map_or(c"java.base".as_ptr(), |module_of| module_of(self.handle, package.as_ptr()));
        if module.is_null() {
            return None;
        }
        let mut size = 0;
        let location = (self.find)(self.handle, module, c"9.0".as_ptr(), file.as_ptr(), &mut size);
        if location == 0 {
            return None;
        }
        let mut bytes = vec![0; size.try_into().ok()?];
        ((self.read)(self.handle, location, bytes.as_mut_ptr(), size) == size).then_some(bytes)
    }
}

impl Zip {
    fn load(libraries: &str) -> Option<Zip> {
        const LIBRARY: &str = "libzip.so";

        // SAFETY: these are the signatures of the JDK's zip_util.h.
        unsafe {
            Some(Zip {
                open: function(libraries, LIBRARY, c"ZIP_Open")?,
                find: function(libraries, LIBRARY, c"ZIP_FindEntry")?,
                read: function(libraries, LIBRARY, c"ZIP_ReadEntry")?,
            })
        }
    }

    fn open(self, path: &str) -> Option<Source> {
        let handle = (self.open)(CString::new(path).ok()?.as_ptr(), &mut std::ptr::null());
        (handle != 0).then_some(Source::Jar(self, handle))
    }

    fn read(self, jar: usize, file: &CStr) -> Option<Vec<u8>> {
        const LARGEST_CLASS: i32 = 64 << 20;

        let (mut size, mut name_size) = (0, 0);
        let entry = (self.find)(jar, file.as_ptr(), &mut size, &mut name_size);
        if entry == 0 || !(0..LARGEST_CLASS).contains(&size) {
            return None;
        }
        let (mut bytes, mut name) = (vec![0; size as usize], vec![0; name_size as usize + 1]);
        (self.read)(jar, entry, bytes.as_mut_ptr(), name.as_mut_ptr()).then_some(bytes)
    }
}

impl ClassPath {
    pub fn open(jvmti: Jvmti) -> ClassPath {
        let names = [c"sun.boot.library.path", c"java.home", c"sun.boot.class.path", c"java.class.path"];
        let [libraries, home, boot, application] = names.map(|name| jvmti.property(name).unwrap_or_default());
        let zip = Zip::load(&libraries);
        let source = |path: &str| match PathBuf::from(if path.is_empty() { "." } else { path }) {
            folder if folder.is_dir() => Some(Source::Folder(folder)),
            file => zip.filter(|_| file.is_file())?.open(path),
        };
        let image = Image::open(&libraries, &home).map(Source::Image);
        let paths = boot.split_terminator(':').chain(application.split(':'));
        ClassPath(image.into_iter().chain(paths.filter_map(source)).collect())
    }

    pub fn read(&self, class: &str) -> Option<Vec<u8>> {
        // No class's name has a dot, so none leads out of a folder.
        if class.contains('.') || class.starts_with('/') {
            return None;
        }
        let name = format!("{class}.class");
        let file = CString::new(&*name).ok()?;
        self.0.iter().find_map(|source| match source {
            Source::Image(image) => image.read(&file),
            Source::Jar(zip, jar) => zip.read(*jar, &file),
            Source::Folder(folder) => fs::read(folder.join(&name)).ok(),
        })
    }
}

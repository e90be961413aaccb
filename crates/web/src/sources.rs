//! Finds the source files that a profile names, under the source roots and nowhere else.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{env, iter};

use ascribe_model::Diagnostic;
use ascribe_query::Profile;
use rustc_hash::FxHashMap;
use serde::Serialize;
use walkdir::WalkDir;
use zip::ZipArchive;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Bounds the search of a root that turns out to be a home directory.
const MAX_ENTRIES: usize = 500_000;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as a source root ({cause}): give a directory, a source jar or a zip file", path.display())]
pub struct SourceError {
    path: PathBuf,
    cause: io::Error,
}

#[derive(Debug, Serialize)]
pub(crate) struct Found {
    /// Where it was found, for the reader to judge whether it is the version that ran.
    pub path: String,
    pub text: String,
}

#[derive(Default)]
pub struct Sources {
    roots: Vec<Root>,
}

struct Root {
    /// Canonical.
    path: PathBuf,
    /// Whether it may stand in for the directory that native code was compiled in.
    relocates: bool,
    by_file_name: OnceLock<FxHashMap<OsString, Vec<Entry>>>,
    /// Opening the JDK's takes longer than reading a file from it.
    last_archive: Mutex<Option<(Arc<Path>, Archive)>>,
}

type Archive = ZipArchive<BufReader<File>>;

struct Entry {
    archive: Option<Arc<Path>>,
    /// Within the archive, or else within the root.
    path: PathBuf,
}

impl Sources {
    pub fn new(roots: &[PathBuf]) -> Result<Self, SourceError> {
        let open = |path: &PathBuf| {
            let checked = if path.is_dir() { Ok(()) } else { open_archive(path).map(drop) };
            checked.and_then(|()| Root::new(path, true)).map_err(|cause| SourceError { path: path.clone(), cause })
        };
        Ok(Self { roots: roots.iter().map(open).collect::<Result<_, _>>()? })
    }

    pub fn with_current_dir(mut self) -> Self {
        self.roots.extend(Root::new(Path::new("."), false));
        self
    }

    /// Adds the src.zip of the JDK that was recorded, or else of `JAVA_HOME`, or else of the `java` on the path.
    pub fn with_jdk(mut self, profile: &Profile) -> Self {
        let home_of = |java: PathBuf| Some(java.canonicalize().ok()?.parent()?.parent()?.to_owned());
        let recorded = profile.runs.first().and_then(|run| run.command.first()).filter(|program| program.contains('/'));
        let search_path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&search_path).find_map(|dir| home_of(dir.join("java")));
        let homes = [
            profile.diagnostics.iter().find_map(Diagnostic::as_java_home).map(PathBuf::from),
            recorded.and_then(|program| home_of(program.into())),
            env::var_os("JAVA_HOME").map(PathBuf::from),
            on_path,
        ];
        // JDK 8 keeps it beside bin/, or beside jre/.
        let zips = homes
            .into_iter()
            .flatten()
            .flat_map(|home| ["lib/src.zip", "src.zip", "../src.zip"].map(|zip| home.join(zip)));
        self.roots.extend(zips.filter(|zip| zip.is_file()).find_map(|zip| Root::new(&zip, false).ok()));
        self
    }

    /// Generated code lies in the profile itself.
    pub(crate) fn find_for(&self, profile: &Profile, file: &str) -> Option<Found> {
        profile.listing(file).map(|text| Found { path: file.into(), text: text.into() }).or_else(|| self.find(file))
    }

    fn find(&self, file: &str) -> Option<Found> {
        self.roots.iter().find_map(|root| root.find(Path::new(file)))
    }
}

impl Root {
    fn new(path: &Path, relocates: bool) -> io::Result<Self> {
        Ok(Self {
            path: path.canonicalize()?,
            relocates,
            by_file_name: OnceLock::new(),
            last_archive: Mutex::default(),
        })
    }

    fn find(&self, named: &Path) -> Option<Found> {
        let file_name = named.file_name()?;
        if let Some(found) = self.read_file(named) {
            return Some(found);
        }
        if named.is_absolute() && !self.relocates {
            return None;
        }
        let tail: PathBuf = named.components().filter(|part| matches!(part, Component::Normal(_))).collect();
        let entries = self.by_file_name.get_or_init(|| self.index()).get(file_name)?.iter();
        let length = |entry: &&Entry| entry.path.components().count();
        let entry = match named.is_absolute() {
            true => entries.filter(|entry| tail.ends_with(&entry.path)).max_by_key(length)?,
            false => entries
                .filter(|entry| entry.path.ends_with(&tail))
                .min_by_key(|entry| (entry.archive.is_some(), length(entry)))?,
        };
        match &entry.archive {
            Some(archive) => {
                let mut last = self.last_archive.lock().unwrap_or_else(PoisonError::into_inner);
                if last.as_ref().is_none_or(|(path, _)| path != archive) {
                    *last = Some((Arc::clone(archive), open_archive(archive).ok()?));
                }
                let text = read_text(last.as_mut()?.1.by_name(entry.path.to_str()?).ok()?)?;
                Some(Found { path: format!("{}!/{}", archive.display(), entry.path.display()), text })
            }
            None => self.read_file(&entry.path),
        }
    }

    /// Links and `..` are resolved first, so neither leads out of the root.
    fn read_file(&self, path: &Path) -> Option<Found> {
        let path =
            self.path.join(path).canonicalize().ok().filter(|path| path.starts_with(&self.path) && path.is_file())?;
        Some(Found { text: read_text(File::open(&path).ok()?)?, path: path.display().to_string() })
    }

    fn index(&self) -> FxHashMap<OsString, Vec<Entry>> {
        let is_visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let walk = WalkDir::new(&self.path).sort_by_file_name().into_iter().filter_entry(is_visible).flatten();
        let files = walk.take(MAX_ENTRIES).filter(|entry| entry.file_type().is_file());
        let entries = files.flat_map(|file| -> Box<dyn Iterator<Item = Entry>> {
            let name = file.file_name().to_string_lossy();
            if file.depth() == 0 || name.ends_with("-sources.jar") || name == "src.zip" {
                return Box::new(archive_entries(file.path()).unwrap_or_default().into_iter());
            }
            let path = file.path().strip_prefix(&self.path).unwrap_or(file.path()).into();
            Box::new(iter::once(Entry { archive: None, path }))
        });
        let mut index = FxHashMap::<OsString, Vec<Entry>>::default();
        for entry in entries.take(MAX_ENTRIES) {
            index.entry(entry.path.file_name().unwrap_or_default().into()).or_default().push(entry);
        }
        index
    }
}

fn open_archive(path: &Path) -> io::Result<Archive> {
    Ok(ZipArchive::new(BufReader::new(File::open(path)?))?)
}

fn archive_entries(path: &Path) -> io::Result<Vec<Entry>> {
    let (archive, shared) = (open_archive(path)?, Arc::<Path>::from(path));
    Ok(archive
        .file_names()
        .flatten()
        .map(|name| Entry { archive: Some(Arc::clone(&shared)), path: name.as_ref().into() })
        .collect())
}

fn read_text(input: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    input.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= MAX_FILE_BYTES && !bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    fn tree(files: &[&str]) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        for file in files {
            fs::create_dir_all(dir.path().join(file).parent().unwrap()).unwrap();
            fs::write(dir.path().join(file), file).unwrap();
        }
        dir
    }

    #[test]
    fn java_files_are_found_below_the_root_and_native_ones_after_a_move() {
        let dir = tree(&["app/src/main/java/a/B.java", "other/B.java", "src/x.c", "x.c"]);
        let sources = Sources::new(&[dir.path().into()]).unwrap();
        let text = |file| sources.find(file).map(|found| found.text);
        assert_eq!(text("a/B.java").unwrap(), "app/src/main/java/a/B.java");
        assert_eq!(text("/build/project/src/x.c").unwrap(), "src/x.c");
        assert_eq!([text("c/B.java"), text("")], [None, None]);
    }

    #[test]
    fn nothing_outside_the_roots_is_read() {
        let dir = tree(&["root/inside.c", "outside.c"]);
        let (root, outside) = (dir.path().join("root"), dir.path().join("outside.c"));
        std::os::unix::fs::symlink(&outside, root.join("link.c")).unwrap();
        std::os::unix::fs::symlink(dir.path(), root.join("up")).unwrap();
        let sources = Sources::new(&[root]).unwrap();
        assert!(sources.find("inside.c").is_some());
        for file in ["../outside.c", "link.c", "up/outside.c", "outside.c", outside.to_str().unwrap()] {
            assert!(sources.find(file).is_none(), "{file}");
        }
    }

    #[test]
    fn source_jars_are_read_when_named_and_when_they_lie_in_a_root() {
        let dir = tree(&["not-a.jar"]);
        let jar = dir.path().join("lib-sources.jar");
        let mut writer = zip::ZipWriter::new(File::create(&jar).unwrap());
        writer.start_file("module/a/B.java", zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(b"class B {}").unwrap();
        writer.finish().unwrap();
        for root in [jar, dir.path().into()] {
            assert_eq!(Sources::new(&[root]).unwrap().find("a/B.java").unwrap().text, "class B {}");
        }
        assert!(Sources::new(&[dir.path().join("not-a.jar")]).is_err());
    }
}

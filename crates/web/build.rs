//! Lists the page's modules, so that the binary embeds a new one without being told.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn modules(dir: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            modules(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "js") {
            found.push(path);
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=page");
    let (page, mut paths) = (env::current_dir()?.join("page"), Vec::new());
    modules(&page, &mut paths)?;
    paths.sort();
    let mut list = String::new();
    for path in &paths {
        list += &format!("({:?}, include_str!({path:?})),", path.strip_prefix(&page)?);
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("modules.rs"), format!("&[{list}]"))?)
}

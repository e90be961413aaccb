//! The name of the module that code belongs to.

use std::path::Path;

use ascribe_native::Files;

/// What a script is called while it runs, and in the children of `multiprocessing`.
const SCRIPTS: [&str; 2] = ["__main__", "__mp_main__"];

fn is_search_root(directory: &str) -> bool {
    let is_standard_library = directory.strip_prefix("python3.").is_some_and(|it| it.starts_with(char::is_numeric));
    is_standard_library || ["site-packages", "dist-packages"].contains(&directory) || directory.ends_with(".zip")
}

fn stem(file: &str) -> &str {
    Path::new(file).file_stem().and_then(|stem| stem.to_str()).unwrap_or(file)
}

/// By where the file lies, as an import would have found it.
fn name_by_path(file: &str, files: Option<&dyn Files>) -> String {
    let directories: Vec<&str> = file.split('/').rev().skip(1).collect();
    let is_package = |it: &&Path| files.is_some_and(|files| files.open(&it.join("__init__.py")).is_some());
    let packages = || Path::new(file).ancestors().skip(1).take_while(is_package).count().min(directories.len());
    let depth = directories.iter().position(|it| is_search_root(it)).unwrap_or_else(packages);
    let own = Some(stem(file)).filter(|&stem| stem != "__init__" || depth == 0);
    Vec::from_iter(directories[..depth].iter().rev().copied().chain(own)).join(".")
}

/// `declared` is the `__name__` in the code's globals. Those were read late, so it must fit the file.
pub fn module_name(file: &str, declared: Option<&str>, files: Option<&dyn Files>) -> String {
    if let Some(frozen) = file.strip_prefix("<frozen ").and_then(|rest| rest.strip_suffix('>')) {
        return frozen.into();
    }
    if file.starts_with('<') {
        return declared.unwrap_or(file).into();
    }
    let last_part = stem(file.strip_suffix("/__init__.py").unwrap_or(file));
    match declared {
        Some(name) if SCRIPTS.contains(&name) => stem(file).into(),
        Some(name) if name.rsplit('.').next() == Some(last_part) => name.into(),
        _ => name_by_path(file, files),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_has_the_name_that_it_is_imported_by() {
        let cases = [
            ("/srv/shop/job.py", Some("__main__"), "job"),
            ("/srv/shop/cart.py", Some("shop.cart"), "shop.cart"),
            ("/srv/shop/__init__.py", Some("shop"), "shop"),
            ("/srv/shop/cart.py", Some("another"), "cart"),
            ("/usr/lib/python3.11/json/decoder.py", None, "json.decoder"),
            ("/env/lib/python3.14t/site-packages/numpy/__init__.py", None, "numpy"),
            ("/spark/pyspark.zip/pyspark/worker.py", None, "pyspark.worker"),
            ("<frozen importlib._bootstrap>", Some("_frozen_importlib"), "importlib._bootstrap"),
            ("<string>", Some("shop.cart"), "shop.cart"),
        ];
        for (file, declared, expected) in cases {
            assert_eq!(module_name(file, declared, None), expected);
        }
    }
}

//! The page's files, embedded.

/// The path under page/ and the text of each module.
pub(crate) const MODULES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));
pub(crate) const STYLE: &str = include_str!("../page/style.css");

/// The document around `head`, which brings the style and the scripts.
pub(crate) fn document(head: &str) -> String {
    include_str!("../page/index.html").replace("<!-- style and scripts -->", head)
}

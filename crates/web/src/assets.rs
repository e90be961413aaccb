//! The page's files, embedded.

/// The path under page/ and the text of each module.
pub(crate) const MODULES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));
/// Of two rules that are equally specific the later wins, so the general sheets come first.
pub(crate) const STYLE: &str = concat!(
    include_str!("../page/style/colours.css"),
    include_str!("../page/style/elements.css"),
    include_str!("../page/style/pieces.css"),
    include_str!("../page/style/frame.css"),
    include_str!("../page/style/tables.css"),
    include_str!("../page/style/charts.css"),
    include_str!("../page/style/overview.css"),
    include_str!("../page/style/flame.css"),
    include_str!("../page/style/picker.css"),
    include_str!("../page/style/variables.css"),
    include_str!("../page/style/device.css"),
    include_str!("../page/style/plan.css"),
);

/// The document around `head`, which brings the style and the scripts.
pub(crate) fn document(head: &str) -> String {
    include_str!("../page/index.html").replace("<!-- style and scripts -->", head)
}

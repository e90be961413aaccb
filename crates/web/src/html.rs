//! The viewer and a profile in one file, which works from `file://` with no network.

use std::io::{self, Write};

use ascribe_query::{Profile, Query, QueryError};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use regex::{Captures, Regex};
use serde_json::{Map, json};

use crate::snapshot::Snapshot;
use crate::{Base, Sources, assets};

const POLICY: &str = "default-src 'none'; script-src data: 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// Holds the events that pass `query`'s filters, of every metric, and opens on its metric and axes.
pub fn page(
    profile: &Profile,
    title: &str,
    query: &Query,
    sources: &Sources,
    base: Option<&Base>,
) -> Result<String, QueryError> {
    let snapshot = Snapshot::new(profile, title, query, sources, base)?;
    // In base64, nothing from the profile can be taken for markup.
    let data = STANDARD.encode(compress(&snapshot).expect("writing to memory succeeds"));
    Ok(assets::document(&format!(
        r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<style>{}</style>
<script type="importmap">{}</script>
<script type="module">import "ascribe/offline/main.js";</script>
<script type="application/gzip" id="snapshot">{data}</script>"#,
        assets::STYLE,
        import_map()
    )))
}

fn compress(snapshot: &Snapshot) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&serde_json::to_vec(snapshot)?)?;
    encoder.finish()
}

/// A module at a `data:` URL has no directory, so its relative imports become names in the map.
fn import_map() -> serde_json::Value {
    let import = Regex::new(r#"from "(\.\.?)/([^"]+)""#).expect("the pattern is valid");
    let entries = assets::MODULES.iter().map(|&(path, text)| {
        let text = import.replace_all(text, |found: &Captures| {
            let parts: Vec<_> = path.split('/').collect();
            let dir = &parts[..parts.len() - found[1].len()];
            format!(r#"from "ascribe/{}""#, [dir, &[&found[2]]].concat().join("/"))
        });
        (format!("ascribe/{path}"), format!("data:text/javascript;base64,{}", STANDARD.encode(text.as_bytes())).into())
    });
    json!({ "imports": entries.collect::<Map<_, _>>() })
}

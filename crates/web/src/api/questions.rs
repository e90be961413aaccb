//! What the page may ask, which page/types.js mirrors.

use ascribe_query::QueryText;
use serde::Deserialize;

use super::costs::{CostsQuestion, OutlineQuestion};
use crate::about::Range;

#[derive(Deserialize)]
pub(crate) struct Request {
    #[serde(default)]
    pub(super) query: QueryText,
    #[serde(flatten)]
    pub(super) question: Question,
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
pub(super) enum Question {
    About,
    Sums,
    Metrics,
    Findings,
    Split,
    Activity(Chart),
    Tracks {
        #[serde(flatten)]
        chart: Chart,
        limit: usize,
    },
    Spans,
    Device,
    Commands {
        range: Range,
        limit: usize,
    },
    #[serde(rename = "spanLanes")]
    SpanLanes(Chart),
    Positions(Chart),
    Outline(OutlineQuestion),
    Costs(CostsQuestion),
    Diff {
        normalise: bool,
    },
    Plan {
        name: String,
    },
    Operators {
        #[serde(flatten)]
        chart: Chart,
        name: String,
    },
    Lines {
        file: String,
    },
    Source {
        frame: String,
        /// Chooses among the functions of that name.
        file: Option<String>,
    },
}

#[derive(Deserialize)]
pub(super) struct Chart {
    pub range: Range,
    pub buckets: usize,
}

//! The one query type of the terminal, the URL and the export.

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::moment::Moment;
use crate::spans::SpanFilter;
use crate::{Axis, QueryError, Window};

/// A query as its user wrote it. The fields are the options of the same names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueryText {
    pub metric: Option<String>,
    pub by: Vec<String>,
    pub focus: Option<String>,
    pub ignore: Option<String>,
    pub thread: Option<String>,
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub span: Option<String>,
    #[serde(rename = "slower-than")]
    pub slower_than: Option<String>,
    pub idle: bool,
    pub java: bool,
}

impl QueryText {
    /// The options that ask this query on the command line, unquoted.
    pub fn options(&self) -> Vec<String> {
        let by = Some(self.by.join(",")).filter(|by| !by.is_empty());
        let single = [
            ("--metric", &self.metric),
            ("--by", &by),
            ("--focus", &self.focus),
            ("--ignore", &self.ignore),
            ("--thread", &self.thread),
            ("--from", &self.from),
            ("--to", &self.to),
            ("--span", &self.span),
            ("--slower-than", &self.slower_than),
        ];
        let given = single.into_iter().filter_map(|(option, value)| Some((option, value.as_ref()?)));
        let pairs = given.chain(self.conditions.iter().map(|condition| ("--where", condition)));
        let words = pairs.flat_map(|(option, value)| [option.to_owned(), value.clone()]);
        let switches = [("--idle", self.idle), ("--java", self.java)];
        words.chain(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(option, _)| option.to_owned())).collect()
    }
}

/// An event passes if some name on its `axis` matches, or with `keep` off, if none does.
#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub axis: Axis,
    pub pattern: Regex,
    pub keep: bool,
}

/// A query that has been checked as far as it can be without a profile.
#[derive(Clone, Debug)]
pub struct Query {
    pub text: QueryText,
    /// Never empty.
    pub by: Vec<Axis>,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) spans: Option<SpanFilter>,
    from: Option<Moment>,
    to: Option<Moment>,
}

/// Compiles the regular expression that was given for `option`.
pub fn pattern(option: &str, text: &str) -> Result<Regex, QueryError> {
    Regex::new(text).map_err(|cause| QueryError::Pattern { option: option.into(), cause })
}

impl Default for Query {
    fn default() -> Self {
        Self {
            text: QueryText::default(),
            by: vec![Axis::Code],
            conditions: Vec::new(),
            spans: None,
            from: None,
            to: None,
        }
    }
}

impl Query {
    pub fn parse(text: QueryText) -> Result<Self, QueryError> {
        let mut by = Vec::new();
        for name in &text.by {
            let axis = name.trim().parse()?;
            if by.contains(&axis) {
                return Err(QueryError::RepeatedAxis(name.clone()));
            }
            by.push(axis);
        }
        if by.is_empty() {
            by.push(Axis::Code);
        }
        let shorthands = [
            ("--focus", &text.focus, Axis::Code, true),
            ("--ignore", &text.ignore, Axis::Code, false),
            ("--thread", &text.thread, Axis::Thread, true),
        ];
        let mut conditions = Vec::new();
        for (option, value, axis, keep) in shorthands {
            if let Some(value) = value {
                conditions.push(Condition { axis, pattern: pattern(option, value)?, keep });
            }
        }
        for condition in &text.conditions {
            let (axis, value) = condition.split_once('=').ok_or_else(|| QueryError::Condition(condition.clone()))?;
            conditions.push(Condition { axis: axis.parse()?, pattern: pattern("--where", value)?, keep: true });
        }
        let moment = |value: &Option<String>| value.as_deref().map(str::parse).transpose();
        Ok(Self {
            by,
            conditions,
            spans: SpanFilter::parse(&text)?,
            from: moment(&text.from)?,
            to: moment(&text.to)?,
            text,
        })
    }

    /// The same filters on another metric.
    pub fn with_metric(&self, metric: &str) -> Self {
        Self { text: QueryText { metric: Some(metric.into()), ..self.text.clone() }, ..self.clone() }
    }

    /// Whether its window depends on when the recording ended.
    pub fn needs_end(&self) -> bool {
        self.from.iter().chain(&self.to).any(Moment::needs_end)
    }

    /// `recording` begins at the time that offsets count from.
    pub fn window(&self, recording: Window) -> Result<Window, QueryError> {
        let edge = |moment: &Option<Moment>, open| moment.as_ref().map_or(Ok(open), |it| it.resolve(recording));
        let window = Window { from: edge(&self.from, Window::ALL.from)?, to: edge(&self.to, Window::ALL.to)? };
        if window.from < window.to { Ok(window) } else { Err(QueryError::EmptyRange) }
    }

    /// Whether it needs each event's own time, and not only sums inside and outside its window.
    pub fn needs_events(&self) -> bool {
        self.spans.is_some()
    }

    /// Whether its filters can be put to this metric.
    pub fn suits(&self, metric: &str) -> bool {
        self.spans.is_none() || SpanFilter::can_narrow(metric)
    }

    /// A thread is never idle inside a span, whatever it waits for.
    pub(crate) fn folds_idle(&self) -> bool {
        !self.text.idle && self.spans.is_none() && self.conditions.iter().all(|condition| condition.axis != Axis::State)
    }
}

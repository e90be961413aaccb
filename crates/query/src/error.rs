//! A profile that contradicts itself, and a query that cannot be asked.

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the profile is damaged ({0} that it does not define): copy it again, or record a new one")]
    Dangling(&'static str),
    #[error("the profile is damaged (its {0} values add up to more than 64 bits hold): record a new one")]
    Overflow(String),
    #[error("the metric {0} has two different units: open these profiles one at a time")]
    MixedUnits(String),
}

/// A mistake in the call.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("bad regular expression for {option}: {cause}")]
    Pattern { option: String, cause: regex::Error },
    #[error("unknown axis {0:?}: choose from {choices}", choices = crate::Axis::choices())]
    Axis(String),
    #[error("the axis {0} is given twice: name each axis once")]
    RepeatedAxis(String),
    #[error("this profile has no metric {name:?}: {}", offer(present))]
    Metric { name: String, present: Vec<String> },
    #[error("the base, {title}, has no metric {name:?}: compare one of {}", present.join(", "))]
    BaseMetric { title: String, name: String, present: Vec<String> },
    #[error("the metric {0} has another unit here than in the first run: compare another --metric")]
    Units(String),
    #[error("{0:?} is no condition: write AXIS=REGEX, such as state=blocked")]
    Condition(String),
    #[error(
        "{0:?} is no time: write an offset (2m30s), a time before the end (-2m), a time of day (17:44:48), or a date \
         and time (2025-03-01T12:00:00Z)"
    )]
    Time(String),
    #[error("this profile has the time {time} more than once: add the date, as in {example}")]
    RepeatedTime { time: String, example: String },
    #[error("the time range is empty: --from must be earlier than --to")]
    EmptyRange,
    #[error("this profile has no times: leave out --from and --to")]
    Untimed,
    #[error("{0:?} is no threshold: write a duration such as 200ms, or a percentile such as p99")]
    Threshold(String),
    #[error("this profile has no spans: record with --span Class.method, or leave out --span and --slower-than")]
    NoSpans,
    #[error("this profile has no span {name:?}: choose from {}", present.join(", "))]
    Span { name: String, present: Vec<String> },
    #[error("a span cannot narrow {0}, which is summed over time: use --focus, or another --metric")]
    NotInSpans(String),
}

fn offer(metrics: &[String]) -> String {
    match metrics {
        [] => "it is empty".into(),
        _ => format!("choose from {}, or record again with -e", metrics.join(", ")),
    }
}

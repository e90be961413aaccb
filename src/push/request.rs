//! One export request, and what OTLP says to do about its answer.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use ascribe_formats::export::{Export, otlp};
use ascribe_model::RunInfo;
use ascribe_query::Query;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::destination::Destination;
use crate::disclosure::Disclosure;
use crate::input::Input;

const RETRYABLE: [u16; 4] = [429, 502, 503, 504];
const LONGEST_ANSWER: u64 = 64 << 10;

pub enum Answer {
    Accepted,
    /// With the cause. Sending it again would be of no use, or would count a part twice.
    Refused(String),
    /// With the cause, and how long the receiver wants to be left alone.
    Unavailable(String, Option<Duration>),
}

fn service_name(run: &RunInfo) -> String {
    let code = run.command.last().and_then(|word| word.rsplit('/').next()).map(|name| name.trim_end_matches(".jar"));
    let unit = run.labels.get("unit").map(|unit| unit.trim_end_matches(".service"));
    run.labels.get("service").map(String::as_str).or(unit).or(code).unwrap_or("unknown_service").into()
}

/// One profile for each metric that has any cost. Nothing if none has.
pub fn body(chunk: &Path, destination: &Destination) -> anyhow::Result<Vec<u8>> {
    let query = Query::default();
    let profile = Input::find(vec![chunk.into()])?.disclosing(Disclosure::ShortCommand).load_for(&query)?;
    let mut selections = Vec::new();
    for metric in profile.metrics() {
        selections.push(profile.select(&query.with_metric(metric))?);
    }
    selections.retain(|selection| selection.sums().kept != 0);
    let exports: Vec<_> = selections.iter().map(|selection| Export { selection, by: &query.by, title: "" }).collect();
    let mut attributes =
        BTreeMap::from_iter(profile.runs.first().map(|run| ("service.name".into(), service_name(run))));
    attributes.extend(destination.attributes.clone());
    let message = otlp::encode(&exports, &attributes);
    if message.is_empty() || !destination.compresses {
        return Ok(message);
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&message)?;
    Ok(encoder.finish()?)
}

/// It is a number of seconds, or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        jiff::Timestamp::now().duration_until(date).try_into().ok()
    };
    text.trim().parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// A receiver may repeat what it was sent.
fn without_credentials(mut message: String, destination: &Destination) -> String {
    let values = destination.headers.values().filter_map(|value| value.to_str().ok());
    let in_query = destination.url.query().unwrap_or_default().split(['&', '=']);
    for secret in values.flat_map(str::split_whitespace).chain(in_query).filter(|secret| secret.len() > 3) {
        message = message.replace(secret, "***");
    }
    message.chars().take(200).collect()
}

pub fn send(body: &[u8], destination: &Destination) -> Answer {
    let mut request = destination.agent.post(&destination.url).content_type("application/x-protobuf");
    for (key, value) in &destination.headers {
        request = request.header(key, value);
    }
    if destination.compresses {
        request = request.header("content-encoding", "gzip");
    }
    let mut response = match request.send(body) {
        Ok(response) => response,
        Err(error) => return Answer::Unavailable(without_credentials(error.to_string(), destination), None),
    };
    let status = response.status();
    if RETRYABLE.contains(&status.as_u16()) {
        let pause = response.headers().get("retry-after").and_then(|value| retry_after(value.to_str().ok()?));
        return Answer::Unavailable(format!("it answered {status}"), pause);
    }
    if !status.is_success() {
        return Answer::Refused(format!("it answered {status}"));
    }
    let answer = response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec().unwrap_or_default();
    match otlp::partial_success(&answer) {
        Some((rejected @ 1.., message)) => Answer::Refused(format!(
            "it rejected {rejected} of the profiles: {}",
            without_credentials(message, destination)
        )),
        _ => Answer::Accepted,
    }
}

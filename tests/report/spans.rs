//! The table of spans, and `--span` with `--slower-than`.

use ascribe_model::{Attributes, Role, metric};
use serde_json::json;

use crate::fixture::{Fixture, MS};

/// 200 requests of 5 ms in `serve`, but two of 50 ms that also `reload` and sleep. A GC pause falls into one of those.
fn service() -> Fixture {
    let (mut fixture, mut start) = (Fixture::new(), 0);
    fixture.span(metric::PAUSE, "[gc pause]", &[], 2..3).span(metric::PAUSE, "[gc pause]", &[], 320..327);
    fixture.thread("busy", Role::Application).samples("other", 0..1200);
    fixture.thread("handler", Role::Application);
    for request in 0..200 {
        let end = start + if request % 100 == 50 { 50 } else { 5 };
        fixture.span(metric::SPAN, "handle", &[(Attributes::SPAN, "request")], start..end);
        fixture.span(metric::SPAN, "handle", &[(Attributes::SPAN, "parse")], start..start + 1);
        fixture.samples("run;serve", start..start + 5).samples("run;reload", start + 5..end - 20);
        fixture.samples("run;accept", end..end + 1);
        if end - start > 5 {
            fixture.span(metric::WALL, "run;nap", &[(Attributes::STATE, "idle")], end - 20..end + 1);
        }
        start = end + 1;
    }
    fixture.seal("profile");
    fixture
}

#[test]
fn spans_are_listed_with_their_percentiles() {
    let fixture = service();
    let expected = json!([
        { "name": "request", "count": 200, "total": 1090 * MS, "p50": 5 * MS, "p99": 5 * MS, "max": 50 * MS },
        { "name": "parse", "count": 200, "total": 200 * MS, "p50": MS, "p99": MS, "max": MS },
    ]);
    assert_eq!(fixture.json("")["spans"], expected);
    assert_eq!(fixture.json("--to 12ms")["spans"][0]["count"], 2);
    assert_eq!(fixture.json("--thread busy")["spans"], json!([]));
    let text = fixture.text("report");
    assert!(
        text.contains("200  5.00 ms  5.00 ms  50.0 ms  request") && text.contains("--span request --slower"),
        "{text}"
    );
}

#[test]
fn a_query_keeps_what_happened_inside_the_slow_spans() {
    let fixture = service();
    let collapsed = |query: &str| fixture.text(&format!("export --format collapsed {query}"));
    let slow = format!("run;reload {}\nrun;serve {}\n", 50 * MS, 10 * MS);
    for query in ["--span request --slower-than p99", "--span request --slower-than 5ms", "--slower-than 49ms"] {
        assert_eq!(collapsed(query), slow, "{query}");
    }
    assert_eq!(collapsed("--span parse"), format!("run;serve {}\n", 200 * MS));
    assert_eq!(
        collapsed("--span request --slower-than p100 --from 500ms --focus reload"),
        format!("run;reload {}\n", 25 * MS)
    );
    assert_eq!(collapsed("--span request --slower-than 1s"), "");
    // A wait counts as far as it is inside, and a pause on whichever thread it is recorded.
    assert_eq!(collapsed("--metric wall --slower-than 5ms"), format!("run;nap {}\n", 40 * MS));
    assert_eq!(collapsed("--metric pause --slower-than 5ms"), format!("[gc pause] {}\n", 7 * MS));
    assert_eq!(
        collapsed("--metric span --by span --slower-than 5ms"),
        format!("request {}\nparse {}\n", 100 * MS, 2 * MS)
    );
}

#[test]
fn mistakes_name_the_fix() {
    let (with, without) = (service(), Fixture::split());
    without.seal("profile");
    for (fixture, query, phrase) in [
        (&with, "--span Request", "choose from request, parse"),
        (&with, "--slower-than 200", "200ms"),
        (&with, "--slower-than p101", "p99"),
        (&without, "--span request", "record with --span"),
    ] {
        let (code, message) = fixture.failure(&format!("report {query}"));
        assert!(code == 2 && message.contains(phrase), "{message}");
    }
}

//! `--push` against a receiver that answers as it is told. `scripts/bench service` uses OpenTelemetry's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use crate::programs::{in_repository, succeed, text, tool, trap, words};
use crate::run::{Recorder, Running, turn};

/// Prints the service's name and the total of `cpu`, for each file.
const READER: &str = "
import gzip, sys
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest
for path in sys.argv[1:]:
    request = ExportProfilesServiceRequest.FromString(gzip.open(path).read())
    (resource,), names = request.resource_profiles, request.dictionary.string_table
    attributes = {it.key: it.value.string_value for it in resource.resource.attributes}
    cpu = [it for it in resource.scope_profiles[0].profiles if names[it.sample_type.type_strindex] == 'cpu']
    print(attributes['service.name'], attributes['build'], sum(sample.values[0] for it in cpu for sample in it.samples))
";

struct Request {
    time: Instant,
    head: String,
    body: Vec<u8>,
}

/// Gives these answers, each a status with any headers and a body, and then success.
fn receiver(answers: Vec<(&'static str, &'static [u8])>) -> (String, Receiver<Request>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (status, answer) in answers.into_iter().chain(std::iter::repeat(("200 OK", &b""[..]))) {
            let (mut stream, mut head) = (BufReader::new(listener.accept().unwrap().0), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let _ = sender.send(Request { time: Instant::now(), head, body });
            let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", answer.len());
            stream.get_mut().write_all(&[head.as_bytes(), answer].concat()).unwrap();
        }
    });
    (url, requests)
}

fn for_seconds(seconds: &str) -> Vec<String> {
    [words(&["sh", "-c", &format!("\"$@\"; sleep {seconds}; \"$@\""), "sh"]), trap("doze")].concat()
}

#[test]
fn every_chunk_arrives_once_after_the_pause_that_was_asked_for() {
    let (_turn, (url, requests)) = (turn(), receiver(vec![("503 Busy\r\nretry-after: 1", b"")]));
    let endpoint = format!("OTEL_EXPORTER_OTLP_ENDPOINT={url}");
    let variables = words(&["env", &endpoint, "OTEL_EXPORTER_OTLP_HEADERS=key=top%20SECRET", "OTEL_SERVICE_NAME=shop"]);
    Recorder::new("").under(&variables).run(&words(&["true"]));
    assert!(requests.try_recv().is_err());

    let recorded = Recorder::new("--rotate 1s --label build=7 --push").under(&variables).run(&for_seconds("1.5"));
    let requests: Vec<Request> = requests.try_iter().collect();
    assert!(
        requests[0].head.starts_with("POST /v1development/profiles ") && requests[0].head.contains("key: top SECRET")
    );
    assert!(requests[1].time - requests[0].time >= Duration::from_secs(1));
    let mut reader = Command::new(tool("venv/bin/python"));
    reader.args(["-c", READER]);
    for (index, request) in requests.iter().enumerate().skip(1) {
        let path = recorded.profile.path.with_file_name(index.to_string());
        std::fs::write(&path, &request.body).unwrap();
        reader.arg(path);
    }
    let totals = succeed(&mut reader);
    let sum: f64 = totals.lines().map(|line| line.strip_prefix("shop 7 ").unwrap().parse::<f64>().unwrap()).sum();
    assert_eq!(sum, recorded.profile.stacks("").total());
    assert!(!recorded.stderr.contains("SECRET") && !recorded.stderr.contains("reach"), "{}", recorded.stderr);
}

#[test]
fn refusals_are_counted_and_not_sent_again() {
    let partial = b"\x0a\x0e\x08\x01\x12\x0abad SECRET";
    let (_turn, (url, requests)) = (turn(), receiver(vec![("400 Bad Request", b""), ("200 OK", partial)]));
    let recorder = Recorder::new(&format!("--rotate 1s --push {url}/?key=SECRET"));
    let recorded =
        recorder.run(&[words(&["sh", "-c", "for _ in 1 2 3 4 5 6; do \"$@\"; done", "sh"]), trap("doze")].concat());
    let bodies: Vec<_> = requests.try_iter().map(|request| request.body).collect();
    assert!(bodies.len() > 2 && bodies.windows(2).all(|pair| pair[0] != pair[1]));
    for said in [recorded.stderr, recorded.profile.text()] {
        assert!(said.contains("400") && said.contains("rejected 1") && !said.contains("SECRET"), "{said}");
    }
}

#[test]
fn chunks_wait_within_keep_for_the_next_recorder() {
    let (_turn, (url, requests)) = (turn(), receiver(vec![("429 Slow down\r\nretry-after: 600", b"")]));
    let recorder = Recorder::new(&format!("-q --rotate 1s --keep 2 --push {url}"));
    let said = String::from_utf8(recorder.command(&for_seconds("3")).output().unwrap().stderr).unwrap();
    assert!(said.contains("--keep deleted it first") && said.contains("2 of the chunks have not reached"), "{said}");
    assert_eq!(requests.try_iter().count(), 1);
    assert!(recorder.command(&trap("doze")).output().unwrap().stderr.is_empty());
    assert!(requests.try_iter().count() >= 2);
}

#[test]
fn mutual_tls_reaches_only_a_collector_that_is_trusted() {
    const SELF_SIGNED: &str = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=collector \
                               -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|name| text(directory.path().join(name)));
    succeed(Command::new("openssl").args(SELF_SIGNED.split_whitespace()).args(["-out", &certificate, "-keyout", &key]));
    let script = in_repository("tests/programs/tls_receiver.py");
    let mut collector = Running::start(Command::new("python3").args([&script, &certificate, &key]));
    let port = collector.line();

    let [roots, own_certificate, own_key] =
        [("CERTIFICATE", &certificate), ("CLIENT_CERTIFICATE", &certificate), ("CLIENT_KEY", &key)]
            .map(|(name, path)| format!("OTEL_EXPORTER_OTLP_{name}={path}"));
    let push = |path: &str, variables: &[&str]| {
        let recorder = Recorder::new(&format!("-q --rotate 1m --push https://127.0.0.1:{port}/{path}"));
        recorder.under(&words(&[&["env"], variables].concat())).run(&trap("doze")).stderr
    };
    assert!(push("untrusted", &[&own_certificate, &own_key]).contains("certificate"));
    assert_eq!(push("trusted", &[&roots, &own_certificate, &own_key]), "");
    assert_eq!(collector.finish().0, "/trusted/v1development/profiles\n");
}

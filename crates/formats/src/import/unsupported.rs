//! Files that people bring and ascribe does not read, so that it can say what they are.

use super::Head;
use super::protobuf::{Value, fields};

const UNPACK: &str = "unpack it first; ascribe unpacks only gzip";
const MAGIC_NUMBERS: [(&[u8], &str, &str); 9] = [
    (b"PK\x03\x04", "a zip archive", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"BZh91AY", "compressed with bzip2", UNPACK),
    (b"\x04\x22\x4d\x18", "compressed with lz4", UNPACK),
    (b"PAR1", "a Parquet table", "give the directory that holds it and profile.json"),
    (b"JAVA PROFILE ", "a heap dump", "open it in a heap analyser"),
    (b"2ELIFREP", "a big-endian perf.data", "give the output of `perf script`"),
    (b"PERFFILE", "a perf.data of the first version", "give the output of `perf script`"),
];
const JSON_KEYS: [(&str, &str, &str); 3] = [
    ("\"preprocessedProfileVersion\"", "a Firefox Profiler file", "open it at profiler.firefox.com"),
    ("\"callFrame\"", "a V8 heap profile", "open it in speedscope, and give what that exports"),
    ("\"sealed\"", "a profile's manifest", "give the directory that holds it"),
];

/// What the file is, and what to do instead.
pub(super) fn identify(head: &Head) -> Option<(&'static str, &'static str)> {
    let by_magic = MAGIC_NUMBERS.iter().find(|(magic, ..)| head.bytes.starts_with(magic)).map(|it| (it.1, it.2));
    let by_key = || JSON_KEYS.iter().find(|(key, ..)| head.json().is_some_and(|json| json.contains(key)));
    let is_nested =
        |message| matches!(fields(message).next(), Some(Ok(_))) && fields(message).all(|field| field.is_ok());
    let is_envelope = matches!(fields(&head.bytes).next(), Some(Ok((1, Value::Bytes(first)))) if is_nested(first));
    let envelope = ("a Perfetto trace or OTLP message", "convert it to a Chrome trace or to pprof");
    by_magic.or_else(|| by_key().map(|it| (it.1, it.2))).or(is_envelope.then_some(envelope))
}

//! Class names as Java writes them, without the parts that differ from run to run.

/// Classes whose names end in a serial number.
const NUMBERED: [&str; 5] = [
    "$$Lambda$",
    "$Proxy",
    "GeneratedMethodAccessor",
    "GeneratedConstructorAccessor",
    "GeneratedSerializationConstructorAccessor",
];

/// The class file's form of UTF-8, which writes a supplementary character as two surrogates. None for bytes that are
/// no such text, or that hold a zero.
pub(crate) fn from_modified_utf8(bytes: &[u8]) -> Option<String> {
    if let Ok(text) = str::from_utf8(bytes) {
        return (!text.contains('\0')).then(|| text.into());
    }
    let (mut units, mut bytes) = (Vec::new(), bytes.iter().map(|&byte| u16::from(byte)));
    while let Some(first) = bytes.next() {
        let mut more = || bytes.next().filter(|byte| byte & 0xc0 == 0x80).map(|byte| byte & 0x3f);
        units.push(match first {
            0x01..=0x7f => first,
            0xc0..=0xdf => (first & 0x1f) << 6 | more()?,
            0xe0..=0xef => (first & 0x0f) << 12 | more()? << 6 | more()?,
            _ => return None,
        });
    }
    Some(String::from_utf16_lossy(&units))
}

fn without_run_specifics(name: &str) -> &str {
    // A hidden class's name ends in its address.
    let is_address = |(_, suffix): &(&str, &str)| {
        let digits = suffix.strip_prefix("0x").unwrap_or(suffix);
        suffix.starts_with(|first: char| first.is_ascii_digit())
            && digits.chars().all(|digit| digit.is_ascii_hexdigit())
    };
    let name = name.rsplit_once(['+', '/', '.']).filter(is_address).map_or(name, |(name, _)| name);
    let stem = name.trim_end_matches(|last: char| last.is_ascii_digit());
    if NUMBERED.iter().any(|numbered| stem.ends_with(numbered)) { stem.trim_end_matches('$') } else { name }
}

/// From the JVM's form, such as `java/lang/String` or `[[I`, or from Java's own.
pub fn class_name(name: &str) -> String {
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        "F" => "float",
        "D" => "double",
        _ => element.strip_prefix('L').unwrap_or(element).trim_end_matches(';'),
    };
    without_run_specifics(element).replace('/', ".") + &"[]".repeat(dimensions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_classes_match_across_runs() {
        for (raw, shown) in [
            ("a/B$$Lambda$14+0x00007f0c4c000a08", "a.B$$Lambda"),
            ("a/B$$Lambda/0x000000007a040210", "a.B$$Lambda"),
            ("a.B$$Lambda$3/1418481495", "a.B$$Lambda"),
            ("java/lang/invoke/LambdaForm$MH+0x800000012", "java.lang.invoke.LambdaForm$MH"),
            ("jdk/internal/reflect/GeneratedMethodAccessor12", "jdk.internal.reflect.GeneratedMethodAccessor"),
            ("a/Outer$1", "a.Outer$1"),
            ("a/Base64", "a.Base64"),
            ("a/Face", "a.Face"),
            ("[[I", "int[][]"),
            ("[Ljava/lang/Long;", "java.lang.Long[]"),
            ("I", "I"),
        ] {
            assert_eq!(class_name(raw), shown);
        }
    }

    #[test]
    fn surrogate_pairs_become_one_character() {
        assert_eq!(from_modified_utf8(b"a\xed\xa0\xbd\xed\xb8\x80").as_deref(), Some("a\u{1f600}"));
        assert_eq!(from_modified_utf8(b"a\xff"), None);
    }
}

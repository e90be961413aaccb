//! The patterns with which a user picks methods by name. `*` stands for any text.

/// Whether `pattern` matches a start of `name` that leaves a rest which `is_end` accepts.
fn matches_start(pattern: &str, name: &str, is_end: impl Fn(&str) -> bool) -> bool {
    let Some((start, last)) = pattern.rsplit_once('*') else { return name.strip_prefix(pattern).is_some_and(is_end) };
    let mut parts = start.split('*');
    let rest = parts.next().and_then(|first| name.strip_prefix(first));
    let rest = parts.fold(rest, |rest, part| Some(rest?.split_once(part)?.1));
    rest.is_some_and(|rest| (0..=rest.len()).filter_map(|start| rest.get(start..)?.strip_prefix(last)).any(&is_end))
}

/// Whether `pattern` is the whole of a qualified name, or of what follows one of its dots.
pub fn names(pattern: &str, name: &str) -> bool {
    let mut tails = [0].into_iter().chain(name.match_indices('.').map(|(dot, _)| dot + 1));
    tails.any(|start| matches_start(pattern, &name[start..], str::is_empty))
}

/// Which methods and functions are counted. A pattern covers a name, and all that lies inside what it names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Without any, everything is included.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    pub fn admits(&self, name: &str) -> bool {
        let covers = |pattern: &String| {
            let is_end = |rest: &str| rest.is_empty() || rest.starts_with(['.', '$', ':', '<', '(']);
            matches_start(pattern, name, |rest| pattern.ends_with(['.', ':']) || is_end(rest))
        };
        (self.include.is_empty() || self.include.iter().any(covers)) && !self.exclude.iter().any(covers)
    }
}

/// Writes patterns without any of the characters that separate an agent's options.
pub(crate) fn to_text(patterns: &[String]) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"._$*".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02x}"),
    };
    patterns.iter().map(|pattern| pattern.bytes().map(escape).collect::<String>() + "+").collect()
}

pub(crate) fn parse(text: &str) -> Option<Vec<String>> {
    let unescape = |pattern: &str| {
        let mut parts = pattern.split('%');
        let mut bytes = parts.next()?.as_bytes().to_vec();
        for part in parts {
            let (digits, rest) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(digits, 16).ok()?);
            bytes.extend(rest.bytes());
        }
        String::from_utf8(bytes).ok()
    };
    text.split_terminator('+').map(unescape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_covers_whole_parts_of_names() {
        let filter = Filter {
            include: ["com.acme", "*Test", "geo::"].map(String::from).into(),
            exclude: ["com.acme.*.get*", "com.acme.Log"].map(String::from).into(),
        };
        for name in ["com.acme.Shop.buy", "com.acme.Logic.run", "org.ShopTest$1.run", "geo::area"] {
            assert!(filter.admits(name), "{name}");
        }
        for name in ["com.acmeish.A.b", "com.acme.Shop.getPrice", "com.acme.Log$Line.add", "org.Tests.run", "geo"] {
            assert!(!filter.admits(name), "{name}");
        }
    }

    #[test]
    fn a_name_may_leave_out_its_package() {
        for pattern in ["com.acme.Shop.buy", "Shop.buy", "Shop.*", "*p.b*y"] {
            assert!(names(pattern, "com.acme.Shop.buy"), "{pattern}");
        }
        for pattern in ["hop.buy", "Shop.bu", "com.acme.Shop", "Shop.buy.*"] {
            assert!(!names(pattern, "com.acme.Shop.buy"), "{pattern}");
        }
    }
}

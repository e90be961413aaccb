//! Reads from OpenCL C what a kernel does with each of its arguments.

use rustc_hash::FxHashMap;

/// The later of two counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Reads,
    Unknown,
    Writes,
}

const READ_ONLY: [&str; 5] = ["const", "constant", "__constant", "read_only", "__read_only"];

/// Names and numbers whole, and any other character alone. Comments are left out.
fn tokens(mut source: &str) -> Vec<&str> {
    let is_word = |next: char| next.is_alphanumeric() || next == '_';
    let mut tokens = Vec::new();
    while let Some(first) = source.chars().next() {
        let after = |end: &str| source[2..].find(end).map_or(source.len(), |at| 2 + at + end.len());
        let (length, is_token) = match first {
            '/' if source.starts_with("//") => (after("\n"), false),
            '/' if source.starts_with("/*") => (after("*/"), false),
            _ if is_word(first) => (source.find(|next| !is_word(next)).unwrap_or(source.len()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        if is_token {
            tokens.push(&source[..length]);
        }
        source = &source[length..];
    }
    tokens
}

/// Splits tokens that start with a bracket into what it encloses and what follows.
fn group<'t, 's>(tokens: &'t [&'s str]) -> Option<(&'t [&'s str], &'t [&'s str])> {
    let mut depth = 0;
    let close = tokens.iter().position(|token| {
        depth += i32::from(["(", "[", "{"].contains(token)) - i32::from([")", "]", "}"].contains(token));
        depth <= 0
    })?;
    Some((tokens.get(1..close)?, &tokens[close + 1..]))
}

/// Each kernel's parameters, in order. A kernel that is defined twice, under different conditions, has none.
pub(crate) fn of_kernels(source: &str) -> FxHashMap<String, Vec<Access>> {
    let (tokens, mut kernels) = (tokens(source), FxHashMap::default());
    // They can hide an assignment.
    let has_macros = tokens.windows(4).any(|it| matches!(it, ["#", "include", ..] | ["#", "define", _, "("]));
    let mut rest = &tokens[..];
    while let Some(start) = rest.iter().position(|&token| token == "kernel" || token == "__kernel") {
        rest = &rest[start + 1..];
        let Some((name, parameters, after)) = signature(rest) else { break };
        rest = after;
        let Some((body, after)) = rest.first().filter(|&&token| token == "{").and_then(|_| group(rest)) else {
            continue;
        };
        let access = |parameter| of_parameter(parameter, body, has_macros);
        let accesses = parameters.split(|&token| token == ",").map(access).collect();
        // Either may put a comma elsewhere than between two parameters.
        let is_plain = !parameters.contains(&"#") && !parameters.contains(&"(");
        kernels.entry(name.to_owned()).and_modify(Vec::clear).or_insert(if is_plain { accesses } else { Vec::new() });
        rest = after;
    }
    kernels
}

/// The name, the parameters, and what follows.
fn signature<'t, 's>(mut tokens: &'t [&'s str]) -> Option<(&'s str, &'t [&'s str], &'t [&'s str])> {
    loop {
        let open = tokens.iter().position(|&token| token == "(")?;
        let (inside, after) = group(&tokens[open..])?;
        match tokens[..open].last() {
            Some(&name) if name != "__attribute__" => return Some((name, inside, after)),
            _ => tokens = after,
        }
    }
}

fn of_parameter(parameter: &[&str], body: &[&str], has_macros: bool) -> Access {
    if parameter.iter().take_while(|&&token| token != "*").any(|token| READ_ONLY.contains(token)) {
        return Access::Reads;
    }
    let Some(name) = parameter.last() else { return Access::Unknown };
    let uses = (0..body.len()).filter(|&at| body[at] == *name).map(|at| of_use(&body[..at], &body[at + 1..]));
    uses.fold(if has_macros { Access::Unknown } else { Access::Reads }, Access::max)
}

/// Only an element whose value is used is surely a read.
fn of_use(before: &[&str], after: &[&str]) -> Access {
    let element = after.first().filter(|&&token| token == "[").and_then(|_| group(after));
    let mut after = element.map_or(after, |(_, rest)| rest);
    while let [".", _, rest @ ..] | [")", rest @ ..] = after {
        after = rest;
    }
    let is_assigned = match after {
        ["=", "=", ..] => false,
        ["=", ..]
        | ["+" | "-" | "*" | "/" | "%" | "&" | "|" | "^", "=", ..]
        | ["<", "<", "=", ..]
        | [">", ">", "=", ..] => true,
        _ => matches!(after, ["+", "+", ..] | ["-", "-", ..]) || matches!(before, [.., "+", "+"] | [.., "-", "-"]),
    };
    let is_updated = matches!(before, [.., call, "("] | [.., call, "(", "&"] if call.starts_with("atom"));
    let is_pointed_to = before.iter().rev().find(|&&token| token != "(") == Some(&"&");
    match element {
        _ if is_updated || is_assigned && (element.is_some() || before.last() == Some(&"*")) => Access::Writes,
        Some(_) if !is_pointed_to && !matches!(after, ["[", ..] | ["-", ">", ..]) => Access::Reads,
        _ => Access::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Reads, Unknown, Writes};
    use super::*;

    #[test]
    fn qualifiers_and_uses_decide() {
        let source = "
            kernel void declared(global int *a);
            __kernel __attribute__((reqd_work_group_size(1, 1, 1))) void uses(
                global const int *constant_data, global int *const read, global int *assigned, global int4 *part,
                global int *counted, global int *passed, global int *pointed, global int *first) {
                // read[0] = 1;
                if (read[read[0]] == 2) assigned[read[1]] <<= constant_data[0] /* read[0]++ */;
                (part[0]).x++;
                atomic_inc(&counted[0]);
                helper(passed, &(pointed[1]));
                *first = 3;
            }";
        let kernels = of_kernels(source);
        assert_eq!(kernels["uses"], [Reads, Reads, Writes, Writes, Writes, Unknown, Unknown, Writes]);
        assert_eq!(kernels.len(), 1);
    }

    #[test]
    fn the_preprocessor_leaves_doubt() {
        let with_macro = "#define SET(x) x = 1\nkernel void k(global int *a, constant int *b) { SET(a[0]); }";
        assert_eq!(of_kernels(with_macro)["k"], [Unknown, Reads]);
        assert_eq!(of_kernels(&with_macro.repeat(2))["k"], []);
        for end in 0..with_macro.len() {
            assert!(of_kernels(&with_macro[..end]).is_empty());
        }
    }
}

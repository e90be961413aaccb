//! Reads the names of variables off the source line that allocates them, in C, C++, Fortran or Rust.
//!
//! DWARF knows where a pointer lives just after the call at under a third of all sites, and the line nearly always.

/// How far above its call a statement may start.
const LONGEST_STATEMENT: usize = 8;
const NO_NAMES: [&str; 12] =
    ["if", "for", "while", "switch", "return", "new", "sizeof", "else", "do", "call", "match", "throw"];

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Statement {
    /// In the order of the text. Indexes are left empty, as in `rows[].cells`.
    pub names: Vec<String>,
    /// The block goes to the caller.
    pub returns: bool,
    /// What `new` or `sizeof` names.
    pub type_name: Option<String>,
    /// It works out the block's size itself.
    pub has_size: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token {
    Word(String),
    Sign(String),
}

use Token::{Sign, Word};

impl Token {
    fn is(&self, text: &str) -> bool {
        let (Word(own) | Sign(own)) = self;
        own == text
    }

    fn name(&self) -> Option<&str> {
        let Word(word) = self else { return None };
        (!NO_NAMES.contains(&&**word) && !word.starts_with(|first: char| first.is_ascii_digit())).then_some(word)
    }
}

fn tokens(line: &str, is_fortran: bool) -> Vec<Token> {
    const PAIRS: [&str; 13] = ["->", "::", "==", "!=", "<=", ">=", "+=", "-=", "*=", "/=", "|=", "&=", "=>"];
    let (mut rest, mut tokens) = (line.trim_start(), Vec::new());
    let after = |text: &'_ str, end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with(if is_fortran { "!" } else { "//" })) {
        let word = rest.find(|next: char| !next.is_alphanumeric() && next != '_').unwrap_or(rest.len());
        let len = match first {
            '"' => 1 + after(&rest[1..], "\""),
            '/' if rest.starts_with("/*") => after(rest, "*/"),
            _ if word > 0 => {
                tokens.push(Word(rest[..word].into()));
                word
            }
            _ => {
                let len = if PAIRS.iter().any(|pair| rest.starts_with(pair)) { 2 } else { first.len_utf8() };
                tokens.push(Sign(rest[..len].into()));
                len
            }
        };
        rest = rest[len..].trim_start();
    }
    tokens
}

/// The index of the bracket that opens what closes at `close`.
fn opening(tokens: &[Token], close: usize) -> Option<usize> {
    let mut depth = 0;
    (0..=close).rev().find(|&index| {
        depth += ["]", ")"].iter().filter(|it| tokens[index].is(it)).count() as i32;
        depth -= ["[", "("].iter().filter(|it| tokens[index].is(it)).count() as i32;
        depth == 0
    })
}

/// The variable, member or element that `tokens` end with.
fn place(mut tokens: &[Token], is_fortran: bool) -> Option<String> {
    let mut text = String::new();
    loop {
        let (last, rest) = tokens.split_last()?;
        if last.is("]") || last.is(")") && is_fortran {
            text.insert_str(0, "[]");
            tokens = &tokens[..opening(tokens, rest.len())?];
            continue;
        }
        text.insert_str(0, last.name()?);
        match rest {
            [before @ .., Sign(link)]
                if [".", "->", "%"].contains(&&**link) && before.last().is_some_and(|it| !it.is(")") || is_fortran) =>
            {
                text.insert_str(0, link);
                tokens = before;
            }
            _ => return Some(text.trim_start_matches("this->").into()),
        }
    }
}

/// A macro that stands for a member, as in `MatrixData(m) = ..`.
fn accessor(tokens: &[Token]) -> Option<String> {
    let open = opening(tokens, tokens.len().checked_sub(1)?).filter(|&open| tokens[open].is("("))?;
    Some(format!("{}()", tokens[..open].last()?.name()?))
}

/// The pieces between the commas and semicolons that no bracket encloses, up to a bracket that closes from outside.
fn pieces(tokens: &[Token]) -> Vec<&[Token]> {
    let (mut depth, mut start, mut pieces) = (0, 0, Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        depth += i32::from(token.is("(") || token.is("[")) - i32::from(token.is(")") || token.is("]"));
        if depth < 0 || depth == 0 && (token.is(",") || token.is(";")) {
            pieces.push(&tokens[start..index]);
            start = index + 1;
        }
        if depth < 0 {
            return pieces;
        }
    }
    pieces.push(&tokens[start..]);
    pieces
}

/// `allocate(a(n), b%c(m), stat=error)`
fn fortran_allocations(tokens: &[Token]) -> Option<Vec<String>> {
    let start = tokens.iter().position(|it| it.name().is_some_and(|name| name.eq_ignore_ascii_case("allocate")))?;
    let objects =
        pieces(tokens.get(start + 2..)?).into_iter().filter(|piece| !piece.get(1).is_some_and(|it| it.is("=")));
    Some(objects.filter_map(|piece| Some(place(piece, true)?.trim_end_matches("[]").into())).collect())
}

/// `p = malloc(..)`, and Rust's `let mut v: Vec<u8> = ..`.
fn assignments(tokens: &[Token], is_fortran: bool) -> Vec<String> {
    let target = |(index, _)| {
        let value = *pieces(&tokens[index + 1..]).first()?;
        let may_allocate = is_fortran || value.iter().any(|it| ["(", "{", "new", "!"].iter().any(|sign| it.is(sign)));
        let binding = tokens[..index].rsplit(|it| it.is(";")).next()?.rsplit(|it| it.is("{")).next()?;
        let declared =
            tokens[..index].iter().rposition(|it| it.is("let")).filter(|_| !binding.contains(&Sign("=".into())));
        let bound =
            declared.and_then(|at| tokens[at + 1..index].iter().filter_map(Token::name).find(|it| *it != "mut"));
        let assigned = || place(&tokens[..index], is_fortran).or_else(|| accessor(&tokens[..index]));
        bound.map(String::from).or_else(assigned).filter(|_| may_allocate)
    };
    tokens.iter().enumerate().filter(|(_, token)| token.is("=")).filter_map(target).collect()
}

/// `posix_memalign(&p, ..)`
fn output_argument(tokens: &[Token]) -> Option<String> {
    let allocates = |name: &str| ["alloc", "memalign"].iter().any(|word| name.to_lowercase().contains(word));
    let call = tokens.iter().position(|token| token.name().is_some_and(allocates))?;
    let arguments = pieces(tokens.get(call + 2..)?).into_iter();
    arguments.filter(|argument| argument.iter().any(|it| it.is("&"))).find_map(|argument| place(argument, false))
}

/// `v.resize(n)`
fn receiver(tokens: &[Token]) -> Option<String> {
    let is_call = |window: &[Token]| (window[0].is(".") || window[0].is("->")) && window[2].is("(");
    let mut calls = tokens.windows(3).enumerate().filter(|(_, window)| is_call(window));
    calls.find_map(|(index, _)| place(&tokens[..index], false))
}

/// `std::vector<int> a(n), b{m};`, a constructor's `: a(n)`, and Rust's `a: vec![..]` in a struct.
fn declarations(tokens: &[Token]) -> Vec<String> {
    let declared = |(position, piece): (usize, &[Token])| {
        let after_colon = piece.iter().rposition(|it| it.is(":")).map(|colon| &piece[colon + 1..]);
        if let [name, colon, ..] = piece
            && colon.is(":")
        {
            return name.name().map(String::from);
        }
        let own = after_colon.unwrap_or(piece);
        let open = own.iter().position(|it| it.is("(") || it.is("{"))?;
        let follows_type = open >= 2 && (own[open - 2].is(">") || own[open - 2].name().is_some());
        let is_listed = open == 1 && (position > 0 || after_colon.is_some());
        own.get(open.checked_sub(1)?)?.name().filter(|_| follows_type || is_listed).map(String::from)
    };
    pieces(tokens).into_iter().enumerate().filter_map(declared).collect()
}

/// `counts[key]++`, which may add a node to a map.
fn indexed(tokens: &[Token]) -> Option<String> {
    place(&tokens[..tokens.iter().position(|it| it.is("["))?], false)
}

fn type_name(tokens: &[Token]) -> Option<String> {
    let after = tokens
        .iter()
        .position(|it| it.is("new") || it.is("sizeof"))
        .filter(|&at| at == 0 || !tokens[at - 1].is("::"))?;
    let words = tokens[after + 1..]
        .iter()
        .skip_while(|it| it.is("("))
        .take_while(|it| matches!(it, Word(_)) || it.is("::") || it.is("*"));
    words.last()?.name().map(String::from)
}

impl Statement {
    /// `line` counts from one.
    pub fn at(text: &str, line: u32, is_fortran: bool) -> Self {
        let lines: Vec<&str> = text.lines().take(line as usize).collect();
        let mut lines = lines.iter().rev().take(LONGEST_STATEMENT).map(|line| tokens(line, is_fortran));
        let mut all = lines.next().unwrap_or_default();
        // A directive, or the head of a function.
        if all.first().is_some_and(|it| it.is("#"))
            || matches!(&all[..], [.., close, open] if close.is(")") && open.is("{"))
                && !all.iter().any(|it| it.is("=") || it.is(":"))
        {
            return Self::default();
        }
        let starts_a_member = all.get(1).is_some_and(|it| it.is(":"));
        for earlier in lines.filter(|_| !starts_a_member) {
            let goes_on = match earlier.last() {
                Some(last) if is_fortran => last.is("&"),
                Some(last) if last.is(")") => {
                    all.first().is_some_and(|first| first.is(".") || first.is(":"))
                        || earlier[0].is("(")
                        || earlier.iter().any(|it| it.is("="))
                            && !["if", "for", "while"].iter().any(|word| earlier[0].is(word))
                }
                Some(last) => ![";", "{", "}", "else", ":"].iter().any(|end| last.is(end)) && !earlier[0].is("#"),
                None => false,
            };
            if !goes_on {
                break;
            }
            all.splice(..0, earlier);
        }
        all.retain(|token| !is_fortran || !token.is("&"));

        let readers: [&dyn Fn() -> Vec<String>; 6] = [
            &|| fortran_allocations(&all).filter(|_| is_fortran).unwrap_or_default(),
            &|| output_argument(&all).into_iter().collect(),
            &|| assignments(&all, is_fortran),
            &|| if starts_a_member { declarations(&all) } else { receiver(&all).into_iter().collect() },
            &|| declarations(&all),
            &|| indexed(&all).into_iter().collect(),
        ];
        let returns = all.iter().any(|token| token.is("return")) && !all.iter().any(|token| token.is("="));
        let names = readers.iter().map(|read| read()).find(|names| !names.is_empty()).filter(|_| !returns);
        // Rust's last expression is its result.
        let is_result = names.is_none() && !is_fortran && !all.last().is_some_and(|last| last.is(";"));
        let has_size = all.iter().any(|token| token.is("sizeof") || token.is("new"));
        Self { names: names.unwrap_or_default(), returns: returns || is_result, type_name: type_name(&all), has_size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str, is_fortran: bool) -> String {
        Statement::at(text, text.lines().count() as u32, is_fortran).names.join(" ")
    }

    #[test]
    fn names_are_found_in_each_language() {
        for (text, expected) in [
            ("struct node *nodes = malloc(N * sizeof *nodes); // a = f()", "nodes"),
            ("for (int i = 0; i < n; i++) m->rows[i + 1] = (double *)calloc(n, 8);", "m->rows[]"),
            ("if ((p = malloc(n)) == NULL) return -1;", "p"),
            ("x();\ndouble *a = malloc(n), *b = malloc(m);", "a b"),
            ("x();\nfloat *wide =\n  (float *)\n  malloc(n);", "wide"),
            ("for (i = f(); i < n; i++)\n  rows[i] = new T[n];", "rows[]"),
            ("if (posix_memalign((void **)&grid.cells, 64, n)) fail();", "grid.cells"),
            ("MatrixData(m) = CTAlloc(double, n);", "MatrixData()"),
            ("this->m_x.resize(n);", "m_x"),
            ("std::vector<double> u(n), v(n, 0.0);", "u v"),
            ("std::map<int, int> m{a};", "m"),
            ("Mesh(int n) : x(n), y(n) {}", "x y"),
            ("counts[key]++;", "counts"),
            ("let mut table: Vec<[u8; 4]> = vec![0; n];", "table"),
            ("let all = (0..n)\n  .map(f)\n  .collect();", "all"),
            ("Self {\n  a: 1,\n  cells: Vec::with_capacity(n),", "cells"),
            ("#pragma omp parallel reduction(+ : sum)", ""),
            ("static void use(void) {", ""),
            ("MPI_Init(&argc, &argv);", ""),
            ("return malloc(sizeof(struct node));", ""),
        ] {
            assert_eq!(names(text, false), expected, "{text}");
        }
        assert_eq!(names("ALLOCATE(a(n, m), &\n  & mesh%cells(0:n), stat=e) ! x = f()", true), "a mesh%cells");
    }

    #[test]
    fn a_result_goes_to_the_caller_with_its_type() {
        let expected = Statement { names: Vec::new(), returns: true, type_name: Some("node".into()), has_size: true };
        assert_eq!(Statement::at("return malloc(sizeof(struct node));", 1, false), expected);
        assert!(Statement::at("Box::new(Node { next })", 1, false).returns);
        assert_eq!(Statement::at("p = malloc(sizeof(Node *));", 1, false).type_name, None);
    }
}

//! What a query or an operator is, apart from its number.

use std::sync::LazyLock;

use regex::Regex;

use super::Step;
use super::titles::kind_of;

/// A query's number, and its batch if it is a stream's. Older profiles have the start of the stream's ids there.
static NUMBERS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(\w+) \d+| ?(batch \d+|id = [\da-f]{8}-.*)(\))$").expect("the pattern is valid"));

/// Equal for the executions of one statement.
pub(crate) fn unnumbered(query: &str) -> String {
    NUMBERS.replace_all(query, "$1$3").replace(" ()", "")
}

/// The words of an operator's description. Those with digits are literals, ids or addresses.
pub(crate) fn words(detail: &str) -> impl Iterator<Item = &str> {
    let words = detail.split(|it: char| !it.is_alphanumeric() && it != '_');
    words.filter(|word| word.starts_with(char::is_alphabetic) && word.matches(char::is_numeric).count() < 4)
}

/// Equal for the repeats of one plan. A description is cut at some length, so its last words vary with the ids in it.
pub(crate) fn plan_of<'s>(query: &str, steps: impl Iterator<Item = &'s Step>) -> String {
    const COMPARED_WORDS: usize = 12;
    let mut plan = unnumbered(query);
    for step in steps {
        plan += &format!("\n{} {:?}", kind_of(&step.name), step.parent);
        plan.extend(words(&step.detail).take(COMPARED_WORDS));
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::unnumbered;

    #[test]
    fn numbers_that_change_between_runs_are_left_out() {
        assert_eq!(unnumbered("query 12: save at a.py:3 (step 2)"), "query: save at a.py:3 (step 2)");
        assert_eq!(unnumbered("query 7: start at a.py:9 (clicks batch 6)"), "query: start at a.py:9 (clicks)");
        assert_eq!(unnumbered("query 7: start (batch 6)"), "query: start");
    }
}

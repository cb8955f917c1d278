//! Finds, in a line of source, the expressions that lead to objects: `p`, `p->next`, `*p`, `table[i].lock`.
//!
//! This only proposes pieces of text. The evaluator decides whether each is an expression, and what it means.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

/// Real lines have far fewer tokens. Minified or generated ones are not worth the time.
const MOST_TOKENS: usize = 400;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"//.*|/\*.*?\*/|"(\\.|[^"\\])*"|'(\\.|[^'\\])'|(\w|[^\x00-\x7f]|::)+|->|\+\+|--|[/%]=|\S"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// One expression, as a range of its line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Path {
    pub(super) whole: Range<usize>,
    /// What its last step starts from: the `p` of `p->next`, `*p` or `p[i]`.
    pub(super) base: Option<Range<usize>>,
    /// Whether it is the right operand of `/` or `%`.
    pub(super) is_divisor: bool,
}

struct Tokens<'a>(Vec<regex_lite::Match<'a>>);

fn is_word(token: &str) -> bool {
    token.starts_with(|first: char| first.is_alphanumeric() || first == '_' || token.starts_with("::"))
}

impl Tokens<'_> {
    fn text(&self, index: usize) -> &str {
        self.0.get(index).map_or("", |token| token.as_str())
    }

    fn span(&self, tokens: Range<usize>) -> Range<usize> {
        self.0[tokens.start].start()..self.0[tokens.end - 1].end()
    }

    /// The index after the bracket that closes the one at `start`.
    fn after_brackets(&self, start: usize) -> Option<usize> {
        let mut depth = 0;
        let closes = |&index: &usize| {
            depth += i32::from(matches!(self.text(index), "(" | "["))
                - i32::from(matches!(self.text(index), ")" | "]"));
            depth == 0
        };
        (start..self.0.len()).find(closes).map(|index| index + 1)
    }

    /// Where each step ends of the chain of members, subscripts and calls that begins at `start`.
    fn steps(&self, start: usize) -> Vec<usize> {
        let first = match self.text(start) {
            "(" => self.after_brackets(start),
            token => is_word(token).then_some(start + 1),
        };
        let next = |&end: &usize| match self.text(end) {
            "." | "->" if is_word(self.text(end + 1)) => Some(end + 2),
            "(" | "[" => self.after_brackets(end),
            _ => None,
        };
        std::iter::successors(first, next).collect()
    }

    /// The end of the operand of a prefix operator, which may have prefixes and casts of its own.
    fn operand_end(&self, start: usize) -> Option<usize> {
        let end = if matches!(self.text(start), "*" | "&" | "-") {
            start + 1
        } else {
            *self.steps(start).last()?
        };
        let is_cast = self.text(start) == "("
            && (is_word(self.text(end)) || self.text(end - 2) == "*" && self.text(end) == "*");
        if end == start + 1 && !is_word(self.text(start)) || is_cast {
            self.operand_end(end)
        } else {
            Some(end)
        }
    }
}

/// Every path in `line`, and every beginning of one.
pub(super) fn paths(line: &str) -> Vec<Path> {
    let is_code =
        |token: &regex_lite::Match<'_>| !["//", "/*"].iter().any(|start| token.as_str().starts_with(start));
    let tokens = Tokens(TOKEN.find_iter(line).filter(is_code).take(MOST_TOKENS).collect());
    let mut found = Vec::new();
    for start in 0..tokens.0.len() {
        let before = start.checked_sub(1).map_or("", |index| tokens.text(index));
        let follows_division = matches!(before, "/" | "%" | "/=" | "%=");
        if tokens.text(start) == "*" {
            let operand = tokens
                .operand_end(start + 1)
                .map(|end| (tokens.span(start..end), tokens.span(start + 1..end)));
            found.extend(operand.map(|(whole, base)| Path {
                whole,
                base: Some(base),
                is_divisor: follows_division,
            }));
        } else if !matches!(before, "." | "->") {
            let ends = tokens.steps(start);
            for (index, &end) in ends.iter().enumerate() {
                let base = index.checked_sub(1).map(|previous| tokens.span(start..ends[previous]));
                let is_divisor = follows_division && index + 1 == ends.len();
                found.push(Path { whole: tokens.span(start..end), base, is_divisor });
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(line: &str) -> Vec<(&str, &str)> {
        paths(line).into_iter().filter_map(|path| Some((&line[path.base?], &line[path.whole]))).collect()
    }

    #[test]
    fn each_link_of_a_chain_is_a_step() {
        assert_eq!(
            steps("n = a->b[i].c; // x->y"),
            [("a", "a->b"), ("a->b", "a->b[i]"), ("a->b[i]", "a->b[i].c")]
        );
        assert_eq!(steps(r#"**p = "q->r";"#), [("*p", "**p"), ("p", "*p")]);
        assert_eq!(steps("*(int *)raw = 1"), [("(int *)raw", "*(int *)raw")]);
        assert_eq!(steps("(*node).id"), [("(*node)", "(*node).id"), ("node", "*node")]);
    }

    #[test]
    fn a_divisor_is_the_whole_operand() {
        let line = "x /= s->count + a % (b - c)";
        let divisors: Vec<_> =
            paths(line).into_iter().filter(|it| it.is_divisor).map(|it| &line[it.whole]).collect();
        assert_eq!(divisors, ["s->count", "(b - c)"]);
    }

    #[test]
    fn unbalanced_text_is_harmless() {
        for line in ["*", "((a[", "a->", "*)(*", "\"é", "* ( * ) *"] {
            assert!(paths(line).iter().all(|path| line.get(path.whole.clone()).is_some()));
        }
    }
}

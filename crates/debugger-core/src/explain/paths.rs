//! Finds, in a line of source, the expressions that lead to objects: `p`, `p->next`, `*p`, `table[i].lock`.
//!
//! This only proposes pieces of text. The evaluator decides whether each is an expression, and what it means.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

/// Real lines have far fewer tokens. Minified or generated ones are not worth the time.
const MOST_TOKENS: usize = 400;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"//.*|/\*.*?\*/|"(\\.|[^"\\])*"|'(\\.|[^'\\])'|(\w|[^\x00-\x7f]|::)+|->|\+\+|--|&&|\|\||[-+*/%&|^=!<>]=|\S"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// One expression, as a range of its line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Path {
    pub(super) whole: Range<usize>,
    /// What its last step starts from: the `p` of `p->next`, `*p` or `p[i]`.
    pub(super) base: Option<Range<usize>>,
    /// That step's operator: `->`, `.`, `[`, `(` or `*`.
    pub(super) step: String,
    /// The tokens on either side of it. A `&` is given only where it takes an address.
    pub(super) before: String,
    pub(super) after: String,
}

impl Path {
    /// Whether no further step follows.
    pub(super) fn is_whole(&self) -> bool {
        !matches!(self.after.as_str(), "." | "->" | "[" | "(")
    }

    pub(super) fn is_divisor(&self) -> bool {
        self.is_whole() && matches!(self.before.as_str(), "/" | "%" | "/=" | "%=")
    }

    pub(super) fn is_assigned(&self) -> bool {
        self.after == "=" && self.before != "*"
    }

    pub(super) fn is_argument(&self) -> bool {
        matches!(self.before.as_str(), "(" | "," | ")") && matches!(self.after.as_str(), ")" | ",")
    }

    /// Whether what follows is run only if this is not null or 0.
    pub(super) fn is_guard(&self) -> bool {
        let is_negated = self.before == "!";
        self.before != "*"
            && matches!((is_negated, self.after.as_str()), (false, "&&" | "?" | "!=") | (true, "||"))
    }

    /// Whether its value is used, and not merely tested or replaced.
    pub(super) fn is_operand(&self) -> bool {
        let is_test = |token: &str| matches!(token, "&&" | "||" | "==" | "!=" | "!");
        !(is_test(&self.before) || is_test(&self.after) || matches!(self.after.as_str(), "?" | "="))
    }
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

    /// Whether the `*` or `&` at `index` is a prefix, and not part of a product or a declaration.
    fn is_prefix(&self, index: usize) -> bool {
        let Some(previous) = index.checked_sub(1) else { return true };
        match self.text(previous) {
            "return" | "else" | "do" | "throw" | "delete" => true,
            "*" if self.0[previous].end() == self.0[index].start() => self.is_prefix(previous),
            token => !is_word(token) && token != "]",
        }
    }

    fn path(&self, whole: Range<usize>, base: Option<Range<usize>>, step: &str) -> Path {
        let previous = whole.start.checked_sub(1).filter(|&it| self.text(it) != "&" || self.is_prefix(it));
        Path {
            before: previous.map_or("", |index| self.text(index)).to_owned(),
            after: self.text(whole.end).to_owned(),
            step: step.to_owned(),
            base: base.map(|base| self.span(base)),
            whole: self.span(whole),
        }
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
    let (mut found, mut unevaluated) = (Vec::new(), 0);
    for start in 0..tokens.0.len() {
        if matches!(tokens.text(start), "sizeof" | "typeof" | "decltype") {
            let is_bracketed = tokens.text(start + 1) == "(";
            let end =
                if is_bracketed { tokens.after_brackets(start + 1) } else { tokens.operand_end(start + 1) };
            unevaluated = unevaluated.max(end.unwrap_or(0));
        }
        if start < unevaluated {
            continue;
        } else if tokens.text(start) == "*" {
            let end = tokens.operand_end(start + 1).filter(|_| tokens.is_prefix(start));
            found.extend(end.map(|end| tokens.path(start..end, Some(start + 1..end), "*")));
        } else if start == 0 || !matches!(tokens.text(start - 1), "." | "->") {
            let ends = tokens.steps(start);
            for (index, &end) in ends.iter().enumerate() {
                let base = index.checked_sub(1).map(|previous| start..ends[previous]);
                let step = base.as_ref().map_or("", |base| tokens.text(base.end));
                found.push(tokens.path(start..end, base, step));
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
    fn declarations_products_and_sizes_are_no_steps() {
        assert_eq!(steps("char **p, n = a * b[0] * c + sizeof *q + sizeof(r->s)"), [("b", "b[0]")]);
        assert_eq!(steps("return a * *p"), [("p", "*p")]);
    }

    #[test]
    fn a_divisor_is_the_whole_operand() {
        let line = "x /= s->count + a % (b - c)";
        let divisors: Vec<_> =
            paths(line).into_iter().filter(Path::is_divisor).map(|it| &line[it.whole]).collect();
        assert_eq!(divisors, ["s->count", "(b - c)"]);
    }

    #[test]
    fn unbalanced_text_is_harmless() {
        for line in ["*", "((a[", "a->", "*)(*", "\"é", "* ( * ) *"] {
            assert!(paths(line).iter().all(|path| line.get(path.whole.clone()).is_some()));
        }
    }
}

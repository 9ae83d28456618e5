//! Reads a filter's text.

use std::cmp::Ordering;

use rowferry_core::{Error, Lexis, Name, Result, Spelling, Token, tokens};

use super::{Condition, Test};

const MOST_DEPTH: usize = 64;
/// It takes every engine's quotes around a name, and no escapes in a text.
const LEXIS: Lexis = Lexis::BRACKETS;

/// Tests a named column against literals, which are still text.
pub(super) type Written = Condition<(Name, Test<String>)>;

pub(super) fn parse(text: &str) -> Result<Written> {
    let tokens = tokens(text, LEXIS).ok_or_else(|| refusal("has a quote that is not closed"))?;
    let mut parser = Parser { rest: tokens.into_iter().map(|(token, _)| token).rev().collect() };
    let condition = parser.any(0)?;
    if parser.rest.is_empty() { Ok(condition) } else { Err(parser.unexpected("AND or OR")) }
}

fn refusal(problem: &str) -> Error {
    Error::usage(format!("the filter {problem}")).with_hint(
        "a filter on changes compares columns with constants: =, <>, <, <=, >, >=, IN, BETWEEN, LIKE and IS NULL, \
         joined by AND, OR and NOT",
    )
}

struct Parser {
    /// The next token is the last.
    rest: Vec<Token>,
}

impl Parser {
    fn take(&mut self, word: &str) -> bool {
        self.rest.pop_if(|token| token.is(word)).is_some()
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.take(word) { Ok(()) } else { Err(self.unexpected(word)) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        refusal(&match self.rest.last() {
            None => format!("ends where {wanted} should follow"),
            Some(Token::Text(_)) => format!("has a text where {wanted} should be"),
            Some(Token::Word(text) | Token::Quoted(text) | Token::Number(text) | Token::Symbol(text)) => {
                format!("has {text} where {wanted} should be")
            }
        })
    }

    fn list<T>(&mut self, separator: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn any(&mut self, depth: usize) -> Result<Written> {
        let all =
            |parser: &mut Self| parser.list("AND", |parser| parser.factor(depth + 1)).map(Condition::All);
        self.list("OR", all).map(Condition::Any)
    }

    fn factor(&mut self, depth: usize) -> Result<Written> {
        if depth > MOST_DEPTH {
            return Err(refusal(&format!("is nested more than {MOST_DEPTH} deep")));
        }
        if self.take("NOT") {
            return Ok(Condition::Not(Box::new(self.factor(depth + 1)?)));
        }
        if self.take("(") {
            let inner = self.any(depth)?;
            return self.expect(")").map(|()| inner);
        }
        let column = match self.rest.pop_if(|token| token.name().is_some()) {
            Some(Token::Word(word)) => Name::new(word, Spelling::Folded),
            Some(Token::Quoted(name)) => Name::new(name, Spelling::Exact),
            _ => return Err(self.unexpected("a column")),
        };
        let is_asked = self.take("IS");
        let is_negated = self.take("NOT");
        let test = if is_asked { self.expect("NULL").map(|()| Test::IsNull) } else { self.test(is_negated) }?;
        let condition = Condition::Test((column, test));
        Ok(if is_negated { Condition::Not(Box::new(condition)) } else { condition })
    }

    fn test(&mut self, is_negated: bool) -> Result<Test<String>> {
        use Ordering::{Equal, Greater, Less};
        const COMPARISONS: [(&str, &[Ordering]); 7] = [
            ("=", &[Equal]),
            ("<>", &[Less, Greater]),
            ("!=", &[Less, Greater]),
            ("<", &[Less]),
            ("<=", &[Less, Equal]),
            (">", &[Greater]),
            (">=", &[Greater, Equal]),
        ];
        if self.take("IN") {
            self.expect("(")?;
            let literals = self.list(",", Self::literal)?;
            return self.expect(")").map(|()| Test::In(literals));
        }
        if self.take("BETWEEN") {
            let least = self.literal()?;
            self.expect("AND")?;
            return Ok(Test::Between(least, self.literal()?));
        }
        if self.take("LIKE") {
            let pattern = self.literal()?;
            if pattern.contains('\\') {
                return Err(refusal("has a backslash in a LIKE pattern, which engines read differently"));
            }
            return Ok(Test::Like(wildmatch::WildMatchPattern::new(&pattern)));
        }
        if is_negated {
            return Err(self.unexpected("IN, BETWEEN or LIKE"));
        }
        match COMPARISONS.into_iter().find(|(symbol, _)| self.take(symbol)) {
            Some((_, orderings)) => Ok(Test::Compare(orderings, self.literal()?)),
            None => Ok(Test::IsTrue),
        }
    }

    fn literal(&mut self) -> Result<String> {
        if let Some(truth) = ["true", "false"].into_iter().find(|truth| self.take(truth)) {
            return Ok(u8::from(truth == "true").to_string());
        }
        let is_typed = ["DATE", "TIME", "TIMESTAMP"].into_iter().any(|word| self.take(word));
        let sign = if !is_typed && self.take("-") { "-" } else { "" };
        match self.rest.pop_if(|token| matches!(token, Token::Text(_) | Token::Number(_))) {
            Some(Token::Text(text) | Token::Number(text)) => Ok(format!("{sign}{text}")),
            _ => Err(self.unexpected("a constant")),
        }
    }
}

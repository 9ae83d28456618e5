//! Translates the few expressions that give the same result on every engine, and no others.
//!
//! These are literals, the current time, comparisons, IN, BETWEEN, IS NULL, boolean logic, and sums and products
//! that can neither overflow nor round. Text compares only for equality, and only where both ends do so exactly.

use rowferry_core::Kind;

use crate::{Lexis, Token, tokens};

const DEEPEST: usize = 64;
/// Of a decimal: well within the 65 digits and 30 places of the narrowest engine.
const MOST_DECIMAL_BITS: u32 = 100;

/// What a value is, as far as its operators care. `bits` bounds its digits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    Null,
    Truth,
    Integer {
        bits: u32,
    },
    Decimal {
        bits: u32,
    },
    Float,
    Text,
    Moment(std::mem::Discriminant<Kind>),
    Now,
    Today,
    /// Only IS NULL applies.
    Opaque,
}

impl Sort {
    pub fn of(kind: &Kind) -> Self {
        match *kind {
            Kind::Bool => Sort::Truth,
            Kind::Int { bits, signed: true } => Sort::Integer { bits: u32::from(bits) - 1 },
            // Some engines refuse a negative difference of these.
            Kind::Int { .. } => Sort::Integer { bits: 64 },
            Kind::Decimal { precision, .. } => Sort::Decimal { bits: u32::from(precision) * 10 / 3 + 1 },
            Kind::Numeric => Sort::Decimal { bits: MOST_DECIMAL_BITS + 1 },
            Kind::Float32 | Kind::Float64 => Sort::Float,
            Kind::Text { padded: false, .. } | Kind::Enum { .. } => Sort::Text,
            _ if kind.has_date() => Sort::Moment(std::mem::discriminant(kind)),
            _ => Sort::Opaque,
        }
    }

    fn bits(&self) -> Option<u32> {
        match *self {
            Sort::Integer { bits } | Sort::Decimal { bits } => Some(bits),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Term {
    pub sql: String,
    pub sort: Sort,
    /// The value of a literal.
    pub constant: Option<String>,
}

impl Term {
    pub fn new(sql: String, sort: Sort) -> Self {
        Self { sql, sort, constant: None }
    }

    fn number(digits: String) -> Option<Self> {
        let bare = digits.strip_prefix('-').unwrap_or(&digits);
        let (whole, fraction) = bare.split_once('.').unwrap_or((bare, "0"));
        if ![whole, fraction]
            .iter()
            .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
        {
            return None;
        }
        let bits = u32::try_from(bare.len()).ok()?.checked_mul(10)? / 3 + 1;
        let sort = if bare.parse::<i64>().is_ok() { Sort::Integer { bits } } else { Sort::Decimal { bits } };
        Some(Self { sql: digits.clone(), sort, constant: Some(digits) })
    }
}

pub(super) struct Context<'a> {
    pub lexis: Lexis,
    /// Whether either end keeps decimals as floats and dates as text.
    pub is_untyped: bool,
    pub column: &'a dyn Fn(&str) -> Option<Term>,
    pub literal: &'a dyn Fn(&str) -> String,
}

pub(super) fn translate(text: &str, context: &Context<'_>) -> Option<Term> {
    let tokens: Vec<Token> = tokens(text, context.lexis)?.into_iter().map(|(token, _)| token).collect();
    let mut parser = Parser { rest: &tokens, context, depth: 0 };
    parser.any().filter(|_| parser.rest.is_empty())
}

struct Parser<'a> {
    rest: &'a [Token],
    context: &'a Context<'a>,
    depth: usize,
}

fn truth(sql: String) -> Option<Term> {
    Some(Term::new(format!("({sql})"), Sort::Truth))
}

fn condition(term: Term) -> Option<String> {
    (term.sort == Sort::Truth).then_some(term.sql)
}

impl<'a> Parser<'a> {
    fn take(&mut self, wanted: &str) -> bool {
        let is_next = self.rest.first().is_some_and(|token| token.is(wanted));
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    fn take_any(&mut self, wanted: &[&'static str]) -> Option<&'static str> {
        wanted.iter().copied().find(|wanted| self.take(wanted))
    }

    fn expect(&mut self, wanted: &str) -> Option<()> {
        self.take(wanted).then_some(())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth > DEEPEST { None } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    fn any(&mut self) -> Option<Term> {
        self.nested(|parser| parser.joined("OR", |parser| parser.joined("AND", Self::negation)))
    }

    fn joined(&mut self, word: &str, part: fn(&mut Self) -> Option<Term>) -> Option<Term> {
        let mut parts = vec![part(self)?];
        while self.take(word) {
            parts.push(part(self)?);
        }
        if parts.len() == 1 {
            return parts.pop();
        }
        truth(parts.into_iter().map(condition).collect::<Option<Vec<_>>>()?.join(&format!(" {word} ")))
    }

    fn negation(&mut self) -> Option<Term> {
        if self.take("NOT") {
            truth(format!("NOT {}", condition(self.nested(Self::negation)?)?))
        } else {
            self.predicate()
        }
    }

    fn predicate(&mut self) -> Option<Term> {
        let left = self.sum()?;
        if self.take("IS") {
            let not = if self.take("NOT") { " NOT" } else { "" };
            let is_value = !matches!(left.sort, Sort::Now | Sort::Today);
            return self
                .expect("NULL")
                .filter(|()| is_value)
                .and(truth(format!("{} IS{not} NULL", left.sql)));
        }
        let not = if self.take("NOT") { "NOT " } else { "" };
        if self.take("IN") {
            self.expect("(")?;
            let members = self.members(")")?;
            return self.membership(&left, not, members);
        }
        if self.take("BETWEEN") {
            let low = self.sum().and_then(|low| self.compared(&left, low, true))?;
            self.expect("AND")?;
            let high = self.sum().and_then(|high| self.compared(&left, high, true))?;
            return truth(format!("{} {not}BETWEEN {low} AND {high}", left.sql));
        }
        let operator = match self.take_any(&["=", "==", "<>", "!=", "<", "<=", ">", ">="]) {
            _ if !not.is_empty() => return None,
            None => return Some(left),
            Some("==") => "=",
            Some("!=") => "<>",
            Some(operator) => operator,
        };
        if operator == "=" && self.take("ANY") || operator == "<>" && self.take("ALL") {
            let members = self.array()?;
            return self.membership(&left, if operator == "=" { "" } else { "NOT " }, members);
        }
        let right =
            self.sum().and_then(|right| self.compared(&left, right, !matches!(operator, "=" | "<>")))?;
        truth(format!("{} {operator} {right}", left.sql))
    }

    fn members(&mut self, close: &str) -> Option<Vec<Term>> {
        let mut members = vec![self.any()?];
        while self.take(",") {
            members.push(self.any()?);
        }
        self.expect(close).map(|()| members)
    }

    /// PostgreSQL prints the list of an IN as an array.
    fn array(&mut self) -> Option<Vec<Term>> {
        let members = if self.take("(") {
            self.nested(Self::array).filter(|_| self.take(")"))?
        } else {
            self.expect("ARRAY").and_then(|()| self.expect("["))?;
            self.members("]")?
        };
        if self.take("::") {
            ["text", "[", "]"].iter().try_for_each(|part| self.expect(part))?;
        }
        Some(members)
    }

    fn membership(&self, left: &Term, not: &str, members: Vec<Term>) -> Option<Term> {
        let members: Option<Vec<String>> =
            members.into_iter().map(|member| self.compared(left, member, false)).collect();
        truth(format!("{} {not}IN ({})", left.sql, members?.join(", ")))
    }

    /// The right side, if comparing the two means the same everywhere.
    fn compared(&self, left: &Term, right: Term, is_ordered: bool) -> Option<String> {
        let is_untyped = self.context.is_untyped;
        let is_same = match (&left.sort, &right.sort) {
            (Sort::Truth, Sort::Integer { .. }) if !is_ordered => {
                return [("0", "FALSE"), ("1", "TRUE")]
                    .iter()
                    .find(|(digit, _)| *digit == right.sql)
                    .map(|(_, word)| word.to_string());
            }
            (Sort::Truth, Sort::Truth) => !is_ordered,
            (Sort::Text, Sort::Text) => !is_ordered && (left.constant.is_none() || right.constant.is_none()),
            (Sort::Float, Sort::Float) => true,
            (Sort::Float, Sort::Integer { bits }) | (Sort::Integer { bits }, Sort::Float) => *bits <= 24,
            (Sort::Moment(own), Sort::Moment(other)) => own == other && !is_untyped,
            // A float tells apart decimals of 15 digits.
            (Sort::Decimal { bits }, other) | (other, Sort::Decimal { bits }) if is_untyped => {
                other.bits().is_some_and(|other| other.max(*bits) <= 51)
            }
            (own, other) => own.bits().is_some() && other.bits().is_some(),
        };
        is_same.then_some(right.sql)
    }

    fn sum(&mut self) -> Option<Term> {
        self.arithmetic(&["+", "-"], |parser| parser.arithmetic(&["*"], Self::cast))
    }

    fn arithmetic(
        &mut self,
        operators: &[&'static str],
        part: fn(&mut Self) -> Option<Term>,
    ) -> Option<Term> {
        let mut left = part(self)?;
        while let Some(operator) = self.take_any(operators) {
            let right = part(self)?;
            let (own, other) = (left.sort.bits()?, right.sort.bits()?);
            let bits = if operator == "*" { own.saturating_add(other) } else { own.max(other) + 1 };
            let are_constant = left.constant.is_some() && right.constant.is_some();
            let sort = match (&left.sort, &right.sort) {
                (Sort::Integer { .. }, Sort::Integer { .. })
                    if bits <= if are_constant { 31 } else { 63 } =>
                {
                    Sort::Integer { bits }
                }
                (Sort::Decimal { .. }, _) | (_, Sort::Decimal { .. })
                    if bits <= MOST_DECIMAL_BITS && !self.context.is_untyped =>
                {
                    Sort::Decimal { bits }
                }
                _ => return None,
            };
            let sql = format!("({} {operator} {})", left.sql, right.sql);
            left = Term::new(Some(sql).filter(|_| !are_constant)?, sort);
        }
        Some(left)
    }

    /// PostgreSQL spells out the casts that it adds. Those that change no value are dropped.
    fn cast(&mut self) -> Option<Term> {
        const GOES_ON: [&str; 6] = ["varying", "precision", "with", "without", "time", "zone"];
        let mut term = self.primary()?;
        while self.take("::") {
            let mut name = self.rest.split_off_first()?.name()?;
            if self.take(".") {
                name = self.rest.split_off_first()?.name()?;
            }
            while self.take_any(&GOES_ON).is_some() {}
            let is_array = self.take("[") && self.take("]");
            let is_number =
                !is_array && ["smallint", "integer", "bigint", "numeric", "double", "real"].contains(&name);
            term = match (&term.sort, term.constant.as_deref()) {
                (Sort::Null, _) => term,
                (Sort::Text, Some("now")) if name == "date" => Term::new(String::new(), Sort::Today),
                (Sort::Text, Some(digits)) if is_number => Term::number(digits.to_owned())?,
                (Sort::Text, Some(_)) => term,
                (Sort::Text, None) if name == "text" && !is_array => term,
                (Sort::Integer { .. }, Some(_)) if is_number => term,
                (Sort::Integer { .. }, None) if name == "bigint" || name == "numeric" => term,
                (Sort::Decimal { .. }, _) if name == "numeric" => term,
                _ => return None,
            };
        }
        Some(term)
    }

    fn primary(&mut self) -> Option<Term> {
        const NOW: [&str; 4] = ["now", "current_timestamp", "localtimestamp", "transaction_timestamp"];
        if self.take("(") {
            return self.any().filter(|_| self.take(")"));
        }
        if self.take("-") {
            let term = self.nested(Self::primary).filter(|term| term.sort.bits().is_some())?;
            return Term::number(format!("-{}", term.constant?));
        }
        if let Some(word) = self.take_any(&["TRUE", "FALSE"]) {
            return Some(Term {
                constant: Some(word.to_lowercase()),
                ..Term::new(word.to_owned(), Sort::Truth)
            });
        }
        if self.take("NULL") {
            return Some(Term::new("NULL".to_owned(), Sort::Null));
        }
        let is_column =
            matches!(self.rest, [Token::Word(word), ..] if word == "now") && !self.rest.get(1)?.is("(");
        let now = if is_column { None } else { self.take_any(&NOW).map(|_| Sort::Now) };
        if let Some(sort) = now.or_else(|| self.take_any(&["current_date", "curdate"]).map(|_| Sort::Today)) {
            if self.take("(") {
                self.rest = &self.rest[usize::from(matches!(self.rest, [Token::Number(_), ..]))..];
                self.expect(")")?;
            }
            return Some(Term::new(String::new(), sort));
        }
        // MySQL names the character set of a literal.
        if let [Token::Word(word), Token::Text(text), ..] = self.rest
            && word.starts_with('_')
            && word != "_binary"
            && text.is_ascii()
        {
            self.rest = &self.rest[1..];
        }
        match self.rest.split_off_first()? {
            Token::Number(digits) => Term::number(digits.clone()),
            Token::Text(text) => Some(Term {
                constant: Some(text.clone()),
                ..Term::new((self.context.literal)(text), Sort::Text)
            }),
            token => (self.context.column)(token.name()?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(text: &str) -> Option<String> {
        let column = |name: &str| {
            let sort = match name {
                "n" => Sort::Integer { bits: 31 },
                "big" => Sort::Integer { bits: 63 },
                "s" => Sort::Text,
                _ => return None,
            };
            Some(Term::new(name.to_owned(), sort))
        };
        let literal = |text: &str| format!("'{text}'");
        let context =
            Context { lexis: Lexis::STANDARD, is_untyped: false, column: &column, literal: &literal };
        translate(text, &context).map(|term| term.sql)
    }

    #[test]
    fn the_casts_and_arrays_that_a_server_prints_are_read() {
        let list = "((s)::text = ANY ((ARRAY['a'::character varying, 'b'::character varying])::text[]))";
        assert_eq!(translated(list).unwrap(), "(s IN ('a', 'b'))");
        assert_eq!(
            translated("n * n > '-1'::integer or not n between 1 and 2").unwrap(),
            "(((n * n) > -1) OR (NOT (n BETWEEN 1 AND 2)))"
        );
    }

    #[test]
    fn what_could_differ_between_engines_is_refused() {
        let deep = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
        for text in [
            "s < 'a'",
            "n / 2 > 1",
            "big + 1 > 0",
            "s = 1",
            "length(s) > 0",
            "s::varchar(1) = 'a'",
            "n and n",
            &deep,
        ] {
            assert_eq!(translated(text), None, "{text}");
        }
    }
}

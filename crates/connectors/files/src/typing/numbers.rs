//! The narrowest exact type for a column of numbers.

use rowferry_core::convert::Converter;
use rowferry_core::value::{Decimal, Digits};
use rowferry_core::{Column, ColumnType, Kind, Value};

const NOT_AN_INT: u8 = 1;
const NOT_A_FLOAT: u8 = 2;
const NEEDS_FLOAT: u8 = 4;
const SIGNED_EXPONENT: u8 = 8;
const TRAILING_ZERO: u8 = 16;

/// What some numbers have in common.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    whole_digits: usize,
    /// One bit for each number of fraction digits, where the last stands for all beyond.
    scales: u64,
    flags: u8,
}

impl Extent {
    #[inline(always)]
    pub fn add(&mut self, shape: Shape, text: &[u8]) {
        self.whole_digits = self.whole_digits.max(shape.whole_digits);
        self.scales |= 1 << shape.scale.min(63);
        self.flags |= shape.flags;
        if shape.whole_digits + shape.scale > f64::DIGITS as usize || shape.flags & NEEDS_FLOAT != 0 {
            self.add_long(text);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scales |= other.scales;
        self.flags |= other.flags;
    }

    /// Takes in a value that only a float is sure to hold, such as a negative zero.
    pub fn require_float(&mut self) {
        self.flags |= NEEDS_FLOAT | SIGNED_EXPONENT;
    }

    pub fn has_fraction(&self) -> bool {
        self.scales > 1
    }

    pub fn kind(&self) -> Option<Kind> {
        /// Decimals of up to this many digits are exact in every database, SQLite's floats included.
        const SHORT_DIGITS: usize = 15;
        let Self { whole_digits, scales, flags } = *self;
        let scale = scales.max(1).ilog2() as usize;
        let digits = whole_digits + scale;
        let as_float = (flags & NOT_A_FLOAT == 0).then_some(Kind::Float64);
        if flags & NEEDS_FLOAT != 0 {
            // Without a fraction or a signed exponent anywhere, 1e5 may as well be a code.
            as_float.filter(|_| scale > 0 || flags & SIGNED_EXPONENT != 0)
        } else if scale == 0 && flags & NOT_AN_INT == 0 {
            Some(Kind::INT64)
        } else if digits > Decimal::MAX_DIGITS.into() {
            as_float.filter(|_| scale > 0)
        } else if !scales.is_power_of_two() && flags & TRAILING_ZERO != 0 {
            // One scale for all would make 1.1 and 1.10 the same.
            Some(Kind::Numeric)
        } else {
            let precision =
                if digits <= SHORT_DIGITS { SHORT_DIGITS as u16 } else { Decimal::MAX_DIGITS.into() };
            Some(Kind::Decimal { precision, scale: scale as i16 })
        }
    }

    fn add_long(&mut self, text: &[u8]) {
        thread_local! {
            static TO_FLOAT: std::cell::RefCell<Converter> =
                Converter::new(&Kind::TEXT, &Column::new("", ColumnType::new(Kind::Float64)), &[]).into();
        }
        if Decimal::parse(text).is_none_or(|number| i64::try_from(number.unscaled).is_err()) {
            self.flags |= NOT_AN_INT;
        }
        if self.flags & NOT_A_FLOAT == 0
            && TO_FLOAT.with_borrow_mut(|converter| converter.convert(Value::Text(text)).is_err())
        {
            self.flags |= NOT_A_FLOAT;
        }
    }
}

/// A number in the form that programs write.
#[derive(Clone, Copy)]
pub struct Shape {
    whole_digits: usize,
    pub scale: usize,
    flags: u8,
}

impl Shape {
    #[inline(always)]
    pub fn of(text: &[u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let whole_digits = count_digits(unsigned);
        let mut shape = Self { whole_digits, scale: 0, flags: 0 };
        let mut rest = &unsigned[whole_digits..];
        if let [b'.', fraction @ ..] = rest {
            shape.scale = Some(count_digits(fraction)).filter(|&count| count > 0)?;
            shape.flags =
                if shape.scale > 1 && fraction[shape.scale - 1] == b'0' { TRAILING_ZERO } else { 0 };
            rest = &fraction[shape.scale..];
        }
        if whole_digits + shape.scale == 0 || whole_digits > 1 && unsigned[0] == b'0' {
            return None;
        }
        match rest {
            // Not every database has a negative zero.
            _ if unsigned.len() < text.len()
                && unsigned[..unsigned.len() - rest.len()].iter().all(|byte| b"0.".contains(byte)) =>
            {
                return None;
            }
            [] => {}
            [b'e' | b'E', sign, ..] if Digits::parse(text).is_some() => {
                shape.flags |= NEEDS_FLOAT | if sign.is_ascii_digit() { 0 } else { SIGNED_EXPONENT };
            }
            _ => return None,
        }
        Some(shape)
    }
}

#[inline(always)]
pub fn count_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

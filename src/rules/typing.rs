//! A value's own type.

use std::borrow::Cow;

use super::decimal::{self, Decimal};
use super::declared::Hints;
use super::limits;
use super::rule_sets::RuleSet;
use super::time::{self, Moment, Parsed};
use crate::json::{Json, Kind};
use crate::rules::table::Type;
use crate::text::excerpt;

/// The types of numbers that are not integers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NumberTypes {
    pub plain: Type,
    pub decimal: Type,
    /// Whether NaN and the infinities are FLOAT values. Otherwise they are NULL.
    pub keeps_non_finite: bool,
}

impl NumberTypes {
    pub fn new(number_type: Type, rules: RuleSet) -> Self {
        let exact = rules.policy().keeps_every_digit() && number_type == Type::Float;
        let decimal = if exact { Type::Numeric } else { number_type };
        Self { plain: number_type, decimal, keeps_non_finite: rules.policy().keeps_every_digit() }
    }

    #[cold]
    fn non_finite(self, text: &[u8]) -> Option<(Type, Content)> {
        let value = decimal::non_finite(text).filter(|_| self.keeps_non_finite)?;
        Some((Type::Float, Content::NonFinite(value)))
    }
}

/// The digits that a decimal type holds before and after the point.
pub fn decimal_digits(kind: Type) -> (u32, u32) {
    if kind == Type::BigNumeric { limits::BIGNUMERIC_DIGITS } else { limits::NUMERIC_DIGITS }
}

#[derive(Clone, Copy)]
pub enum Content {
    Plain,
    Integer(i64),
    Moment(Moment),
    /// A FLOAT that no BIGNUMERIC holds, such as `1e300`.
    OnlyFloat,
    /// NaN or an infinity, which only a FLOAT holds too.
    NonFinite(f64),
    /// Beyond what its own type holds.
    OutOfRange,
}

#[derive(Clone, Copy)]
pub struct Typed<'a> {
    pub json: Json<'a>,
    pub kind: Type,
    pub content: Content,
}

impl<'a> Typed<'a> {
    /// None is NULL. Objects and arrays are JSON here; a layout decides whether they become more.
    #[inline(always)]
    pub fn new(json: Json<'a>, hints: &Hints, numbers: NumberTypes) -> Option<Self> {
        let (kind, content) = match json.kind() {
            Kind::Null => return None,
            Kind::Boolean => (Type::Boolean, Content::Plain),
            Kind::Number if !json.is_finite() => numbers.non_finite(json.raw())?,
            Kind::Number => number(json.raw(), hints, numbers),
            Kind::String if hints.types_text() => formatted_text(json, hints, numbers)?,
            Kind::String => (Type::String, Content::Plain),
            Kind::Array | Kind::Object => (Type::Json, Content::Plain),
        };
        Some(Self { json, kind, content })
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.kind, Type::Integer | Type::Float | Type::Numeric | Type::BigNumeric)
    }

    pub fn is_out_of_range(&self) -> bool {
        matches!(self.content, Content::OutOfRange)
    }

    /// An integer that a FLOAT column could not take.
    #[inline]
    pub fn is_wide_integer(&self) -> bool {
        matches!(self.content, Content::Integer(integer) if !decimal::is_safe(integer))
    }

    /// A number that its column could not take along to the next wider type.
    #[inline]
    pub fn is_wide(&self) -> bool {
        self.is_wide_integer() || matches!(self.content, Content::OnlyFloat | Content::NonFinite(_))
    }

    /// A scalar as it was sent, without any quotes.
    pub fn text(&self) -> Cow<'a, str> {
        self.json.as_str().unwrap_or_else(|| self.json.raw_str().into())
    }

    /// The number that a text spells, if the field is declared as such a number and not as text.
    pub fn as_declared_number(&self, hints: &Hints, numbers: NumberTypes) -> Option<Self> {
        let takes_fractions = hints.number || hints.decimal;
        if self.kind != Type::String || hints.string || !(hints.integer || takes_fractions) {
            return None;
        }
        let text = self.json.as_str().filter(|text| !decimal::is_code(text))?;
        Decimal::parse(text.as_bytes())?;
        let (kind, content) = number(text.as_bytes(), hints, numbers);
        let number = Self { json: self.json, kind, content };
        let is_declared = takes_fractions || kind == Type::Integer;
        (is_declared && !(number.is_out_of_range() && number.wider_type() == Type::String)).then_some(number)
    }

    /// Whether it is written as an integer that no FLOAT holds, be that as a number or as text.
    pub fn spells_wide_integer(&self) -> bool {
        Decimal::parse(self.text().as_bytes())
            .is_some_and(|number| number.is_whole() && !number.to_i64().is_some_and(decimal::is_safe))
    }

    /// The first type that holds a value which is out of range.
    pub fn wider_type(&self) -> Type {
        let text = self.text();
        let integer = Decimal::parse(text.as_bytes()).filter(|_| self.kind == Type::Integer);
        let holds = |kind: &Type| integer.is_some_and(|integer| integer.fits(decimal_digits(*kind).0, 0));
        [Type::Numeric, Type::BigNumeric].into_iter().find(holds).unwrap_or(Type::String)
    }

    /// In Stitch's words, since users match on them.
    pub fn out_of_range_reason(&self) -> String {
        let what = match self.kind {
            Type::Integer => "integer",
            Type::Timestamp | Type::DateTime => "timestamp",
            _ => "decimal",
        };
        format!("{what} out of range for Google BigQuery on {}", excerpt(self.json.raw_str().trim_matches('"')))
    }
}

#[inline(always)]
fn number(text: &[u8], hints: &Hints, numbers: NumberTypes) -> (Type, Content) {
    if hints.decimal || hints.number {
        return fractional(text, if hints.decimal { numbers.decimal } else { numbers.plain });
    }
    match short_integer(text) {
        Some(integer) => (Type::Integer, Content::Integer(integer)),
        None => other_number(text, hints, numbers),
    }
}

/// Reads up to 18 digits, which always fit, with no point and no exponent.
#[inline(always)]
fn short_integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = if let [b'-', digits @ ..] = text { (-1, digits) } else { (1, text) };
    if digits.len() > 18 {
        return None;
    }
    let mut size = 0;
    for byte in digits {
        let digit = u64::from(*byte).wrapping_sub(b'0'.into());
        if digit > 9 {
            return None;
        }
        size = size * 10 + digit;
    }
    Some(sign * size as i64)
}

#[inline(never)]
fn other_number(text: &[u8], hints: &Hints, numbers: NumberTypes) -> (Type, Content) {
    let is_written_whole = text.strip_prefix(b"-").unwrap_or(text).iter().all(u8::is_ascii_digit);
    match (is_written_whole || hints.integer).then(|| Decimal::parse(text)).flatten().filter(Decimal::is_whole) {
        Some(whole) => (Type::Integer, whole.to_i64().map_or(Content::OutOfRange, Content::Integer)),
        None => fractional(text, numbers.plain),
    }
}

#[inline(always)]
fn fractional(text: &[u8], kind: Type) -> (Type, Content) {
    // No type overflows with so few digits, though it may round their places.
    if text.len() <= limits::NUMERIC_DIGITS.0 as usize && !decimal::has_exponent(text) {
        return (kind, Content::Plain);
    }
    long_fractional(text, kind)
}

#[inline(never)]
fn long_fractional(text: &[u8], kind: Type) -> (Type, Content) {
    let (whole, places) = decimal_digits(kind);
    if kind != Type::Float && Decimal::parse(text).is_some_and(|value| value.fits(whole, places)) {
        return (kind, Content::Plain);
    }
    let is_ordinary = text.len() <= decimal_digits(Type::BigNumeric).0 as usize && !decimal::has_exponent(text);
    (Type::Float, if is_ordinary { Content::Plain } else { unusual_float(text) })
}

fn unusual_float(text: &[u8]) -> Content {
    let (whole, places) = decimal_digits(Type::BigNumeric);
    match Decimal::parse(text) {
        Some(number) if number.fits(whole, places) && !number.has_more_places_than(places) => Content::Plain,
        _ if decimal::parse_double(text).is_some() => Content::OnlyFloat,
        _ => Content::OutOfRange,
    }
}

#[inline(always)]
fn formatted_text(json: Json, hints: &Hints, numbers: NumberTypes) -> Option<(Type, Content)> {
    let text = &*json.as_bytes().filter(|text| !text.is_empty())?;
    if hints.decimal {
        if Decimal::parse(text).is_some() {
            return Some(fractional(text, numbers.decimal));
        }
        if decimal::non_finite(text).is_some() {
            return numbers.non_finite(text);
        }
    }
    if hints.timestamp || hints.datetime || hints.date {
        match Moment::parse(text) {
            Parsed::Moment(moment) if hints.datetime && !moment.is_shifted() => {
                return Some((Type::DateTime, Content::Moment(moment)));
            }
            Parsed::Moment(moment) if hints.timestamp || hints.datetime => {
                return Some((Type::Timestamp, Content::Moment(moment)));
            }
            Parsed::Moment(moment) if moment.is_date() => return Some((Type::Date, Content::Moment(moment))),
            Parsed::OutOfRange if hints.timestamp || hints.datetime => {
                return Some((Type::Timestamp, Content::OutOfRange));
            }
            _ => {}
        }
    }
    let is_time = hints.time && time::parse_time(text).is_some();
    Some((if is_time { Type::Time } else { Type::String }, Content::Plain))
}

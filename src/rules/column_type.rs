//! Whether a column holds a value, and as which cell.

use std::borrow::Cow;

use super::cell::{Cell, Fit};
use super::decimal::{self, Decimal, Double};
use super::stored_json;
use super::time::{self, Clock, Moment, Parsed};
use super::typing::{Content, Typed, decimal_digits};
use crate::json::{Json, Kind};
use crate::rules::table::{Field, Type};

/// A column's type with the bounds of `STRING(10)` or `NUMERIC(10, 2)`.
#[derive(Clone, Copy, PartialEq)]
pub struct ColumnType {
    pub kind: Type,
    /// Characters of text, or digits before the point.
    length: Option<u32>,
    places: Option<u8>,
}

/// How far a value may be converted, from the least to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Coercion {
    /// By the loading rules: nothing is guessed from text.
    Rules,
    /// Text is read as the column's type, as `input_mode` asks.
    ParseText,
    /// Any scalar goes, if nothing of it is lost.
    Lossless,
    /// Anything goes that keeps the meaning, as a `type` in `columns` asks.
    Forced,
}

impl ColumnType {
    pub fn new(kind: Type) -> Self {
        Self { kind, length: None, places: None }
    }

    pub fn of(field: &Field) -> Self {
        let kind = field.kind();
        let Some(precision) = field.number("precision") else {
            return Self { kind, length: field.number("maxLength"), places: None };
        };
        let places = field.number("scale").unwrap_or(0);
        let length = field.number("maxLength").unwrap_or(precision.saturating_sub(places));
        Self { kind, length: Some(length), places: Some(places.try_into().unwrap_or(u8::MAX)) }
    }

    /// The value as this column holds it, or None if it does not.
    #[inline(always)]
    pub fn accept<'a>(&self, value: &Typed<'a>, coercion: Coercion) -> Option<(Cell<'a>, Fit)> {
        if coercion == Coercion::Lossless {
            return self.accept_losslessly(value);
        }
        match self.accept_as_is(value, |cell, fit| (cell, fit)) {
            None => self.convert(value, coercion),
            accepted => accepted,
        }
    }

    /// The part of [`Self::accept`] that covers most values, and is small enough for the encoder's inner loop.
    ///
    /// The cell is handed to `take`. A returned one would go through memory, and be matched on again.
    #[inline(always)]
    pub fn accept_as_is<'a, T>(&self, value: &Typed<'a>, take: impl FnOnce(Cell<'a>, Fit) -> T) -> Option<T> {
        let raw = value.json.raw();
        Some(match (self.kind, value.content) {
            (Type::String, Content::Plain) if value.json.kind() == Kind::String && self.length.is_none() => {
                take(Cell::TextLiteral(raw), Fit::Exact)
            }
            (Type::Integer, Content::Integer(integer)) => take(Cell::Integer(integer), Fit::Exact),
            (Type::Boolean, _) if value.kind == Type::Boolean => take(Cell::Boolean(raw[0] == b't'), Fit::Exact),
            (Type::Timestamp, Content::Moment(moment)) if value.kind == Type::Timestamp => {
                take(Cell::Timestamp(moment), Fit::of_time(moment.is_cut()))
            }
            (Type::Date, Content::Moment(moment)) if value.kind == Type::Date => take(Cell::Date(moment), Fit::Exact),
            (Type::DateTime, Content::Moment(moment)) if value.kind == Type::DateTime => {
                take(Cell::DateTime(moment), Fit::of_time(moment.is_cut()))
            }
            (Type::Numeric, _) if value.is_numeric() && self.length.is_none() => {
                take(Cell::Numeric(plain_decimal(raw, Type::Numeric)?.into()), Fit::Exact)
            }
            (Type::BigNumeric, _) if value.is_numeric() && self.length.is_none() => {
                take(Cell::BigNumeric(plain_decimal(raw, Type::BigNumeric)?.into()), Fit::Exact)
            }
            (Type::Float, Content::Plain | Content::OnlyFloat) if value.json.kind() == Kind::Number => {
                float_of_number(raw, take)?
            }
            (Type::Float, Content::NonFinite(value)) => take(Cell::Float(value), Fit::Exact),
            _ => return None,
        })
    }

    /// Whether the column holds the number with every digit that it was sent with.
    pub fn holds_exactly(&self, number: &Typed) -> bool {
        matches!(self.accept(number, Coercion::Lossless), Some((_, Fit::Exact)))
    }

    fn accept_losslessly<'a>(&self, value: &Typed<'a>) -> Option<(Cell<'a>, Fit)> {
        let loses_meaning = match self.kind {
            Type::Json => false,
            _ if value.kind == Type::Json => true,
            Type::Integer | Type::Numeric | Type::BigNumeric => is_code(value),
            Type::Float => is_code(value) || (value.kind != Type::Float && value.spells_wide_integer()),
            _ => false,
        };
        let accepted = self.accept(value, Coercion::Forced).filter(|_| !loses_meaning);
        // A column of times takes a finer one all the same, or a source with nanoseconds would leave it empty.
        accepted.filter(|(_, fit)| *fit == Fit::Exact || self.kind.is_time())
    }

    fn convert<'a>(&self, value: &Typed<'a>, coercion: Coercion) -> Option<(Cell<'a>, Fit)> {
        let cell = match self.kind {
            Type::Json => Cell::Json(value.json),
            Type::String => self.text(value, coercion)?,
            Type::Integer | Type::Float | Type::Numeric | Type::BigNumeric => return self.number(value, coercion),
            Type::Boolean if coercion > Coercion::Rules => Cell::Boolean(boolean(value.json)?),
            Type::Time => return time::parse_time(value.json.as_str()?.as_bytes()).map(time_of_day),
            Type::Timestamp if coercion > Coercion::Rules => return moment(value).map(timestamp),
            Type::DateTime => return moment(value).filter(|moment| !moment.is_shifted()).map(datetime),
            Type::Date => Cell::Date(moment(value).filter(Moment::is_date)?),
            Type::Boolean | Type::Timestamp | Type::Record | Type::Other => return None,
        };
        Some((cell, Fit::Exact))
    }

    fn text<'a>(&self, value: &Typed<'a>, coercion: Coercion) -> Option<Cell<'a>> {
        let text = match coercion {
            Coercion::Forced => scalar_text(value.json).unwrap_or_else(|| stored_json::text(value.json).into()),
            _ if value.is_out_of_range() => return None,
            _ => value.json.as_str()?,
        };
        self.holding_text(text)
    }

    /// The cell of a STRING column, unless the text is too long for it.
    pub fn holding_text<'a>(&self, text: Cow<'a, str>) -> Option<Cell<'a>> {
        let fits = self.length.is_none_or(|most| text.chars().count() <= most as usize);
        fits.then_some(Cell::Text(text))
    }

    fn number<'a>(&self, value: &Typed<'a>, coercion: Coercion) -> Option<(Cell<'a>, Fit)> {
        if !value.is_numeric() && coercion == Coercion::Rules {
            return None;
        }
        let text = scalar_text(value.json)?;
        let number = Decimal::parse(text.as_bytes())?;
        let may_round = value.kind == self.kind || coercion == Coercion::Forced;
        if self.kind == Type::Integer {
            return Some((Cell::Integer(number.to_i64()?), Fit::Exact));
        }
        if self.kind == Type::Float {
            if value.kind == Type::Integer && !may_round && !number.to_i64().is_some_and(decimal::is_safe) {
                return None;
            }
            return match value.json.kind() {
                Kind::Number => float_of_number(value.json.raw(), |cell, fit| (cell, fit)),
                _ => float_of_text(text.as_bytes()),
            };
        }
        let (whole, places) = decimal_digits(self.kind);
        let whole = self.length.unwrap_or(whole);
        let places = self.places.map_or(places, u32::from);
        let rounds = number.has_more_places_than(places);
        if !number.fits(whole, places) || (rounds && !may_round) {
            return None;
        }
        let fit = match rounds {
            false => Fit::Exact,
            true if decimal::has_only_noise_beyond(text.as_bytes(), places) => Fit::PrintedDouble,
            true => Fit::DroppedDigits,
        };
        let digits = match text {
            Cow::Borrowed(text) if !rounds => decimal::already_plain(text.as_bytes()).map(Cow::Borrowed),
            _ => None,
        };
        let digits = digits.unwrap_or_else(|| number.rounded(places).into());
        let cell = if self.kind == Type::Numeric { Cell::Numeric(digits) } else { Cell::BigNumeric(digits) };
        Some((cell, fit))
    }
}

#[inline(always)]
fn timestamp(moment: Moment) -> (Cell<'static>, Fit) {
    (Cell::Timestamp(moment), Fit::of_time(moment.is_cut()))
}

#[inline(always)]
fn datetime(moment: Moment) -> (Cell<'static>, Fit) {
    (Cell::DateTime(moment), Fit::of_time(moment.is_cut()))
}

fn time_of_day(clock: Clock) -> (Cell<'static>, Fit) {
    (Cell::Time(clock.time), Fit::of_time(clock.is_cut))
}

#[inline(always)]
fn float_of_number<'a, T>(literal: &'a [u8], take: impl FnOnce(Cell<'a>, Fit) -> T) -> Option<T> {
    Some(match decimal::as_double(literal) {
        Double::Exact => take(Cell::FloatLiteral(literal), Fit::Exact),
        Double::Shortest(value) => take(Cell::ShortestFloat(value, literal.len()), Fit::Exact),
        Double::Nearest { value, exact } => {
            let excess = || if decimal::is_printed(literal, value) { Fit::PrintedDouble } else { Fit::DroppedDigits };
            take(Cell::Float(value), if exact { Fit::Exact } else { excess() })
        }
        Double::Overflow => return None,
    })
}

/// The digits of a number, quoted or not, if this decimal type holds them as they are written.
#[inline]
fn plain_decimal(literal: &[u8], kind: Type) -> Option<&[u8]> {
    let digits = decimal::already_plain(if let [b'"', inner @ .., _] = literal { inner } else { literal })?;
    let (whole, places) = decimal_digits(kind);
    let point = digits.iter().position(|byte| *byte == b'.').unwrap_or(digits.len());
    let fits = point <= whole as usize && digits.len() - point <= places as usize + 1;
    (fits && !decimal::may_be_full_print(digits)).then_some(digits)
}

fn is_code(value: &Typed) -> bool {
    !value.is_numeric() && value.json.as_str().is_some_and(|text| decimal::is_code(&text))
}

/// Text such as `+.5` is a number, but no JSON literal.
fn float_of_text(text: &[u8]) -> Option<(Cell<'static>, Fit)> {
    let fit = float_of_number(text, |_, fit| fit)?;
    Some((Cell::Float(decimal::parse_double(text)?), fit))
}

fn boolean(value: Json) -> Option<bool> {
    match scalar_text(value)?.to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn moment(value: &Typed) -> Option<Moment> {
    if let Content::Moment(moment) = value.content {
        return Some(moment);
    }
    match Moment::parse(value.json.as_str()?.as_bytes()) {
        Parsed::Moment(moment) => Some(moment),
        Parsed::OutOfRange | Parsed::NotATime => None,
    }
}

fn scalar_text(value: Json<'_>) -> Option<Cow<'_, str>> {
    match value.kind() {
        Kind::Number | Kind::Boolean => Some(value.raw_str().into()),
        _ => value.as_str(),
    }
}

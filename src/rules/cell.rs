//! A value as its column holds it. The rules make cells, and `wire` writes them.

use std::borrow::Cow;

use jiff::civil::Time;
use uuid::Uuid;

use super::time::Moment;
use crate::json::{self, Json};

/// The literals are values that need no conversion, kept as the input spelt them so that nothing decodes them in vain.
#[derive(Clone)]
pub enum Cell<'a> {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// A double that was sent as its shortest text, which has so many bytes.
    ShortestFloat(f64, usize),
    /// A JSON number that a double holds exactly.
    FloatLiteral(&'a [u8]),
    /// Plain digits with no exponent, already rounded to the column's places.
    Numeric(Cow<'a, [u8]>),
    BigNumeric(Cow<'a, [u8]>),
    Text(Cow<'a, str>),
    /// A JSON string, with its quotes and escapes.
    TextLiteral(&'a [u8]),
    /// For a STRING column.
    Uuid(Uuid),
    Timestamp(Moment),
    DateTime(Moment),
    Date(Moment),
    Time(Time),
    Json(Json<'a>),
}

/// Whether a cell is all of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    /// The value is a double that was printed with 17 digits or in full, and the cell lacks only that excess.
    PrintedDouble,
    DroppedDigits,
}

impl Fit {
    #[inline(always)]
    pub(super) fn of_time(is_cut: bool) -> Self {
        if is_cut { Self::DroppedDigits } else { Self::Exact }
    }
}

impl Cell<'_> {
    /// What a cell of text says.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::TextLiteral(literal) => str::from_utf8(literal).ok().map(json::unquote),
            Self::Uuid(id) => Some(id.to_string().into()),
            _ => None,
        }
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

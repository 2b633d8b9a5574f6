//! Steps through JSON text, and checks all that it passes.
//!
//! It reads RFC 8259, and also what Python's encoders write beyond that: lone surrogates, and the spellings of NaN and
//! the infinities, which count as numbers.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use super::text::{self, UNICODE_ESCAPE_BYTES, unquote};

pub const OBJECT: &[u8; 2] = b"{}";
pub const ARRAY: &[u8; 2] = b"[]";
pub(super) const MAX_DEPTH: u32 = 128;
const NON_FINITE: [&str; 6] = ["NaN", "-NaN", "sNaN", "-sNaN", "Infinity", "-Infinity"];
/// A 1 in each byte of a word.
const ONES: u64 = u64::MAX / 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// Each completes the sentence "The line …".
#[derive(Debug)]
pub enum ParseError {
    NotUtf8,
    CutOff,
    TooDeep,
    TooManyValues,
    Malformed(String),
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotUtf8 => f.write_str("is not UTF-8 text"),
            Self::CutOff => f.write_str("is cut off in the middle of its JSON"),
            Self::TooDeep => write!(f, "is past the limit of {MAX_DEPTH} levels of JSON nesting"),
            Self::TooManyValues => f.write_str("is past the limit of 8,000,000 JSON values"),
            Self::Malformed(problem) => write!(f, "is not JSON ({problem})"),
        }
    }
}

/// The bytes as text, if they are one JSON document.
pub fn check(bytes: &[u8]) -> Result<&str, ParseError> {
    let text = simdutf8::basic::from_utf8(bytes).map_err(|_| ParseError::NotUtf8)?;
    let mut cursor = Cursor::of(text);
    if cursor.skip().is_some() && cursor.is_done() { Ok(text) } else { Err(cursor.error()) }
}

/// A place in JSON text. A step that returns None has met text that is not what it reads, and [`Self::error`] says why.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    at: usize,
    /// How many levels a value may still nest.
    room: u32,
    has_passed_lone_surrogate: bool,
}

impl<'a> Cursor<'a> {
    /// Stands at the value that this span of `text` starts with. Positions count from the start of `text`.
    #[inline]
    pub fn new(text: &'a str, span: Range<usize>) -> Self {
        let mut cursor =
            Self { text: &text[..span.end], at: span.start, room: MAX_DEPTH, has_passed_lone_surrogate: false };
        cursor.skip_spaces();
        cursor
    }

    #[inline]
    pub fn of(text: &'a str) -> Self {
        Self::new(text, 0..text.len())
    }

    pub(super) fn with_max_depth(self, room: u32) -> Self {
        Self { room, ..self }
    }

    /// Whether only white space is left.
    #[inline]
    pub fn is_done(&mut self) -> bool {
        self.skip_spaces();
        self.at == self.text.len()
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.at
    }

    /// The cursor at another position within the same object or array.
    #[inline]
    pub fn at(self, position: usize) -> Self {
        Self { at: position, ..self }
    }

    /// The cursor as it would stand in another span of `text`, which has the same bytes before `position`.
    #[inline]
    pub fn moved_to(self, text: &'a str, position: usize, end: usize) -> Self {
        Self { text: &text[..end], at: position, ..self }
    }

    /// What lies between two positions.
    #[inline]
    pub fn text(&self, span: Range<usize>) -> &'a [u8] {
        &self.text.as_bytes()[span]
    }

    #[inline(always)]
    pub(super) fn whole_text(&self) -> &'a str {
        self.text
    }

    /// Text that has one must not be stored as it is. [`super::Tape::parse`] replaces them.
    pub fn has_passed_lone_surrogate(&self) -> bool {
        self.has_passed_lone_surrogate
    }

    /// Why the last step failed. It quotes none of the text, which may be protected.
    #[cold]
    pub fn error(&self) -> ParseError {
        let what = match self.rest() {
            [] => return ParseError::CutOff,
            [b'[' | b'{', ..] if self.room == 0 => return ParseError::TooDeep,
            [..b' ', ..] => "a control character",
            [b'\\', ..] => "an invalid escape",
            _ => "unexpected text",
        };
        ParseError::Malformed(format!("{what} at byte {}", self.at + 1))
    }

    /// The text from here on.
    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The next byte, or 0 at the end.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The next bytes, unless the text ends before.
    #[inline(always)]
    pub fn ahead<const N: usize>(&self) -> Option<&'a [u8; N]> {
        self.text.as_bytes().get(self.at..)?.first_chunk()
    }

    /// Passes these bytes, if they are next.
    #[inline(always)]
    pub fn eat<const N: usize>(&mut self, expected: &[u8; N]) -> bool {
        let is_next = self.ahead() == Some(expected);
        if is_next {
            self.at += N;
        }
        is_next
    }

    /// Passes a comma or a colon with the white space around it, if that is next. Otherwise it passes only white space.
    #[inline(always)]
    fn eat_separator(&mut self, separator: u8) -> bool {
        match self.ahead() {
            Some([own, b' ', b'!'..=u8::MAX]) if *own == separator => self.at += 2,
            Some([own, b'!'..=u8::MAX, _]) if *own == separator => self.at += 1,
            _ => {
                self.skip_spaces();
                if !self.eat(&[separator]) {
                    return false;
                }
                self.skip_spaces();
            }
        }
        true
    }

    #[inline(always)]
    fn skip_spaces(&mut self) {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.text.as_bytes().get(self.at).filter(|byte| **byte <= b' ') {
            self.at += 1;
        }
    }

    /// Steps into an object or an array. Returns whether it has anything in it, and steps out again if not.
    #[inline(always)]
    pub fn enter(&mut self, [open, close]: &[u8; 2]) -> Option<bool> {
        let room = self.room.checked_sub(1).filter(|_| self.eat(&[*open]))?;
        self.skip_spaces();
        if self.eat(&[*close]) {
            return Some(false);
        }
        self.room = room;
        Some(true)
    }

    /// Follows each member or element. Returns whether another comes, and steps out if not.
    #[inline(always)]
    pub fn has_more(&mut self, [_, close]: &[u8; 2]) -> Option<bool> {
        if self.eat_separator(b',') {
            return Some(true);
        }
        self.eat(&[*close]).then(|| self.room += 1)?;
        Some(false)
    }

    /// Steps to a member's value, and returns its key as written between the quotes.
    #[inline(always)]
    pub fn key(&mut self) -> Option<&'a [u8]> {
        let span = self.key_span()?;
        Some(self.text(span))
    }

    #[inline(always)]
    pub(super) fn key_span(&mut self) -> Option<Range<usize>> {
        let start = self.at;
        if self.peek() != b'"' {
            return None;
        }
        self.pass_string()?;
        let span = start + 1..self.at - 1;
        self.pass_key(0)?;
        Some(span)
    }

    /// Passes so many bytes of a key that the caller has checked, and steps to its value.
    #[inline(always)]
    pub(super) fn pass_key(&mut self, length: usize) -> Option<()> {
        self.at += length;
        self.eat_separator(b':').then_some(())
    }

    /// Passes any value but a container. `take` gets its kind, where it ends, and whether it has no escapes. Inlined, it is
    /// compiled for each of the usual kinds.
    #[inline(always)]
    pub(super) fn pass_scalar<T>(&mut self, take: impl FnOnce(Kind, usize, bool) -> T) -> Option<T> {
        match self.peek() {
            b'"' => {
                let is_plain = self.pass_string()?;
                return Some(take(Kind::String, self.at, is_plain));
            }
            b'0'..=b'9' => self.pass_number()?,
            b'n' if self.eat(b"null") => return Some(take(Kind::Null, self.at, true)),
            b't' if self.eat(b"true") => return Some(take(Kind::Boolean, self.at, true)),
            b'f' if self.eat(b"false") => return Some(take(Kind::Boolean, self.at, true)),
            _ => self.pass_rare_number()?,
        }
        Some(take(Kind::Number, self.at, true))
    }

    #[inline(never)]
    fn pass_rare_number(&mut self) -> Option<()> {
        let rest = self.rest();
        if let [b'-', b'0'..=b'9', ..] = rest {
            self.at += 1;
            return self.pass_number();
        }
        if let Some(word) = NON_FINITE.iter().find(|word| rest.starts_with(word.as_bytes())) {
            self.at += word.len();
            return Some(());
        }
        let is_cut_off =
            ["null", "true", "false"].iter().chain(&NON_FINITE).any(|word| word.as_bytes().starts_with(rest));
        if is_cut_off {
            self.at = self.text.len();
        }
        None
    }

    /// Returns whether the string has no escapes.
    #[inline(always)]
    fn pass_string(&mut self) -> Option<bool> {
        self.at = end_of_plain_text(self.text.as_bytes(), self.at + 1);
        if self.eat(b"\"") { Some(true) } else { self.pass_escaped_string().map(|()| false) }
    }

    #[inline(never)]
    fn pass_escaped_string(&mut self) -> Option<()> {
        while self.peek() == b'\\' {
            let Some((character, length)) = text::escape(self.rest()) else {
                let is_cut_off = self.rest().len() < UNICODE_ESCAPE_BYTES && !self.rest().contains(&b'"');
                if is_cut_off {
                    self.at = self.text.len();
                }
                return None;
            };
            self.has_passed_lone_surrogate |= character.is_none();
            self.at = end_of_plain_text(self.text.as_bytes(), self.at + length);
        }
        self.eat(b"\"").then_some(())
    }

    /// Starts after the sign.
    #[inline(always)]
    fn pass_number(&mut self) -> Option<()> {
        if !self.eat(b"0") {
            self.pass_digits()?;
        }
        if self.eat(b".") {
            self.pass_digits()?;
        }
        if matches!(self.peek(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.peek(), b'+' | b'-'));
            self.pass_digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn pass_digits(&mut self) -> Option<()> {
        let start = self.at;
        // A digit is below 10 once its high half is cleared, so adding 118 leaves its top bit clear.
        let others = |word: u64| (word ^ (ONES * 0x30)).wrapping_add(ONES * 118) | word;
        self.at = first_flagged(self.text.as_bytes(), start, others);
        (self.at > start).then_some(())
    }

    /// Passes the next value, of any kind, and returns it as written.
    #[inline(always)]
    pub fn skip(&mut self) -> Option<&'a str> {
        let start = self.at;
        self.count_values()?;
        self.text.get(start..self.at)
    }

    /// Passes the next value, and returns how many values it has, itself included.
    #[inline(always)]
    pub fn count_values(&mut self) -> Option<usize> {
        match self.peek() {
            b'{' => self.count_container(OBJECT),
            b'[' => self.count_container(ARRAY),
            _ => self.pass_scalar(|_, _, _| 1),
        }
    }

    fn count_container(&mut self, brackets: &[u8; 2]) -> Option<usize> {
        let mut values = 1;
        let mut has_more = self.enter(brackets)?;
        while has_more {
            if brackets == OBJECT {
                self.key_span()?;
            }
            values += self.count_values()?;
            has_more = self.has_more(brackets)?;
        }
        Some(values)
    }
}

/// These look at the next value without moving. They are for text that has been checked: any other gives no panic, and
/// no useful answer.
impl<'a> Cursor<'a> {
    pub fn kind(self) -> Kind {
        match self.peek() {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' => Kind::Boolean,
            b'0'..=b'9' | b'-' | b'N' | b's' | b'I' => Kind::Number,
            _ => Kind::Null,
        }
    }

    /// Whether there is anything here but nulls and empty containers. It reads no further than the first such value.
    #[inline]
    pub fn has_leaf(mut self) -> bool {
        !matches!(self.peek(), b'n' | b'{' | b'[') || self.pass_if_empty().is_none()
    }

    fn pass_if_empty(&mut self) -> Option<()> {
        let brackets = match self.peek() {
            b'{' => OBJECT,
            b'[' => ARRAY,
            _ => return self.eat(b"null").then_some(()),
        };
        let mut has_more = self.enter(brackets)?;
        while has_more {
            if brackets == OBJECT {
                self.key_span()?;
            }
            self.pass_if_empty()?;
            has_more = self.has_more(brackets)?;
        }
        Some(())
    }

    /// The value as written, quotes and escapes included.
    pub fn raw(mut self) -> &'a str {
        self.skip().unwrap_or_default()
    }

    pub fn as_str(mut self) -> Option<Cow<'a, str>> {
        (self.peek() == b'"').then(|| self.skip().map(unquote))?
    }

    /// Empty unless this is an array.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        self.children(ARRAY).map(|(_, element)| element)
    }

    /// Each key, as a JSON string, with its value. Empty unless this is an object.
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        self.children(OBJECT)
    }

    /// The first member under `key` that is not null.
    pub fn get(self, key: &str) -> Option<Self> {
        let mut members = self.members();
        let found = members.find(|(name, value)| value.kind() != Kind::Null && name.as_str().as_deref() == Some(key));
        found.map(|(_, value)| value)
    }

    /// A child is passed only when the next is asked for, so finding a long value does not read it.
    fn children(mut self, brackets: &'static [u8; 2]) -> impl Iterator<Item = (Self, Self)> {
        let mut is_first = true;
        let next = move || {
            let has_more = match std::mem::take(&mut is_first) {
                true => self.enter(brackets)?,
                false => self.count_values().and_then(|_| self.has_more(brackets))?,
            };
            let start = has_more.then_some(self)?;
            if brackets == OBJECT {
                self.key_span()?;
            }
            Some((start, self))
        };
        std::iter::from_fn(next).fuse()
    }
}

/// Whether JSON writes this text as it is, between quotes.
#[inline]
pub fn needs_no_escapes(text: &[u8]) -> bool {
    end_of_plain_text(text, 0) == text.len()
}

/// The position of the first quote, backslash or control character from `start` on:
/// <https://graphics.stanford.edu/~seander/bithacks.html#HasLessInWord>
#[inline(always)]
fn end_of_plain_text(text: &[u8], start: usize) -> usize {
    first_flagged(text, start, |word| {
        // Flipping this bit turns a quote into the byte just after the control characters.
        let quotes_and_controls = (word ^ (ONES * 2)).wrapping_sub(ONES * 0x21);
        let backslashes = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
        (quotes_and_controls | backslashes) & !word
    })
}

/// Looks at eight bytes at a time for the first whose top bit `flag` sets. It must set that of a zero byte.
#[inline(always)]
fn first_flagged(text: &[u8], mut at: usize, flag: impl Fn(u64) -> u64) -> usize {
    loop {
        let word = match text.get(at..at + 8).and_then(<[u8]>::first_chunk) {
            Some(word) => u64::from_le_bytes(*word),
            None => padded(&text[at..]) as u64,
        };
        let flags = flag(word) & (ONES << 7);
        if flags != 0 {
            return at + flags.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
}

/// The last bytes of a text as a number, the first of them lowest.
#[cold]
pub(super) fn padded(end: &[u8]) -> u128 {
    end.iter().rev().fold(0, |word, byte| word << 8 | u128::from(*byte))
}

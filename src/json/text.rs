//! The pieces of JSON text: reading strings, and writing strings and containers.

use std::borrow::Cow;

/// The length of `\u0000`.
pub(super) const UNICODE_ESCAPE_BYTES: usize = 6;
const SHORT_BYTES: usize = 48;

/// What a JSON string says. A lone surrogate, which Python's encoders write, reads as U+FFFD.
#[inline]
pub fn unquote(quoted: &str) -> Cow<'_, str> {
    unescaped(&quoted[1..quoted.len() - 1])
}

/// The same for what stands between the quotes.
#[inline]
pub fn unescaped(inner: &str) -> Cow<'_, str> {
    if memchr::memchr(b'\\', inner.as_bytes()).is_some() { unescape(inner).into() } else { inner.into() }
}

fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some(start) = rest.find('\\') {
        text.push_str(&rest[..start]);
        let (character, length) = escape(&rest.as_bytes()[start..]).unwrap_or((None, 1));
        text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        rest = &rest[start + length..];
    }
    text + rest
}

/// The character and the length of the escape that `text` starts with. A lone surrogate has no character.
pub(super) fn escape(text: &[u8]) -> Option<(Option<char>, usize)> {
    let character = match text.get(1)? {
        byte @ (b'"' | b'\\' | b'/') => char::from(*byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => return unicode_escape(text),
    };
    Some((Some(character), 2))
}

fn unicode_escape(text: &[u8]) -> Option<(Option<char>, usize)> {
    let first = code_unit(text)?;
    let units = std::iter::once(first).chain(std::iter::from_fn(|| code_unit(&text[UNICODE_ESCAPE_BYTES..])));
    let character = char::decode_utf16(units).next()?.ok();
    Some((character, UNICODE_ESCAPE_BYTES * character.map_or(1, char::len_utf16)))
}

fn code_unit(escape: &[u8]) -> Option<u16> {
    let digits = escape.strip_prefix(br"\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)? as u16))
}

/// Valid JSON with each lone surrogate as `\ufffd`, which BigQuery accepts. Every byte keeps its offset.
#[cold]
pub(super) fn without_lone_surrogates(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some(start) = rest.find('\\') {
        let (character, length) = escape(&rest.as_bytes()[start..]).unwrap_or((None, 1));
        text.push_str(&rest[..start]);
        text.push_str(character.map_or(r"\ufffd", |_| &rest[start..start + length]));
        rest = &rest[start + length..];
    }
    text + rest
}

/// Appends `text` as a JSON string.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to memory cannot fail");
}

/// The same for text that needs no escapes, or already has them.
#[inline]
pub fn write_quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(text);
    out.push(b'"');
}

/// Appends the first `length` bytes of `source`, which is quickest for the short values that most are.
#[inline(always)]
pub fn append_first(length: usize, source: &[u8], out: &mut Vec<u8>) {
    match source.first_chunk::<SHORT_BYTES>() {
        Some(padded) if length <= SHORT_BYTES => append_padded(length, padded, out),
        _ => out.extend_from_slice(&source[..length]),
    }
}

/// The same after a word, with one look at the room that is left.
#[inline(always)]
pub fn append_after(word: [u8; 8], length: usize, source: &[u8], out: &mut Vec<u8>) {
    match source.first_chunk::<SHORT_BYTES>() {
        Some(padded) if length <= SHORT_BYTES => {
            let mut both = [0; 8 + SHORT_BYTES];
            both[..8].copy_from_slice(&word);
            both[8..].copy_from_slice(padded);
            append_padded(8 + length, &both, out);
        }
        _ => append_long(word, &source[..length], out),
    }
}

#[inline(never)]
fn append_long(word: [u8; 8], bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&word);
    out.extend_from_slice(bytes);
}

/// Appends the first `length` bytes of `padded`. A copy of a fixed size needs no call.
#[inline(always)]
pub(super) fn append_padded<const N: usize>(length: usize, padded: &[u8; N], out: &mut Vec<u8>) {
    let end = out.len() + length;
    out.extend_from_slice(padded);
    out.truncate(end);
}

/// Ends an object or array whose every entry was followed by a comma.
#[inline]
pub fn close_with(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}

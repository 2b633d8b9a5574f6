//! JSON over borrowed text, in which numbers keep their digits.
//!
//! A [`Cursor`] is the only reader. It steps through text and allocates nothing. Code that needs a value as a whole has
//! the cursor put it on a [`Tape`], and looks at it through [`Json`].

mod compact;
mod cursor;
mod key;
mod known_keys;
#[cfg(any(test, fuzzing))]
pub mod laws;
mod repeated_keys;
mod tape;
mod text;

pub use compact::{PlainEscapes, Style, write_compact};
pub use cursor::{ARRAY, Cursor, Kind, OBJECT, ParseError, check, needs_no_escapes};
pub use key::KeyBytes;
pub use known_keys::KnownKeys;
pub use repeated_keys::{Likeness, without_repeated_keys};
pub use tape::{Json, LONG_TEXT_BYTES, Tape};
pub use text::{append_after, append_first, close_with, unescaped, unquote, write_quoted, write_string};

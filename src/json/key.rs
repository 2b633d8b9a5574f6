//! The bytes of a key. Every value in NDJSON copies one, so short ones are kept in place.

use super::text::{append_padded, write_string};

const SHORT: usize = 30;

#[derive(Clone)]
pub enum KeyBytes {
    Short(u8, [u8; SHORT]),
    Long(Box<[u8]>),
}

impl KeyBytes {
    pub fn new(bytes: &[u8]) -> Self {
        let mut padded = [0; SHORT];
        match padded.get_mut(..bytes.len()) {
            Some(start) => start.copy_from_slice(bytes),
            None => return Self::Long(bytes.into()),
        }
        Self::Short(bytes.len() as u8, padded)
    }

    /// A name with its quotes and its colon.
    pub fn before_value(name: &str) -> Self {
        let mut written = Vec::with_capacity(name.len() + "\"\":".len());
        write_string(name, &mut written);
        written.push(b':');
        Self::new(&written)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Short(length, padded) => &padded[..usize::from(*length)],
            Self::Long(bytes) => bytes,
        }
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Short(length, padded) => append_padded(usize::from(*length), padded, out),
            Self::Long(bytes) => out.extend_from_slice(bytes),
        }
    }
}

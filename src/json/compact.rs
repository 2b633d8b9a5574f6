//! Writes a value again without its spaces. A [`Style`] says how its scalars and keys are spelt.

use std::borrow::Cow;

use super::text::{close_with, unquote, write_string};
use super::{Json, Kind};

/// By default, everything stays as it was written.
pub trait Style {
    fn write_scalar(&self, scalar: Json, out: &mut Vec<u8>) {
        scalar.write_raw(out);
    }

    /// The members of an object in their new order, each with its key if that is to be spelt anew.
    fn members<'a>(&self, object: Json<'a>) -> impl Iterator<Item = (Option<Cow<'a, str>>, Json<'a>)> {
        object.children().map(|member| (None, member))
    }
}

/// One spelling for each string and key, whichever escapes a tap's encoder chose.
pub struct PlainEscapes;

impl Style for PlainEscapes {
    fn write_scalar(&self, scalar: Json, out: &mut Vec<u8>) {
        match scalar.kind() {
            Kind::String => write_string(&unquote(scalar.raw_str()), out),
            _ => scalar.write_raw(out),
        }
    }

    fn members<'a>(&self, object: Json<'a>) -> impl Iterator<Item = (Option<Cow<'a, str>>, Json<'a>)> {
        object.children().map(|member| (Some(member.key()), member))
    }
}

#[inline(always)]
pub fn write_compact(value: Json, style: &impl Style, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::Array => write_array(value, style, out),
        Kind::Object => write_object(value, style, out),
        _ => style.write_scalar(value, out),
    }
}

fn write_array(array: Json, style: &impl Style, out: &mut Vec<u8>) {
    out.push(b'[');
    for element in array.children() {
        write_compact(element, style, out);
        out.push(b',');
    }
    close_with(b']', out);
}

fn write_object(object: Json, style: &impl Style, out: &mut Vec<u8>) {
    out.push(b'{');
    for (key, member) in style.members(object) {
        match key {
            Some(key) => write_string(&key, out),
            None => member.write_raw_key(out),
        }
        out.push(b':');
        write_compact(member, style, out);
        out.push(b',');
    }
    close_with(b'}', out);
}

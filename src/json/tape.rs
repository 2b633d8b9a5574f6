//! A value that has been read as a whole: a flat list of nodes over its text, whose memory is reused.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use super::cursor::{ARRAY, Cursor, Kind, MAX_DEPTH, OBJECT, ParseError};
use super::text::{self, unquote};

/// A row has a record's depth, and around that the RECORDs of its layout, or JSON that was parsed from text.
const MAX_ROW_DEPTH: u32 = 4 * MAX_DEPTH;
/// One huge line must not pin its tape for the rest of the run.
const KEPT_NODES: usize = 1 << 16;
/// A node takes 24 bytes where its value may take two. So longer text is for one thread at a time.
pub const LONG_TEXT_BYTES: usize = 2 << 20;
const MAX_VALUES: usize = 8_000_000;

pub struct Tape {
    nodes: Vec<Node>,
    repaired: String,
    max_depth: u32,
    max_values: usize,
}

impl Default for Tape {
    fn default() -> Self {
        Self { nodes: Vec::new(), repaired: String::new(), max_depth: MAX_DEPTH, max_values: MAX_VALUES }
    }
}

impl Tape {
    /// For the rows that the loader wrote itself.
    pub fn for_rows() -> Self {
        Self { max_depth: MAX_ROW_DEPTH, max_values: usize::MAX, ..Self::default() }
    }

    /// Parses one JSON document of less than 4 GiB. Its lone surrogates become `\ufffd`.
    pub fn parse<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Json<'a>, ParseError> {
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| ParseError::NotUtf8)?;
        let mut cursor = Cursor::of(text).with_max_depth(self.max_depth);
        if cursor.has_more_values_than(self.max_values) {
            return Err(ParseError::TooManyValues);
        }
        if cursor.value(self).is_none() || !cursor.is_done() {
            return Err(cursor.error());
        }
        if cursor.has_passed_lone_surrogate() {
            self.repaired = text::without_lone_surrogates(text);
            return Ok(Json::new(&self.repaired, &self.nodes));
        }
        Ok(Json::new(text, &self.nodes))
    }

    #[inline]
    fn clear(&mut self) {
        self.nodes.clear();
        self.nodes.shrink_to(KEPT_NODES);
    }

    /// Adds the value at the cursor. Returns whether it has a leaf.
    #[inline(always)]
    fn push(&mut self, cursor: &mut Cursor, key: (u32, u32)) -> Option<bool> {
        match cursor.peek() {
            b'{' => self.push_container(cursor, key, Kind::Object),
            b'[' => self.push_container(cursor, key, Kind::Array),
            _ => {
                let node = cursor.scalar(|scalar| Node { key, ..*scalar.node })?;
                self.nodes.push(node);
                Some(node.has_leaf)
            }
        }
    }

    fn push_container(&mut self, cursor: &mut Cursor, key: (u32, u32), kind: Kind) -> Option<bool> {
        let (index, start) = (self.nodes.len(), cursor.position());
        self.nodes.push(Node::new(key, start..start, kind, false));
        let brackets = if kind == Kind::Object { OBJECT } else { ARRAY };
        let mut has_leaf = false;
        let mut has_more = cursor.enter(brackets)?;
        while has_more {
            let key = if kind == Kind::Object { cursor.key_span()? } else { 0..0 };
            has_leaf |= self.push(cursor, (key.start as u32, key.end as u32))?;
            has_more = cursor.has_more(brackets)?;
        }
        let size = (self.nodes.len() - index) as u32;
        self.nodes[index] = Node { end: cursor.position() as u32, size, has_leaf, ..self.nodes[index] };
        Some(has_leaf)
    }
}

impl<'a> Cursor<'a> {
    /// Whether the next value is past the limit for a tape.
    pub fn has_too_many_values(self) -> bool {
        self.has_more_values_than(MAX_VALUES)
    }

    fn has_more_values_than(mut self, most: usize) -> bool {
        // Each value takes at least two bytes with its comma, so short text needs no count.
        self.rest().len() / 2 >= most && self.count_values().is_some_and(|values| values > most)
    }

    /// Passes the next value, of any kind, and puts it on the tape.
    pub fn value<'t>(&mut self, tape: &'t mut Tape) -> Option<Json<'t>>
    where
        'a: 't,
    {
        tape.clear();
        tape.push(self, NO_KEY)?;
        Some(Json::new(self.whole_text(), &tape.nodes))
    }

    /// Passes any value but a container, which needs no tape, and shows it to `take`.
    #[inline(always)]
    pub fn scalar<T>(&mut self, take: impl FnOnce(Json) -> T) -> Option<T> {
        let (text, start) = (self.whole_text(), self.position());
        self.pass_scalar(
            #[inline(always)]
            |kind, end, is_plain| {
                take(Json { text, node: &Node::new(NO_KEY, start..end, kind, is_plain), descendants: &[] })
            },
        )
    }
}

/// No key starts at byte 0, and an `Option` would make every node a sixth larger.
const NO_KEY: (u32, u32) = (0, 0);

#[derive(Clone, Copy)]
struct Node {
    /// The span of a member's key, without its quotes. [`NO_KEY`] for any other value.
    key: (u32, u32),
    start: u32,
    end: u32,
    /// Nodes in this subtree, so that skipping it is one step.
    size: u32,
    kind: Kind,
    has_leaf: bool,
    /// Whether it is a scalar without escapes.
    is_plain: bool,
}

impl Node {
    #[inline(always)]
    fn new(key: (u32, u32), span: Range<usize>, kind: Kind, is_plain: bool) -> Self {
        let (start, end) = (span.start as u32, span.end as u32);
        Self { key, start, end, size: 1, kind, has_leaf: kind != Kind::Null, is_plain }
    }

    #[inline(always)]
    fn as_str<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        let (start, end) = (self.start as usize, self.end as usize);
        match self.kind {
            Kind::String if self.is_plain => Some(text[start + 1..end - 1].into()),
            Kind::String => Some(unquote(&text[start..end])),
            _ => None,
        }
    }
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    text: &'a str,
    node: &'a Node,
    descendants: &'a [Node],
}

impl<'a> Json<'a> {
    #[inline]
    fn new(text: &'a str, nodes: &'a [Node]) -> Self {
        Self { text, node: &nodes[0], descendants: &nodes[1..] }
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.node.kind
    }

    /// Whether there is anything here but nulls and empty containers.
    #[inline]
    pub fn has_leaf(self) -> bool {
        self.node.has_leaf
    }

    /// False only for NaN and the infinities, which JSON lacks and Python writes all the same.
    #[inline(always)]
    pub fn is_finite(self) -> bool {
        self.kind() != Kind::Number || self.raw().last().is_some_and(u8::is_ascii_digit)
    }

    /// Whether it is a scalar without escapes.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.node.is_plain
    }

    #[inline(always)]
    pub fn span(self) -> Range<usize> {
        self.node.start as usize..self.node.end as usize
    }

    /// A cursor that reads this value again.
    #[inline]
    pub fn cursor(self) -> Cursor<'a> {
        Cursor::new(self.text, self.span())
    }

    /// The value as written, quotes and escapes included.
    #[inline(always)]
    pub fn raw(self) -> &'a [u8] {
        &self.text.as_bytes()[self.span()]
    }

    #[inline]
    pub fn raw_str(self) -> &'a str {
        &self.text[self.span()]
    }

    /// A member's key as written, without its quotes.
    #[inline]
    pub fn raw_key(self) -> &'a [u8] {
        &self.text.as_bytes()[self.node.key.0 as usize..self.node.key.1 as usize]
    }

    /// The value as written, and whatever text follows it.
    #[inline(always)]
    pub fn with_following_text(self) -> &'a [u8] {
        &self.text.as_bytes()[self.node.start as usize..]
    }

    /// Appends the value as written.
    #[inline(always)]
    pub fn write_raw(self, out: &mut Vec<u8>) {
        text::append_first(self.span().len(), self.with_following_text(), out);
    }

    /// Appends a member's key as written, with its quotes.
    #[inline(always)]
    pub(super) fn write_raw_key(self, out: &mut Vec<u8>) {
        let (start, end) = (self.node.key.0 as usize - 1, self.node.key.1 as usize + 1);
        text::append_first(end - start, &self.text.as_bytes()[start..], out);
    }

    /// The key of an object's member. Empty for any other value.
    pub fn key(self) -> Cow<'a, str> {
        match self.node.key {
            NO_KEY => Cow::Borrowed(""),
            (start, end) => unquote(&self.text[start as usize - 1..=end as usize]),
        }
    }

    #[inline(always)]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.node.as_str(self.text)
    }

    /// What a string says, for those who need no `str`.
    #[inline(always)]
    pub fn as_bytes(self) -> Option<Cow<'a, [u8]>> {
        match self.raw() {
            [b'"', inner @ .., _] if self.is_plain() => Some(inner.into()),
            _ => self.as_str().map(|text| text.into_owned().into_bytes().into()),
        }
    }

    /// An array's elements or an object's members.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Json<'a>> + Clone {
        let mut rest = self.descendants;
        std::iter::from_fn(move || {
            let (node, after) = rest.split_first()?;
            let (descendants, siblings) = after.split_at(node.size as usize - 1);
            rest = siblings;
            Some(Json { text: self.text, node, descendants })
        })
    }

    /// The first member that is not null under `key`, a plain word.
    #[inline(always)]
    pub fn get(self, key: &'static str) -> Option<Json<'a>> {
        for member in self.children() {
            let raw = member.raw_key();
            // The shortest escape of a letter takes five more bytes.
            if (raw == key.as_bytes() || (raw.len() >= key.len() + 5 && member.key() == key))
                && member.kind() != Kind::Null
            {
                return Some(member);
            }
        }
        None
    }

    /// This value and all those inside it.
    pub fn values(self) -> usize {
        self.node.size as usize
    }

    /// A tree, for the paths that need one. Wide numbers become the nearest double, and NaN and the infinities null.
    pub fn to_tree(self) -> Value {
        self.to_tree_with(&|text| text.ends_with(|last: char| last.is_ascii_digit()).then(|| text.parse().ok())?)
    }

    /// `double` reads the numbers that are not 64-bit integers.
    pub fn to_tree_with(self, double: &impl Fn(&str) -> Option<f64>) -> Value {
        match self.kind() {
            Kind::Null => Value::Null,
            Kind::Boolean => Value::Bool(self.raw() == b"true"),
            Kind::Number => {
                let text = self.raw_str();
                text.parse::<i64>()
                    .map(Value::from)
                    .or_else(|_| text.parse::<u64>().map(Value::from))
                    .unwrap_or_else(|_| double(text).map(|number| number.clamp(f64::MIN, f64::MAX)).into())
            }
            Kind::String => Value::String(unquote(self.raw_str()).into_owned()),
            Kind::Array => self.children().map(|element| element.to_tree_with(double)).collect(),
            Kind::Object => self.children().map(|member| (member.key(), member.to_tree_with(double))).collect(),
        }
    }
}

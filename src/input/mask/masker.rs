//! Writes a record with its masks applied. What they do not touch stays byte for byte.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::broken_text::{keys_in, starts_like_json};
use super::hash::{self, Numbers};
use super::rule::{FieldPath, Mask};
use super::state::{MaskState, Verdict};
use super::{Masks, SharedStream};
use crate::input::StreamName;
use crate::json::{self, ARRAY, Cursor, Json, Kind, KnownKeys, OBJECT, Tape};
use crate::rules::limits::{COLUMN_NAME, COLUMNS, LINE_BYTES};
use crate::rules::names::VALUE;
use crate::rules::presence::UNAVAILABLE;

/// JSON text may hold JSON text so many times. Deeper text counts as broken.
pub(super) const MAX_TEXT_DEPTH: usize = 4;
/// A record's further new fields are found once the sequencer has learnt this many.
const MAX_NEW_FIELDS: usize = 200;

/// Why a record was not written.
pub enum Stop {
    /// The sequencer has not opened its stream's table yet.
    NotReady,
    /// The sequencer must first learn these fields.
    NewFields(Vec<FieldPath>),
    /// Hashes can be longer than their values, and a record that outgrew a line might not fit in `_sdc_rejected`.
    TooLong,
    TooManyValues,
    NotJson,
}

/// Masks the records of any stream. Each thread has its own, so that a record takes no lock.
pub struct LineMasker {
    masks: Arc<Masks>,
    streams: Vec<Stream>,
    ids: HashMap<StreamName<'static>, usize>,
    last_id: usize,
    /// Rises with each [`Self::refresh`].
    round: u64,
}

struct Stream {
    name: StreamName<'static>,
    shared: Arc<SharedStream>,
    /// The round in which it last took the sequencer's state.
    round: u64,
    masker: Option<RecordMasker>,
}

impl LineMasker {
    pub fn new(masks: Arc<Masks>) -> Self {
        Self { masks, streams: Vec::new(), ids: HashMap::default(), last_id: 0, round: 1 }
    }

    /// Makes the next records go by what the sequencer has learnt since the last call.
    pub fn refresh(&mut self) {
        self.round += 1;
    }

    /// Whether the stream loads, and has masks.
    pub fn has_masks(&mut self, stream: &StreamName) -> bool {
        let masks = &self.stream(stream).shared.masks;
        masks.hides_anything() && !masks.is_excluded
    }

    /// Passes the record at the cursor, and appends it masked. That of an excluded stream is left empty, to be counted.
    pub fn write(&mut self, stream: &StreamName, cursor: &mut Cursor, out: &mut Vec<u8>) -> Result<(), Stop> {
        let stream = self.stream(stream);
        let masks = &stream.shared.masks;
        let record = match &mut stream.masker {
            _ if masks.is_excluded => cursor.skip().map(|_| "{}"),
            Some(masker) => return masker.write(cursor, out),
            None if masks.hides_anything() => return Err(Stop::NotReady),
            None => cursor.skip(),
        };
        out.extend_from_slice(record.ok_or(Stop::NotJson)?.as_bytes());
        Ok(())
    }

    #[inline]
    fn stream(&mut self, name: &StreamName) -> &mut Stream {
        if self.streams.get(self.last_id).is_none_or(|last| last.name != *name) {
            self.last_id = self.id(name);
        }
        let stream = &mut self.streams[self.last_id];
        if std::mem::replace(&mut stream.round, self.round) != self.round
            && let Some(state) = stream.shared.state()
            && !stream.masker.as_ref().is_some_and(|masker| Arc::ptr_eq(&masker.state, &state))
        {
            stream.masker = Some(RecordMasker::new(state));
        }
        stream
    }

    fn id(&mut self, name: &StreamName) -> usize {
        let ids: &HashMap<StreamName, usize> = &self.ids;
        ids.get(name).copied().unwrap_or_else(|| {
            self.ids.insert(name.to_static(), self.streams.len());
            let shared = self.masks.shared(name);
            self.streams.push(Stream { name: name.to_static(), shared, round: 0, masker: None });
            self.streams.len() - 1
        })
    }
}

/// Masks the records of one stream, and keeps the verdict on each field that they have had.
pub(super) struct RecordMasker {
    state: Arc<MaskState>,
    record: Field,
    /// How many more verdicts may be kept.
    room: usize,
}

impl RecordMasker {
    pub fn new(state: Arc<MaskState>) -> Self {
        Self { record: Field::new(String::new(), state.judge(&state.path(&[]))), state, room: COLUMNS }
    }

    pub fn write(&mut self, cursor: &mut Cursor, out: &mut Vec<u8>) -> Result<(), Stop> {
        let most_bytes = out.len() + LINE_BYTES;
        let mut search =
            Search { state: &self.state, room: &mut self.room, new_fields: Vec::new(), text_depth: 0, most_bytes };
        let mut editor = Editor::new(*cursor, out);
        let searched = search.value(Trail { field: &self.record, parent: None }, &mut editor);
        if !search.new_fields.is_empty() {
            return Err(Stop::NewFields(search.new_fields));
        }
        searched?;
        *cursor = editor.cursor;
        editor.copy_up_to(cursor.position());
        search.check_length(out)
    }
}

struct Field {
    name: String,
    verdict: Verdict,
    members: RefCell<KnownKeys<Field>>,
    /// The verdict on elements that are no objects. They are stored in a column `value`, which a path may name.
    scalar_elements: OnceCell<Verdict>,
    /// The names in its broken text that have been found to be no slips.
    harmless_names: RefCell<HashSet<String>>,
}

impl Field {
    fn new(name: String, verdict: Verdict) -> Self {
        let (members, scalar_elements, harmless_names) = Default::default();
        Self { name, verdict, members, scalar_elements, harmless_names }
    }
}

/// A field, with the way from it up to the record.
#[derive(Clone, Copy)]
struct Trail<'a> {
    field: &'a Field,
    parent: Option<&'a Trail<'a>>,
}

impl<'a> Trail<'a> {
    /// From the top of the record.
    fn names(&self) -> Vec<&'a str> {
        let Some(parent) = self.parent else { return Vec::new() };
        parent.names_of_member(&self.field.name)
    }

    fn names_of_member(&self, name: &'a str) -> Vec<&'a str> {
        let mut names = self.names();
        names.push(name);
        names
    }
}

/// Copies JSON text as it is read, apart from the spans that are cut out of it.
struct Editor<'a, 'o> {
    cursor: Cursor<'a>,
    out: &'o mut Vec<u8>,
    /// The text before this position has been copied or cut.
    done: usize,
    has_cut: bool,
}

impl<'a, 'o> Editor<'a, 'o> {
    fn new(cursor: Cursor<'a>, out: &'o mut Vec<u8>) -> Self {
        Self { cursor, out, done: cursor.position(), has_cut: false }
    }

    #[inline]
    fn copy_up_to(&mut self, position: usize) {
        self.out.extend_from_slice(self.cursor.text(self.done..position));
        self.done = position;
    }

    /// Cuts the text from `start` to the cursor. What is then written to the result takes its place.
    #[inline]
    fn cut(&mut self, start: usize) -> &mut Vec<u8> {
        self.copy_up_to(start);
        self.done = self.cursor.position();
        self.has_cut = true;
        self.out
    }

    /// Cuts an object's last member, with the comma before it.
    fn cut_last_member(&mut self, start: usize) {
        let out = self.cut(start);
        if let Some(kept) = out.trim_ascii_end().strip_suffix(b",") {
            out.truncate(kept.len());
        }
    }

    #[inline(always)]
    fn skip(&mut self) -> Result<(), Stop> {
        self.cursor.count_values().map(drop).ok_or(Stop::NotJson)
    }
}

/// The search of one record for masked fields.
struct Search<'a> {
    state: &'a MaskState,
    room: &'a mut usize,
    new_fields: Vec<FieldPath>,
    text_depth: usize,
    most_bytes: usize,
}

impl Search<'_> {
    /// Passes a value that is not masked itself.
    #[inline(always)]
    fn value(&mut self, trail: Trail, editor: &mut Editor) -> Result<(), Stop> {
        if !trail.field.verdict.is_searched {
            return editor.skip();
        }
        match editor.cursor.ahead() {
            Some([b'{', _]) => self.object(trail, editor),
            Some([b'[', _]) => self.array(trail, editor),
            Some([b'"', first]) if !first.is_ascii_alphanumeric() => self.text(trail, editor),
            _ => editor.skip(),
        }
    }

    fn object(&mut self, trail: Trail, editor: &mut Editor) -> Result<(), Stop> {
        let members = trail.field.members.borrow();
        let mut keys = members.reader();
        let mut unknown = Vec::new();
        let mut has_more = editor.cursor.enter(OBJECT).ok_or(Stop::NotJson)?;
        while has_more {
            let start = editor.cursor.position();
            has_more = match keys.read(&mut editor.cursor).ok_or(Stop::NotJson)? {
                Ok(field) => self.member(Trail { field, parent: Some(&trail) }, start, editor)?,
                Err(raw_key) => self.unknown_member(trail, raw_key, start, editor, &mut unknown)?,
            };
        }
        drop(members);
        for (raw_key, field) in unknown {
            trail.field.members.borrow_mut().insert(raw_key, field);
        }
        Ok(())
    }

    /// Judges a member for the first time, and adds it to `judged` if there is room to keep its verdict.
    #[cold]
    fn unknown_member<'a>(
        &mut self,
        parent: Trail,
        raw_key: &'a [u8],
        start: usize,
        editor: &mut Editor,
        judged: &mut Vec<(&'a [u8], Field)>,
    ) -> Result<bool, Stop> {
        let name = json::unescaped(&String::from_utf8_lossy(raw_key)).into_owned();
        let verdict = self.state.judge(&self.state.path(&parent.names_of_member(&name)));
        let field = Field::new(name, verdict);
        let has_more = self.member(Trail { field: &field, parent: Some(&parent) }, start, editor)?;
        if self.take_room(&field.name) {
            judged.push((raw_key, field));
        }
        Ok(has_more)
    }

    /// Passes the value of a member whose key is at `start`. Returns whether another member follows.
    #[inline(always)]
    fn member(&mut self, trail: Trail, start: usize, editor: &mut Editor) -> Result<bool, Stop> {
        let verdict = &trail.field.verdict;
        if verdict.must_be_learnt {
            self.add_new_field(&trail.names())?;
        }
        match verdict.mask {
            None => self.value(trail, editor)?,
            Some(Mask::Drop) => return drop_member(start, editor),
            Some(mask) => self.hide(mask, verdict.numbers, editor)?,
        }
        editor.cursor.has_more(OBJECT).ok_or(Stop::NotJson)
    }

    fn array(&mut self, trail: Trail, editor: &mut Editor) -> Result<(), Stop> {
        let judge = || self.state.judge(&self.state.path(&trail.names_of_member(VALUE)));
        let verdict = trail.field.scalar_elements.get_or_init(judge);
        let mask_of_scalars = verdict.mask.filter(|_| verdict.is_named);
        let mut has_more = editor.cursor.enter(ARRAY).ok_or(Stop::NotJson)?;
        while has_more {
            match mask_of_scalars.filter(|_| is_scalar(editor.cursor)) {
                Some(mask) => {
                    if verdict.must_be_learnt {
                        self.add_new_field(&trail.names_of_member(VALUE))?;
                    }
                    self.hide(mask, verdict.numbers, editor)?;
                }
                None => self.value(trail, editor)?,
            }
            has_more = editor.cursor.has_more(ARRAY).ok_or(Stop::NotJson)?;
        }
        Ok(())
    }

    /// Text that holds JSON is searched like the value that it spells, and stays text.
    fn text(&mut self, trail: Trail, editor: &mut Editor) -> Result<(), Stop> {
        let start = editor.cursor;
        let text = json::unquote(editor.cursor.skip().ok_or(Stop::NotJson)?);
        if !starts_like_json(&text) {
            return Ok(());
        }
        let text = text.trim_start_matches('\u{feff}');
        if self.text_depth == MAX_TEXT_DEPTH || json::check(text.as_bytes()).is_err() {
            let Some(mask) = self.mask_of_broken_text(trail, text)? else { return Ok(()) };
            editor.cursor = start;
            return self.hide(mask, Numbers::AsSent, editor);
        }
        let mut masked = Vec::new();
        let mut inner = Editor::new(Cursor::of(text), &mut masked);
        self.text_depth += 1;
        self.value(trail, &mut inner)?;
        self.text_depth -= 1;
        if inner.has_cut {
            inner.copy_up_to(inner.cursor.position());
            json::write_string(&String::from_utf8_lossy(&masked), editor.cut(start.position()));
        }
        self.check_length(editor.out)
    }

    /// A name in broken text counts as a member of it, which a mask may match or may have been meant for.
    fn mask_of_broken_text(&mut self, trail: Trail, text: &str) -> Result<Option<Mask>, Stop> {
        let state = self.state;
        if trail.field.verdict.is_reached
            && let Some(mask) = state.masks().mask_of_broken_text(&state.path(&trail.names()), text)
        {
            return Ok(Some(mask));
        }
        if state.possible_slips().next().is_none() {
            return Ok(None);
        }
        let mut harmless = trail.field.harmless_names.borrow_mut();
        for name in state.possible_slips().filter_map(|rule| rule.name_in(text)).chain(keys_in(text)) {
            if harmless.contains(name) {
                continue;
            }
            let names = trail.names_of_member(name);
            if state.judge(&state.path(&names)).must_be_learnt {
                self.add_new_field(&names)?;
            } else if self.take_room(name) {
                harmless.insert(name.to_owned());
            }
        }
        Ok(None)
    }

    /// Replaces the value at the cursor. An array keeps its shape if its elements are hashed.
    fn hide(&mut self, mask: Mask, numbers: Numbers, editor: &mut Editor) -> Result<(), Stop> {
        let start = editor.cursor.position();
        let salt = &self.state.masks().salt;
        match editor.cursor.peek() {
            // The record is written again once its new fields are learnt, so the hashes can wait.
            _ if !self.new_fields.is_empty() => editor.skip()?,
            _ if mask == Mask::Drop => {
                editor.skip()?;
                editor.cut(start).extend_from_slice(b"null");
            }
            b'[' => {
                let mut has_more = editor.cursor.enter(ARRAY).ok_or(Stop::NotJson)?;
                while has_more {
                    self.hide(mask, numbers, editor)?;
                    has_more = editor.cursor.has_more(ARRAY).ok_or(Stop::NotJson)?;
                }
            }
            b'{' => {
                let text = editor.cursor.skip().ok_or(Stop::NotJson)?;
                let mut tape = Tape::default();
                let object = tape.parse(text.as_bytes()).map_err(|_| Stop::TooManyValues)?;
                hash::write(mask, salt, numbers, object, editor.cut(start));
            }
            _ => {
                let mut cursor = editor.cursor;
                let hide = |value: Json| {
                    editor.cursor = editor.cursor.at(value.span().end);
                    match value.raw_str() {
                        // NaN stands for a missing value, and rows that lack one must not join on its hash.
                        number if number.ends_with("NaN") => editor.cut(start).extend_from_slice(b"null"),
                        // The placeholder for a value that was not sent is no secret, and its hash would pass for a new one.
                        raw if raw == "null" || UNAVAILABLE.contains(&raw) => {}
                        _ => hash::write(mask, salt, numbers, value, editor.cut(start)),
                    }
                };
                cursor.scalar(hide).ok_or(Stop::NotJson)?;
                editor.cursor = cursor;
            }
        }
        self.check_length(editor.out)
    }

    #[cold]
    fn add_new_field(&mut self, names: &[&str]) -> Result<(), Stop> {
        if !self.new_fields.iter().any(|path| path.names() == names) {
            self.new_fields.push(self.state.path(names));
        }
        if self.new_fields.len() < MAX_NEW_FIELDS { Ok(()) } else { Err(Stop::NotReady) }
    }

    /// Whether a verdict on this name may be kept.
    fn take_room(&mut self, name: &str) -> bool {
        let fits = *self.room > 0 && name.len() <= COLUMN_NAME;
        *self.room -= usize::from(fits);
        fits
    }

    #[inline]
    fn check_length(&self, out: &[u8]) -> Result<(), Stop> {
        if out.len() > self.most_bytes { Err(Stop::TooLong) } else { Ok(()) }
    }
}

/// Cuts out the member whose key is at `start`. Returns whether another member follows.
fn drop_member(start: usize, editor: &mut Editor) -> Result<bool, Stop> {
    editor.skip()?;
    let mut next = editor.cursor;
    let has_more = next.has_more(OBJECT).ok_or(Stop::NotJson)?;
    if has_more {
        editor.cursor = next;
        editor.cut(start);
    } else {
        editor.cut_last_member(start);
        editor.cursor = next;
    }
    Ok(has_more)
}

/// Whether the value is neither null nor anything that can hold fields.
fn is_scalar(value: Cursor) -> bool {
    match value.kind() {
        Kind::String => value.as_str().is_some_and(|text| !starts_like_json(&text)),
        kind => matches!(kind, Kind::Number | Kind::Boolean),
    }
}

//! Decides where each value of a record goes, and writes no row.
//!
//! The encoder asks about every value that its [`super::Program`] has no answer for. On the sequencer, the planner grows
//! the plan until it has an answer. On a worker it can only read the plan, and leaves such a record to the sequencer.

use super::choice::Growth;
use super::placement::{Cells, Contents, Elements, Nesting, Note, Placement, Spelling, Target};
use super::program::Step;
use super::{
    Arrays, Bindings, BoundField, Choice, Column, ColumnId, Columns, FamilyId, FieldId, Grower, Lifted, ObjectId,
    Objects, Options, Owners, ROOT_OBJECT, Refusal, Role, ScopeId, Severity, Shape, System, TableId, WantedColumn,
    choose, digits, obvious_column,
};
use crate::json::{self, Cursor, Json, Kind, Likeness, Tape};
use crate::rules::cell::{Cell, Fit};
use crate::rules::column_type::{Coercion, ColumnType};
use crate::rules::rule_sets::{RulePolicy, Twins, TypeConflicts};
use crate::rules::table::Type;
use crate::rules::time::{self, Moment};
use crate::rules::typing::{Content, Typed};
use crate::rules::{array_literal, decimal, delete_mark, keys, limits, names, stored_json};
use crate::text::excerpt;

/// What an object's extra fields are bound under. No member's key is a bare quote.
const EXTRA_FIELDS_KEY: &str = "\"";
/// A record that makes more is left to the sequencer, so that one thread at a time holds that many rows.
const MAX_WORKER_BYTES: usize = 4 << 20;
/// An array repeats its notes for each element. Later repeats do no harm, since the pipeline adds them up.
const NOTES_COMPARED: usize = 8;

/// Why a pass over a record ends early.
pub enum Stop {
    /// The record is for the sequencer, where the plan can grow.
    Miss,
    /// The record's line must be read to its end first. That includes a line that is malformed.
    Unread,
    Refused(Box<Refusal>),
}

impl From<Box<Refusal>> for Stop {
    fn from(refusal: Box<Refusal>) -> Self {
        Self::Refused(refusal)
    }
}

/// Plans one record, in as many passes as that takes.
pub struct Planner<'a> {
    access: Access<'a>,
    options: &'a Options,
    rules: &'static RulePolicy,
    findings: Findings,
    obstacle: Option<Obstacle>,
    /// Whether a part of the key did not fit its column in an earlier pass, so that all parts are stored as text.
    has_unfit_key: bool,
    is_bound_afresh: bool,
    /// False only where tests compare the steps with the rules.
    uses_steps: bool,
}

enum Access<'a> {
    Reading(&'a Bindings, &'a Columns),
    Growing(Grower<'a>),
}

/// What a pass has found out about its record, beside the places of its values.
#[derive(Default)]
pub struct Findings {
    /// Each with the number of values that it is about.
    pub notes: Vec<(Note, u64)>,
    pub spellings: Vec<Spelling>,
    /// Whether the record has a delete mark that is set.
    pub is_delete: bool,
}

/// A reason for a refusal that another pass may get around.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    UnfitKey,
    TooManyFields,
    RepeatedKey,
}

/// What the place of a value may depend on, beside the value itself.
pub struct Surroundings<'r> {
    pub record: Cursor<'r>,
    /// When the tap saw the record. None until the rest of its line has been read.
    pub seen_at: Option<Moment>,
    /// Whether an element is waiting to stand in for the `explode` array.
    pub may_explode: bool,
}

enum Found<T> {
    /// The column, and what it made of the value.
    In(ColumnId, T),
    /// No column holds the value, and a new one would not either.
    Nowhere,
    /// A contract says to ignore the field.
    LeftOut,
}

type Placed<'v> = Result<Placement<'v>, Stop>;

/// Passes, and the questions that are about no one value.
impl<'a> Planner<'a> {
    #[inline]
    pub(super) fn reading(bindings: &'a Bindings, columns: &'a Columns) -> Self {
        Self::new(Access::Reading(bindings, columns), bindings.options())
    }

    /// `options` are those of the grower's bindings.
    pub(super) fn growing(grower: Grower<'a>, options: &'a Options) -> Self {
        Self::new(Access::Growing(grower), options)
    }

    #[inline]
    fn new(access: Access<'a>, options: &'a Options) -> Self {
        Self {
            is_bound_afresh: matches!(&access, Access::Growing(grower) if grower.bindings().fields().is_empty()),
            access,
            options,
            rules: options.rules.policy(),
            findings: Findings::default(),
            obstacle: None,
            has_unfit_key: false,
            uses_steps: true,
        }
    }

    #[cfg(any(test, fuzzing))]
    pub fn without_steps(self) -> Self {
        Self { uses_steps: false, ..self }
    }

    #[inline]
    pub fn options(&self) -> &'a Options {
        self.options
    }

    #[inline]
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    #[inline]
    pub fn has_unfit_key(&self) -> bool {
        self.has_unfit_key
    }

    /// Whether the pass stopped at a key that an object has twice, and the rules would rename it.
    pub fn met_repeated_key(&self) -> bool {
        self.obstacle == Some(Obstacle::RepeatedKey)
    }

    pub fn begin_pass(&mut self) {
        self.findings = Findings::default();
        self.obstacle = None;
    }

    /// Follows each pass. One that has stopped leaves the plan as it was.
    pub fn needs_another_pass(&mut self, has_stopped: bool) -> bool {
        let finds_unfit_key = self.obstacle == Some(Obstacle::UnfitKey) && !self.has_unfit_key;
        self.has_unfit_key |= finds_unfit_key;
        let Access::Growing(grower) = &mut self.access else { return finds_unfit_key };
        if !has_stopped && !finds_unfit_key {
            return grower.needs_another_pass();
        }
        grower.roll_back();
        // The fields of earlier records are bound too, and must not decide this one's fate.
        if self.obstacle == Some(Obstacle::TooManyFields) && !self.is_bound_afresh {
            self.is_bound_afresh = true;
            grower.forget_bindings();
            return true;
        }
        finds_unfit_key
    }

    /// Follows the last pass.
    pub fn end_record(&mut self) {
        if let Access::Growing(grower) = &mut self.access {
            grower.update_owners();
        }
    }

    #[inline]
    fn bindings(&self) -> &Bindings {
        match &self.access {
            Access::Reading(bindings, _) => bindings,
            Access::Growing(grower) => grower.bindings(),
        }
    }

    #[inline]
    fn columns(&self) -> &Columns {
        match &self.access {
            Access::Reading(_, columns) => columns,
            Access::Growing(grower) => grower.columns(),
        }
    }

    fn grow(&mut self) -> Result<&mut Grower<'a>, Stop> {
        match &mut self.access {
            Access::Reading(..) => Err(Stop::Miss),
            Access::Growing(grower) => Ok(grower),
        }
    }

    /// Returns false if the field is left out instead.
    fn apply(&mut self, id: FieldId, growth: Growth) -> Result<bool, Stop> {
        Ok(self.grow()?.apply(id, growth)?)
    }

    #[inline]
    fn field(&self, id: FieldId) -> &BoundField {
        self.bindings().field(id)
    }

    #[inline]
    fn target(&self, column: ColumnId) -> Target {
        Target::new(column, self.columns())
    }

    pub fn note(&mut self, note: Note) {
        let notes = &mut self.findings.notes;
        match notes.iter_mut().rev().take(NOTES_COMPARED).find(|(known, _)| *known == note) {
            Some((_, values)) => *values += 1,
            None => notes.push((note, 1)),
        }
    }

    /// The field of an object's member, which is bound if it is new. `raw_key` is as written between the quotes.
    pub fn member(&mut self, object: ObjectId, raw_key: &[u8]) -> Result<FieldId, Stop> {
        if let Some(id) = self.bindings().look_up(object, raw_key) {
            return Ok(id);
        }
        if let Err(refusal) = self.grow()?.check_bound_fields(object) {
            self.obstacle = Some(Obstacle::TooManyFields);
            return Err(refusal.into());
        }
        Ok(self.grow()?.bind_sent(object, raw_key))
    }

    /// The field of a member that holds no value, such as `{}`, if its column may keep that.
    pub fn empty_member(&mut self, object: ObjectId, raw_key: &[u8]) -> Result<Option<FieldId>, Stop> {
        let is_typed = || self.bindings().gives_type(object, &json::unescaped(&String::from_utf8_lossy(raw_key)));
        (self.options.may_keep_empty_json() && is_typed()).then(|| self.member(object, raw_key)).transpose()
    }

    /// The field for the members of a map that have no column.
    pub fn extra_fields(&mut self, object: ObjectId) -> Result<FieldId, Stop> {
        match self.bindings().look_up(object, EXTRA_FIELDS_KEY.as_bytes()) {
            Some(id) => Ok(id),
            None => Ok(self.grow()?.binder().bind_extra_fields(object, EXTRA_FIELDS_KEY)),
        }
    }

    /// The field for the top-level copy of a key or a cursor that is inside an object.
    pub fn lifted(&mut self, lifted: &Lifted) -> Result<FieldId, Stop> {
        match self.bindings().look_up(ROOT_OBJECT, lifted.binding_key().as_bytes()) {
            Some(id) => Ok(id),
            None => Ok(self.grow()?.binder().bind_lifted(lifted)),
        }
    }

    /// The step for the field's next value. It holds only until the plan grows.
    pub fn step(&self, id: FieldId) -> Step {
        match self.uses_steps {
            true => Step::for_scalars(id, self.bindings(), self.columns()),
            false => Step::asking(id, self.field(id)),
        }
    }

    pub fn system_column(&mut self, table: TableId, system: System) -> Result<Target, Stop> {
        let column = match self.columns().system(table, system) {
            Some(column) => column,
            None => self.grow()?.add_system(table, system)?,
        };
        Ok(self.target(column))
    }

    /// Which field each column belongs to, for a partial record that has these top-level keys.
    pub fn find_owners(&mut self, raw_keys: &[&[u8]], inherited_separator: Option<&str>) -> Result<(), Stop> {
        // A null needs no column, so its field may not be bound yet.
        for raw_key in raw_keys {
            self.member(ROOT_OBJECT, raw_key)?;
        }
        if let Access::Growing(grower) = &mut self.access {
            grower.find_owners(inherited_separator);
        }
        Ok(())
    }

    pub fn owners(&self) -> Result<&Owners, Stop> {
        self.bindings().owners().ok_or(Stop::Miss)
    }

    /// Two fields of one row would write to one family. None stands for the loader, where it fills a system column.
    /// Where the rules separate the two, this pass goes on, and is repeated with the new name.
    #[cold]
    pub fn collide(&mut self, family: FamilyId, first: Option<FieldId>, second: Option<FieldId>) -> Result<(), Stop> {
        if let Some((first, second)) = first.zip(second).filter(|_| self.rules.twins >= Twins::Met) {
            if self.field(first).lineage == self.field(second).lineage {
                self.obstacle = Some(Obstacle::RepeatedKey);
            } else if self.grow()?.binder().separate(first, second) {
                return Ok(());
            }
        }
        let [other, path] = [first, second].map(|id| id.map_or("", |id| self.field(id).path.as_str()));
        let remedy = match other == path {
            true => {
                "Mend the tap if it sends that key twice, or give the object that has it `type: JSON` under `columns`"
                    .into()
            }
            false => format!("Give it or {:?} another `name` under `columns`", excerpt(other)),
        };
        let reason = format!("Field collision on {}", self.columns().family(family).name);
        Err(Severity::Reject.because(path, reason, remedy).into())
    }

    #[inline]
    pub fn scope_of(&self, table: TableId) -> ScopeId {
        self.columns().table(table).scope
    }

    /// Follows each row and each RECORD.
    #[inline]
    pub fn check_required(&self, scope: ScopeId, is_filled: impl Fn(ColumnId) -> bool) -> Result<(), Stop> {
        match self.columns().scope(scope).required.iter().find(|column| !is_filled(**column)) {
            Some(&column) => Err(self.unfilled(column)),
            None => Ok(()),
        }
    }

    #[cold]
    fn unfilled(&self, column: ColumnId) -> Stop {
        let path = self.columns().path(column).join(".");
        let reason = format!("Column {path} is REQUIRED and the record has no value for it");
        Severity::Reject.because(&path, reason, "Make the column NULLABLE").into()
    }

    /// The sizes are those, as NDJSON, of the row that is being written and of all the record's rows so far.
    #[inline]
    pub fn check_size(&self, row: usize, record: usize) -> Result<(), Stop> {
        match self.rules.max_row_megabytes() {
            Some(megabytes) if row > megabytes * 1_000_000 => {
                let remedy = "`rules: stitch-v2` takes rows of up to 100 MB";
                Err(Severity::FailBatch.because("", format!("The row is over {megabytes} MB"), remedy).into())
            }
            _ if record <= MAX_WORKER_BYTES => Ok(()),
            _ if matches!(self.access, Access::Reading(..)) => Err(Stop::Miss),
            _ if record > limits::ROW_BYTES => {
                let remedy = "Give its longest array `type: JSON` under `columns`, or have the tap send less";
                Err(Severity::Reject.because("", "The record's rows are past the limit of 100 MB", remedy).into())
            }
            _ => Ok(()),
        }
    }
}

/// Values. Each has something in it other than nulls and empty containers, unless a method says otherwise.
impl Planner<'_> {
    pub fn place<'v>(&mut self, id: FieldId, value: Json<'v>, around: &Surroundings) -> Placed<'v> {
        let field = self.field(id);
        match field.role {
            Role::Data => self.data(id, value, around),
            Role::Key(position) => self.key(id, position, value, around),
            Role::DeleteMark => self.delete_mark(id, value, around),
            Role::Ignored | Role::Extra => Ok(Placement::Nowhere),
            Role::Unwanted => {
                // The sequencer is the first to meet any field, so it alone needs to take note.
                if let Ok(grower) = self.grow() {
                    grower.note_ignored(id);
                }
                Ok(Placement::Nowhere)
            }
            Role::DisplacedKey => Err(self.displaced_key(&field.path)),
            Role::TooLong => {
                let name = String::from_utf8_lossy(field.key.bytes());
                Err(self.options.name_too_long(&field.path, &json::unescaped(&name)).into())
            }
            Role::NestedKey => Err(self.nested_key(&field.path)),
        }
    }

    /// A lifted field gets one column, even for an object, since SQL looks for no other.
    pub fn place_lifted<'v>(&mut self, id: FieldId, value: Json<'v>, around: &Surroundings) -> Placed<'v> {
        match self.field(id).role {
            Role::Data => self.single(id, value, around),
            _ => self.place(id, value, around),
        }
    }

    /// For the JSON of [`Placement::Instead`], and for that of an object's extra fields.
    pub fn place_instead<'v>(&mut self, id: FieldId, value: Json<'v>, around: &Surroundings) -> Placed<'v> {
        match value.kind() {
            // A string that was JSON text already is no JSON text again, whatever it looks like.
            Kind::String => self.in_cell(id, &Typed { json: value, kind: Type::String, content: Content::Plain }),
            _ => self.data(id, value, around),
        }
    }

    /// An object or an array that holds no value is kept if its field is stored as JSON.
    pub fn place_empty<'v>(&mut self, id: FieldId, value: Json<'v>, _: &Surroundings) -> Placed<'v> {
        if !self.keeps_empty(id, value) {
            return Ok(Placement::Nowhere);
        }
        match self.settled_json_column(id, value) {
            Some(column) => Ok(self.in_json_column(column, value)),
            None => self.whole(id, value),
        }
    }

    /// The answer must not depend on which columns this run has made so far, since workers may not know them yet.
    fn keeps_empty(&self, id: FieldId, value: Json) -> bool {
        let field = self.field(id);
        let layout = self.options.layout.policy();
        let is_json_by_layout = match value.kind() {
            Kind::Object => field.hints.object && layout.objects == Objects::Json && !field.continues_flat_columns,
            Kind::Array => field.hints.array && layout.arrays == Arrays::Json,
            _ => return false,
        };
        let is_stored_whole = field.fixed.map_or(is_json_by_layout, |kind| kind == Type::Json);
        // A value that holds nothing must not break a contract.
        let may_split =
            !self.columns().is_live() || self.options.type_conflicts.is_none_or(|it| it == TypeConflicts::Split);
        let may_get_column = is_stored_whole && may_split && self.bindings().may_add_columns(self.columns());
        let is_data = field.role == Role::Data && !field.exploded;
        self.options.may_keep_empty_json()
            && is_data
            && (may_get_column || self.settled_json_column(id, value).is_some())
    }

    /// The field's own column, if it takes this container as JSON and was there before any record.
    fn settled_json_column(&self, id: FieldId, container: Json) -> Option<ColumnId> {
        let family = self.field(id).family;
        let id = ColumnId { family, index: self.columns().family(family).bare()? };
        let column = self.columns().column(id);
        let may_repeat = container.kind() == Kind::Array && container.children().all(|it| it.kind() == Kind::Object);
        let is_settled = column.live || self.rules.makes_all_columns();
        (is_settled && column.kind() == Type::Json && (may_repeat || !column.repeated)).then_some(id)
    }

    fn data<'v>(&mut self, id: FieldId, value: Json<'v>, around: &Surroundings) -> Placed<'v> {
        match value.kind() {
            Kind::Object => self.object(id, value),
            Kind::Array => self.array(id, value, around),
            _ => self.single(id, value, around),
        }
    }

    /// Finds the column that takes a value, growing the plan until there is one.
    fn find_column<T>(
        &mut self,
        id: FieldId,
        wanted: WantedColumn,
        accept: impl Fn(&Column, Coercion) -> Option<T>,
    ) -> Result<Found<T>, Stop> {
        let family = self.field(id).family;
        let obvious = obvious_column(self.field(id), self.columns(), wanted);
        if let Some(accepted) = obvious.and_then(|column| accept(column, Coercion::Rules)) {
            return Ok(Found::In(ColumnId::first_of(family), accepted));
        }
        loop {
            match choose(self.field(id), self.columns(), self.options, wanted, &accept) {
                Choice::Column(index, accepted) => return Ok(Found::In(ColumnId { family, index }, accepted)),
                Choice::Grow(growth) => {
                    if !self.apply(id, growth)? {
                        return Ok(Found::LeftOut);
                    }
                }
                Choice::NoColumn => return Ok(Found::Nowhere),
            }
        }
    }

    /// Notes what users are to hear of a column's contents. `beside` keeps the digits that they lack.
    fn cells<'v>(
        &mut self,
        column: ColumnId,
        (contents, fit): (Contents<'v>, Fit),
        beside: Option<(Target, Contents<'v>)>,
    ) -> Cells<'v> {
        let drops_digits = match fit {
            Fit::Exact => false,
            Fit::PrintedDouble => !self.rules.keeps_every_digit(),
            Fit::DroppedDigits => beside.is_none(),
        };
        if drops_digits {
            self.note(Note::DroppedDigits(column));
        }
        let target = self.target(column);
        if target.is_split {
            self.note(Note::Split(column));
        }
        Cells { beside, ..Cells::new(target, contents) }
    }
}

/// Values that go into one cell: scalars, and containers that are stored whole.
impl Planner<'_> {
    fn single<'v>(&mut self, id: FieldId, value: Json<'v>, around: &Surroundings) -> Placed<'v> {
        let Some(typed) = self.typed(id, value) else { return Ok(Placement::Nowhere) };
        if self.rules.converts_to_declared()
            && let Some(text) = value.as_str()
        {
            if self.bindings().spells_null(id, &text, self.columns()) {
                return Ok(Placement::Nowhere);
            }
            let spelt = self.json_text(id, &text).or_else(|| self.logged_json(id, &text, around));
            if let Some(placement) = spelt.or_else(|| self.array_text(id, &text)) {
                return Ok(placement);
            }
        }
        let is_decimal = matches!(typed.kind, Type::Numeric | Type::BigNumeric) && value.kind() == Kind::Number;
        if self.rules.keeps_every_digit()
            && is_decimal
            && let Some(meant) = decimal::meant_by_full_print(value.raw())
        {
            return Ok(Placement::Instead(String::from_utf8_lossy(&meant).into_owned()));
        }
        self.in_cell(id, &typed)
    }

    fn typed<'v>(&self, id: FieldId, value: Json<'v>) -> Option<Typed<'v>> {
        Typed::new(value, &self.field(id).hints, self.options.numbers)
    }

    fn whole<'v>(&mut self, id: FieldId, container: Json<'v>) -> Placed<'v> {
        self.in_cell(id, &Typed { json: container, kind: Type::Json, content: Content::Plain })
    }

    /// The object or array that a text spells, if that is what the field is.
    fn json_text<'v>(&self, id: FieldId, text: &str) -> Option<Placement<'v>> {
        let mut tape = text.trim_start().starts_with(['{', '[']).then(Tape::default)?;
        let parsed = tape.parse(text.as_bytes()).ok()?;
        self.bindings().expects(id, parsed, self.columns()).then(|| self.instead(id, parsed))
    }

    /// What a text spells, even a scalar, if a log sent it for a JSON column.
    fn logged_json<'v>(&self, id: FieldId, text: &str, around: &Surroundings) -> Option<Placement<'v>> {
        let is_logged = self.field(id).is_text_in_logs && around.record.get(names::LOG_POSITION).is_some();
        is_logged.then(Tape::default)?.parse(text.as_bytes()).ok().map(|parsed| self.instead(id, parsed))
    }

    /// JSON that a text spells. A key that it has twice is renamed at once, since the record itself does not show it.
    fn instead<'v>(&self, id: FieldId, parsed: Json) -> Placement<'v> {
        if !parsed.has_leaf() && !self.keeps_empty(id, parsed) {
            return Placement::Nowhere;
        }
        let renamed = json::without_repeated_keys(parsed, Likeness::Equal);
        Placement::Instead(renamed.unwrap_or_else(|| parsed.raw_str().to_owned()))
    }

    /// The array that a text spells in PostgreSQL's way, if the field is declared as one.
    fn array_text<'v>(&self, id: FieldId, text: &str) -> Option<Placement<'v>> {
        let hints = &self.field(id).hints;
        if !hints.array || hints.string || hints.object {
            return None;
        }
        let array = array_literal::to_json(text, &self.bindings().element_hints(id))?;
        self.json_text(id, &String::from_utf8_lossy(&array))
    }

    fn in_cell<'v>(&mut self, id: FieldId, value: &Typed<'v>) -> Placed<'v> {
        Ok(self.cell(id, value)?.map_or(Placement::Nowhere, |(cells, _)| Placement::Cells(cells)))
    }

    /// None if the field is left out.
    fn cell<'v>(&mut self, id: FieldId, value: &Typed<'v>) -> Result<Option<(Cells<'v>, Fit)>, Stop> {
        let value = &self.bindings().declared_number(id, value, self.columns()).unwrap_or(*value);
        let keeps_digits = self.keeps_digits(id);
        let (column, cell, fit) = loop {
            let found = match keeps_digits && value.is_numeric() {
                true => self.find_for_number(id, value)?,
                false => self.find_for_scalar(id, value)?,
            };
            let (column, (cell, fit)) = match found {
                Found::In(column, accepted) => (column, accepted),
                Found::Nowhere => return Err(self.misfit(id, value)),
                Found::LeftOut => return Ok(None),
            };
            // Beside a FLOAT, an integer of up to 64 bits is a value of another type, and is split like any other.
            if value.is_wide_integer() || !self.grows_for(id, column, fit, std::iter::once(*value))? {
                break (column, cell, fit);
            }
        };
        if fit == Fit::PrintedDouble {
            self.keep_spelling(column, value);
        }
        let exact =
            if fit == Fit::DroppedDigits && keeps_digits { self.exact_number(id, column, value)? } else { None };
        Ok(Some((self.cells(column, (Contents::Cell(cell), fit), exact), fit)))
    }

    fn find_for_number<'v>(&mut self, id: FieldId, number: &Typed<'v>) -> Result<Found<(Cell<'v>, Fit)>, Stop> {
        while let Some(growth) = digits::make_room(self.field(id), self.columns(), self.options, number) {
            if !self.apply(id, growth)? {
                return Ok(Found::LeftOut);
            }
        }
        let field = self.field(id);
        match digits::nearest(field, self.columns(), number) {
            Some((index, cell, fit)) => Ok(Found::In(ColumnId { family: field.family, index }, (cell, fit))),
            None => self.find_for_scalar(id, number),
        }
    }

    fn find_for_scalar<'v>(&mut self, id: FieldId, value: &Typed<'v>) -> Result<Found<(Cell<'v>, Fit)>, Stop> {
        let mut wanted = WantedColumn::by(value);
        let is_widened = !wanted.possible && self.rules.stores_misfits();
        if is_widened {
            wanted = WantedColumn::shaped(Shape::single(value.wider_type()));
        }
        wanted.wide |= self.rules.converts_exactly() && value.kind == Type::String && value.spells_wide_integer();
        // Text that spells a declared number or time has that type by now.
        let needs_conversion =
            |owner: &Shape| owner.kind != value.kind && matches!(owner.kind, Type::String | Type::Boolean);
        wanted.declared = self.field(id).owner.filter(needs_conversion);
        // As text, the cursor 9 would come after 10.
        let stays_number = value.is_numeric() && !is_widened && self.is_cursor(id);
        self.find_column(id, wanted, |column: &Column, coercion| {
            let coercion = if is_widened && coercion != Coercion::Forced { Coercion::Lossless } else { coercion };
            let becomes_text = coercion == Coercion::Lossless && column.kind() == Type::String;
            if column.repeated || (stays_number && becomes_text) { None } else { column.holder.accept(value, coercion) }
        })
    }

    fn is_cursor(&self, id: FieldId) -> bool {
        let path = &self.field(id).path;
        self.options.cursor.as_ref().is_some_and(|cursor| *path == self.options.key_path(cursor))
    }

    /// Why no column takes a value. Any but a key would get a new column, if it were in range.
    #[cold]
    fn misfit(&mut self, id: FieldId, value: &Typed) -> Stop {
        let field = self.field(id);
        if self.options.matches_keys && matches!(field.role, Role::Key(_)) {
            return self.unfit_key(id, value);
        }
        let severity = if value.kind == Type::Integer { Severity::FailBatch } else { Severity::Reject };
        let wider = if value.wider_type() == Type::String { "STRING" } else { "BIGNUMERIC` or `STRING" };
        let remedy = format!("To keep such values, give the field `type: {wider}` under `columns`");
        severity
            .because(&field.path, value.out_of_range_reason(), remedy)
            .or_without_value("A value is out of range for Google BigQuery")
            .into()
    }
}

/// Numbers that have more digits than their column holds. [`digits`] says where they go.
impl Planner<'_> {
    /// A `type` under `columns` asks for rounding.
    fn keeps_digits(&self, id: FieldId) -> bool {
        self.rules.keeps_every_digit() && self.field(id).fixed.is_none()
    }

    /// Changes a column of the open batch for the numbers that went to it. Returns whether they must be placed again.
    fn grows_for<'v>(
        &mut self,
        id: FieldId,
        column: ColumnId,
        fit: Fit,
        numbers: impl Iterator<Item = Typed<'v>> + Clone,
    ) -> Result<bool, Stop> {
        let fits_widest = || numbers.clone().all(|number| ColumnType::new(Type::BigNumeric).holds_exactly(&number));
        if let Some(growth) = digits::growth(self.columns(), column, fit, fits_widest) {
            return self.apply(id, growth);
        }
        Ok(false)
    }

    /// A FLOAT that may yet become a BIGNUMERIC would then need the digits that looked like a double's excess.
    fn keep_spelling(&mut self, column: ColumnId, number: &Typed) {
        let own = self.columns().column(column);
        if own.provisional && matches!(own.holder.accept(number, Coercion::Forced), Some((_, Fit::PrintedDouble))) {
            let spelling = Spelling::Number { path: self.columns().path(column), digits: number.text().into_owned() };
            self.findings.spellings.push(spelling);
        }
    }

    /// The split column for a number that was rounded, and its cell there.
    fn exact_number<'v>(
        &mut self,
        id: FieldId,
        rounded: ColumnId,
        number: &Typed<'v>,
    ) -> Result<Option<(Target, Contents<'v>)>, Stop> {
        let own = if number.is_out_of_range() { number.wider_type() } else { number.kind };
        // Only an integer starts with its own type, which is where it goes beside a column of any other.
        let first = if number.kind == Type::Integer { own } else { Type::BigNumeric };
        let shapes = [first, Type::BigNumeric, Type::String].map(Shape::single);
        let exact =
            |column: &Column| column.holder.accept(number, Coercion::Lossless).filter(|(_, fit)| *fit == Fit::Exact);
        self.exact_column(id, rounded, &shapes, &|column| Some(Contents::Cell(exact(column)?.0)))
    }

    /// The first split column of these shapes that `accept` gives contents for. None if there can be no such column.
    fn exact_column<'v>(
        &mut self,
        id: FieldId,
        rounded: ColumnId,
        shapes: &[Shape],
        accept: &dyn Fn(&Column) -> Option<Contents<'v>>,
    ) -> Result<Option<(Target, Contents<'v>)>, Stop> {
        loop {
            match digits::choose_exact(rounded, self.columns(), self.options, shapes, &|column| {
                accept(column).is_some()
            }) {
                Choice::Column(index, ()) => {
                    let column = ColumnId { index, ..rounded };
                    self.note(Note::Exact(column));
                    return Ok(accept(self.columns().column(column)).map(|contents| (self.target(column), contents)));
                }
                // The field has a column already, so no contract leaves it out.
                Choice::Grow(growth) => drop(self.apply(id, growth)?),
                Choice::NoColumn => return Ok(None),
            }
        }
    }
}

/// Objects and arrays, in each of the ways that a layout can store them.
impl Planner<'_> {
    fn object<'v>(&mut self, id: FieldId, value: Json<'v>) -> Placed<'v> {
        if matches!(self.field(id).fixed, Some(Type::Json | Type::String)) {
            return self.whole(id, value);
        }
        if !self.field(id).object_checked {
            let keys: Vec<_> = value.children().map(Json::key).collect();
            self.grow()?.admit_object(id, &keys.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        }
        let is_flat = self.field(id).continues_flat_columns;
        match if is_flat { Objects::Columns } else { self.options.layout.policy().objects } {
            Objects::Json => self.whole(id, value),
            Objects::Columns => Ok(Placement::Nested(Nesting::Flattened(self.bound_object(id, None)?))),
            Objects::Record => {
                let fits = |column: &Column| column.shape() == Shape::RECORD;
                self.in_record(id, value, fits, |planner, target, scope| {
                    Ok(Nesting::Record { target, scope, object: planner.bound_object(id, Some(scope))? })
                })
            }
        }
    }

    fn array<'v>(&mut self, id: FieldId, value: Json<'v>, around: &Surroundings) -> Placed<'v> {
        let field = self.field(id);
        if field.exploded && around.may_explode {
            return Ok(Placement::Exploded(self.bound_element(id, None)?));
        }
        if field.exploded || field.fixed == Some(Type::Json) {
            return self.whole(id, value);
        }
        if !field.array_checked {
            let first = value.children().find(|element| element.kind() == Kind::Object);
            let keys: Vec<_> = first.into_iter().flat_map(Json::children).map(Json::key).collect();
            self.grow()?.admit_array(id, &keys.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        }
        match self.options.layout.policy().arrays {
            Arrays::Json => self.whole(id, value),
            Arrays::Wrapped => {
                let fits = |column: &Column| column.wrapped;
                self.in_record(id, value, fits, |planner, target, scope| {
                    Ok(Nesting::Wrapped { target, scope, element: planner.bound_element(id, Some(scope))? })
                })
            }
            Arrays::Plain => self.plain_array(id, value),
            Arrays::Subtable => self.subtable(id, value),
        }
    }

    /// Finds the RECORD column that `fits`, for which `nest` binds the value's parts. A JSON column takes it whole.
    fn in_record<'v>(
        &mut self,
        id: FieldId,
        value: Json<'v>,
        fits: impl Fn(&Column) -> bool,
        nest: impl FnOnce(&mut Self, Target, ScopeId) -> Result<Nesting, Stop>,
    ) -> Placed<'v> {
        let shape = if value.kind() == Kind::Array { Shape::RECORDS } else { Shape::RECORD };
        let may_repeat = || shape.repeated && value.children().all(|element| element.kind() != Kind::Null);
        let accept = |column: &Column, _| {
            let holds_whole = column.kind() == Type::Json && (!column.repeated || may_repeat());
            (holds_whole || fits(column)).then_some(column.scope)
        };
        let is_too_deep = self.rules.stores_misfits() && self.columns().is_deepest(self.field(id).family);
        let wanted = WantedColumn::shaped(if is_too_deep { Shape::single(Type::Json) } else { shape });
        let Found::In(column, scope) = self.find_column(id, wanted, accept)? else { return Ok(Placement::Nowhere) };
        if is_too_deep {
            self.note(Note::TooDeep(column));
        }
        match scope {
            Some(scope) => nest(self, self.target(column), scope).map(Placement::Nested),
            None => Ok(self.in_json_column(column, value)),
        }
    }

    fn in_json_column<'v>(&mut self, column: ColumnId, container: Json<'v>) -> Placement<'v> {
        let contents = Contents::json(container, self.columns().column(column));
        Placement::Cells(self.cells(column, (contents, Fit::Exact), None))
    }

    fn plain_array<'v>(&mut self, id: FieldId, array: Json<'v>) -> Placed<'v> {
        let element = self.bound_element(id, None)?;
        let BoundField { fixed, hints, .. } = *self.field(element);
        if fixed == Some(Type::String) || array.children().any(|element| element.kind() != Kind::Object) {
            return self.elements(id, &Elements { array, hints, numbers: self.options.numbers });
        }
        let fits = |column: &Column| column.shape() == Shape::RECORDS;
        self.in_record(id, array, fits, |planner, target, scope| {
            Ok(Nesting::Records { target, scope, object: planner.bound_object(element, Some(scope))? })
        })
    }

    fn elements<'v>(&mut self, id: FieldId, elements: &Elements<'v>) -> Placed<'v> {
        let Some(mut wanted) = elements.wanted_column() else { return Ok(Placement::Nowhere) };
        if let Some(column) = obvious_column(self.field(id), self.columns(), wanted)
            && let Some(accepted @ (_, Fit::Exact)) = elements.accepted_by(column, Coercion::Rules)
        {
            return Ok(Placement::Cells(self.cells(ColumnId::first_of(self.field(id).family), accepted, None)));
        }
        if self.rules.converts_exactly() {
            wanted = self.converted_elements(id, elements).unwrap_or(wanted);
            wanted.wide |=
                elements.typed().flatten().any(|element| element.kind == Type::String && element.spells_wide_integer());
        }
        wanted.declared = self.declared_elements(id, elements);
        let (column, contents, fit) = loop {
            let found = self.find_column(id, wanted, |column, coercion| elements.accepted_by(column, coercion))?;
            let (column, (contents, fit)) = match found {
                Found::In(column, accepted) => (column, accepted),
                Found::LeftOut => return Ok(Placement::Nowhere),
                Found::Nowhere if self.rules.stores_misfits() => return self.whole(id, elements.array),
                Found::Nowhere => return Err(self.not_repeatable(id, elements)),
            };
            if !self.grows_for(id, column, fit, elements.typed().flatten())? {
                break (column, contents, fit);
            }
        };
        if fit != Fit::Exact {
            elements.typed().flatten().for_each(|element| self.keep_spelling(column, &element));
        }
        let mut exact = None;
        if fit == Fit::DroppedDigits && self.keeps_digits(id) {
            let shapes = [Shape { kind: Type::BigNumeric, repeated: true }, Shape::single(Type::Json)];
            let accept = |column: &Column| Some(elements.accepted_by(column, Coercion::Lossless)?.0);
            exact = self.exact_column(id, column, &shapes, &accept)?;
        }
        Ok(Placement::Cells(self.cells(column, (contents, fit), exact)))
    }

    /// The column of the elements' one declared type, if some element is of a type that is not declared.
    fn declared_elements(&self, id: FieldId, elements: &Elements) -> Option<Shape> {
        let fields = self.bindings().fields();
        let declared = fields[fields[id].element?].owner.filter(|owner| owner.kind != Type::Record)?.kind;
        let is_stray =
            |element: Typed| element.kind != declared && !(element.kind == Type::String && elements.hints.string);
        elements.typed().flatten().any(is_stray).then_some(Shape { kind: declared, repeated: true })
    }

    /// The column of the elements' declared type, if that is still to be made and they all convert to it.
    fn converted_elements(&self, id: FieldId, elements: &Elements) -> Option<WantedColumn> {
        let fields = self.bindings().fields();
        let kind = fields[fields[id].element?].owner?.kind;
        let is_free = self.columns().family(fields[id].family).bare().is_none() && fields[id].fixed.is_none();
        let converts = is_free && elements.all_fit(&ColumnType::new(kind), Coercion::Lossless);
        converts.then(|| WantedColumn { wide: true, ..WantedColumn::shaped(Shape { kind, repeated: true }) })
    }

    #[cold]
    fn not_repeatable(&mut self, id: FieldId, elements: &Elements) -> Stop {
        if let Some(element) = elements.typed().flatten().find(Typed::is_out_of_range) {
            return self.misfit(id, &element);
        }
        let oddity = |element: Option<Typed>| match element {
            None => Some("a null element"),
            Some(element) if element.json.kind() == Kind::Array => Some("an array in an array"),
            Some(_) => None,
        };
        let what = elements.typed().find_map(oddity).unwrap_or("mixed elements");
        let reason = format!("A native array cannot hold {what}");
        let remedy = "Give the field `type: JSON` under `columns`";
        Severity::Reject.because(&self.field(id).path, reason, remedy).into()
    }

    fn subtable<'v>(&mut self, id: FieldId, array: Json<'v>) -> Placed<'v> {
        let element = match self.field(id).element {
            Some(element) => element,
            None if !self.bindings().has_room_for_subtable(id, self.columns()) => {
                let placement = self.whole(id, array)?;
                if let Placement::Cells(cells) = &placement {
                    self.note(Note::NoSubtable(cells.own.0.column));
                }
                return Ok(placement);
            }
            None => match self.grow()?.bind_subtable(id)? {
                Some(element) => element,
                None => return Ok(Placement::Nowhere),
            },
        };
        Ok(Placement::Nested(Nesting::subtable(id, element, self.bindings(), self.columns())))
    }

    #[inline]
    fn bound_object(&mut self, id: FieldId, record: Option<ScopeId>) -> Result<ObjectId, Stop> {
        match self.field(id).object {
            Some(object) => Ok(object),
            None => Ok(self.grow()?.binder().bind_object(id, record)),
        }
    }

    #[inline]
    fn bound_element(&mut self, id: FieldId, wrapper: Option<ScopeId>) -> Result<FieldId, Stop> {
        match self.field(id).element {
            Some(element) => Ok(element),
            None => Ok(self.grow()?.binder().bind_element(id, wrapper)),
        }
    }
}

/// The fields of a record's key.
impl Planner<'_> {
    /// `position` is its place among the stream's keys.
    fn key<'v>(&mut self, id: FieldId, position: usize, value: Json<'v>, around: &Surroundings) -> Placed<'v> {
        let Some(key) = self.typed(id, value) else { return Ok(Placement::Nowhere) };
        // NaN equals nothing, so as a key it is absent. Stored, it would make unrelated records replace each other.
        if matches!(key.content, Content::NonFinite(number) if number.is_nan()) && self.options.has_exact_keys() {
            return Ok(Placement::Nowhere);
        }
        let cells = if self.has_unfit_key {
            self.key_as_text(id, &key)?
        } else if key.kind == Type::Json && !self.stores_as_text(id) {
            return if self.options.matches_keys {
                Err(self.unfit_key(id, &key))
            } else {
                self.data(id, value, around)
            };
        } else if self.field(id).fixed.is_none() && self.options.has_exact_keys() {
            self.exact_key(id, &key)?
        } else {
            self.ordinary_key(id, &key)?
        };
        Ok(Placement::Cells(Cells {
            key_position: (self.options.matches_keys && !self.has_unfit_key).then_some(position),
            is_repeated_in_subtables: self.options.layout.policy().has_subtables()
                && self.field(id).parent == ROOT_OBJECT,
            ..cells
        }))
    }

    /// Whether an object or an array is text as this key. An appended table that stores it nested goes on doing so.
    fn stores_as_text(&self, id: FieldId) -> bool {
        let field = self.field(id);
        let is_nested = |column: &Column| column.repeated || matches!(column.kind(), Type::Record | Type::Json);
        let has_nested = self.columns().family(field.family).columns.iter().any(is_nested);
        match field.fixed {
            Some(kind) => kind == Type::String,
            None => self.options.matches_keys || (self.options.groups_by_keys && !has_nested),
        }
    }

    fn exact_key<'v>(&mut self, id: FieldId, key: &Typed<'v>) -> Result<Cells<'v>, Stop> {
        let (found, cell) = loop {
            let field = self.field(id);
            match super::choose_for_key(field, self.columns(), self.options, key) {
                Choice::Column(index, cell) => break (ColumnId { family: field.family, index }, cell),
                // No contract leaves a key out.
                Choice::Grow(growth) => drop(self.apply(id, growth)?),
                Choice::NoColumn => return Err(self.unfit_key(id, key)),
            }
        };
        let column = self.columns().column(found);
        if column.tentative_key && column.kind() != Type::String && key.json.kind() == Kind::String {
            let spelling = Spelling::Key { column: column.name.to_string(), literal: key.json.raw_str().to_owned() };
            self.findings.spellings.push(spelling);
        }
        Ok(self.cells(found, (Contents::Cell(cell), Fit::Exact), None))
    }

    /// If one part of a key does not fit, all go to split columns. Left in their own, the others would match the rows of
    /// other records.
    fn key_as_text<'v>(&mut self, id: FieldId, key: &Typed<'v>) -> Result<Cells<'v>, Stop> {
        let text = keys::text(key.json);
        let (column, cell) = loop {
            let field = self.field(id);
            match super::choose_for_key_text(field, self.columns(), key, &text) {
                Ok((index, cell)) => break (ColumnId { family: field.family, index }, cell),
                Err(growth) => drop(self.apply(id, growth)?),
            }
        };
        self.note(Note::UnfitKey(column));
        Ok(Cells::new(self.target(column), Contents::Cell(cell)))
    }

    /// A key that has a `type`, or that only joins subtables to their root.
    fn ordinary_key<'v>(&mut self, id: FieldId, key: &Typed<'v>) -> Result<Cells<'v>, Stop> {
        // Rounding could make two keys one, and so lose a row. A `type` of time asks for microseconds all the same.
        let may_round = !self.options.matches_keys || self.field(id).fixed.is_some_and(Type::is_time);
        match self.cell(id, key)? {
            Some((cells, fit)) if fit == Fit::Exact || may_round => Ok(cells),
            _ => Err(self.unfit_key(id, key)),
        }
    }

    /// Where keys are not required, this only ends the pass. The next one stores the key as text.
    #[cold]
    fn unfit_key(&mut self, id: FieldId, key: &Typed) -> Stop {
        self.obstacle = (!self.options.requires_keys).then_some(Obstacle::UnfitKey);
        let field = self.field(id);
        let family = self.columns().family(field.family);
        let column = family.bare().map(|index| &family.columns[index]);
        let converts = |column: &&Column| {
            let is_comparable = !column.repeated && column.kind() != Type::Json;
            is_comparable && matches!(column.holder.accept(key, Coercion::Forced), Some((_, Fit::Exact)))
        };
        let mut remedy = "A key cannot be split. Under `columns`, give it ".to_owned();
        if let Some(column) = column.filter(converts).filter(|_| field.fixed.is_none()) {
            remedy += &format!("`type: {}` to convert it, although two keys may then become one, or ", column.kind());
        }
        remedy += "`type: STRING` and a new `table` to keep it as it is. A new table needs a sync from the start";
        let reason = format!("The key {} does not fit its column", excerpt(key.json.raw_str()));
        Severity::Reject.because(&field.path, reason, remedy).or_without_value("The key does not fit its column").into()
    }

    /// For a record that has no value for a key that rows are matched on.
    #[cold]
    pub fn absent_key(&mut self) -> Result<(), Stop> {
        if !self.options.requires_keys {
            self.note(Note::NoKey);
            return Ok(());
        }
        let paths: Vec<String> = self.options.keys.iter().map(|key| self.options.key_path(key)).collect();
        let reason = "The key is null or absent, so the row cannot be upserted";
        Err(Severity::Reject.because(&paths.join(", "), reason, self.without_this_key()).into())
    }

    #[cold]
    fn nested_key(&self, path: &str) -> Stop {
        let reason = "Rows cannot be upserted by a key that is inside an object, so subtables cannot repeat it";
        Severity::Fail.because(path, reason, self.without_this_key()).into()
    }

    #[cold]
    fn displaced_key(&self, path: &str) -> Stop {
        let reason = "The key would get the same column name as another field";
        Severity::Fail
            .because(path, reason, "Give it another `name` under `columns`, and load into a new `table`")
            .into()
    }

    /// A table that has been upserted keeps its key, so another key needs another table.
    fn without_this_key(&self) -> String {
        format!("Set `key_properties` to other fields and load into a new `table`, or {}", self.options.how_to_append)
    }
}

/// The field that marks a delete. Its own column always shows the mark, since that is where queries look.
impl Planner<'_> {
    fn delete_mark<'v>(&mut self, id: FieldId, value: Json<'v>, around: &Surroundings) -> Placed<'v> {
        let Some(mark) = self.typed(id, value) else { return Ok(Placement::Nowhere) };
        if matches!(mark.content, Content::NonFinite(_)) || value.as_str().is_some_and(|text| time::is_zero_date(&text))
        {
            return Ok(Placement::Nowhere);
        }
        let own_type = if mark.kind == Type::Json { Type::String } else { mark.kind };
        let shape = self.field(id).owner.unwrap_or(Shape::single(own_type));
        let bare = self.column_of(id, shape, |column| column.bare)?;
        let Column { holder, repeated, .. } = *self.columns().column(bare);
        let is_set = delete_mark::is_set(value);
        self.findings.is_delete |= is_set;
        if repeated || matches!(holder.kind, Type::Record | Type::Other) {
            return if is_set { self.data(id, value, around) } else { Ok(Placement::Nowhere) };
        }
        let cell = match is_set {
            true => delete_mark::cell(&holder, &mark),
            false if delete_mark::spells_live(value) => delete_mark::live_cell(&holder, &mark),
            // In a JSON column, any value would read as a delete.
            false if holder.kind == Type::Json => None,
            false => holder.accept(&mark, Coercion::Rules).map(|(cell, _)| cell),
        };
        match cell {
            Some(cell) => Ok(Placement::Cells(Cells::new(self.target(bare), Contents::Cell(cell)))),
            None if is_set => self.stand_in(id, bare, value, around).map(Placement::Cells),
            None => Ok(Placement::Nowhere),
        }
    }

    /// Keeps the mark as text in a split column, and gives its own column something else that says "deleted".
    fn stand_in<'v>(
        &mut self,
        id: FieldId,
        bare: ColumnId,
        mark: Json<'v>,
        around: &Surroundings,
    ) -> Result<Cells<'v>, Stop> {
        let shape = Shape::single(Type::String);
        let split = self.column_of(id, shape, |column| !column.bare && column.shape() == shape)?;
        self.note(Note::MarkStoodIn(split));
        let text = Contents::Cell(Cell::Text(mark.as_str().unwrap_or_else(|| stored_json::text(mark).into())));
        let seen_at = around.seen_at.ok_or(Stop::Unread)?;
        Ok(match delete_mark::stand_in(self.columns().column(bare).kind(), mark, seen_at) {
            Some(cell) => Cells {
                beside: Some((self.target(split), text)),
                ..Cells::new(self.target(bare), Contents::Cell(cell))
            },
            None => Cells::new(self.target(split), text),
        })
    }

    /// The field's column that `suits`. If there is none, one of this shape is added, which must suit.
    fn column_of(&mut self, id: FieldId, shape: Shape, suits: impl Fn(&Column) -> bool) -> Result<ColumnId, Stop> {
        let family = self.field(id).family;
        let columns = &self.columns().family(family).columns;
        let index = columns.iter().position(suits).unwrap_or(columns.len());
        if index == columns.len() {
            self.grow()?.add_column(id, shape, true)?;
        }
        Ok(ColumnId { family, index })
    }
}

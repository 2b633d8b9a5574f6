//! The planner's answers for the usual value of each field, worked out once so that the encoder need not ask.
//!
//! A program only saves time. With an empty one, the encoder asks about every value and writes the same rows.

use foldhash::HashMap;

use super::placement::{Nesting, Target};
use super::{
    Arrays, Bindings, BoundField, ColumnId, Columns, FieldId, ObjectId, Objects, Owners, ROOT_OBJECT, Role, Shape,
    System, TableId, WantedColumn, obvious_column,
};
use crate::json::{Json, Kind, KnownKeys};
use crate::rules::cell::{Cell, Fit};
use crate::rules::column_type::ColumnType;
use crate::rules::declared::Hints;
use crate::rules::presence;
use crate::rules::table::Type;
use crate::rules::typing::{NumberTypes, Typed};

/// The system columns that nearly every row has.
const STAMPS: [System; 5] =
    [System::ExtractedAt, System::ReceivedAt, System::BatchedAt, System::TableVersion, System::Sequence];

#[derive(Default)]
pub struct Program {
    /// By object.
    members: Vec<KnownKeys<Step>>,
    no_members: KnownKeys<Step>,
    /// By the field that stands for an array's elements.
    elements: HashMap<FieldId, Step>,
    /// By table, in the order of [`STAMPS`].
    stamps: Vec<[Option<Target>; STAMPS.len()]>,
    /// None until the stream has had a partial record.
    replaced: Option<Replaced>,
}

/// The table's stores that top-level fields replace. Each answer is None if it depends on their values.
struct Replaced {
    store_count: usize,
    /// For each store, whether a record that has every field replaces it.
    by_all: Option<Vec<bool>>,
    /// Each pair has the position of a member, and that of one of its stores.
    by_member: Option<Vec<(usize, usize)>>,
}

/// What to do with a field's value.
pub struct Step {
    pub field: FieldId,
    pub action: Action,
    pub is_key: bool,
    /// Among the members of its object.
    position: u32,
    is_sign_of_a_log: bool,
    /// The first byte of the containers that its action writes nothing for if they hold no value.
    unseen_bracket: Option<u8>,
}

/// The encoder asks the planner about any value that its action is not for.
pub enum Action {
    Cell(UsualCell),
    /// The same for the key at this position, which rows are matched on.
    Key(UsualCell, usize),
    Nest(Nesting),
    /// It goes to the JSON column of its object's extra fields.
    Extra,
    Skip,
    Ask,
}

/// The only column of a field, for the values that it takes as they are.
pub struct UsualCell {
    target: Target,
    holder: ColumnType,
    hints: Hints,
    numbers: NumberTypes,
    /// Whether it is for text that needs no typing and has no bound, as most values are.
    takes_any_text: bool,
    is_provisional: bool,
    /// Whether a double that was printed with too many digits needs nothing but its cell.
    takes_printed_doubles: bool,
}

/// The top-level fields that a record has.
#[derive(Default)]
pub struct SentFields {
    /// One for each that the program knows.
    members: Vec<bool>,
    /// Room for the answer of [`Program::replaced_by`].
    stores: Vec<bool>,
    has_unknown: bool,
    has_sign_of_a_log: bool,
}

impl Program {
    pub(super) fn new(bindings: &Bindings, columns: &Columns) -> Self {
        let keeps_empty_json = bindings.options().may_keep_empty_json();
        let step = |id: FieldId| {
            let step = Step::for_scalars(id, bindings, columns);
            match bindings.field(id).role {
                Role::Ignored | Role::Unwanted => Step { action: Action::Skip, ..step },
                _ => step.with_nesting(nesting(id, bindings, columns), keeps_empty_json),
            }
        };
        let mut members = Vec::new();
        for object in 0..bindings.object_count() {
            let mut known = KnownKeys::with_capacity(bindings.members(object).len());
            // Records mostly have the order of their SCHEMA, and then read their steps in one sweep of memory.
            let mut order: Vec<(u32, &FieldId)> = (0..).zip(bindings.members(object)).collect();
            order.sort_by_cached_key(|(_, id)| bindings.field(**id).declared.place());
            for (position, &id) in order {
                let key = bindings.field(id).key.bytes();
                known.insert(key, Step { position, is_sign_of_a_log: presence::is_sign_of_a_log(key), ..step(id) });
            }
            members.push(known);
        }
        let stamps = |table| STAMPS.map(|stamp| Some(Target::new(columns.system(table, stamp)?, columns)));
        let owners = bindings.owners().filter(|_| !bindings.options().layout.policy().keeps_whole_records);
        Self {
            members,
            no_members: KnownKeys::default(),
            elements: bindings.fields().iter().filter_map(|field| field.element).map(|id| (id, step(id))).collect(),
            stamps: (0..columns.tables().len()).map(stamps).collect(),
            replaced: owners.map(|owners| Replaced::new(owners, bindings)),
        }
    }

    #[inline]
    pub fn members(&self, object: ObjectId) -> &KnownKeys<Step> {
        self.members.get(object).unwrap_or(&self.no_members)
    }

    #[inline]
    pub fn element(&self, id: FieldId) -> Option<&Step> {
        self.elements.get(&id)
    }

    #[inline(always)]
    pub fn stamp(&self, table: TableId, system: System) -> Option<Target> {
        self.stamps.get(table)?[STAMPS.iter().position(|stamp| *stamp == system)?]
    }

    /// Which of the table's stores a record replaces, if its values make no difference to that.
    #[inline]
    pub fn replaced_by<'a>(&'a self, sent: &'a mut SentFields) -> Option<&'a [bool]> {
        let replaced = self.replaced.as_ref().filter(|_| !sent.has_unknown)?;
        if sent.is_whole() {
            return replaced.by_all.as_deref();
        }
        sent.stores.clear();
        sent.stores.resize(replaced.store_count, false);
        for &(member, store) in replaced.by_member.as_ref()? {
            sent.stores[store] |= sent.members[member];
        }
        Some(&sent.stores)
    }
}

impl Replaced {
    fn new(owners: &Owners, bindings: &Bindings) -> Self {
        let members = bindings.members(ROOT_OBJECT).iter().enumerate();
        let stores = |(member, &id)| owners.of(&bindings.field(id).path).map(move |store| (member, store));
        Self {
            store_count: owners.stores().len(),
            by_all: owners.replaced_by_all(),
            by_member: owners.are_certain().then(|| members.flat_map(stores).collect()),
        }
    }
}

impl Step {
    /// Whether a value that starts so can be nested without a look at whether it has a leaf.
    #[inline(always)]
    pub fn nests_unseen(&self, first_byte: u8) -> bool {
        self.unseen_bracket == Some(first_byte)
    }

    /// `keeps_empty_json` would give an empty container a value, and a subtable would give it rows.
    fn with_nesting(self, nesting: Option<Nesting>, keeps_empty_json: bool) -> Self {
        let Some(nesting) = nesting else { return self };
        let must_look = keeps_empty_json || matches!(nesting, Nesting::Subtable { .. } | Nesting::Records { .. });
        Self { action: Action::Nest(nesting), unseen_bracket: (!must_look).then(|| nesting.bracket()), ..self }
    }

    pub(super) fn asking(id: FieldId, field: &BoundField) -> Self {
        let action = if field.role == Role::Extra { Action::Extra } else { Action::Ask };
        Self {
            field: id,
            action,
            is_key: matches!(field.role, Role::Key(_)),
            position: 0,
            is_sign_of_a_log: false,
            unseen_bracket: None,
        }
    }

    pub(super) fn for_scalars(id: FieldId, bindings: &Bindings, columns: &Columns) -> Self {
        let (field, options) = (bindings.field(id), bindings.options());
        let step = Self::asking(id, field);
        let Some(usual) = UsualCell::new(field, bindings, columns) else { return step };
        // Only in these types is a key's cell sure to have all of its spelling.
        let is_plain_key = options.matches_keys
            && !options.layout.policy().has_subtables()
            && matches!(usual.holder.kind, Type::Integer | Type::String);
        match field.role {
            Role::Data => Self { action: Action::Cell(usual), ..step },
            Role::Key(position) if is_plain_key => Self { action: Action::Key(usual, position), ..step },
            _ => step,
        }
    }
}

impl UsualCell {
    fn new(field: &BoundField, bindings: &Bindings, columns: &Columns) -> Option<Self> {
        let shape = columns.family(field.family).columns.first()?.shape();
        let column = obvious_column(field, columns, WantedColumn::shaped(shape))?;
        (!shape.repeated && !matches!(shape.kind, Type::Record | Type::Json)).then(|| Self {
            target: Target::new(ColumnId::first_of(field.family), columns),
            holder: column.holder,
            hints: field.hints,
            numbers: bindings.options().numbers,
            takes_any_text: column.holder == ColumnType::new(Type::String) && !field.hints.types_text(),
            is_provisional: column.provisional,
            takes_printed_doubles: bindings.options().rules.policy().keeps_every_digit() && !column.provisional,
        })
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// Whether it takes the value as the text that it is.
    #[inline(always)]
    pub fn takes_as_text(&self, value: Json) -> bool {
        self.takes_any_text && value.kind() == Kind::String
    }

    /// Gives `write` the cell of a value of the column's own type, or of any number that a decimal column holds as
    /// written. Returns false for any other value.
    #[inline(always)]
    pub fn write<'v>(&self, value: Json<'v>, write: impl FnOnce(Cell<'v>)) -> bool {
        let Some(typed) = Typed::new(value, &self.hints, self.numbers) else { return false };
        let has_its_type =
            typed.kind == self.holder.kind || matches!(self.holder.kind, Type::Numeric | Type::BigNumeric);
        if !has_its_type || (self.is_provisional && typed.is_wide()) {
            return false;
        }
        let is_written = self.holder.accept_as_is(
            &typed,
            #[inline(always)]
            |cell, fit| {
                let is_final = fit == Fit::Exact || (fit == Fit::PrintedDouble && self.takes_printed_doubles);
                if is_final {
                    write(cell);
                }
                is_final
            },
        );
        is_written == Some(true)
    }
}

impl SentFields {
    /// Begins a record, of which no field has been read.
    #[inline]
    pub fn reset(&mut self, program: &Program) {
        self.members.clear();
        self.members.resize(program.members(ROOT_OBJECT).count(), false);
        self.has_unknown = false;
        self.has_sign_of_a_log = false;
    }

    /// `key` has the member's step, or else its key as written.
    #[inline(always)]
    pub fn add(&mut self, key: Result<&Step, &[u8]>) {
        match key {
            Ok(step) => {
                self.members[step.position as usize] = true;
                self.has_sign_of_a_log |= step.is_sign_of_a_log;
            }
            Err(raw_key) => {
                self.has_unknown = true;
                self.has_sign_of_a_log |= presence::is_sign_of_a_log(raw_key);
            }
        }
    }

    pub fn is_whole(&self) -> bool {
        !self.has_unknown && !self.members.contains(&false)
    }

    pub fn has_sign_of_a_log(&self) -> bool {
        self.has_sign_of_a_log
    }
}

/// How the field's objects or arrays are stored, if they have all gone one way so far.
fn nesting(id: FieldId, bindings: &Bindings, columns: &Columns) -> Option<Nesting> {
    let field = bindings.field(id);
    if field.role != Role::Data || field.fixed.is_some() || field.exploded {
        return None;
    }
    let layout = bindings.options().layout.policy();
    let objects = if field.continues_flat_columns { Objects::Columns } else { layout.objects };
    let object = field.object.filter(|_| field.object_checked);
    let element = field.element.filter(|_| field.array_checked);
    let Some(first) = columns.family(field.family).columns.first() else {
        let flattened = object.filter(|_| objects == Objects::Columns).map(Nesting::Flattened);
        let element = element.filter(|_| layout.has_subtables());
        return flattened.or(element.map(|element| Nesting::subtable(id, element, bindings, columns)));
    };
    let column = obvious_column(field, columns, WantedColumn::shaped(first.shape()))?;
    let scope = column.scope.filter(|_| !columns.is_deepest(field.family))?;
    let target = Target::new(ColumnId::first_of(field.family), columns);
    match (column.shape(), layout.arrays) {
        (Shape::RECORD, _) if objects == Objects::Record => Some(Nesting::Record { target, scope, object: object? }),
        (Shape::RECORDS, Arrays::Wrapped) if column.wrapped => {
            Some(Nesting::Wrapped { target, scope, element: element? })
        }
        (Shape::RECORDS, Arrays::Plain) => {
            Some(Nesting::Records { target, scope, object: bindings.field(element?).object? })
        }
        _ => None,
    }
}

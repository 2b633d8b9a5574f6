//! The columns of a table and its subtables, live and planned.

use std::borrow::Cow;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::bindings::BoundField;
use super::live_layout::{self, LiveTables, is_wrapped};
use super::name_table::NameTable;
use super::row_schema::{ColumnKey, RowColumn, RowSchema};
use super::shared_list::SharedList;
use super::system::{self, System};
use super::{ColumnId, FamilyId, ROOT_TABLE, ScopeId, TableId};
use crate::rules::column_type::ColumnType;
use crate::rules::layouts::Layout;
use crate::rules::table::{Field, Mode, SOURCE_NAME, Type};
use crate::rules::{limits, names};

/// A clone is cheap: it shares the long lists until one of the two changes.
#[derive(Clone, Default)]
pub struct Columns {
    tables: Vec<TableColumns>,
    scopes: SharedList<Scope>,
    families: SharedList<Family>,
    generation: u64,
    revision: u64,
    /// Tables that have a subtable's name and belong to something else.
    foreign_tables: Vec<String>,
    /// The layout that the live table's label names.
    made_as: Option<Layout>,
    /// The RECORD levels of the deepest live table.
    live_levels: usize,
    /// The paths in the settings that a field has had.
    met_paths: HashSet<String>,
    /// What ends the names of the fields that gave way to a twin, in this run or an earlier one.
    twins: HashSet<names::Tag>,
    notices: Vec<Notice>,
    attempt: Attempt,
    /// The number of the first attempt in the open batch.
    batch_start: u64,
}

#[derive(Clone)]
pub struct TableColumns {
    pub name: String,
    pub scope: ScopeId,
    pub live: bool,
    pub count: usize,
    /// The count before the open batch.
    pub(super) settled_count: usize,
    pub(super) system: Vec<(System, ColumnId)>,
}

/// The fields of a table or of one RECORD.
#[derive(Clone)]
pub struct Scope {
    pub(super) table: TableId,
    pub(super) parent: Option<ColumnId>,
    pub depth: usize,
    /// This is only ever added to, since written rows refer to a column by its place here.
    pub(super) order: Vec<ColumnId>,
    /// By [`names::split_base`], which a family's bare and split columns all lead to.
    pub(super) families: NameTable,
    pub required: Vec<ColumnId>,
}

/// The columns of one field: the bare one and its suffixed siblings, in table order.
#[derive(Clone, Default)]
pub struct Family {
    pub scope: ScopeId,
    pub name: CompactString,
    /// The usual single one is kept in place, so that a record reads its plan in one sweep of memory.
    pub columns: SmallVec<[Column; 1]>,
    /// Whether this run writes to it. Others stay out of a batch's schema, so that a column which a person drops
    /// during the run is not made again.
    pub(super) used: bool,
    pub(super) description: Option<CompactString>,
    /// How new columns spell `name`, where the rules keep capitals.
    pub(super) as_sent: Option<Box<str>>,
    /// The first spelling in the input that differs from `name`.
    pub(super) source: Option<CompactString>,
    /// The source name of the field that it belongs to. Where it was read from a live column's
    /// description, the SCHEMA's own description may follow the name.
    pub(super) claim: Option<CompactString>,
    /// The lineage of the object that this run first bound it in.
    pub(super) parent_lineage: Option<u32>,
    /// The source path of its latest field, and whether `columns` gives that a type.
    pub path: CompactString,
    pub is_fixed: bool,
}

impl Family {
    /// One of its names, with the capitals that it was sent with.
    pub(super) fn spell<'a>(&self, name: &'a str) -> Cow<'a, str> {
        self.as_sent.as_ref().map_or(name.into(), |sent| name.replacen(&sent.to_lowercase(), sent, 1).into())
    }

    pub fn bare(&self) -> Option<usize> {
        self.columns.iter().position(|column| column.bare)
    }
}

#[derive(Clone)]
pub struct Column {
    pub name: CompactString,
    pub key: ColumnKey,
    pub holder: ColumnType,
    pub repeated: bool,
    /// Whether it has its field's own name, with no suffix for its type.
    pub bare: bool,
    /// The fields of a RECORD.
    pub scope: Option<ScopeId>,
    /// A REPEATED RECORD that keeps its elements under `value`.
    pub wrapped: bool,
    /// Whether the table had it before this run.
    pub(super) live: bool,
    /// An INTEGER or a FLOAT made in the open batch, whose values so far would all survive as FLOAT or as BIGNUMERIC.
    pub provisional: bool,
    /// A column of numbers made in the open batch, which may become a decimal type for one that has too many digits.
    pub(super) may_gain_digits: bool,
    /// A key's column made in the open batch, which becomes a wider type for a key that it cannot hold.
    pub tentative_key: bool,
    /// The number of the [`Attempt`] that made it.
    made_in: u64,
    /// Whether it has the bare name for no better reason than that its value came first in the record.
    /// Until that record ends, a value of a better-ranked type can take the name from it.
    pub(super) came_first: bool,
}

impl Column {
    pub(super) fn new(name: &str, shape: Shape, bare: bool) -> Self {
        Self {
            key: ColumnKey::new(name, 0),
            name: name.into(),
            holder: ColumnType::new(shape.kind),
            repeated: shape.repeated,
            bare,
            scope: None,
            wrapped: false,
            live: false,
            provisional: false,
            may_gain_digits: false,
            tentative_key: false,
            made_in: 0,
            came_first: false,
        }
    }

    fn is_open_to_change(&self) -> bool {
        self.provisional || self.may_gain_digits || self.tentative_key
    }

    #[inline]
    pub fn kind(&self) -> Type {
        self.holder.kind
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        Shape { kind: self.holder.kind, repeated: self.repeated }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub kind: Type,
    pub repeated: bool,
}

impl Shape {
    pub const RECORD: Self = Self::single(Type::Record);
    pub const RECORDS: Self = Self { kind: Type::Record, repeated: true };

    pub const fn single(kind: Type) -> Self {
        Self { kind, repeated: false }
    }

    pub(super) fn rank(self) -> usize {
        names::rank(self.kind, self.repeated)
    }

    /// Whether a name kept for `self` goes to `other`. Any array takes a name kept for arrays.
    pub(super) fn admits(self, other: Self) -> bool {
        self == other || (self.repeated && other.repeated)
    }
}

/// A change to a column that rows of the open batch were already written for.
#[derive(Clone)]
pub struct Amendment {
    pub table: TableId,
    pub change: Change,
}

#[derive(Clone)]
pub enum Change {
    /// A FLOAT column became a BIGNUMERIC. `path` is the enclosing RECORDs and then its name.
    Decimals { path: Vec<String> },
    /// A key's column became a wider type of number. The cells stay as they are.
    WiderKey,
    /// A key's column, or a subtable's copy of it, became a STRING. `key` is the root's column.
    TextKey { column: String, key: String },
}

/// What growing the plan decided about a field, for users to hear once. Each has the source path of the field.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Notice {
    /// `new_columns: ignore` left it out.
    Ignored(String),
    /// The object is a map, and its further keys go to this column.
    Map(String, String),
    /// The table is so wide that every object counts as a map.
    Crowded,
    /// Another field has its name, so it gets this one.
    Twin(String, String),
}

/// What growing for one record has changed, so that a rejected record leaves no trace.
#[derive(Clone, Default)]
struct Attempt {
    /// Counts the records that were committed.
    number: u64,
    /// The counts of tables, scopes and families before it.
    sizes: (usize, usize, usize),
    journal: Vec<Undo>,
    amendments: Vec<Amendment>,
    /// By field, the type with the best right to the bare name, where that did not come first.
    preferred: HashMap<String, Shape>,
    next: Next,
}

/// What must follow a pass over a record.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Next {
    #[default]
    Nothing,
    EncodeAgain,
    StartOver,
    /// It starts over, and a field's name changed.
    BindAgain,
}

#[derive(Clone)]
enum Undo {
    Added(FamilyId),
    Changed(ColumnId, Box<Column>),
    System(TableId),
}

impl Columns {
    pub(super) fn new(name: &str, live: &LiveTables) -> Self {
        let made_as = live.root.as_ref().and_then(live_layout::made_as);
        let mut columns = Self { foreign_tables: live.foreign.clone(), made_as, ..Self::default() };
        if live.root.is_none() {
            columns.add_table(name.to_owned(), false);
        }
        for table in live.root.iter().chain(&live.subtables) {
            let id = columns.add_table(table.reference.name.clone(), true);
            columns.twins.extend(names::tags(&table.reference.name));
            columns.reserve(columns.tables[id].scope, table.fields().len());
            columns.adopt(columns.tables[id].scope, table.fields());
        }
        columns.live_levels = columns.scopes.iter().map(|scope| scope.depth).max().unwrap_or(0);
        columns.commit();
        columns.settle();
        columns
    }

    fn adopt(&mut self, scope: ScopeId, fields: &[Field]) {
        for field in fields {
            let lower = field.lower_name();
            let shape = Shape { kind: field.kind(), repeated: field.is_repeated() };
            let name = names::unsuffixed(&lower, shape.kind, shape.repeated);
            let mut column = Column::new(&field.name, shape, name == lower);
            column.holder = ColumnType::of(field);
            column.wrapped = is_wrapped(field);
            column.live = true;
            let family = self.find_or_add(scope, name);
            self.twins.extend(names::tags(&lower));
            if let Some(claim) = field.description.as_deref().and_then(|text| text.strip_prefix(SOURCE_NAME)) {
                let family = self.family_mut(family);
                if family.claim.is_none() {
                    family.claim = Some(claim.into());
                    // A split column that this run adds must name the same field.
                    family.description = field.description.clone();
                }
            }
            let id = self.push(family, column);
            if field.mode == Mode::Required {
                self.scope_mut(scope).required.push(id);
            }
            if let Some(inner) = self.column(id).scope {
                self.adopt(inner, &field.fields);
            }
        }
    }

    pub fn tables(&self) -> &[TableColumns] {
        &self.tables
    }

    #[inline]
    pub fn table(&self, id: TableId) -> &TableColumns {
        &self.tables[id]
    }

    #[inline]
    pub fn scope(&self, id: ScopeId) -> &Scope {
        &self.scopes[id]
    }

    pub fn families(&self) -> &[Family] {
        &self.families
    }

    #[inline]
    pub fn family(&self, id: FamilyId) -> &Family {
        &self.families[id]
    }

    #[inline]
    pub fn column(&self, id: ColumnId) -> &Column {
        &self.families[id.family].columns[id.index]
    }

    #[inline]
    pub fn system(&self, table: TableId, system: System) -> Option<ColumnId> {
        self.tables[table].system.iter().find(|(known, _)| *known == system).map(|(_, id)| *id)
    }

    /// This rises when a value may belong in another column than before, which makes rows encoded before it stale.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// This rises with every change.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The top-level columns of the stream's own table.
    pub fn root_scope(&self) -> ScopeId {
        self.tables[ROOT_TABLE].scope
    }

    /// Whether the stream's own table was there before the run.
    pub fn is_live(&self) -> bool {
        self.tables[ROOT_TABLE].live
    }

    pub(super) fn made_as(&self) -> Option<Layout> {
        self.made_as
    }

    pub(super) fn is_foreign_table(&self, name: &str) -> bool {
        self.foreign_tables.iter().any(|foreign| foreign == name)
    }

    pub fn table_of(&self, family: FamilyId) -> TableId {
        self.scopes[self.families[family].scope].table
    }

    /// A live table that is deeper than the limit shows that BigQuery allows its depth.
    pub fn record_levels(&self) -> usize {
        self.live_levels.max(limits::RECORD_LEVELS)
    }

    /// Whether the family's columns can be no RECORD.
    pub fn is_deepest(&self, family: FamilyId) -> bool {
        self.scopes[self.families[family].scope].depth >= self.record_levels()
    }

    /// The names from the table down to this column.
    pub fn path(&self, id: ColumnId) -> Vec<String> {
        let parent = self.scopes[self.families[id.family].scope].parent;
        let mut path = parent.map_or_else(Vec::new, |parent| self.path(parent));
        path.push(self.column(id).name.to_string());
        path
    }

    pub(super) fn find(&self, scope: ScopeId, name: &str) -> Option<&Family> {
        self.with_base(scope, &names::split_base(name)).map(|family| &self.families[family])
    }

    fn with_base(&self, scope: ScopeId, base: &str) -> Option<FamilyId> {
        self.scopes[scope]
            .families
            .candidates(base.as_bytes())
            .find(|id| names::split_base(&self.families[*id].name) == base)
    }

    pub(super) fn families_in(&self, scope: ScopeId) -> impl Iterator<Item = &Family> {
        self.scopes[scope].families.positions().map(|family| &self.families[family])
    }

    pub fn has_top_level(&self, name: &str) -> bool {
        self.top_level(name).is_some()
    }

    pub fn top_level(&self, name: &str) -> Option<FamilyId> {
        let family = self.with_base(self.root_scope(), name)?;
        (!self.families[family].columns.is_empty()).then_some(family)
    }

    pub(super) fn count_in(&self, scope: ScopeId) -> usize {
        let inner = |id| self.column(id).scope.map_or(0, |inner| self.count_in(inner));
        self.scopes[scope].order.iter().map(|id| 1 + inner(*id)).sum()
    }
}

/// The plan as BigQuery and the spool see it.
impl Columns {
    /// The columns that this run's rows for a table may use, the loader's own last.
    pub fn schema(&self, table: TableId) -> Vec<Field> {
        let made_up: Vec<ColumnId> = system::made_up().filter_map(|column| self.system(table, column.system)).collect();
        let mut order = self.scopes[self.tables[table].scope].order.clone();
        let list = self.system(table, System::PresentFields);
        order.sort_by_cached_key(|id| (made_up.contains(id), Some(*id) == list));
        let mut fields = Vec::with_capacity(order.len());
        fields.extend(order.into_iter().filter_map(|id| self.field(id)));
        fields
    }

    pub fn row_schema(&self, table: TableId) -> RowSchema {
        self.by_position(self.tables[table].scope)
    }

    fn by_position(&self, scope: ScopeId) -> RowSchema {
        let entry = |&id: &ColumnId| {
            let column = self.column(id);
            let fields = column.scope.map(|inner| self.by_position(inner)).unwrap_or_default();
            RowColumn::new(&column.name, self.families[id.family].used, fields)
        };
        RowSchema(self.scopes[scope].order.iter().map(entry).collect())
    }

    /// The columns that the open batch adds to a table, each as its path and type. A RECORD shows in its fields' paths.
    pub fn unsettled(&self, table: TableId) -> Vec<String> {
        let mut found = Vec::new();
        if self.tables[table].count > self.tables[table].settled_count {
            self.find_unsettled(self.tables[table].scope, "", &mut found);
        }
        found
    }

    fn find_unsettled(&self, scope: ScopeId, prefix: &str, found: &mut Vec<String>) {
        for &id in &self.scopes[scope].order {
            let column = self.column(id);
            let mode = if column.repeated { "REPEATED " } else { "" };
            match column.scope {
                Some(inner) => self.find_unsettled(inner, &format!("{prefix}{}.", column.name), found),
                None if column.made_in < self.batch_start || column.name == names::PRESENT_FIELDS => {}
                None => found.push([prefix, &column.name, " ", mode, column.kind().name()].concat()),
            }
        }
    }

    fn fields(&self, scope: ScopeId) -> Vec<Field> {
        self.scopes[scope].order.iter().filter_map(|&id| self.field(id)).collect()
    }

    fn field(&self, id: ColumnId) -> Option<Field> {
        let family = &self.families[id.family];
        let column = self.column(id);
        if !family.used || column.kind() == Type::Other {
            return None;
        }
        let mode = if column.repeated { Mode::Repeated } else { Mode::Nullable };
        let mut field = Field::new(column.name.clone(), column.kind(), mode);
        field.description = family.description.clone();
        field.source = family.source.clone();
        if let Some(scope) = column.scope {
            // BigQuery has no RECORD without fields, and no row uses one.
            field.fields = Some(self.fields(scope)).filter(|fields| !fields.is_empty())?;
        }
        Some(field)
    }
}

/// Growth. What one record changes is an attempt, which is either committed or rolled back.
impl Columns {
    /// The batch is cut, so the types of the columns it made are final.
    pub(super) fn settle(&mut self) {
        for table in &mut self.tables {
            table.settled_count = table.count;
        }
        self.batch_start = self.attempt.number;
        if !self.families.iter().flat_map(|family| &family.columns).any(Column::is_open_to_change) {
            return;
        }
        for column in self.families.iter_mut().flat_map(|family| &mut family.columns) {
            column.may_gain_digits = false;
            column.tentative_key = false;
            column.provisional = false;
        }
        self.revision += 1;
    }

    pub(super) fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub(super) fn note(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    pub(super) fn outdate_rows(&mut self) {
        self.generation += 1;
    }

    pub(super) fn family_mut(&mut self, id: FamilyId) -> &mut Family {
        &mut self.families[id]
    }

    fn scope_mut(&mut self, id: ScopeId) -> &mut Scope {
        &mut self.scopes[id]
    }

    pub(super) fn add_table(&mut self, name: String, live: bool) -> TableId {
        let table = self.tables.len();
        let scope = self.add_scope(table, None);
        self.tables.push(TableColumns { name, scope, live, count: 0, settled_count: 0, system: Vec::new() });
        table
    }

    fn add_scope(&mut self, table: TableId, parent: Option<ColumnId>) -> ScopeId {
        let depth = parent.map_or(0, |parent| self.scopes[self.families[parent.family].scope].depth + 1);
        self.scopes.push(Scope {
            table,
            parent,
            depth,
            order: Vec::new(),
            families: NameTable::default(),
            required: Vec::new(),
        })
    }

    pub(super) fn find_or_add(&mut self, scope: ScopeId, name: &str) -> FamilyId {
        let base = names::split_base(name);
        if let Some(id) = self.with_base(scope, &base) {
            // A split column may have been adopted first, which tells only the base.
            if base != name {
                self.family_mut(id).name = name.into();
            }
            return id;
        }
        let id = self.families.push(Family { scope, name: name.into(), ..Family::default() });
        self.scope_mut(scope).families.insert(base.as_bytes(), id);
        id
    }

    /// Makes room for a scope to have so many families of data.
    pub(super) fn reserve(&mut self, scope: ScopeId, families: usize) {
        let more = (families + system::SYSTEM_COLUMNS.len()).saturating_sub(self.scopes[scope].families.count());
        self.families.reserve(more);
        self.scope_mut(scope).families.reserve(more);
        self.scope_mut(scope).order.reserve_exact(more);
    }

    /// Notes that this run writes to a family, for the field at `path`.
    pub(super) fn put_to_use(&mut self, id: FamilyId, path: &str, is_fixed: bool) {
        self.revision += u64::from(!self.families[id].used);
        let family = self.family_mut(id);
        family.used = true;
        family.path = path.into();
        family.is_fixed = is_fixed;
    }

    pub(super) fn push(&mut self, family: FamilyId, mut column: Column) -> ColumnId {
        let id = ColumnId { family, index: self.families[family].columns.len() };
        let table = self.table_of(family);
        column.scope = (column.kind() == Type::Record).then(|| self.add_scope(table, Some(id)));
        column.made_in = self.attempt.number;
        column.key.position = self.scopes[self.families[family].scope].order.len() as u16;
        self.family_mut(family).columns.push(column);
        self.scope_mut(self.families[family].scope).order.push(id);
        self.tables[table].count += 1;
        self.attempt.journal.push(Undo::Added(family));
        self.revision += 1;
        id
    }

    pub(super) fn set_system(&mut self, table: TableId, system: System, id: ColumnId) {
        self.family_mut(id.family).used = true;
        self.tables[table].system.push((system, id));
        self.attempt.journal.push(Undo::System(table));
        self.revision += 1;
    }

    pub(super) fn change(&mut self, id: ColumnId) -> &mut Column {
        self.attempt.journal.push(Undo::Changed(id, Box::new(self.column(id).clone())));
        self.revision += 1;
        &mut self.family_mut(id.family).columns[id.index]
    }

    pub(super) fn amend(&mut self, table: TableId, change: Change) {
        self.attempt.amendments.push(Amendment { table, change });
    }

    /// Whether the record that is being planned made the column.
    pub(super) fn is_new(&self, column: &Column) -> bool {
        column.made_in == self.attempt.number
    }

    pub(super) fn meet_path(&mut self, path: &str) {
        self.met_paths.insert(path.to_owned());
    }

    pub(super) fn has_met_path(&self, path: &str) -> bool {
        self.met_paths.contains(path)
    }

    /// `stem` is the name that a field gets in place of its twin's.
    pub(super) fn add_twin(&mut self, path: &str, stem: &str) {
        self.twins.extend(names::tags(stem).last());
        self.note(Notice::Twin(path.to_owned(), names::legal(stem.to_owned())));
    }

    pub(super) fn has_twin(&self, stem: &str) -> bool {
        names::tags(stem).last().is_some_and(|tag| self.twins.contains(&tag))
    }

    pub(super) fn twin_count(&self) -> usize {
        self.twins.len()
    }

    /// Starts the record over, and gives the field's bare name to this type.
    pub(super) fn prefer(&mut self, field: &BoundField, shape: Shape) {
        self.attempt.preferred.insert(self.preference_key(field), shape);
        self.ask_for(Next::StartOver);
    }

    pub(super) fn preferred(&self, field: &BoundField) -> Option<Shape> {
        if self.attempt.preferred.is_empty() {
            return None;
        }
        self.attempt.preferred.get(&self.preference_key(field)).copied()
    }

    /// Field ids do not outlast a rollback, so preferences go by source path and depth.
    fn preference_key(&self, field: &BoundField) -> String {
        let scope = &self.scopes[self.families[field.family].scope];
        format!("{}/{}/{}", self.tables[scope.table].name, scope.depth, field.path)
    }

    pub(super) fn ask_for(&mut self, next: Next) {
        self.attempt.next = self.attempt.next.max(next);
    }

    pub(super) fn take_next(&mut self) -> Next {
        std::mem::take(&mut self.attempt.next)
    }

    /// Keeps what the attempt changed, and returns the amendments that the open batch needs.
    pub(super) fn commit(&mut self) -> Vec<Amendment> {
        let sizes = (self.tables.len(), self.scopes.len(), self.families.len());
        let next = Attempt { number: self.attempt.number + 1, sizes, ..Attempt::default() };
        std::mem::replace(&mut self.attempt, next).amendments
    }

    /// Takes back what the attempt changed. Returns whether it had changed anything.
    pub(super) fn roll_back(&mut self) -> bool {
        let (tables, scopes, families) = self.attempt.sizes;
        let changed = !self.attempt.journal.is_empty() || self.families.len() > families;
        while let Some(undo) = self.attempt.journal.pop() {
            match undo {
                Undo::Added(family) => {
                    let table = self.table_of(family);
                    self.tables[table].count -= 1;
                    self.scope_mut(self.families[family].scope).order.pop();
                    self.family_mut(family).columns.pop();
                }
                Undo::Changed(id, column) => self.family_mut(id.family).columns[id.index] = *column,
                Undo::System(table) => {
                    self.tables[table].system.pop();
                }
            }
        }
        if self.families.len() > families || self.scopes.len() > scopes {
            for (id, family) in (families..).zip(self.families.split_off(families)) {
                self.scope_mut(family.scope).families.remove(names::split_base(&family.name).as_bytes(), id);
            }
            self.scopes.split_off(scopes);
        }
        self.tables.truncate(tables);
        self.attempt.amendments.clear();
        changed
    }
}

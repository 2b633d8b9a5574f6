//! Adding columns and changing their types, as far as BigQuery's limits, the rules and the contracts allow.

use super::binder::Binder;
use super::bindings::{Bindings, BoundField, Role};
use super::choice::Growth;
use super::columns::{Amendment, Change, Column, Columns, Next, Notice, Shape};
use super::crowding::Crowding;
use super::declared_columns::DeclaredColumns;
use super::live_layout::LayoutCheck;
use super::owners::Owners;
use super::system::{SYSTEM_COLUMNS, System};
use super::{ColumnId, FieldId, ObjectId, ROOT_OBJECT, ROOT_TABLE, TableId};
use crate::json;
use crate::rules::column_type::ColumnType;
use crate::rules::layouts::Arrays;
use crate::rules::refusal::{Refusal, Severity};
use crate::rules::rule_sets::{NewColumns, TypeConflicts, Typing};
use crate::rules::table::Type;
use crate::rules::{limits, names};

/// Past this many, the keys of a stream are ids rather than names, and caching them only costs memory.
const MAX_BOUND_FIELDS: usize = 50_000;

/// The right to change a table's plan for one of its streams.
pub struct Grower<'a> {
    bindings: &'a mut Bindings,
    columns: &'a mut Columns,
}

impl<'a> Grower<'a> {
    pub fn new(bindings: &'a mut Bindings, columns: &'a mut Columns) -> Self {
        Self { bindings, columns }
    }

    #[inline]
    pub fn bindings(&self) -> &Bindings {
        self.bindings
    }

    #[inline]
    pub fn columns(&self) -> &Columns {
        self.columns
    }

    pub fn binder(&mut self) -> Binder<'_> {
        Binder::new(self.bindings, self.columns)
    }

    /// Checks the live table against the SCHEMA, and plans the columns that do not wait for a value.
    pub fn prepare(&mut self) -> Result<(), Box<Refusal>> {
        LayoutCheck::new(self.bindings, self.columns).check_table()?;
        DeclaredColumns::plan(self)?;
        // A program guesses best if fields are bound in the order that records send them, so start afresh.
        self.forget_bindings();
        self.columns.commit();
        Ok(())
    }

    /// Whether the pass over the record must be repeated, because growth outdated what it wrote.
    pub fn needs_another_pass(&mut self) -> bool {
        let next = self.columns.take_next();
        if next >= Next::StartOver {
            self.undo(next);
        }
        next != Next::Nothing
    }

    /// Takes back what the record changed.
    pub fn roll_back(&mut self) {
        let next = self.columns.take_next();
        self.undo(next);
    }

    fn undo(&mut self, next: Next) {
        if self.columns.roll_back() || next == Next::BindAgain {
            self.forget_bindings();
        }
    }

    /// Ends the record.
    pub fn commit(&mut self) -> Vec<Amendment> {
        if self.bindings.fields().len() > MAX_BOUND_FIELDS {
            self.forget_bindings();
        }
        self.columns.commit()
    }

    pub fn forget_bindings(&mut self) {
        self.bindings.forget();
    }

    /// Binds a member of a record. `raw_key` is as written between the quotes.
    pub fn bind_sent(&mut self, object: ObjectId, raw_key: &[u8]) -> FieldId {
        if self.bindings.fields().is_empty() {
            self.columns.reserve(self.columns.root_scope(), self.bindings.reserve_declared());
        }
        self.binder().bind_member(object, raw_key, &json::unescaped(&String::from_utf8_lossy(raw_key)))
    }

    /// Refuses one more member of this object once the bindings are full.
    pub fn check_bound_fields(&self, object: ObjectId) -> Result<(), Box<Refusal>> {
        if self.bindings.fields().len() < limits::RECORD_FIELDS {
            return Ok(());
        }
        let remedy = match object {
            ROOT_OBJECT => "Have the tap send them inside one field, and give that `type: JSON` under `columns`",
            _ => "If its keys are ids, give the field `type: JSON` under `columns`",
        };
        let reason = "The record is past the limit of 200,000 distinct fields";
        Err(Severity::Reject.because(&self.bindings.object(object).path, reason, remedy))
    }

    /// For a stream's first partial record. `inherited_separator` joins the names of flat columns that the table has
    /// although the layout makes none.
    pub fn find_owners(&mut self, inherited_separator: Option<&str>) {
        if self.bindings.owners().is_none() {
            let separator = self.bindings.options().flattens_with().or(inherited_separator).map(str::to_owned);
            self.bindings.set_owners(Owners::new(self.bindings, self.columns, separator));
            self.columns.outdate_rows();
        }
        self.update_owners();
    }

    /// Follows each growth. A change outdates what workers have encoded, since their lists left something out.
    pub fn update_owners(&mut self) {
        let Some(old) = self.bindings.owners() else { return };
        let Some(new) = old.updated(self.bindings, self.columns) else { return };
        if new.differ_from(old) {
            self.columns.outdate_rows();
        }
        self.bindings.set_owners(new);
    }

    /// Lets a field hold objects, unless the live table stores them another way. `members` are its keys.
    pub fn admit_object(&mut self, id: FieldId, members: &[&str]) -> Result<(), Box<Refusal>> {
        LayoutCheck::new(self.bindings, self.columns).check_object(id, members)?;
        self.binder().follow_flat_columns(id, members);
        self.bindings.field_mut(id).object_checked = true;
        Ok(())
    }

    /// The same for arrays. `members` are the keys of its elements.
    pub fn admit_array(&mut self, id: FieldId, members: &[&str]) -> Result<(), Box<Refusal>> {
        LayoutCheck::new(self.bindings, self.columns).check_array(id, members)?;
        self.bindings.field_mut(id).array_checked = true;
        Ok(())
    }

    /// None if the array is left out.
    pub fn bind_subtable(&mut self, id: FieldId) -> Result<Option<FieldId>, Box<Refusal>> {
        let table = match self.bindings.subtable_of(id, self.columns) {
            Some(table) => table,
            None if self.admits_new(id)? => self.add_subtable(id)?,
            None => return Ok(None),
        };
        let scope = self.columns.table(table).scope;
        Ok(Some(self.binder().bind_element(id, Some(scope))))
    }

    fn add_subtable(&mut self, id: FieldId) -> Result<TableId, Box<Refusal>> {
        let name = self.bindings.subtable_name(id, self.columns);
        if self.columns.is_foreign_table(&name) {
            let reason = format!("Table {name} exists and is not a subtable of this stream");
            let remedy = "Under `columns`, give the field another `name` or `type: JSON`";
            return Err(Severity::Fail.because(&self.bindings.field(id).path, reason, remedy));
        }
        // Text that spells an array may now belong in it.
        if self.bindings.options().rules.policy().converts_exactly() {
            self.columns.outdate_rows();
        }
        Ok(self.columns.add_table(name, false))
    }

    /// Returns false if the field is left out instead.
    pub fn apply(&mut self, id: FieldId, growth: Growth) -> Result<bool, Box<Refusal>> {
        let family = self.bindings.field(id).family;
        match growth {
            Growth::Add { shape, wide } => return self.add_column(id, shape, wide),
            Growth::Widen(index, kind) => self.widen(ColumnId { family, index }, kind),
            Growth::KeepType(index) => self.columns.change(ColumnId { family, index }).provisional = false,
            Growth::WidenKey(index, kind) => self.widen_key(ColumnId { family, index }, kind),
            Growth::Prefer(shape) => self.columns.prefer(self.bindings.field(id), shape),
        }
        Ok(true)
    }

    /// Returns false if the field is left out instead.
    pub fn add_column(&mut self, id: FieldId, shape: Shape, wide: bool) -> Result<bool, Box<Refusal>> {
        let is_first = self.columns.family(self.bindings.field(id).family).columns.is_empty();
        if is_first && !self.admits_new(id)? {
            return Ok(false);
        }
        let field = self.bindings.field(id);
        let options = self.bindings.options();
        let family = self.columns.family(field.family);
        let rules = options.rules.policy();
        let preferred = self.columns.preferred(field).filter(|_| family.columns.is_empty());
        if let Some(preferred) = preferred.filter(|preferred| *preferred != shape && !preferred.repeated) {
            // The preferred type gets its column first. The value is then placed again, and finds the bare name taken.
            return self.add_column(id, preferred, false);
        }
        // A fixed scalar type is the type of an array's elements, so it does not keep the array out.
        let owner = field.owner.filter(|_| rules.converts_to_declared() && !(shape.repeated && field.fixed.is_some()));
        let bare = family.bare().is_none() && owner.is_none_or(|owner| owner.admits(shape));
        self.check_conflict(id, shape, bare)?;
        let name = if bare { family.name.clone() } else { self.sibling_name(field, shape)?.into() };
        self.check_limits(field, &name, shape)?;

        let declared =
            if shape.repeated { field.element.map(|element| self.bindings.field(element)) } else { Some(field) };
        let hints = declared.map(|declared| declared.hints).unwrap_or_default();
        let keeps_digits = rules.keeps_every_digit() && field.fixed.is_none() && !self.is_partition(field);
        let kind = if keeps_digits && bare { hints.with_room(shape.kind) } else { shape.kind };
        let mut column = Column::new(&family.spell(&name), Shape { kind, ..shape }, bare);
        column.wrapped = shape == Shape::RECORDS && options.layout.policy().arrays == Arrays::Wrapped;
        column.came_first = bare && owner.is_none() && family.columns.is_empty();
        let is_free = field.fixed.is_none() && field.role == Role::Data;
        column.may_gain_digits = keeps_digits && is_free && matches!(kind, Type::Integer | Type::Float | Type::Numeric);
        column.provisional = match kind {
            Type::Integer => is_free && !wide && (rules.typing == Typing::ByValue || !hints.integer),
            _ => kind == Type::Float && column.may_gain_digits,
        };
        column.tentative_key = bare && self.may_widen_key(field);
        // A value that went to a sibling, for want of this column, would now come here. So may blanks and JSON text.
        let keeps_text = rules.converts_to_declared() && kind == Type::String && hints.has_other_than_text();
        if !is_first || rules.converts_exactly() || keeps_text {
            self.columns.outdate_rows();
        }
        self.columns.push(field.family, column);
        Ok(true)
    }

    /// Not if the table is partitioned by the key, or if a subtable that exists may have a copy of it.
    fn may_widen_key(&self, field: &BoundField) -> bool {
        let options = self.bindings.options();
        let is_exact = matches!(field.role, Role::Key(_)) && options.has_exact_keys() && field.fixed.is_none();
        is_exact && !self.is_partition(field) && !self.columns.tables()[1..].iter().any(|table| table.live)
    }

    fn is_partition(&self, field: &BoundField) -> bool {
        let options = self.bindings.options();
        let family = self.columns.family(field.family);
        family.scope == self.columns.root_scope()
            && options.partition_by.as_ref().is_some_and(|field| family.name == options.column_name(field))
    }

    fn sibling_name(&self, field: &BoundField, shape: Shape) -> Result<String, Box<Refusal>> {
        let family = self.columns.family(field.family);
        let mends_names = self.bindings.options().rules.policy().stores_misfits();
        let base = if mends_names { names::split_base(&family.name) } else { family.name.as_str().into() };
        let suffix = names::suffix(shape.kind);
        let candidates = match shape.repeated {
            true => vec![format!("{base}{}", names::ARRAY_SUFFIX), format!("{base}{suffix}{}", names::ARRAY_SUFFIX)],
            false => vec![format!("{base}{suffix}")],
        };
        let is_free = |name: &&String| {
            !family.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name))
                && self.columns.find(family.scope, name).is_none_or(|other| other.bare().is_none())
        };
        candidates.iter().find(is_free).cloned().ok_or_else(|| {
            Severity::Fail.because(
                &field.path,
                format!(
                    "A value of type {} needs column {}, which exists and cannot hold it",
                    shape.kind, candidates[0]
                ),
                "Rename that column, or give the field another `name` under `columns`",
            )
        })
    }

    /// Integers and decimals that are already written are valid in the wider column too. Doubles are not.
    fn widen(&mut self, id: ColumnId, kind: Type) {
        let table = self.columns.table_of(id.family);
        let mut path = self.columns.path(id);
        let old = self.columns.column(id).clone();
        let old_suffix = names::suffix(old.kind());
        let name = match old.name.rfind(old_suffix).filter(|_| !old.bare) {
            Some(at) if at >= names::split_base(&self.columns.family(id.family).name).len() => {
                format!("{}{}{}", &old.name[..at], names::suffix(kind), &old.name[at + old_suffix.len()..])
            }
            _ => old.name.to_string(),
        };
        // Only this record can have written to a column that it made, and it is encoded again.
        let has_rows = !self.columns.is_new(&old);
        if has_rows && old.kind() == Type::Float {
            path.pop();
            path.push(name.clone());
            self.columns.amend(table, Change::Decimals { path });
        }
        self.columns.ask_for(Next::EncodeAgain);
        self.columns.outdate_rows();
        let column = self.columns.change(id);
        column.name = name.into();
        column.holder = ColumnType::new(kind);
        column.provisional = old.may_gain_digits && kind == Type::Float;
        column.may_gain_digits = old.may_gain_digits && kind != Type::BigNumeric;
    }

    /// The copies of the key in subtables change with it.
    fn widen_key(&mut self, key: ColumnId, kind: Type) {
        let copy_in = |table| Some((table, self.columns.system(table, System::SourceKey(key))?));
        let copies: Vec<_> = (0..self.columns.tables().len()).filter_map(copy_in).collect();
        let key_name = self.columns.column(key).name.to_string();
        for (table, id) in copies.into_iter().chain([(ROOT_TABLE, key)]) {
            let column = self.columns.change(id);
            column.holder = ColumnType::new(kind);
            let change = match kind {
                Type::String => Change::TextKey { column: column.name.to_string(), key: key_name.clone() },
                _ => Change::WiderKey,
            };
            self.columns.amend(table, change);
        }
        self.columns.outdate_rows();
    }

    pub fn add_system(&mut self, table: TableId, system: System) -> Result<ColumnId, Box<Refusal>> {
        let (name, kind) = self.name_and_type(system);
        let scope = self.columns.table(table).scope;
        let shape = Shape::single(kind);
        let named = |id: &&ColumnId| self.columns.column(**id).name.eq_ignore_ascii_case(&name);
        let id = match self.columns.scope(scope).order.iter().find(named) {
            Some(&id) if self.columns.column(id).shape() == shape => id,
            Some(&id) => {
                let table = &self.columns.table(table).name;
                let live = self.columns.column(id).kind();
                let reason = format!("Column {name} of table {table} is {live}, and the loader needs it to be {kind}");
                return Err(Severity::Fail.because("", reason, "Rename or drop that column; it will be made again"));
            }
            None => {
                if name.len() > limits::COLUMN_NAME {
                    let reason = format!("Column name {name} is too long for Google BigQuery");
                    return Err(Severity::Fail.because("", reason, "Give the key a shorter `name` under `columns`"));
                }
                self.check_width(table, None)?;
                let base = names::unsuffixed(&name, kind, false);
                let family = self.columns.find_or_add(scope, base);
                self.columns.push(family, Column::new(&name, shape, base == name))
            }
        };
        self.columns.set_system(table, system, id);
        Ok(id)
    }

    fn name_and_type(&self, system: System) -> (String, Type) {
        match system {
            System::Level(level) => (format!("{}{level}_id", names::LEVEL_PREFIX), Type::Integer),
            System::SourceKey(key) => {
                let key = self.columns.column(key);
                (names::source_key(&key.name), key.kind())
            }
            _ => {
                let listed = SYSTEM_COLUMNS.iter().find(|column| column.system == system);
                let column = listed.expect("every other system column is in the list");
                (column.name.to_owned(), column.kind)
            }
        }
    }
}

/// Whether a column may be added, as BigQuery, the rules, `type_conflicts` and `new_columns` decide.
impl Grower<'_> {
    fn check_limits(&self, field: &BoundField, name: &str, shape: Shape) -> Result<(), Box<Refusal>> {
        let scope = self.columns.scope(self.columns.family(field.family).scope);
        let options = self.bindings.options();
        if name.len() > limits::COLUMN_NAME {
            return Err(options.name_too_long(&field.path, name));
        }
        // A suffix can give the name a prefix that BigQuery forbids: `_file__it` starts with `_file_`.
        if names::is_forbidden(name) {
            return Err(Severity::Reject.because(
                &field.path,
                format!("A value of type {} needs column {name}, a name that Google BigQuery forbids", shape.kind),
                "Give the field another `name`, or one `type`, under `columns`",
            ));
        }
        if shape.kind == Type::Record && self.columns.is_deepest(field.family) {
            return Err(Severity::Reject.because(
                &field.path,
                format!(
                    "Nested more than the {} RECORD levels that Google BigQuery allows",
                    self.columns.record_levels()
                ),
                "Give this field or one above it `type: JSON` under `columns`",
            ));
        }
        self.check_width(scope.table, Some(field))
    }

    /// The open batch is dropped, or its columns would take the room that the remedy needs.
    fn check_width(&self, id: TableId, field: Option<&BoundField>) -> Result<(), Box<Refusal>> {
        let table = self.columns.table(id);
        // This may happen for each key of a map, and is seldom shown, so it spares the search for the widest objects.
        if let Some(field) = field.filter(|field| table.count >= limits::COLUMNS_FULL && self.can_be_extra(field)) {
            let reason = format!("Table {} has no room for another column", table.name);
            return Err(Severity::NoRoom.because(&field.path, reason, "Use `layout: json` with a new `table`"));
        }
        if table.count < limits::COLUMNS {
            return Ok(());
        }
        let crowding = Crowding::new(self.bindings, self.columns, id);
        let reason = format!(
            "ERROR: too many columns: table {} would pass the limit of 10,000, with {}",
            table.name,
            crowding.place()
        );
        Err(Severity::FailBatch.because("", reason, crowding.remedy(table.settled_count)))
    }

    /// Whether a field's value can go to the extra fields of an object above it, if it finds no room for a column.
    fn can_be_extra(&self, field: &BoundField) -> bool {
        let options = self.bindings.options();
        let family = self.columns.family(field.family);
        let is_optional = match family.name.ends_with(names::EXTRA_FIELDS) {
            true => field.parent != ROOT_OBJECT,
            false => {
                field.declared.is_empty()
                    && field.fixed.is_none()
                    && !self.bindings.is_exempt(family.scope, &family.name, self.columns)
            }
        };
        // Rows of subtables cannot be taken back.
        let can_move = !options.layout.policy().has_subtables() && !options.keeps_absent_fields;
        options.rules.policy().stores_misfits() && is_optional && can_move
    }

    pub fn note_ignored(&mut self, id: FieldId) {
        self.columns.note(Notice::Ignored(self.bindings.field(id).path.to_string()));
    }

    /// Whether a field gets its first column, or its subtable. If not, it is left out.
    fn admits_new(&mut self, id: FieldId) -> Result<bool, Box<Refusal>> {
        let field = self.bindings.field(id);
        let family = self.columns.family(field.family);
        if self.bindings.may_add_columns(self.columns)
            || self.bindings.is_exempt(family.scope, &family.name, self.columns)
        {
            return Ok(true);
        }
        if self.bindings.options().new_columns == NewColumns::Fail {
            let table = &self.columns.table(self.columns.table_of(field.family)).name;
            let reason = format!("Table {table} has no column for this field, and `new_columns` is fail");
            let remedy = "Add the column to the table, or set `new_columns` to add or ignore";
            return Err(Severity::FailBatch.because(&field.path, reason, remedy));
        }
        self.note_ignored(id);
        Ok(false)
    }

    /// Refuses a new column of this shape if it stands for a conflict of types, and those are not to be split.
    fn check_conflict(&self, id: FieldId, shape: Shape, bare: bool) -> Result<(), Box<Refusal>> {
        let options = self.bindings.options();
        let field = self.bindings.field(id);
        let family = self.columns.family(field.family);
        let is_bound = self.columns.is_live() && !self.bindings.is_exempt(family.scope, &family.name, self.columns);
        let needs_split = !bare && field.fixed != Some(shape.kind);
        let (severity, remedy) = match options.type_conflicts {
            Some(TypeConflicts::Split) => return Ok(()),
            Some(_) if is_bound && !needs_split => return Ok(()),
            Some(TypeConflicts::Reject) if is_bound => (Severity::Reject, self.contract_remedy()),
            Some(TypeConflicts::Fail) if is_bound => (Severity::FailBatch, self.contract_remedy()),
            _ if family.columns.is_empty() || field.fixed.is_some() || field.role == Role::DeleteMark => return Ok(()),
            _ if options.rules.policy().stores_misfits() => return Ok(()),
            _ => (
                Severity::FailBatch,
                "`rules: stitch-v2` or `type_conflicts: split` splits the column instead; \
                 a `type` under `columns` converts the values"
                    .into(),
            ),
        };
        let reason = match family.columns.get(family.bare().unwrap_or(0)) {
            Some(own) => {
                format!("Column {} is {} and cannot take a value of type {}", own.name, own.kind(), shape.kind)
            }
            None => format!("The field is declared as another type than {}", shape.kind),
        };
        Err(severity.because(&field.path, reason, remedy))
    }

    fn contract_remedy(&self) -> String {
        let remedy = "`type_conflicts: split` gives such values a column of their own";
        let rules = self.bindings.options().rules.policy();
        match rules.converts_to_declared() && !rules.converts_exactly() {
            true => format!("{remedy}, and `rules: lenient` converts those that fit exactly"),
            false => remedy.to_owned(),
        }
    }
}

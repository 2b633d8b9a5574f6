//! From a stream's source fields to families of columns. Bindings are only a cache, which is rebuilt as records arrive.

use std::borrow::Cow;
use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::columns::{Column, Columns, Shape};
use super::name_table::NameTable;
use super::options::{Lifted, Options};
use super::owners::Owners;
use super::shared_list::SharedList;
use super::{FamilyId, FieldId, ObjectId, ROOT_OBJECT, ScopeId, system};
use crate::json::{Json, KeyBytes, Kind};
use crate::rules::declared::{Declared, Hints, PropertyId, StreamSchema};
use crate::rules::layouts::Objects;
use crate::rules::rule_sets::NewColumns;
use crate::rules::table::Type;
use crate::rules::typing::Typed;
use crate::rules::{limits, names, time};

/// A clone is cheap: it shares the long lists until one of the two changes.
#[derive(Clone)]
pub struct Bindings {
    options: Arc<Options>,
    schema: Arc<StreamSchema>,
    special: Arc<SpecialColumns>,
    objects: SharedList<BoundObject>,
    fields: SharedList<BoundField>,
    owners: Option<Arc<Owners>>,
    revision: u64,
}

/// The top-level columns that the settings give a part to play.
pub(super) struct SpecialColumns {
    pub keys: Vec<String>,
    pub structural: Vec<String>,
    pub delete_marks: Vec<String>,
}

#[derive(Clone)]
pub struct BoundField {
    /// As written in the input. Empty for an array's elements.
    pub key: KeyBytes,
    pub family: FamilyId,
    pub hints: Hints,
    pub role: Role,
    /// The `type` that `columns` gives it.
    pub fixed: Option<Type>,
    /// The type that its bare name is kept for.
    pub owner: Option<Shape>,
    /// Whether its text may spell a value whose place is not in its STRING column.
    pub(super) may_be_parsed: bool,
    /// Whether it is a database's JSON column, all of whose values a log sends as JSON text.
    pub is_text_in_logs: bool,
    pub exploded: bool,
    /// Whether its members go to flat columns that the table has, although the layout makes RECORDs.
    pub continues_flat_columns: bool,
    /// Its members when it is an object, and its elements when it is an array.
    pub object: Option<ObjectId>,
    pub element: Option<FieldId>,
    /// Whether the live table was found to suit an object here, and an array.
    pub object_checked: bool,
    pub array_checked: bool,
    pub path: CompactString,
    pub(super) declared: Declared,
    /// What flattened members and subtables are named after. Empty for a subtable's own element.
    pub stem: CompactString,
    /// The object that it, or its array, is a member of.
    pub parent: ObjectId,
    /// The same for two fields only if they are one key, sent twice or spelt with other escapes.
    pub lineage: u32,
    pub(super) right: RightToName,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Data,
    /// Its place among the keys, where rows are told apart or joined by them.
    Key(usize),
    /// It says that the record is a delete.
    DeleteMark,
    /// The loader's own value wins, or the field is stored within `data`.
    Ignored,
    /// It has no column, and `new_columns` gives it none.
    Unwanted,
    /// A key of a map, which goes to the JSON column of its object's extra fields.
    Extra,
    TooLong,
    /// A key that gave way to a twin, so that rows would be told apart by the twin.
    DisplacedKey,
    /// A key inside an object, which subtables cannot repeat.
    NestedKey,
}

impl Role {
    pub(super) fn has_columns(self) -> bool {
        matches!(self, Self::Data | Self::Key(_) | Self::DeleteMark)
    }
}

/// A field's right to the name of its family, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RightToName {
    /// The family was first bound to another field.
    Shared,
    Owned,
    /// It cannot move: it has done so already, or the settings name its column.
    Fixed,
}

#[derive(Clone)]
pub struct BoundObject {
    /// Where its members' columns are.
    pub(super) scope: ScopeId,
    /// What the names of its members start with, where they are flattened.
    pub(super) prefix: String,
    pub(super) path: String,
    pub(super) declared: Declared,
    pub(super) parent: ObjectId,
    pub(super) lineage: u32,
    declared_names: Arc<DeclaredNames>,
    members: Vec<FieldId>,
    by_key: NameTable,
}

impl Bindings {
    pub fn new(options: Arc<Options>, schema: Arc<StreamSchema>, columns: &Columns) -> Self {
        let root = BoundObject::new(columns.root_scope(), schema.root(), String::new(), &schema, &options);
        let columns_of = |fields: &[String]| fields.iter().map(|field| options.column_name(field)).collect();
        let special = Arc::new(SpecialColumns {
            keys: columns_of(&options.keys),
            structural: columns_of(&options.structural),
            delete_marks: options.mark_columns(),
        });
        let mut objects = SharedList::default();
        objects.push(root);
        Self { options, schema, special, objects, fields: SharedList::default(), owners: None, revision: 0 }
    }

    #[inline]
    pub fn options(&self) -> &Arc<Options> {
        &self.options
    }

    pub fn schema(&self) -> &Arc<StreamSchema> {
        &self.schema
    }

    pub fn fields(&self) -> &[BoundField] {
        &self.fields
    }

    #[inline]
    pub fn field(&self, id: FieldId) -> &BoundField {
        &self.fields[id]
    }

    pub(super) fn objects(&self) -> &[BoundObject] {
        &self.objects
    }

    pub(super) fn object(&self, id: ObjectId) -> &BoundObject {
        &self.objects[id]
    }

    pub(super) fn special_columns(&self) -> &SpecialColumns {
        &self.special
    }

    /// None until the stream has had a partial record.
    pub fn owners(&self) -> Option<&Owners> {
        self.owners.as_deref()
    }

    /// This rises with every change.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn declares(&self, object: ObjectId, name: &str) -> bool {
        self.schema.property(&self.objects[object].declared, name) != Declared::default()
    }

    /// Whether the SCHEMA declares a member, or `columns` makes it JSON.
    pub(super) fn gives_type(&self, object: ObjectId, name: &str) -> bool {
        let path = || match self.objects[object].path.as_str() {
            "" => Cow::Borrowed(name),
            parent => format!("{parent}.{name}").into(),
        };
        self.declares(object, name) || self.options.fixed_type(&path()) == Some(Type::Json)
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    #[inline]
    pub fn look_up(&self, object: ObjectId, key: &[u8]) -> Option<FieldId> {
        self.objects[object].by_key.candidates(key).find(|id| self.fields[*id].key.bytes() == key)
    }

    pub(super) fn members(&self, object: ObjectId) -> &[FieldId] {
        &self.objects[object].members
    }

    /// Whether a column is one that loading depends on, or one of Singer's own. No contract keeps those out.
    pub(super) fn is_exempt(&self, scope: ScopeId, column: &str, columns: &Columns) -> bool {
        let mut needed = self.special.keys.iter().chain(&self.special.structural);
        (column.starts_with('_') && system::is_singer_metadata(column))
            || (scope == columns.root_scope() && needed.any(|name| name == column))
    }

    /// Contracts bind only a table that was there before the run.
    pub(super) fn may_add_columns(&self, columns: &Columns) -> bool {
        self.options.new_columns == NewColumns::Add || !columns.is_live()
    }

    /// Each path in the settings, and whether the SCHEMA or a record had such a field.
    pub fn paths_found<'a>(&'a self, columns: &'a Columns) -> impl Iterator<Item = (&'a str, bool)> {
        let is_found = |path| columns.has_met_path(path) || self.schema.spelling_of(path).is_some();
        self.options.paths().map(move |path| (path, is_found(path)))
    }

    /// The columns of the keys that neither the SCHEMA nor `columns` vouches for.
    pub fn undeclared_keys(&self) -> Vec<String> {
        let is_vouched_for = |lifted: &&Lifted| {
            !self.schema.at_path(&lifted.path).is_empty() || self.options.fixed_type(&lifted.path.join(".")).is_some()
        };
        let lifted = self.options.lifted.iter().filter(is_vouched_for).map(|lifted| lifted.name.as_str());
        let top_level = self.schema.property_names(&self.schema.root());
        let declared = top_level.into_iter().chain(self.options.paths()).chain(lifted);
        let mut keys = self.special.keys.clone();
        for name in declared {
            if keys.is_empty() {
                break;
            }
            let column = self.options.column_name(name);
            keys.retain(|key| *key != column);
        }
        keys
    }
}

/// What the plan and the SCHEMA say that a field is, apart from the value at hand.
impl Bindings {
    /// Whether a text is the field's way to say NULL, as `""` is for a number.
    pub fn spells_null(&self, id: FieldId, text: &str, columns: &Columns) -> bool {
        let is_blank = text.is_empty() || (self.options.rules.policy().converts_exactly() && time::is_zero_date(text));
        is_blank && !self.takes_blanks(id, columns)
    }

    fn takes_blanks(&self, id: FieldId, columns: &Columns) -> bool {
        let field = &self.fields[id];
        let hints = field.hints;
        let may_be_text = hints.string || !hints.has_other_than_text();
        match bare_shape(field, columns).or(field.owner) {
            _ if matches!(field.fixed, Some(Type::String | Type::Json)) => true,
            _ if may_be_text && !self.options.rules.policy().converts_exactly() => true,
            Some(shape) => shape == Shape::single(Type::String),
            None => hints.string || hints.scalars(Type::Float, Type::Float).is_empty() && !hints.object && !hints.array,
        }
    }

    /// The number that a text spells, if the field is declared as one and its own column is not for text.
    pub fn declared_number<'a>(&self, id: FieldId, text: &Typed<'a>, columns: &Columns) -> Option<Typed<'a>> {
        let field = &self.fields[id];
        let rules = self.options.rules.policy();
        // Where digits may be dropped, only text that its column is seen to hold is converted.
        let converts = rules.converts_to_declared() && rules.keeps_every_digit() && field.fixed.is_none();
        let number = text.as_declared_number(&field.hints, self.options.numbers).filter(|_| converts)?;
        (bare_shape(field, columns) != Some(Shape::single(Type::String))).then_some(number)
    }

    /// Whether the field is declared or stored as what a text of it holds.
    pub fn expects(&self, id: FieldId, parsed: Json, columns: &Columns) -> bool {
        let field = &self.fields[id];
        let family = columns.family(field.family);
        let layout = self.options.layout.policy();
        let is_array = parsed.kind() == Kind::Array;
        let is_declared = if is_array { field.hints.array } else { field.hints.object };
        let holds = |column: &Column| {
            column.kind() == Type::Json || if is_array { column.repeated } else { column.shape() == Shape::RECORD }
        };
        let is_flattened = |member: Json| {
            let name =
                self.options.legal_name(format!("{}{}", self.prefix_below(&field.stem), names::part(&member.key())));
            columns.find(family.scope, &name).is_some_and(|family| !family.columns.is_empty())
        };
        let is_stored_elsewhere = || match is_array {
            true => self.subtable_of(id, columns).is_some(),
            false => parsed.children().any(is_flattened),
        };
        let goes_elsewhere = if is_array { layout.has_subtables() } else { layout.objects == Objects::Columns };
        let goes_by_columns = self.options.rules.policy().converts_exactly();
        match field.fixed {
            Some(Type::String) => false,
            Some(Type::Json) => true,
            _ if field.exploded || !(is_declared || goes_by_columns) => false,
            _ if goes_elsewhere && (is_declared || (family.columns.is_empty() && is_stored_elsewhere())) => true,
            _ if bare_shape(field, columns) == Some(Shape::single(Type::String)) => false,
            _ => is_declared || family.columns.iter().any(holds),
        }
    }

    pub fn element_hints(&self, id: FieldId) -> Hints {
        self.schema.hints(&self.schema.items(&self.fields[id].declared))
    }

    /// Whether an array has its subtable, or can get one.
    pub fn has_room_for_subtable(&self, id: FieldId, columns: &Columns) -> bool {
        let is_optional = self.options.matches_keys && !self.fields[id].hints.array;
        let most = if is_optional { limits::UPSERTED_SUBTABLES } else { limits::SUBTABLES };
        let has_room = columns.tables().len() <= most && self.subtable_name(id, columns).len() <= limits::TABLE_NAME;
        has_room || self.subtable_of(id, columns).is_some()
    }

    pub(super) fn subtable_of(&self, id: FieldId, columns: &Columns) -> Option<usize> {
        let name = self.subtable_name(id, columns);
        columns.tables().iter().position(|table| table.name == name)
    }

    pub(super) fn subtable_name(&self, id: FieldId, columns: &Columns) -> String {
        let field = &self.fields[id];
        let parent = &columns.table(columns.table_of(field.family)).name;
        format!("{parent}__{}", if field.stem.is_empty() { names::VALUE } else { field.stem.as_str() })
    }

    /// What the names of a field's flattened members start with.
    pub(super) fn prefix_below(&self, stem: &str) -> String {
        if stem.is_empty() { String::new() } else { format!("{stem}{}", self.options.member_separator()) }
    }
}

/// Growth.
impl Bindings {
    pub(super) fn field_mut(&mut self, id: FieldId) -> &mut BoundField {
        self.revision += 1;
        &mut self.fields[id]
    }

    pub(super) fn add_member(&mut self, field: BoundField) -> FieldId {
        let earlier = self.look_up(field.parent, field.key.bytes());
        let object = &mut self.objects[field.parent];
        // A walk over a SCHEMA binds without looking a key up. The later binding counts.
        if let Some(earlier) = earlier {
            object.by_key.remove(field.key.bytes(), earlier);
        }
        object.by_key.insert(field.key.bytes(), self.fields.len());
        object.members.push(self.fields.len());
        self.add_field(field)
    }

    pub(super) fn add_element(&mut self, array: FieldId, element: BoundField) -> FieldId {
        self.field_mut(array).element = Some(self.fields.len());
        self.add_field(element)
    }

    fn add_field(&mut self, field: BoundField) -> FieldId {
        self.revision += 1;
        self.fields.push(field)
    }

    /// Makes room for the fields that the SCHEMA lists at the top level, and returns their number.
    pub(super) fn reserve_declared(&mut self) -> usize {
        let root = &mut self.objects[ROOT_OBJECT];
        let count = root.declared_count().min(limits::COLUMNS);
        root.by_key.reserve(count);
        root.members.reserve_exact(count);
        self.fields.reserve(count);
        count
    }

    /// Lets a field have members, whose columns are in `scope` and start with `prefix`.
    pub(super) fn add_object(&mut self, id: FieldId, scope: ScopeId, prefix: String) -> ObjectId {
        let field = &self.fields[id];
        let object =
            BoundObject::new(scope, field.declared.clone(), field.path.to_string(), &self.schema, &self.options);
        let object = BoundObject { parent: field.parent, lineage: field.lineage, prefix, ..object };
        self.field_mut(id).object = Some(self.objects.len());
        self.objects.push(object)
    }

    pub(super) fn set_owners(&mut self, owners: Owners) {
        self.owners = Some(Arc::new(owners));
    }

    pub(super) fn forget(&mut self) {
        let root = &self.objects[ROOT_OBJECT];
        let root =
            BoundObject::with_names(root.scope, root.declared.clone(), String::new(), root.declared_names.clone());
        self.objects = SharedList::default();
        self.objects.push(root);
        self.fields = SharedList::default();
        self.revision += 1;
    }
}

/// The members that the SCHEMA lists and `columns` does not rename, by the name that they would get.
#[derive(Default)]
struct DeclaredNames {
    /// The members of each would get one name.
    groups: Vec<SmallVec<[PropertyId; 1]>>,
    by_plain_name: NameTable,
}

impl DeclaredNames {
    /// The group of those that share the member's `plain_name`, which `plain_name_of` gives for any name.
    fn group_of(
        &self,
        member: &str,
        plain_name: &str,
        schema: &StreamSchema,
        plain_name_of: impl Fn(&str) -> String,
    ) -> Option<usize> {
        self.by_plain_name.candidates(plain_name.as_bytes()).find(|group| {
            let first = schema.name_of(self.groups[*group][0]);
            first == member || plain_name_of(first) == plain_name
        })
    }
}

impl BoundObject {
    /// It has no prefix and no lineage, as the record itself.
    fn new(scope: ScopeId, declared: Declared, path: String, schema: &StreamSchema, options: &Options) -> Self {
        let properties = schema.properties(&declared);
        let mut names = DeclaredNames { groups: Vec::with_capacity(properties.len()), ..DeclaredNames::default() };
        names.by_plain_name.reserve(properties.len());
        let is_renamed = |name: &str| match path.as_str() {
            "" => options.renamed(name).is_some(),
            _ => options.renamed(&format!("{path}.{name}")).is_some(),
        };
        let plain_name_of = |name: &str| options.plain_name(name, path.is_empty());
        for property in properties.into_iter().filter(|property| !is_renamed(schema.name_of(*property))) {
            let name = schema.name_of(property);
            let plain_name = plain_name_of(name);
            let group = names.group_of(name, &plain_name, schema, plain_name_of).unwrap_or_else(|| {
                names.by_plain_name.insert(plain_name.as_bytes(), names.groups.len());
                names.groups.push(SmallVec::new());
                names.groups.len() - 1
            });
            names.groups[group].push(property);
        }
        Self::with_names(scope, declared, path, Arc::new(names))
    }

    fn with_names(scope: ScopeId, declared: Declared, path: String, declared_names: Arc<DeclaredNames>) -> Self {
        Self {
            scope,
            parent: ROOT_OBJECT,
            prefix: String::new(),
            path,
            lineage: 0,
            declared,
            declared_names,
            members: Vec::new(),
            by_key: NameTable::default(),
        }
    }

    /// The declared members that have the same [`Options::plain_name`] as this one.
    pub(super) fn namesakes(
        &self,
        member: &str,
        schema: &StreamSchema,
        options: &Options,
    ) -> SmallVec<[CompactString; 1]> {
        let plain_name_of = |name: &str| options.plain_name(name, self.path.is_empty());
        let group = self.declared_names.group_of(member, &plain_name_of(member), schema, plain_name_of);
        let properties = group.map_or(&[][..], |group| &self.declared_names.groups[group]);
        properties.iter().map(|property| schema.name_of(*property).into()).collect()
    }

    /// How many names the declared members would get.
    pub(super) fn declared_count(&self) -> usize {
        self.declared_names.groups.len()
    }
}

fn bare_shape(field: &BoundField, columns: &Columns) -> Option<Shape> {
    let family = columns.family(field.family);
    Some(family.columns[family.bare()?].shape())
}

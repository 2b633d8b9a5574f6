//! Binding a source field, when it is first met, to its role and to the family of columns that it writes to.

use foldhash::HashSet;

use super::bindings::{Bindings, BoundField, BoundObject, RightToName, Role};
use super::columns::{Columns, Next, Notice, Shape};
use super::live_layout::{LayoutCheck, STITCH_SEPARATOR};
use super::naming::{Member, Namer, lineage};
use super::options::{Lifted, Options};
use super::{FamilyId, FieldId, ObjectId, ROOT_OBJECT, ScopeId, system};
use crate::json::KeyBytes;
use crate::rules::declared::{Declared, Hints};
use crate::rules::layouts::{Arrays, Objects};
use crate::rules::rule_sets::{Misfits, NewColumns};
use crate::rules::table::{SOURCE_NAME, Type};
use crate::rules::{keys, limits, names};
use crate::text::excerpt;

/// The family that the fields of a scope share when their role gives them no column. No column can have this name.
const NO_COLUMNS: &str = "";

/// It adds families, but no column: those wait for a value.
pub struct Binder<'a> {
    bindings: &'a mut Bindings,
    columns: &'a mut Columns,
}

impl<'a> Binder<'a> {
    pub(super) fn new(bindings: &'a mut Bindings, columns: &'a mut Columns) -> Self {
        Self { bindings, columns }
    }

    fn namer(&self) -> Namer<'_> {
        Namer::new(self.bindings, self.columns)
    }

    /// `key` is the member's name as written, and `source` what that spells.
    pub fn bind_member(&mut self, parent: ObjectId, key: &[u8], source: &str) -> FieldId {
        let options = self.bindings.options().clone();
        let mut member = self.namer().name_member(parent, source, &options);
        let is_copied_over = parent == ROOT_OBJECT && options.lifted_as(source).is_some();
        if !is_copied_over && self.role_of(&member) != Role::Ignored {
            self.tell_from_twins(&mut member);
        }
        let role = match self.role_of(&member) {
            _ if is_copied_over => Role::Ignored,
            Role::Data => self.data_role(&member),
            role => role,
        };
        let declared = self.bindings.schema().property(&self.bindings.object(parent).declared, source);
        self.bind(key, member, role, declared)
    }

    /// Binds the top-level copy of a field. It has the field's path, so that a `type` applies to both.
    pub fn bind_lifted(&mut self, lifted: &Lifted) -> FieldId {
        let options = self.bindings.options().clone();
        let mut member = self.namer().name_member(ROOT_OBJECT, &lifted.name, &options);
        member.path = lifted.path.join(".").into();
        let role = self.role_of(&member);
        let declared = self.bindings.schema().at_path(&lifted.path);
        self.bind(lifted.binding_key().as_bytes(), member, role, declared)
    }

    /// Binds the JSON column of a map's keys that have no column. `key` is one that no member can have.
    pub fn bind_extra_fields(&mut self, parent: ObjectId, key: &str) -> FieldId {
        let options = self.bindings.options().clone();
        let mut member = self.namer().name_member(parent, names::EXTRA_FIELDS, &options);
        // No field of the source has a claim on it.
        member.renamed = Some(names::EXTRA_FIELDS);
        member.lineage = lineage(member.lineage, key);
        self.tell_from_twins(&mut member);
        let id = self.bind(key.as_bytes(), member, Role::Data, Declared::default());
        let field = self.bindings.field_mut(id);
        field.fixed = Some(Type::Json);
        field.owner = Some(Shape::single(Type::Json));
        id
    }

    /// Binds a field's members to a RECORD's scope or, with none, to columns beside the field's own.
    pub fn bind_object(&mut self, id: FieldId, record: Option<ScopeId>) -> ObjectId {
        let field = self.bindings.field(id);
        let prefix = match record {
            Some(_) => String::new(),
            None if field.continues_flat_columns => format!("{}{STITCH_SEPARATOR}", field.stem),
            None => self.bindings.prefix_below(&field.stem),
        };
        self.bindings.add_object(id, record.unwrap_or(self.columns.family(field.family).scope), prefix)
    }

    /// Keeps a field's objects flat if the live table has them so. `members` are their keys.
    pub(super) fn follow_flat_columns(&mut self, id: FieldId, members: &[&str]) {
        let is_flat = LayoutCheck::new(self.bindings, self.columns).continues_flat_columns(id, members);
        self.bindings.field_mut(id).continues_flat_columns = is_flat;
    }

    /// Binds a field's elements to `value` in the given scope or, with none, to the field's own columns.
    pub fn bind_element(&mut self, id: FieldId, wrapper: Option<ScopeId>) -> FieldId {
        let field = self.bindings.field(id);
        let BoundField { parent, lineage, right, .. } = *field;
        let path = field.path.clone();
        let declared = self.bindings.schema().items(&field.declared);
        let (family, stem) = match wrapper {
            Some(scope) => (self.columns.find_or_add(scope, names::VALUE), "".into()),
            None => (field.family, field.stem.clone()),
        };
        let element = BoundField { parent, lineage, right, ..self.new_field(family, &path, declared, &stem) };
        self.bindings.add_element(id, element)
    }

    /// Two fields of one row met in one column. The one with less right to it gets its own, and the record starts over.
    /// Returns false if neither can move.
    pub fn separate(&mut self, first: FieldId, second: FieldId) -> bool {
        let can_move = |field: &&BoundField| field.right != RightToName::Fixed && !field.stem.is_empty();
        let fields = [second, first].map(|id| self.bindings.field(id));
        let Some(field) = fields.into_iter().filter(can_move).min_by_key(|field| field.right) else { return false };
        let stem = names::twin(&field.stem, field.lineage);
        self.columns.add_twin(&field.path, &stem);
        self.columns.outdate_rows();
        self.columns.ask_for(Next::BindAgain);
        true
    }

    fn tell_from_twins(&mut self, member: &mut Member) {
        if self.namer().tell_from_twins(member) {
            self.columns.add_twin(&member.path, &member.stem);
        }
    }

    fn bind(&mut self, key: &[u8], member: Member, role: Role, declared: Declared) -> FieldId {
        let options = self.bindings.options().clone();
        let schema = self.bindings.schema().clone();
        let (family, right) = self.described_family(&member, role, &declared);
        let Member { parent, lineage, .. } = member;
        let field = self.new_field(family, &member.path, declared, &member.stem);
        let mut field = BoundField { key: KeyBytes::new(key), role, parent, lineage, right, ..field };
        let is_any_json = |hints: Hints| hints.object && hints.array && hints.string && hints.number && hints.boolean;
        field.is_text_in_logs = options.rules.policy().converts_to_declared()
            && parent == ROOT_OBJECT
            && field.fixed.is_none_or(|kind| kind == Type::Json)
            && is_any_json(schema.hints(&field.declared))
            && self.bindings.declares(ROOT_OBJECT, names::LOG_POSITION);
        field.may_be_parsed |= field.is_text_in_logs;
        field.exploded = options.explode.as_deref() == Some(&field.path);
        if field.exploded && field.hints.array && field.fixed.is_none() {
            // Its column holds one element, so a lone value belongs there too.
            field.owner = declared_owner(&schema.hints(&schema.items(&field.declared)), &options);
        }
        match role {
            Role::Key(_) if options.has_exact_keys() && field.fixed.is_none() => {
                field.owner = keys::declared_type(&field.hints, options.numbers).map(Shape::single);
            }
            Role::DeleteMark => field.owner = field.owner.filter(|owner| owner.kind != Type::Record),
            _ => {}
        }
        self.bindings.add_member(field)
    }

    /// A field of data that is no member of any object yet.
    fn new_field(&mut self, family: FamilyId, path: &str, declared: Declared, stem: &str) -> BoundField {
        let options = self.bindings.options();
        let rules = options.rules.policy();
        let hints = self.bindings.schema().hints(&declared);
        let fixed = options.fixed_type(path);
        let hints = fixed.map_or(hints, |kind| hints.fixed_to(kind));
        let mut owner = fixed.map(Shape::single).or_else(|| declared_owner(&hints, options));
        let is_deepest = self.columns.is_deepest(family);
        if rules.stores_misfits() && is_deepest && owner.is_some_and(|owner| owner.kind == Type::Record) {
            owner = None;
        }
        // Its text may spell an object or an array, whose place is not in its own column.
        let may_be_parsed = rules.converts_to_declared()
            && options.layout.policy().objects == Objects::Columns
            && (hints.object || hints.array);
        if options.paths().any(|named| named == path) {
            self.columns.meet_path(path);
        }
        self.columns.put_to_use(family, path, fixed.is_some());
        BoundField {
            key: KeyBytes::new(b""),
            family,
            hints,
            role: Role::Data,
            fixed,
            owner,
            may_be_parsed,
            is_text_in_logs: false,
            exploded: false,
            continues_flat_columns: false,
            object: None,
            element: None,
            object_checked: false,
            array_checked: false,
            path: path.into(),
            declared,
            stem: stem.into(),
            parent: ROOT_OBJECT,
            lineage: 0,
            right: RightToName::Fixed,
        }
    }

    fn role_of(&self, member: &Member) -> Role {
        let parent = member.parent;
        let options = self.bindings.options();
        let layout = options.layout.policy();
        let at_root = parent == ROOT_OBJECT;
        // A flattened member has a top-level column too.
        let in_root_row = self.bindings.object(parent).scope == self.columns.root_scope();
        let special = self.bindings.special_columns();
        let is_column_of = |column: &String| in_root_row && *column == member.column;
        let key_position =
            special.keys.iter().position(is_column_of).filter(|_| !layout.keeps_whole_records || options.stores_keys());
        let in_data =
            layout.keeps_whole_records && key_position.is_none() && !special.structural.iter().any(is_column_of);
        let length = member.renamed.unwrap_or(member.source).chars().count();
        let too_long = !options.rules.policy().stores_misfits() && length > limits::FIELD_NAME;
        let is_named_as_key = at_root && options.keys.iter().any(|key| key == member.source);
        match key_position {
            _ if member.is_twin && is_named_as_key && (options.requires_keys || options.groups_by_keys) => {
                Role::DisplacedKey
            }
            _ if in_data || (at_root && system::is_stamp(&member.column)) => Role::Ignored,
            _ if too_long => Role::TooLong,
            // Subtables repeat only the top-level keys.
            Some(_) if options.requires_keys && layout.has_subtables() && !at_root => Role::NestedKey,
            Some(position) if options.matches_keys => Role::Key(position),
            Some(position) if layout.has_subtables() && at_root => Role::Key(position),
            Some(position) if !layout.has_subtables() && options.groups_by_keys => Role::Key(position),
            None if at_root && special.delete_marks.contains(&member.column) => Role::DeleteMark,
            _ => Role::Data,
        }
    }

    /// A member that would be data may get no column, as a key of a map or by contract.
    fn data_role(&mut self, member: &Member) -> Role {
        if self.is_extra(member) {
            Role::Extra
        } else if self.is_unwanted(member) {
            Role::Unwanted
        } else {
            Role::Data
        }
    }

    /// Finds or makes the member's family, and notes its claim, its description and its spelling in the input.
    fn described_family(&mut self, member: &Member, role: Role, declared: &Declared) -> (FamilyId, RightToName) {
        let object = self.bindings.object(member.parent);
        if !role.has_columns() {
            return (self.columns.find_or_add(object.scope, NO_COLUMNS), RightToName::Fixed);
        }
        let name = if self.namer().has_stitch_name(object.scope, member) { &member.stem } else { &member.column };
        let id = self.columns.find_or_add(object.scope, name);
        if let Some(claim) = self.namer().new_claim(id, member) {
            self.columns.family_mut(id).claim = Some(claim);
        }
        let source_name = self.namer().name_to_describe(id, member).map(|name| format!("{SOURCE_NAME}{name}"));

        let family = self.columns.family_mut(id);
        family.parent_lineage.get_or_insert(object.lineage);
        if family.as_sent.is_none() {
            family.as_sent = member.as_sent.as_deref().map(Box::from);
        }
        if family.source.is_none() && member.spelling(object) != family.spell(name) {
            family.source = Some(excerpt(member.spelling(object)).into());
        }
        let names_another =
            source_name.is_none() && family.description.as_ref().is_some_and(|text| text.starts_with(SOURCE_NAME));
        let sentences: Vec<&str> =
            source_name.as_deref().into_iter().chain(self.bindings.schema().description(declared)).collect();
        if !sentences.is_empty() && !names_another {
            family.description = Some(sentences.join(". ").chars().take(limits::DESCRIPTION).collect());
        }
        (id, self.namer().right_to(id, member))
    }

    /// Whether a member is left out whatever its values are. That spares the plan a family for each key of a map.
    fn is_unwanted(&self, member: &Member) -> bool {
        let scope = self.bindings.object(member.parent).scope;
        let ignores = self.bindings.options().new_columns == NewColumns::Ignore && self.columns.is_live();
        ignores && !self.bindings.is_exempt(scope, &member.column, self.columns) && !self.has_storage(member)
    }

    /// Whether a member has a column, flattened columns or a subtable.
    fn has_storage(&self, member: &Member) -> bool {
        let scope = self.bindings.object(member.parent).scope;
        if self.columns.find(scope, &member.column).is_some_and(|family| !family.columns.is_empty()) {
            return true;
        }
        if self.bindings.options().layout.policy().objects != Objects::Columns {
            return false;
        }
        let prefix = names::legal(self.bindings.prefix_below(&member.stem));
        let table = format!("{}__{}", self.columns.table(self.columns.scope(scope).table).name, member.stem);
        let is_its_table =
            |name: &str| name.strip_prefix(&table).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"));
        self.columns.families_in(scope).any(|family| !family.columns.is_empty() && family.name.starts_with(&prefix))
            || self.columns.tables().iter().any(|table| is_its_table(&table.name))
    }

    /// Whether a member goes to its object's JSON column of extra fields, and gets no column of its own. That is so
    /// in a map: an object whose keys are data, such as ids, and so would add columns for ever.
    fn is_extra(&mut self, member: &Member) -> bool {
        let options = self.bindings.options();
        let object = self.bindings.object(member.parent);
        let leads_to = |path: &str| {
            path.strip_prefix(member.path.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let keeps_its_place = || {
            !member.namesakes.is_empty()
                || options.paths().any(leads_to)
                || self.bindings.is_exempt(object.scope, &member.column, self.columns)
                || self.columns.find(object.scope, &member.column).is_some()
        };
        // A MERGE keeps or replaces a column as a whole, so top-level fields that are kept one by one cannot share one.
        let is_kept_alone = options.keeps_absent_fields && member.parent == ROOT_OBJECT;
        if !options.rules.policy().stores_misfits() || is_kept_alone || keeps_its_place() {
            return false;
        }
        let Some(notice) = self.as_map(object) else { return false };
        if self.has_storage(member) {
            return false;
        }
        self.columns.note(notice);
        true
    }

    /// What to say of an object that is a map. Once it has the column for extra fields, it stays one.
    fn as_map(&self, object: &BoundObject) -> Option<Notice> {
        let count = self.columns.table(self.columns.scope(object.scope).table).count;
        if self.bindings.options().rules.policy().misfits != Misfits::Forestalled && count < limits::COLUMNS_NEARLY_FULL
        {
            return None;
        }
        let column = self.namer().nested_name(object.scope, &format!("{}{}", object.prefix, names::EXTRA_FIELDS));
        let has_column = self.columns.find(object.scope, &column).is_some_and(|family| !family.columns.is_empty());
        if !has_column && !self.bindings.may_add_columns(self.columns) {
            return None;
        }
        if count >= limits::COLUMNS_WARNING {
            return Some(Notice::Crowded);
        }
        (has_column || self.has_many_keys(object)).then(|| Notice::Map(object.path.clone(), column))
    }

    fn has_many_keys(&self, object: &BoundObject) -> bool {
        let most = limits::MAP_KEYS + object.declared_count();
        if self.columns.scope(object.scope).families.count() < most {
            return false;
        }
        if self.bindings.options().layout.policy().objects != Objects::Columns {
            return true;
        }
        // Flattened objects share their scope. This run knows whose each family is, and descriptions tell of
        // earlier runs.
        let families = || self.columns.families_in(object.scope);
        let path = if object.path.is_empty() { String::new() } else { format!("{}.", object.path) };
        let described = families().filter_map(|family| family.claim.as_deref()?.strip_prefix(&path)?.split('.').next());
        families().filter(|family| family.parent_lineage == Some(object.lineage)).count() >= most
            || described.collect::<HashSet<_>>().len() >= most
    }
}
/// The one declared type, or the number's if `number` and `string` are declared.
fn declared_owner(hints: &Hints, options: &Options) -> Option<Shape> {
    let scalars = hints.scalars(options.numbers.plain, options.numbers.decimal);
    let object = match options.layout.policy().objects {
        Objects::Record => Some(Shape::RECORD),
        Objects::Json => Some(Shape::single(Type::Json)),
        Objects::Columns => None,
    };
    let array = match options.layout.policy().arrays {
        Arrays::Wrapped | Arrays::Plain => Some(Shape::RECORDS),
        Arrays::Json => Some(Shape::single(Type::Json)),
        Arrays::Subtable => None,
    };
    let mut shapes: Vec<Shape> = scalars.into_iter().map(Shape::single).collect();
    shapes.extend(object.filter(|_| hints.object));
    shapes.extend(array.filter(|_| hints.array));
    shapes.extend(hints.json.then_some(Shape::single(Type::Json)));
    shapes.dedup();
    match shapes[..] {
        [only] => Some(only),
        // The text needs a second column to fall back on.
        [number, text] if hints.number && text.kind == Type::String && options.rules.policy().stores_misfits() => {
            Some(number)
        }
        _ => None,
    }
}

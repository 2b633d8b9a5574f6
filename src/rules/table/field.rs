//! A column as the REST API has it, and how a list of columns gains those of another.

use std::borrow::Cow;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::name_index::lower_case;
use super::properties::{COLLATION, Properties};
use super::types::SpeltType;
use super::{NameIndex, Type, integer};

/// What a description starts with if it says which field a column belongs to. Later runs read it back.
pub const SOURCE_NAME: &str = "Source name: ";

// The properties of a column: <https://cloud.google.com/bigquery/docs/reference/rest/v2/tables#TableFieldSchema>
const DEFAULT_VALUE: &str = "defaultValueExpression";
const GOVERNANCE_TAGS: &str = "dataGovernanceTagsInfo";
/// These restrict who may read it.
const POLICIES: [&str; 5] = ["policyTags", "categories", "dataPolicies", "dataPolicyList", GOVERNANCE_TAGS];
/// With one of these, BigQuery computes its values.
const GENERATORS: [&str; 2] = ["generatedColumn", "identityColumnInfo"];
/// These only say what it stores. Google keeps adding properties, and no other is known to be safe in a copy.
const COPIED: [&str; 8] = [
    "precision",
    "scale",
    "maxLength",
    "timestampPrecision",
    "rangeElementType",
    "roundingMode",
    COLLATION,
    DEFAULT_VALUE,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Mode {
    #[default]
    Nullable,
    Required,
    Repeated,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: CompactString,
    #[serde(rename = "type")]
    spelt_type: SpeltType,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<CompactString>,
    /// What the input calls it, where that differs. Only a preview shows this.
    #[serde(skip)]
    pub source: Option<CompactString>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    /// Policy tags, defaults, precision and whatever else a patch must hand back.
    #[serde(flatten)]
    other: Properties,
}

impl Field {
    pub fn new(name: impl Into<CompactString>, kind: Type, mode: Mode) -> Self {
        Self {
            name: name.into(),
            spelt_type: SpeltType::usual(kind),
            mode,
            description: None,
            source: None,
            fields: Vec::new(),
            other: Properties::default(),
        }
    }

    /// BigQuery tells no two names apart by their letter case.
    pub fn lower_name(&self) -> String {
        self.name.as_str().to_lowercase()
    }

    /// As BigQuery spelt it.
    pub fn type_name(&self) -> &str {
        self.spelt_type.name()
    }

    pub fn kind(&self) -> Type {
        if self.is_generated() { Type::Other } else { self.spelt_type.kind() }
    }

    pub fn is_generated(&self) -> bool {
        self.other.iter().any(|(name, value)| value.is_object() && GENERATORS.contains(&name))
    }

    /// The names of the properties in which it differs from a plain column of its type.
    pub fn properties(&self) -> impl Iterator<Item = &str> {
        let is_usual = |name: &str| name == "timestampPrecision" && self.number(name) == Some(6);
        self.other.iter().filter(move |(name, value)| is_set(value) && !is_usual(name)).map(|(name, _)| name)
    }

    /// Whether it, or a field inside it, has a policy tag, a data policy or a governance tag.
    pub fn is_protected(&self) -> bool {
        self.properties().any(|name| POLICIES.contains(&name)) || self.fields.iter().any(Self::is_protected)
    }

    /// The properties that protect it, and those of each protected field inside it.
    pub fn protections(&self) -> Vec<Map<String, Value>> {
        let own = Some(self.protection()).filter(|own| !own.is_empty());
        own.into_iter().chain(self.fields.iter().flat_map(Self::protections)).collect()
    }

    fn protection(&self) -> Map<String, Value> {
        let policies = self.other.iter().filter(|(name, value)| is_set(value) && POLICIES.contains(name));
        policies.map(|(name, value)| (name.to_owned(), value.clone())).collect()
    }

    /// Adds one of the [`Self::protections`] of another column.
    pub fn protect(&mut self, protection: Map<String, Value>) {
        self.other.extend(protection);
    }

    /// The same column with only the properties that anyone may give to another table, or name in a job.
    pub fn portable(&self) -> Self {
        let mut copy = self.clone();
        copy.drop_own_properties();
        copy
    }

    /// A [portable](Self::portable) column that has these fields, needs no value and has no description.
    pub fn plain_copy(&self, fields: Vec<Self>) -> Self {
        let mut copy =
            Self::new(self.name.clone(), Type::Other, if self.is_repeated() { Mode::Repeated } else { Mode::Nullable });
        copy.spelt_type = self.spelt_type.clone();
        copy.other = self.other.clone();
        copy.drop_own_properties();
        Self { fields, ..copy }
    }

    fn drop_own_properties(&mut self) {
        self.other.retain(|name| COPIED.contains(&name));
        self.fields.iter_mut().for_each(Self::drop_own_properties);
    }

    /// Makes `patched`, which is `live` with columns added at the end, into what a patch may send.
    pub fn fit_for_patch(patched: &mut [Self], live: &[Self]) {
        for (position, field) in patched.iter_mut().enumerate() {
            let old = live.get(position);
            match old {
                // BigQuery adds no column together with its default.
                None => field.other.retain(|name| name != DEFAULT_VALUE),
                // Tags that are left out stay, and sending them takes further permissions.
                Some(old) if old.other.get(GOVERNANCE_TAGS) == field.other.get(GOVERNANCE_TAGS) => {
                    field.other.retain(|name| name != GOVERNANCE_TAGS);
                }
                Some(_) => {}
            }
            Self::fit_for_patch(&mut field.fields, old.map_or(&[], |old| &old.fields));
        }
    }

    /// Whether its text compares by other rules than code points.
    pub fn is_collated(&self) -> bool {
        self.other.get(COLLATION).is_some_and(|collation| collation != "")
    }

    /// Keeps a new STRING column from inheriting its dataset's collation, under which `a` would equal `A`.
    /// <https://cloud.google.com/bigquery/docs/reference/standard-sql/collation-concepts>
    pub fn without_default_collation(mut self) -> Self {
        if self.kind() == Type::String {
            self.other.state_collation();
        }
        self
    }

    /// Whether it has no description, or only the source's name that this one starts with.
    fn lacks_description(&self, wanted: &str) -> bool {
        let own = self.description.as_deref().unwrap_or_default();
        own.is_empty()
            || (own.starts_with(SOURCE_NAME) && wanted.strip_prefix(own).is_some_and(|more| more.starts_with(". ")))
    }

    pub fn is_repeated(&self) -> bool {
        self.mode == Mode::Repeated
    }

    /// A whole-number property such as `maxLength`, which the API sends as text.
    pub fn number(&self, property: &str) -> Option<u32> {
        integer(self.other.get(property)?)?.try_into().ok()
    }

    pub fn type_label(&self) -> String {
        format!("{}{}", if self.is_repeated() { "REPEATED " } else { "" }, self.type_name())
    }
}

/// A column whose tags were removed still has `"policyTags": {"names": []}`.
fn is_set(property: &Value) -> bool {
    match property {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => members.values().any(is_set),
        Value::Bool(_) | Value::Number(_) => true,
    }
}

#[derive(Debug)]
pub struct TypeConflict {
    pub path: String,
    pub live: String,
    pub wanted: String,
}

/// Gives `live` the columns, descriptions and protections that only `wanted` has. It stays borrowed if there are none.
pub fn with_missing<'a>(live: &'a [Field], wanted: &[Field]) -> Result<Cow<'a, [Field]>, TypeConflict> {
    let mut index = NameIndex::new(live, |field| &field.name);
    let mut grown = Cow::Borrowed(live);
    for field in wanted {
        let Some(position) = index.position(&field.name) else {
            grown.to_mut().push(field.clone());
            continue;
        };
        let existing = &live[position];
        if existing.kind() != field.kind() || existing.is_repeated() != field.is_repeated() {
            let live = existing.type_label();
            let wanted = field.type_label();
            return Err(TypeConflict { path: existing.name.to_string(), live, wanted });
        }
        if field.description.as_deref().is_some_and(|wanted| existing.lacks_description(wanted)) {
            grown.to_mut()[position].description.clone_from(&field.description);
        }
        if field.is_protected() && field.fields.is_empty() && !existing.is_protected() {
            grown.to_mut()[position].protect(field.protection());
        }
        let inner = with_missing(&existing.fields, &field.fields)
            .map_err(|conflict| TypeConflict { path: format!("{}.{}", existing.name, conflict.path), ..conflict })?;
        if let Cow::Owned(inner) = inner {
            grown.to_mut()[position].fields = inner;
        }
    }
    Ok(grown)
}

/// The dotted paths, in lower case, of the wanted columns and fields that `live` lacks. Each comes after `prefix`.
pub fn missing_paths(live: &[Field], wanted: &[Field], prefix: &str, paths: &mut Vec<CompactString>) {
    let mut index = NameIndex::new(live, |field| &field.name);
    for field in wanted {
        let own = index.position(&field.name).map(|position| &live[position]);
        let path = || CompactString::from(prefix) + &lower_case(&field.name);
        paths.extend(own.is_none().then(path));
        if !field.fields.is_empty() {
            missing_paths(own.map_or(&[], |own| &own.fields), &field.fields, &(path() + "."), paths);
        }
    }
}

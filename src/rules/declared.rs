//! A stream's JSON Schema, parsed once, and what it says about each field. It steers types and never refuses anything.

use std::ops::BitOr;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;
use smallvec::{SmallVec, smallvec};

use super::table::Type;
use super::{limits, names};

/// The types declared for a field, over all of its branches.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    pub integer: bool,
    /// Its `minimum` or `maximum` is beyond what an INTEGER holds.
    pub past_64_bits: bool,
    /// Its bounds or its places are beyond what a NUMERIC holds.
    pub past_numeric: bool,
    pub number: bool,
    pub decimal: bool,
    pub timestamp: bool,
    pub date: bool,
    pub datetime: bool,
    pub time: bool,
    /// Text with no format that gives it another type.
    pub string: bool,
    pub boolean: bool,
    pub object: bool,
    pub array: bool,
    /// Any value, to be stored whole.
    pub json: bool,
    /// The settings convert text to another type.
    pub converted: bool,
}

impl Hints {
    fn only(kind: Type) -> Self {
        Self {
            integer: kind == Type::Integer,
            number: kind == Type::Float,
            timestamp: kind == Type::Timestamp,
            date: kind == Type::Date,
            time: kind == Type::Time,
            string: kind == Type::String,
            boolean: kind == Type::Boolean,
            object: kind == Type::Record,
            json: kind == Type::Json,
            ..Self::default()
        }
    }

    #[inline]
    pub fn types_text(&self) -> bool {
        self.decimal | self.timestamp | self.date | self.datetime | self.time | self.converted
    }

    /// Whether some type is declared that is not plain text.
    pub fn has_other_than_text(&self) -> bool {
        self.types_text() | self.integer | self.number | self.boolean | self.object | self.array | self.json
    }

    /// The type that a new column gets in place of this one, so that it holds all the digits that are declared.
    pub fn with_room(&self, kind: Type) -> Type {
        match kind {
            Type::Integer | Type::Numeric if self.past_numeric => Type::BigNumeric,
            Type::Integer if self.past_64_bits => Type::Numeric,
            _ => kind,
        }
    }

    /// With a `type` from the settings, which decides whether empty text is a value.
    pub fn fixed_to(self, kind: Type) -> Self {
        match kind {
            Type::String | Type::Json => Self { object: self.object, array: self.array, ..Self::default() },
            _ => Self { converted: true, ..self },
        }
    }

    /// The declared scalar types, given those of plain numbers and of decimals.
    pub fn scalars(&self, number: Type, decimal: Type) -> Vec<Type> {
        let numeric = [(self.decimal, decimal), (self.number, number), (self.integer, Type::Integer)];
        let others = [
            (self.boolean, Type::Boolean),
            (self.timestamp, Type::Timestamp),
            (self.datetime, Type::DateTime),
            (self.date, Type::Date),
            (self.time, Type::Time),
            (self.string, Type::String),
        ];
        let numeric = numeric.into_iter().find(|(declared, _)| *declared);
        numeric.into_iter().chain(others).filter_map(|(declared, kind)| declared.then_some(kind)).collect()
    }
}

impl BitOr for Hints {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            integer: self.integer | other.integer,
            past_64_bits: self.past_64_bits | other.past_64_bits,
            past_numeric: self.past_numeric | other.past_numeric,
            number: self.number | other.number,
            decimal: self.decimal | other.decimal,
            timestamp: self.timestamp | other.timestamp,
            date: self.date | other.date,
            datetime: self.datetime | other.datetime,
            time: self.time | other.time,
            string: self.string | other.string,
            boolean: self.boolean | other.boolean,
            object: self.object | other.object,
            array: self.array | other.array,
            json: self.json | other.json,
            converted: self.converted | other.converted,
        }
    }
}

/// The subschemas that apply to one field. They are resolved as data reaches it, so recursion costs nothing.
#[derive(Clone, Default, PartialEq)]
pub struct Declared(SmallVec<[SubschemaId; 2]>);

impl Declared {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sorts the members of an object as the schema lists them, and undeclared ones last.
    pub fn place(&self) -> usize {
        self.0.first().copied().unwrap_or(usize::MAX)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|id| other.0.contains(id))
    }
}

type SubschemaId = usize;

/// An entry under `properties`, for [`StreamSchema::name_of`].
#[derive(Clone, Copy)]
pub struct PropertyId {
    subschema: u32,
    position: u32,
}

struct Subschema {
    hints: Hints,
    description: Option<Box<str>>,
    /// None for most, since they describe a scalar.
    parts: Option<Box<Parts>>,
}

/// The subschemas within another.
#[derive(Default)]
struct Parts {
    /// In the order written.
    properties: IndexMap<CompactString, SubschemaId, foldhash::fast::RandomState>,
    patterns: Vec<(Regex, SubschemaId)>,
    additional: Option<SubschemaId>,
    items: Vec<SubschemaId>,
    /// `$ref`, `allOf`, `anyOf` and `oneOf`.
    branches: Vec<SubschemaId>,
    has_alternatives: bool,
}

pub struct StreamSchema {
    subschemas: Vec<Subschema>,
}

impl StreamSchema {
    pub fn new(document: &Value) -> Self {
        let mut reader = Reader { document, found: Vec::new(), ids: HashMap::default() };
        reader.id(document);
        let mut subschemas = Vec::new();
        while let Some(&next) = reader.found.get(subschemas.len()) {
            subschemas.push(reader.read(next));
        }
        subschemas.shrink_to_fit();
        Self { subschemas }
    }

    /// The schema as z3-target-bigquery reads it: each field has one type, no reference is followed, and
    /// `_sdc_deleted_at` is a timestamp.
    pub fn with_one_type_each(document: &Value, untyped: Untyped) -> Self {
        let mut schema = Self { subschemas: Vec::new() };
        let root = schema.add_single(document, Type::Record, untyped);
        let deleted_at = schema.add_single(&Value::Null, Type::Timestamp, untyped);
        schema.parts_mut(root).properties.insert(names::DELETED_AT.into(), deleted_at);
        schema
    }

    fn add_single(&mut self, schema: &Value, kind: Type, untyped: Untyped) -> SubschemaId {
        let id = self.add(schema, Hints::only(kind));
        let properties = schema["properties"].as_object().filter(|_| kind == Type::Record);
        for (name, property) in properties.into_iter().flatten() {
            let member = match untyped.type_of_field(property) {
                Some(kind) => self.add_single(property, kind, untyped),
                None => self.add_array(property, untyped),
            };
            self.parts_mut(id).properties.insert(name.into(), member);
        }
        id
    }

    fn add_array(&mut self, schema: &Value, untyped: Untyped) -> SubschemaId {
        let items = &schema["items"];
        let element = self.add_single(items, untyped.type_of_elements(items), untyped);
        let array = self.add(schema, Hints { array: true, ..Hints::default() });
        self.parts_mut(array).items.push(element);
        array
    }

    fn add(&mut self, schema: &Value, hints: Hints) -> SubschemaId {
        self.subschemas.push(Subschema { hints, description: description_of(schema), parts: None });
        self.subschemas.len() - 1
    }

    fn parts_mut(&mut self, id: SubschemaId) -> &mut Parts {
        self.subschemas[id].parts.get_or_insert_default()
    }

    pub fn root(&self) -> Declared {
        self.with_branches(smallvec![0])
    }

    pub fn property(&self, object: &Declared, name: &str) -> Declared {
        let mut found = SmallVec::new();
        for parts in self.parts(object) {
            let before = found.len();
            found.extend(parts.properties.get(name).copied());
            found.extend(parts.patterns.iter().filter(|(pattern, _)| pattern.is_match(name)).map(|(_, id)| *id));
            if found.len() == before {
                found.extend(parts.additional);
            }
        }
        self.with_branches(found)
    }

    /// The field at the end of these names, counted from the record.
    pub fn at_path(&self, path: &[String]) -> Declared {
        path.iter().fold(self.root(), |object, name| self.property(&object, name))
    }

    /// A dotted path as the schema spells it. It may have been written with the names of columns.
    pub fn spelling_of(&self, path: &str) -> Option<String> {
        let mut parents = vec![self.root()];
        let mut steps = Vec::new();
        for step in path.split('.') {
            let members = || {
                parents
                    .iter()
                    .flat_map(|parent| self.property_names(parent).into_iter().map(move |name| (parent, name)))
            };
            let alike = || members().find(|(_, name)| names::column(name) == names::column(step));
            let (parent, name) = members().find(|(_, name)| *name == step).or_else(alike)?;
            let field = self.property(parent, name);
            steps.push(name.to_owned());
            parents = vec![self.items(&field), field];
        }
        Some(steps.join("."))
    }

    pub fn items(&self, array: &Declared) -> Declared {
        self.with_branches(self.parts(array).flat_map(|parts| &parts.items).copied().collect())
    }

    pub fn property_names(&self, object: &Declared) -> Vec<&str> {
        self.properties(object).into_iter().map(|property| self.name_of(property)).collect()
    }

    /// One for each name, in the order written.
    pub fn properties(&self, object: &Declared) -> Vec<PropertyId> {
        let mut properties = Vec::new();
        for &subschema in &object.0 {
            let count = self.subschemas[subschema].parts.as_ref().map_or(0, |parts| parts.properties.len());
            properties.extend((0..count as u32).map(|position| PropertyId { subschema: subschema as u32, position }));
        }
        if object.0.len() > 1 {
            let mut seen = HashSet::default();
            properties.retain(|property| seen.insert(self.name_of(*property)));
        }
        properties
    }

    pub fn name_of(&self, property: PropertyId) -> &str {
        let parts = self.subschemas[property.subschema as usize].parts.as_ref();
        parts.and_then(|parts| parts.properties.get_index(property.position as usize)).map_or("", |(name, _)| name)
    }

    pub fn description(&self, field: &Declared) -> Option<&str> {
        self.each(field).find_map(|subschema| subschema.description.as_deref())
    }

    pub fn hints(&self, field: &Declared) -> Hints {
        let each = || self.each(field).map(|subschema| subschema.hints);
        let mut hints = each().fold(Hints::default(), Hints::bitor);
        // Under `allOf` or `$ref`, a format in one part narrows the string in another.
        let is_narrowed = each().any(|hints| hints.types_text() && !hints.number);
        hints.string &= !is_narrowed || self.parts(field).any(|parts| parts.has_alternatives);
        hints
    }

    fn each<'a>(&'a self, field: &Declared) -> impl Iterator<Item = &'a Subschema> {
        field.0.iter().map(|&id| &self.subschemas[id])
    }

    fn parts<'a>(&'a self, field: &Declared) -> impl Iterator<Item = &'a Parts> {
        self.each(field).filter_map(|subschema| subschema.parts.as_deref())
    }

    fn branches(&self, id: SubschemaId) -> &[SubschemaId] {
        self.subschemas[id].parts.as_ref().map_or(&[], |parts| &parts.branches)
    }

    fn with_branches(&self, mut ids: SmallVec<[SubschemaId; 2]>) -> Declared {
        if matches!(ids[..], [only] if self.branches(only).is_empty()) {
            return Declared(ids);
        }
        let mut seen = HashSet::default();
        ids.retain(|id| seen.insert(*id));
        let mut next = 0;
        while let Some(&id) = ids.get(next) {
            ids.extend(self.branches(id).iter().copied().filter(|branch| seen.insert(*branch)));
            next += 1;
        }
        Declared(ids)
    }
}

/// The subschema that a local `$ref` points at.
pub fn resolve<'a>(document: &'a Value, reference: &str) -> Option<&'a Value> {
    document.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)
}

/// Numbers each subschema once, however many references lead to it.
struct Reader<'a> {
    document: &'a Value,
    found: Vec<&'a Value>,
    ids: HashMap<*const Value, usize>,
}

impl<'a> Reader<'a> {
    fn id(&mut self, schema: &'a Value) -> usize {
        *self.ids.entry(schema).or_insert_with(|| {
            self.found.push(schema);
            self.found.len() - 1
        })
    }

    /// Goes through the keywords that are written, since looking each possible one up costs several times as much.
    fn read(&mut self, schema: &'a Value) -> Subschema {
        let mut keywords = Keywords::default();
        let mut has_parts = false;
        for (name, value) in schema.as_object().into_iter().flatten() {
            has_parts |= PART_KEYWORDS.contains(&name.as_str());
            keywords.note(name, value);
        }
        let parts = has_parts.then(|| Box::new(self.read_parts(schema)));
        Subschema { hints: keywords.hints(), description: description_of(schema), parts }
    }

    fn read_parts(&mut self, schema: &'a Value) -> Parts {
        let members = |keyword: &str| schema[keyword].as_object().into_iter().flatten();
        let one_or_many = |keyword: &str| match &schema[keyword] {
            Value::Array(list) => list.as_slice(),
            one @ Value::Object(_) => std::slice::from_ref(one),
            _ => &[],
        };
        let referenced = schema["$ref"].as_str().and_then(|reference| resolve(self.document, reference));
        let branches = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(one_or_many).chain(referenced);
        let mut properties: IndexMap<_, _, _> =
            members("properties").map(|(name, property)| (name.into(), self.id(property))).collect();
        properties.shrink_to_fit();
        Parts {
            properties,
            patterns: members("patternProperties")
                .filter_map(|(pattern, property)| Some((Regex::new(pattern).ok()?, self.id(property))))
                .collect(),
            additional: schema.get("additionalProperties").map(|property| self.id(property)),
            items: ["items", "prefixItems"].into_iter().flat_map(one_or_many).map(|item| self.id(item)).collect(),
            branches: branches.map(|branch| self.id(branch)).collect(),
            has_alternatives: schema["anyOf"].is_array() || schema["oneOf"].is_array(),
        }
    }
}

const PART_KEYWORDS: [&str; 9] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "items",
    "prefixItems",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
];

fn description_of(schema: &Value) -> Option<Box<str>> {
    schema["description"].as_str().filter(|text| !text.is_empty()).map(Box::from)
}

/// What one subschema says about types.
#[derive(Default)]
struct Keywords<'a> {
    types: Option<&'a Value>,
    format: &'a str,
    airbyte_type: &'a str,
    multiple_of: Option<f64>,
    /// The size of the bound that is furthest from zero.
    bound: f64,
    precision_and_scale: Option<(u32, u32)>,
    has_properties: bool,
    has_items: bool,
}

impl<'a> Keywords<'a> {
    fn note(&mut self, name: &str, value: &'a Value) {
        match name {
            "type" => self.types = Some(value),
            "format" => self.format = value.as_str().unwrap_or_default(),
            "airbyte_type" => self.airbyte_type = value.as_str().unwrap_or_default(),
            "multipleOf" => self.multiple_of = value.as_f64(),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                self.bound = self.bound.max(value.as_f64().unwrap_or_default().abs());
            }
            "additionalProperties" => self.precision_and_scale = precision_and_scale(value),
            "properties" => self.has_properties = value.is_object(),
            "items" => self.has_items = true,
            _ => {}
        }
    }

    fn hints(&self) -> Hints {
        let Self { format, airbyte_type, .. } = *self;
        let listed = |name: &str| self.types.is_some_and(|types| is_listed(types, name));
        let untyped = self.types.is_none();
        let number = listed("number") && airbyte_type != "integer";
        let datetime = airbyte_type == "timestamp_without_timezone";
        let text = listed("string") || untyped;
        let formatted = Hints {
            decimal: matches!(format, "singer.decimal" | "x-singer.decimal")
                || matches!(airbyte_type, "big_number" | "big_integer"),
            timestamp: text && format == "date-time" && !datetime,
            date: text && format == "date",
            datetime,
            time: airbyte_type == "time_without_timezone",
            ..Hints::default()
        };
        Hints {
            integer: listed("integer") || airbyte_type == "integer",
            // A bound that went through a double may be 2^63 where the source meant one less.
            past_64_bits: self.bound > i64::MAX as f64,
            past_numeric: self.is_past_numeric(),
            number,
            decimal: formatted.decimal || (number && self.multiple_of.is_some()),
            string: listed("string") && !formatted.types_text(),
            boolean: listed("boolean"),
            object: listed("object") || (untyped && self.has_properties),
            array: listed("array") || (untyped && self.has_items),
            ..formatted
        }
    }

    fn is_past_numeric(&self) -> bool {
        let (whole, places) = limits::NUMERIC_DIGITS;
        // Taps work these powers of ten out in doubles, so each comparison leaves some slack.
        let is_finer = |step: f64| step > 0.0 && step < 0.99 / 10_f64.powi(places as i32);
        let is_wider = |(precision, scale): (u32, u32)| scale > places || precision.saturating_sub(scale) > whole;
        self.multiple_of.is_some_and(is_finer)
            || self.bound > 1.01 * 10_f64.powi(whole as i32)
            || self.precision_and_scale.is_some_and(is_wider)
    }
}

/// `types` is the value of the keyword `type`.
fn is_listed(types: &Value, name: &str) -> bool {
    match types {
        Value::Array(types) => types.iter().any(|listed| listed == name),
        single => single == name,
    }
}

/// Some database taps declare a `singer.decimal` with `"additionalProperties": {"scale_precision": "(38,12)"}`.
fn precision_and_scale(additional: &Value) -> Option<(u32, u32)> {
    let text = additional["scale_precision"].as_str()?;
    let (precision, scale) = text.trim_matches(['(', ')']).split_once(',')?;
    Some((precision.trim().parse().ok()?, scale.trim().parse().ok()?))
}

/// The one type that z3-target-bigquery gives a field whose schema leaves its type open.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Untyped {
    #[default]
    String,
    /// Also for one that has `patternProperties`.
    Json,
}

impl Untyped {
    /// None for an array.
    fn type_of_field(self, schema: &Value) -> Option<Type> {
        let first_branch = schema["anyOf"].get(0);
        let chosen = first_branch.unwrap_or(schema);
        let is_open = (first_branch.is_none() && schema.get("type").is_none()) || has_patterns(schema);
        Some(match self {
            _ if is_listed(&chosen["type"], "array") => return None,
            Self::Json if is_open => Type::Json,
            _ if is_listed(&chosen["type"], "object") => one_object_type(schema),
            _ => one_scalar_type(chosen).unwrap_or(Type::String),
        })
    }

    fn type_of_elements(self, schema: &Value) -> Type {
        match one_scalar_type(schema) {
            _ if schema.get("type").is_none() || (self == Self::Json && has_patterns(schema)) => Type::Json,
            Some(kind) => kind,
            None if is_listed(&schema["type"], "object") => one_object_type(schema),
            None => Type::String,
        }
    }
}

fn one_object_type(schema: &Value) -> Type {
    let has_properties = schema["properties"].as_object().is_some_and(|properties| !properties.is_empty());
    if has_properties { Type::Record } else { Type::Json }
}

/// None where nothing but text is left.
fn one_scalar_type(schema: &Value) -> Option<Type> {
    let lists = |name| is_listed(&schema["type"], name);
    Some(match schema["format"].as_str() {
        Some("date-time") => Type::Timestamp,
        Some("date") => Type::Date,
        Some("time") => Type::Time,
        _ if lists("number") => Type::Float,
        _ if lists("integer") && lists("string") => Type::String,
        _ if lists("integer") => Type::Integer,
        _ if lists("boolean") => Type::Boolean,
        _ => return None,
    })
}

fn has_patterns(schema: &Value) -> bool {
    schema.get("patternProperties").is_some()
}

//! `validate_records`: JSON Schema validation against schemas as taps really send them.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use jsonschema::error::ValidationErrorKind;
use jsonschema::json::{JsonText, JsonTextNode, Node, Object};
use jsonschema::{Draft, Keyword, ValidationError};
use serde_json::{Map, Value, json};

use super::decimal::{self, DOUBLE_DIGITS, Double};
use super::declared::resolve;
use super::typing::NumberTypes;
use crate::json::Json;
use crate::text::excerpt;

/// JSON cannot hold NaN. This is a number and no integer too, and no source is likely to send it.
const NAN_STAND_IN: f64 = f64::MIN_POSITIVE;

pub struct Validator(jsonschema::Validator<JsonText>);

impl Validator {
    pub fn new(document: &Value) -> Result<Self, String> {
        let draft = match document["$schema"].as_str() {
            Some(uri) if uri.contains("2020-12") => Draft::Draft202012,
            Some(uri) if uri.contains("2019-09") => Draft::Draft201909,
            _ => Draft::Draft7,
        };
        compile(&mend(document, draft)?, draft).map(Self)
    }

    /// Returns the path of the first value that breaks the schema, and how.
    pub fn check(&self, record: Json, numbers: NumberTypes) -> Result<(), (String, String)> {
        let is_valid = |text: &[u8]| JsonText::parse(text).is_ok_and(|text| self.0.is_valid(text.root()));
        let with_doubles = |read_finite: fn(&str) -> Option<f64>| {
            let double = |text: &str| match decimal::non_finite(text.as_bytes()) {
                Some(_) if !numbers.keeps_non_finite => None,
                Some(value) => Some(if value.is_nan() { NAN_STAND_IN } else { value }),
                None => read_finite(text),
            };
            record.to_tree_with(&double).to_string().into_bytes()
        };
        // Rounding can carry a long decimal onto a bound that it is within.
        if is_valid(record.raw()) || is_valid(&with_doubles(toward_zero)) {
            return Ok(());
        }
        let text = with_doubles(|text| text.parse().ok());
        let text = JsonText::parse(&text)
            .map_err(|_| (String::new(), "only 127 levels of nesting can be validated".to_owned()))?;
        self.0.validate(text.root()).map_err(|error| {
            let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
            let is_nan = error.instance().as_f64() == Some(NAN_STAND_IN);
            let value = if is_nan { "NaN".to_owned() } else { excerpt(&error.instance().to_string()) };
            match error.kind() {
                ValidationErrorKind::FalseSchema => (path, format!("{value} is nothing that it allows there")),
                _ => (path, error.masked_with(value).to_string()),
            }
        })
    }
}

/// Cuts off the digits that a double would round.
fn toward_zero(number: &str) -> Option<f64> {
    let mut text = number.as_bytes().to_vec();
    if matches!(decimal::as_double(&text), Double::Nearest { exact: false, .. }) {
        let digits =
            text.iter_mut().take_while(|byte| !matches!(byte, b'e' | b'E')).filter(|byte| byte.is_ascii_digit());
        for digit in digits.skip_while(|digit| **digit == b'0').skip(DOUBLE_DIGITS) {
            *digit = b'0';
        }
    }
    std::str::from_utf8(&text).ok()?.parse().ok()
}

/// The schema may refer to nothing outside itself.
fn compile(schema: &Value, draft: Draft) -> Result<jsonschema::Validator<JsonText>, String> {
    let options = jsonschema::options_for()
        .with_draft(draft)
        .should_validate_formats(false)
        .offline()
        .with_keyword(MANY_REQUIRED, |_, names, _| Ok(Box::new(ManyRequired::new(names))));
    options.build(schema).map_err(|error| excerpt(&error.to_string()))
}

/// The crate searches a record's text again for each required name, so a long list goes to this keyword instead.
const MANY_REQUIRED: &str = "manyRequired";
const MOST_SEARCHED_NAMES: usize = 16;

struct ManyRequired(IndexSet<String, RandomState>);

impl ManyRequired {
    fn new(names: &Value) -> Self {
        Self(names.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect())
    }

    fn first_missing(&self, value: JsonTextNode) -> Option<&String> {
        let mut are_present = vec![false; self.0.len()];
        for position in value.as_object()?.members().filter_map(|(name, _)| self.0.get_index_of(name.as_ref())) {
            are_present[position] = true;
        }
        self.0.get_index(are_present.iter().position(|is_present| !is_present)?)
    }
}

impl<'i> Keyword<'i, JsonText> for ManyRequired {
    fn validate(&self, value: JsonTextNode<'i>) -> Result<(), ValidationError<'i>> {
        self.first_missing(value)
            .map_or(Ok(()), |name| Err(ValidationError::custom(format!("{} is a required property", json!(name)))))
    }

    fn is_valid(&self, value: JsonTextNode<'i>) -> bool {
        self.first_missing(value).is_none()
    }
}

/// Subschemas that may apply to a single value once every `$ref` is followed.
const MAX_BRANCHES: usize = 10_000;
const MAX_BRANCH_DEPTH: usize = 200;

#[rustfmt::skip]
const ASSERTIONS: [&str; 20] = [
    "type", "enum", "const", "multipleOf", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum", "maxLength",
    "minLength", "pattern", "maxItems", "minItems", "uniqueItems", "maxContains", "minContains", "maxProperties",
    "minProperties", "required", "dependentRequired",
];
#[rustfmt::skip]
const SUBSCHEMAS: [&str; 11] = [
    "not", "if", "then", "else", "items", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
    "unevaluatedProperties", "propertyNames",
];
const SUBSCHEMA_LISTS: [&str; 5] = ["allOf", "anyOf", "oneOf", "items", "prefixItems"];
const SUBSCHEMA_MAPS: [&str; 4] = ["properties", "patternProperties", "dependencies", "dependentSchemas"];

/// Copies what a tap's schema validly says into a schema that compiles, and leaves out the rest.
///
/// The root and the target of every local `$ref` become numbered definitions.
fn mend(document: &Value, draft: Draft) -> Result<Value, String> {
    let mut mender =
        Mender { document, draft, targets: Vec::new(), ids: HashMap::default(), known: HashMap::default() };
    let root = mender.reference(document);
    let mut definitions = Map::new();
    while let Some(&target) = mender.targets.get(definitions.len()) {
        definitions.insert(definitions.len().to_string(), mender.schema(target));
    }
    let mended = json!({"$ref": root, "definitions": definitions});
    let mut counts = HashMap::default();
    for definition in mended["definitions"].as_object().into_iter().flat_map(Map::values) {
        count_branches(&mended, definition, 0, &mut counts)?;
    }
    Ok(mended)
}

struct Mender<'a> {
    document: &'a Value,
    draft: Draft,
    targets: Vec<&'a Value>,
    ids: HashMap<*const Value, usize>,
    /// Whether an assertion is well formed. Schemas repeat a few of them many times.
    known: HashMap<String, bool>,
}

impl<'a> Mender<'a> {
    fn reference(&mut self, target: &'a Value) -> Value {
        let id = self.ids.entry(target).or_insert_with(|| {
            self.targets.push(target);
            self.targets.len() - 1
        });
        format!("#/definitions/{id}").into()
    }

    fn schema(&mut self, schema: &'a Value) -> Value {
        let Value::Object(written) = schema else { return Value::Bool(*schema != false) };
        let mut keywords: Map<String, Value> =
            written.iter().filter_map(|(name, value)| Some((name.clone(), self.keyword(name, value)?))).collect();
        for (exclusive, inclusive) in [("exclusiveMaximum", "maximum"), ("exclusiveMinimum", "minimum")] {
            // Draft 4's spelling, which taps mix with later ones.
            if schema[exclusive] == true
                && let Some(bound) = keywords.remove(inclusive)
            {
                keywords.insert(exclusive.to_owned(), bound);
            }
        }
        if keywords.get("required").and_then(Value::as_array).is_some_and(|names| names.len() > MOST_SEARCHED_NAMES) {
            let names = keywords.remove("required");
            keywords.extend(names.map(|names| (MANY_REQUIRED.to_owned(), names)));
        }
        if self.draft == Draft::Draft202012 && schema["items"].is_array() {
            let tuple = keywords.remove("items");
            keywords.extend(tuple.map(|tuple| ("prefixItems".to_owned(), tuple)));
        }
        // Explaining why each alternative fails can take exponential time; a condition is only tested.
        for alternatives in ["anyOf", "oneOf"] {
            if let Some(list) = keywords.remove(alternatives)
                && let Value::Array(all) = keywords.entry("allOf").or_insert(json!([]))
            {
                all.push(json!({"if": {alternatives: list}, "else": false}));
            }
        }
        Value::Object(keywords)
    }

    fn keyword(&mut self, name: &str, value: &'a Value) -> Option<Value> {
        match value {
            Value::String(reference) if name == "$ref" => Some(self.reference(resolve(self.document, reference)?)),
            Value::Object(_) | Value::Bool(_) if SUBSCHEMAS.contains(&name) => Some(self.schema(value)),
            Value::Array(list) if SUBSCHEMA_LISTS.contains(&name) && !list.is_empty() => {
                Some(list.iter().map(|entry| self.schema(entry)).collect())
            }
            Value::Object(map) if SUBSCHEMA_MAPS.contains(&name) => {
                Some(map.iter().filter_map(|(key, entry)| Some((key, self.entry(name, key, entry)?))).collect())
            }
            Value::Array(names) if matches!(name, "type" | "required") => {
                let mut seen = foldhash::HashSet::default();
                self.assertion(name, names.iter().filter(|name| seen.insert(*name)).cloned().collect())
            }
            _ if ASSERTIONS.contains(&name) => self.assertion(name, value.clone()),
            _ => None,
        }
    }

    fn entry(&mut self, map: &str, key: &str, entry: &'a Value) -> Option<Value> {
        match map {
            "patternProperties" => self.assertion("pattern", key.into()).map(|_| self.schema(entry)),
            "dependencies" if entry.is_array() => self.keyword("required", entry),
            _ => Some(self.schema(entry)),
        }
    }

    /// Like an unknown keyword, a malformed one says nothing.
    fn assertion(&mut self, name: &str, value: Value) -> Option<Value> {
        let alone = json!({name: value});
        self.known.entry(alone.to_string()).or_insert_with(|| compile(&alone, self.draft).is_ok()).then_some(value)
    }
}

/// Validation may visit every branch, so references that loop or multiply would never finish.
fn count_branches(
    mended: &Value,
    schema: &Value,
    depth: usize,
    counts: &mut HashMap<*const Value, usize>,
) -> Result<usize, String> {
    if let Some(&count) = counts.get(&std::ptr::from_ref(schema)) {
        return Ok(count);
    }
    if depth > MAX_BRANCH_DEPTH {
        return Err(format!("a $ref refers to itself, or leads through more than {MAX_BRANCH_DEPTH} subschemas"));
    }
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|name| schema.get(name));
    let listed = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|name| schema[name].as_array()).flatten();
    let dependent = ["dependencies", "dependentSchemas"].into_iter().filter_map(|name| schema[name].as_object());
    let referenced = schema["$ref"].as_str().and_then(|reference| resolve(mended, reference));
    let mut count = 1;
    for branch in single.chain(listed).chain(dependent.flat_map(Map::values)).chain(referenced) {
        count += count_branches(mended, branch, depth + 1, counts)?;
    }
    if count > MAX_BRANCHES {
        return Err(format!("a $ref expands to more than {MAX_BRANCHES} subschemas"));
    }
    counts.insert(schema, count);
    Ok(count)
}

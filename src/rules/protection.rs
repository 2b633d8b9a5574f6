//! Which columns take over the policy tags, data policies or governance tags of another.
//!
//! The owner protects a field by tagging its column. The loader may put the same field's values in other places: a
//! split column, the flattened members of an object, a subtable, or a copy of a key or a cursor.

use std::borrow::Cow;

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::names;
use crate::rules::table::{Field, Table};

const NESTING: &str = "__";

/// The wanted columns of a table, each protected like the other columns that its field has there.
/// `separator` joins the names of flattened members, if it is not the usual one.
pub fn like_siblings<'a>(wanted: &'a [Field], live: &[Field], separator: Option<&str>) -> Result<Cow<'a, [Field]>> {
    if !live.iter().any(Field::is_protected) {
        return Ok(wanted.into());
    }
    let mut wanted = wanted.to_vec();
    protect_siblings(&mut wanted, live, separator.unwrap_or(NESTING))?;
    for copy in &mut wanted {
        let field = field_of(copy);
        if let Some(path) = field.strip_prefix(names::KEY_PREFIX).or_else(|| field.strip_prefix(names::CURSOR_PREFIX)) {
            let own = namesake(live, copy).map_or(&[][..], std::slice::from_ref);
            protect_all(std::slice::from_mut(copy), own, &protected_at(&words(path), live))?;
        }
    }
    Ok(wanted.into())
}

/// The protected columns that hold the field at `path`, a part of it, or an object around it.
fn protected_at<'a>(path: &[&str], columns: &'a [Field]) -> Vec<&'a Field> {
    let mut found = Vec::new();
    for column in columns.iter().filter(|column| column.is_protected()) {
        let field = field_of(column);
        let name = words(&field);
        match path.strip_prefix(name.as_slice()) {
            Some(rest) if !column.fields.is_empty() => found.extend(protected_at(rest, &column.fields)),
            Some(_) => found.push(column),
            None => found.extend(name.starts_with(path).then_some(column)),
        }
    }
    found
}

/// What is left of a path in every layout, whatever joins its names.
fn words(name: &str) -> Vec<&str> {
    name.split('_').filter(|word| !word.is_empty()).collect()
}

fn protect_siblings(wanted: &mut [Field], live: &[Field], separator: &str) -> Result<()> {
    let protected: Vec<(String, &Field)> =
        live.iter().filter(|column| column.is_protected()).map(|column| (field_of(column), column)).collect();
    if protected.is_empty() {
        return Ok(());
    }
    for column in wanted {
        let own = namesake(live, column);
        protect_siblings(&mut column.fields, own.map_or(&[], |own| &own.fields), separator)?;
        let field = field_of(column);
        let is_sibling = |other: &str| match own {
            None => overlaps(other, &field, separator),
            // An owner who tags only a split column may mean it.
            Some(_) => other == field && !column.name.eq_ignore_ascii_case(&field),
        };
        let siblings = protected.iter().filter(|(other, sibling)| is_sibling(other) && !is_namesake(sibling, column));
        let models: Vec<&Field> = siblings.map(|(_, sibling)| *sibling).collect();
        protect_all(std::slice::from_mut(column), own.map_or(&[], std::slice::from_ref), &models)?;
    }
    Ok(())
}

/// The wanted columns of a subtable, protected like the key that they copy or the field that its array belongs to.
/// `family` is the root, followed by its subtables.
pub fn like_parents(subtable: &str, wanted: &[Field], family: &[&Table]) -> Result<Vec<Field>> {
    let mut models = Vec::new();
    for parent in family {
        let array = subtable.strip_prefix(&parent.reference.name).and_then(|rest| rest.strip_prefix(NESTING));
        let Some(array) = array.map(|array| names::legal(array.to_lowercase())) else { continue };
        let is_of_array = |field: String| overlaps(&field, &array, NESTING);
        models.extend(parent.fields().iter().filter(|column| column.is_protected() && is_of_array(field_of(column))));
    }
    let own = family.iter().find(|table| table.reference.name == subtable).map_or(&[][..], |own| own.fields());
    let mut wanted = like_source(wanted, own, &models)?;
    let keys = family.first().into_iter().flat_map(|root| root.fields()).filter(|key| key.is_protected());
    for key in keys {
        let name = names::source_key(&field_of(key));
        for copy in wanted.iter_mut().filter(|copy| field_of(copy) == name) {
            protect_all(std::slice::from_mut(copy), &[], &[key])?;
        }
    }
    Ok(wanted)
}

/// The wanted columns of a table whose values all come out of the `source` columns. The loader's own stay readable.
pub fn like_source(wanted: &[Field], live: &[Field], source: &[&Field]) -> Result<Vec<Field>> {
    let mut wanted = wanted.to_vec();
    if !source.iter().any(|column| column.is_protected()) {
        return Ok(wanted);
    }
    let holds_values = |column: &Field| !column.name.starts_with("_sdc_") || column.name == names::EXTRA_FIELDS;
    let live: Vec<Field> = live.iter().filter(|column| holds_values(column)).cloned().collect();
    for column in wanted.iter_mut().filter(|column| holds_values(column)) {
        protect_all(std::slice::from_mut(column), &live, source)?;
    }
    Ok(wanted)
}

/// Where some of the `live` columns are protected already, the owner has chosen which, so only new ones are.
fn protect_all(wanted: &mut [Field], live: &[Field], models: &[&Field]) -> Result<()> {
    if models.is_empty() {
        return Ok(());
    }
    let is_chosen = live.iter().any(Field::is_protected);
    protect_leaves(wanted, if is_chosen { live } else { &[] }, models)
}

/// BigQuery protects no RECORD as a whole.
fn protect_leaves(wanted: &mut [Field], spared: &[Field], models: &[&Field]) -> Result<()> {
    for column in wanted {
        let own = namesake(spared, column);
        if !column.fields.is_empty() {
            protect_leaves(&mut column.fields, own.map_or(&[], |own| &own.fields), models)?;
        } else if own.is_none() && !column.is_protected() {
            column.protect(only_protection(models, column)?);
        }
    }
    Ok(())
}

/// A column takes one tag, and any one of several would open its values to readers whom another shuts out.
fn only_protection(models: &[&Field], column: &Field) -> Result<Map<String, Value>> {
    let mut all = models.iter().flat_map(|model| model.protections());
    let first = all.next().unwrap_or_default();
    if all.any(|other| other != first) {
        let models: Vec<&str> = models.iter().map(|model| model.name.as_str()).collect();
        bail!(
            "Column {} would hold values of {}, whose columns are protected in different ways. Add it yourself as \
             {}, with the protection that it needs",
            column.name,
            models.join(" and "),
            column.type_label()
        );
    }
    Ok(first)
}

fn field_of(column: &Field) -> String {
    names::split_base(&names::family(column)).into_owned()
}

/// Whether two fields are the same, or one may be a member of the other.
fn overlaps(one: &str, other: &str, separator: &str) -> bool {
    let rest = one.strip_prefix(other).or_else(|| other.strip_prefix(one));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(separator))
}

fn is_namesake(one: &Field, other: &Field) -> bool {
    one.name.eq_ignore_ascii_case(&other.name)
}

fn namesake<'a>(columns: &'a [Field], wanted: &Field) -> Option<&'a Field> {
    columns.iter().find(|column| is_namesake(column, wanted))
}

//! What a table remembers of its masks, and how a later run is held to it.
//!
//! The table's description has a line for each masked field, which is part of the stored format. A column's own
//! description would not do, since the field may lie inside a JSON column or inside text, or have no column at all.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::Regex;
use tracing::{info, warn};

use super::hash::Numbers;
use super::rule::{FieldPath, Glob, Mask, Rule, StreamMasks, is_delete_mark, letters};
use crate::plan::{self, LiveTables};
use crate::rules::names;
use crate::rules::table::{Field, Table, Type};

static START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:Hashed with (md5|sha256) \(([a-z0-9 ]+), numbers (by value|as sent)\)|Dropped by a mask): ")
        .expect("the pattern is fixed")
});

/// How one field is masked.
#[derive(Clone)]
pub struct Note {
    /// The tap's names, from the top of the record. A pattern that drops is kept as it was written, since the names
    /// that it matches may be secrets themselves.
    pub names: Vec<String>,
    /// None if the field is dropped.
    pub hash: Option<HashNote>,
}

#[derive(Clone)]
pub struct HashNote {
    pub mask: Mask,
    pub salt_check: String,
    pub numbers: Numbers,
}

impl Note {
    /// People write in the same description, so a note may have any text around it.
    pub fn all_of(table: &Table) -> Vec<Self> {
        let description = table.description().unwrap_or_default();
        let read = |start: regex::Captures| {
            let rest = &description[start.get(0)?.end()..];
            let names = serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?;
            let hash = start.get(1).map(|name| HashNote {
                mask: if name.as_str() == "md5" { Mask::Md5 } else { Mask::Sha256 },
                salt_check: start[2].to_owned(),
                numbers: if &start[3] == "by value" { Numbers::ByValue } else { Numbers::AsSent },
            });
            Some(Self { names, hash })
        };
        START.captures_iter(description).filter_map(read).collect()
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = serde_json::json!(self.names);
        let Some(HashNote { mask, salt_check, numbers }) = &self.hash else {
            return write!(f, "Dropped by a mask: {names}");
        };
        let hash = mask.hash().unwrap_or_default();
        let numbers = if *numbers == Numbers::ByValue { "by value" } else { "as sent" };
        write!(f, "Hashed with {hash} ({salt_check}, numbers {numbers}): {names}")
    }
}

const NEW_TABLE: &str = "load into a new table, by setting `table` for this stream";

pub struct Existing<'a> {
    pub live: &'a LiveTables,
    pub options: &'a plan::Options,
    /// The fields of the stream's SCHEMA, if it has masks.
    pub declared: &'a [FieldPath],
}

struct LiveColumn<'a> {
    table: &'a Table,
    field: &'a Field,
    /// As a query names it.
    path: String,
    /// The path of its field, as far as the names of tables and columns tell it.
    field_path: String,
    /// The letters and digits of that path, which are the same in every layout.
    letters: String,
}

impl Existing<'_> {
    pub(super) fn notes(&self) -> Vec<Note> {
        self.live.root.iter().flat_map(Note::all_of).collect()
    }

    /// How a rule hashes numbers if the table has no note of it. Format 2 and z3 hashed them as they were sent, and
    /// left no note. So that goes on wherever a column may hold their hashes.
    pub(super) fn numbers(&self, masks: &StreamMasks, rule: &Rule) -> Numbers {
        let first_name = rule.path().split('.').next().unwrap_or_default();
        let starts = [letters(first_name), letters(masks.naming.path(&[first_name]).column())];
        let may_hold_it = |column: &LiveColumn| {
            let is_along = |start: &String| column.letters.starts_with(start) || start.starts_with(&column.letters);
            starts.iter().any(is_along) || column.field.kind() == Type::Json
        };
        let is_anywhere = first_name.contains('*') || self.options.input_mode.is_some();
        let has_spill = |root: &Table| root.field(names::EXTRA_FIELDS).is_some();
        let is_older = |root| is_anywhere || has_spill(root) || self.columns().iter().any(may_hold_it);
        if self.follows_z3() || self.live.root.as_ref().is_some_and(is_older) {
            Numbers::AsSent
        } else {
            Numbers::ByValue
        }
    }

    pub fn check(&self, masks: &StreamMasks) -> Result<()> {
        let Some(root) = &self.live.root else { return Ok(()) };
        if masks.rules.is_empty() && !has_masks(root) && !self.live.subtables.iter().any(has_masks) {
            return Ok(());
        }
        let (notes, columns) = (self.notes(), self.columns());
        for note in &notes {
            check_note(masks, root, note, &columns)?;
        }
        self.check_keys(masks, root)?;
        let mut declared: Vec<_> = self.declared.iter().map(|path| (letters(path.column()), path)).collect();
        declared.sort_by(|one, other| one.0.cmp(&other.0));
        let mut older = Vec::new();
        for column in &columns {
            let alike = declared[declared.partition_point(|(letters, _)| *letters < column.letters)..].iter();
            let mut alike = alike.take_while(|(letters, _)| *letters == column.letters).map(|(_, path)| *path);
            let own = alike.clone().find(|path| path.column().eq_ignore_ascii_case(&column.path)).or(alike.next());
            let rule = match own {
                Some(path) => masks.deciding_rule(path).map(|index| &masks.rules[index]),
                None => masks.rules.iter().rfind(|rule| Glob::new(&letters(rule.path())).matches(&column.letters)),
            };
            if let Some(hash) = column.described_hash() {
                // The name of a twin or a shortened column only starts like its field's.
                let is_akin = |path: &&FieldPath| column.letters.starts_with(&letters(path.column()));
                let akin = self.declared.iter().filter(is_akin).filter_map(|path| masks.deciding_rule(path));
                let mut rules = rule.into_iter().chain(akin.filter(|_| own.is_none()).map(|index| &masks.rules[index]));
                if !rules.clone().any(|rule| rule.mask() == hash || rule.mask().hash().is_none()) {
                    column.refuse(masks, hash, rules.next(), own)?;
                }
            }
            let is_noted =
                own.is_some_and(|own| notes.iter().any(|note| note.hash.is_some() && note.names == own.names()));
            let is_declared = own.is_some_and(|own| own.names().len() == 1);
            older.extend(
                rule.filter(|rule| column.is_older_than(rule, is_declared && !is_noted)).map(|rule| (column, rule)),
            );
        }
        for (column, rule) in older {
            self.tell_of(column, rule);
        }
        Ok(())
    }

    fn check_keys(&self, masks: &StreamMasks, root: &Table) -> Result<()> {
        let options = self.options;
        for key in options.keys.iter().filter(|key| options.matches_keys && masks.rule_of(&[key]).is_some()) {
            if let Some(column) = root.field(&options.column_name(key)).filter(|column| column.kind() != Type::String) {
                bail!(
                    "Its key {key:?} is hashed, but column {} of table {} is {}, so no record would fit. To go on, \
                     {NEW_TABLE}",
                    column.name,
                    root.reference,
                    column.type_name()
                );
            }
        }
        Ok(())
    }

    /// Text may already be hashes that another loader made, so nothing here advises hashing it.
    fn tell_of(&self, column: &LiveColumn, rule: &Rule) {
        let (table, path) = (&column.table.reference.name, &column.path);
        let may_be_hashes = rule.mask() != Mask::Drop && matches!(column.field.kind(), Type::String | Type::Json);
        if may_be_hashes && self.follows_z3() {
            return info!(
                "Table {table}: the hashes of {:?} continue column {path}. Earlier rows stay as they are",
                rule.path()
            );
        }
        let is_key = |key: &String| self.options.column_name(key).eq_ignore_ascii_case(path);
        let is_matched = self.options.matches_keys && self.options.keys.iter().any(is_key);
        let consequence = if is_matched { ", and a hashed key does not replace a plain one" } else { "" };
        let remedy = match may_be_hashes {
            true => "Unless they are such hashes already, load into a new table",
            false => "Drop the column, or load into a new table",
        };
        warn!(
            "Table {table}: column {path} is older than the mask for {:?}. Earlier rows keep their values{consequence}. \
             {remedy}",
            rule.path()
        );
    }

    fn follows_z3(&self) -> bool {
        self.options.rules.policy().keeps_sent_names()
    }

    fn columns(&self) -> Vec<LiveColumn<'_>> {
        let Some(root) = &self.live.root else { return Vec::new() };
        let mut found = Vec::new();
        for table in std::iter::once(root).chain(&self.live.subtables) {
            let array = table.reference.name.strip_prefix(&root.reference.name).unwrap_or_default();
            add_columns(table, table.fields(), "", array.replace("__", ".").trim_start_matches('.'), &mut found);
        }
        found
    }
}

fn check_note(masks: &StreamMasks, table: &Table, note: &Note, columns: &[LiveColumn]) -> Result<()> {
    if is_inside_masked_object(masks, &note.names) {
        return Ok(());
    }
    let (path, table) = (masks.naming.path(&note.names), &table.reference);
    let field = path.dotted();
    let mask = masks.deciding_rule(&path).map(|index| masks.rules[index].mask());
    let Some(earlier) = &note.hash else {
        // A `none` for a whole pattern would also undo the masks that stand before it.
        let remedy = match field.contains('*') {
            true => {
                format!("Put the mask back. To do without it, delete the line `{note}` from the table's description")
            }
            false => unmask(&field),
        };
        ensure!(
            mask.is_some(),
            "Earlier runs dropped {field:?} from table {table}, but the settings have no mask for it. {remedy}"
        );
        return Ok(());
    };
    let hash = earlier.mask.hash().unwrap_or_default();
    let held = format!("Table {table} holds {hash} hashes of {field:?}");
    let Some(mask) = mask else {
        bail!("{held}, but the settings have no mask for it. {}", unmask(&field));
    };
    let (difference, setting) = match mask.hash() {
        Some(other) if mask != earlier.mask => (format!(", but its mask is now {other}"), "mask"),
        Some(_) if masks.salt.check() != earlier.salt_check => {
            (" that were made with another salt".to_owned(), "mask_salt")
        }
        _ => return Ok(()),
    };
    let is_described = |column: &&LiveColumn| {
        column.described_hash().is_some_and(|hash| hash != mask) && column.letters == letters(path.column())
    };
    let also = columns.iter().find(is_described).map(|column| format!(", and {}", column.words(earlier.mask)));
    bail!(
        "{held}{difference}, so old and new values would not match. Put the earlier `{setting}` back, or {NEW_TABLE}. \
         To mix the two on purpose, delete the line `{note}` from the table's description{}",
        also.unwrap_or_default()
    )
}

fn is_inside_masked_object(masks: &StreamMasks, names: &[String]) -> bool {
    (1..names.len()).any(|depth| masks.rule_of(&names[..depth]).is_some())
}

fn unmask(field: &str) -> String {
    format!(
        "Put the mask back. To load its plain values on purpose, add {{\"path\": {field:?}, \"mask\": \"none\"}} to `columns`"
    )
}

/// Whether the table or a column says so. Most tables do not, and are spared the full check.
fn has_masks(table: &Table) -> bool {
    fn any_says_so(fields: &[Field]) -> bool {
        fields.iter().any(|field| described_hash(field).is_some() || any_says_so(&field.fields))
    }
    (table.description().is_some() && !Note::all_of(table).is_empty()) || any_says_so(table.fields())
}

/// Only the column of a declared field gets these words. They are all that format 2 remembered.
fn described_hash(field: &Field) -> Option<Mask> {
    let description = field.description.as_deref()?;
    [Mask::Md5, Mask::Sha256]
        .into_iter()
        .find(|mask| mask.description().is_some_and(|words| description.contains(&words)))
}

impl LiveColumn<'_> {
    fn described_hash(&self) -> Option<Mask> {
        described_hash(self.field)
    }

    fn words(&self, hash: Mask) -> String {
        let words = hash.description().unwrap_or_default();
        format!("{words:?} from the description of column {}", self.path)
    }

    /// For a column that is described as hashed, and whose field has another `rule` or none.
    fn refuse(&self, masks: &StreamMasks, hash: Mask, rule: Option<&Rule>, field: Option<&FieldPath>) -> Result<()> {
        let is_masked_above = |rule: &Rule| {
            let is_above =
                |(end, _): (usize, char)| end > 0 && Glob::new(&letters(rule.path())).matches(&self.letters[..end]);
            field.is_none() && rule.mask() != Mask::None && self.letters.char_indices().any(is_above)
        };
        let held = format!(
            "Column {} of table {} holds {} hashes",
            self.path,
            self.table.reference,
            hash.hash().unwrap_or_default()
        );
        match rule.and_then(|rule| rule.mask().hash()) {
            Some(other) => bail!(
                "{held}, but its mask is now {other}, so old and new values would not match. Put the earlier `mask` \
                 back, or {NEW_TABLE}. To mix the two on purpose, delete {}",
                self.words(hash)
            ),
            None if masks.rules.iter().any(is_masked_above) => Ok(()),
            None => bail!(
                "{held}, but the settings have no mask for it. {}",
                unmask(&field.map_or(self.field_path.clone(), FieldPath::dotted))
            ),
        }
    }

    /// `is_telling` says that text would have been described as hashed, if it were.
    fn is_older_than(&self, rule: &Rule, is_telling: bool) -> bool {
        match self.field.kind() {
            _ if rule.mask().hash().is_none() => rule.mask() == Mask::Drop,
            _ if self.described_hash().is_some() => false,
            Type::String | Type::Json => is_telling,
            _ => !plan::is_wrapped(self.field),
        }
    }
}

/// `above` is the path of the field that holds these columns, as far as their names tell it.
fn add_columns<'a>(table: &'a Table, fields: &'a [Field], path: &str, above: &str, found: &mut Vec<LiveColumn<'a>>) {
    let is_data =
        |field: &&Field| !field.name.trim_start_matches('_').starts_with("sdc_") && !is_delete_mark(&field.name);
    for field in fields.iter().filter(is_data) {
        let lower = field.lower_name();
        let name = names::unsuffixed(&lower, field.kind(), field.is_repeated());
        let field_path = match above {
            "" => name.to_owned(),
            _ if name == names::VALUE => above.to_owned(),
            _ => format!("{above}.{name}"),
        };
        let path = format!("{path}{}", field.name);
        add_columns(table, &field.fields, &format!("{path}."), &field_path, found);
        found.push(LiveColumn { table, field, path, letters: letters(&field_path), field_path });
    }
}

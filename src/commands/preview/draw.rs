//! The page that a preview prints.

use std::collections::HashMap;

use serde_json::Value;

use super::destination::{Gathered, ROWS_ENDING, SCHEMA_ENDING};
use super::sketch::{self, Rejections, Sketch};
use crate::plan::system::is_made_up;
use crate::rows::wire::NDJSON;
use crate::rules::names;
use crate::rules::table::{Field, TableRef, Type};
use crate::text::{counted, printable};
use crate::warehouse::destination::Replacement;

/// A longer name pushes only its own line out of step.
const MAX_ALIGNED_WIDTH: usize = 48;

/// A table that the input named, as the pipeline saw it.
pub struct Origin<'a> {
    pub table: &'a TableRef,
    pub streams: &'a [String],
    pub records: u64,
    pub subtables: Vec<&'a str>,
}

pub fn page(gathered: &Gathered, origins: &[Origin], compares: bool) -> String {
    let mut blocks = Vec::new();
    let mut drawn = Vec::new();
    for origin in origins.iter() {
        if !gathered.sketches.contains_key(origin.table) {
            let why = if origin.records == 0 { "no records" } else { "every record is empty or rejected" };
            blocks.push(vec![format!("{}: {why}, so nothing is written", gathered.label(origin.table))]);
        }
        let subtables = origin.subtables.iter().map(|name| origin.table.dataset.table(*name));
        for sketch in
            [origin.table.clone()].into_iter().chain(subtables).filter_map(|name| gathered.sketches.get(&name))
        {
            blocks.push(table(gathered, sketch, origin, compares));
            drawn.push(sketch);
        }
    }
    blocks.extend(rejections(&gathered.rejections));
    blocks.push(footer(gathered, &drawn, compares));
    let block =
        |lines: &Vec<String>| lines.iter().map(|line| printable(line.trim_end())).collect::<Vec<_>>().join("\n");
    blocks.iter().map(block).collect::<Vec<_>>().join("\n\n")
}

fn table(gathered: &Gathered, sketch: &Sketch, origin: &Origin, compares: bool) -> Vec<String> {
    let label = gathered.label(&sketch.table.reference);
    let mut lines = wrap(&format!("{label}: "), &facts(sketch, origin, compares).join(" · "));
    if let Some(namesake) = gathered.namesakes.get(&sketch.table.reference) {
        let note = format!(
            "{namesake} exists and differs only in letter case. It would get no more rows. To continue it, set `table` \
             for the stream"
        );
        lines.extend(wrap("   NOTE  ", &note));
    }
    lines.extend(tree(sketch));
    if !sketch.samples.is_empty() {
        lines.push(String::new());
    }
    for (index, sample) in sketch.samples.iter().enumerate() {
        lines.extend(wrap(&format!("   row {}  ", index + 1), sample));
    }
    if let Some(stem) = gathered.folder.as_ref().and_then(|folder| folder.stem(&label)) {
        lines.push(format!("   files  {stem}{ROWS_ENDING}, {stem}{SCHEMA_ENDING}"));
    }
    lines
}

fn facts(sketch: &Sketch, origin: &Origin, compares: bool) -> Vec<String> {
    let target = &sketch.target;
    let table = &sketch.table;
    let mut facts = vec![counted(sketch.rows, "row")];
    if table.reference.name != target.table.name {
        facts.push(format!("subtable of {}", target.table.name));
    } else if origin.streams != [table.reference.name.as_str()] {
        let streams: Vec<_> = origin.streams.iter().map(|stream| format!("\"{}\"", shorten(stream, 80))).collect();
        facts.push(format!("from stream {}", streams.join(" and ")));
    }
    if compares {
        facts.push(match (sketch.exists, new_columns(sketch)) {
            (false, _) => "new table".to_owned(),
            (true, 0) => "exists, no new columns".to_owned(),
            (true, count) => format!("exists, {}", counted(count, "new column")),
        });
    }
    match target.mode.replacement {
        Replacement::ByRun => facts.push("replaces all earlier rows".to_owned()),
        _ if target.upserts() => facts.push(format!("upserted by {}", target.keys.join(", "))),
        _ => {}
    }
    facts.extend(sketch.activated.map(|version| format!("activates version {version}, which can delete other rows")));
    let property = |name: &str, member: &str| table.other.get(name).and_then(|property| property.get(member));
    let partition = property("timePartitioning", "field").and_then(Value::as_str);
    facts.extend(partition.map(|column| format!("partitioned by {column}")));
    if let Some(columns) = property("clustering", "fields").and_then(Value::as_array) {
        let columns: Vec<_> = columns.iter().filter_map(Value::as_str).collect();
        facts.push(format!("clustered by {}", columns.join(", ")));
    }
    facts
}

fn new_columns(sketch: &Sketch) -> u64 {
    sketch.columns.values().filter(|column| !column.is_live).count() as u64
}

/// Name, type, example and remarks, lined up. The loader's own columns share the last line.
fn tree(sketch: &Sketch) -> Vec<String> {
    let is_new = |field: &Field| sketch.exists && !sketch.columns[&sketch::path("", &field.name)].is_live;
    let (system, own): (Vec<_>, Vec<_>) =
        sketch.table.fields().iter().partition(|field| is_made_up(&field.name) && !is_new(field));
    let mut rows = Vec::new();
    branches(sketch, &own, "", "", !system.is_empty(), &mut rows);
    let width = |cell: usize| {
        rows.iter().map(|row| row[cell].chars().count()).filter(|width| *width <= MAX_ALIGNED_WIDTH).max().unwrap_or(0)
    };
    let names = width(0);
    let types = width(1);
    let examples = width(2);
    let line = |[name, kind, example, remarks]: &[String; 4]| {
        format!("{name:names$}  {kind:types$}  {example:examples$}  {remarks}")
    };
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    if !system.is_empty() {
        lines.extend(wrap("└─ ", &system.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")));
    }
    lines
}

fn branches(
    sketch: &Sketch,
    fields: &[&Field],
    parent: &str,
    indent: &str,
    goes_on: bool,
    rows: &mut Vec<[String; 4]>,
) {
    for (index, field) in by_family(fields).into_iter().enumerate() {
        let (branch, trunk) =
            if goes_on || index + 1 < fields.len() { ("├─ ", "│  ") } else { ("└─ ", "   ") };
        let path = sketch::path(parent, &field.name);
        let lower = field.lower_name();
        let column = &sketch.columns[&path];
        let family = names::family(field);
        let remarks = [
            (sketch.exists && !column.is_live).then(|| "NEW".to_owned()),
            (parent.is_empty() && sketch.target.table == sketch.table.reference && sketch.target.keys.contains(&lower))
                .then(|| "key".to_owned()),
            (family != lower).then(|| format!("split from {family}")),
            column.source.as_ref().map(|source| format!("renamed from \"{}\"", shorten(source, 80))),
        ];
        let example = column.example.clone().filter(|_| field.kind() != Type::Record).unwrap_or_default();
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
        rows.push([format!("{indent}{branch}{}", field.name), field.type_label(), example, remarks]);
        branches(sketch, &field.fields.iter().collect::<Vec<_>>(), &path, &format!("{indent}{trunk}"), false, rows);
    }
}

/// In the table's order, except that a split column follows the first column of its field.
fn by_family<'a>(fields: &[&'a Field]) -> Vec<&'a Field> {
    let mut fields = fields.to_vec();
    let mut places = HashMap::new();
    fields.sort_by_cached_key(|field| {
        let next = places.len();
        *places.entry(names::family(field)).or_insert(next)
    });
    fields
}

fn rejections(rejections: &Rejections) -> Vec<Vec<String>> {
    let mut groups: Vec<_> = rejections.groups.iter().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    let mut blocks = Vec::new();
    for group in groups {
        let records = counted(group.count, "record");
        let first = if group.count == 1 { "on" } else { "the first on" };
        let mut lines = wrap("Rejected: ", &format!("{records} of {}, {first} {}", group.table, group.first_place));
        lines.extend(wrap("   cause   ", &group.first_cause));
        lines.extend(wrap("   remedy  ", &group.remedy));
        lines.push(format!("   record  {}", group.first_record));
        blocks.push(lines);
    }
    if rejections.others > 0 {
        blocks.push(vec![format!("Rejected: {} for other reasons", counted(rejections.others, "record"))]);
    }
    blocks
}

fn footer(gathered: &Gathered, drawn: &[&Sketch], compares: bool) -> Vec<String> {
    let rows = counted(drawn.iter().map(|sketch| sketch.rows).sum(), "row");
    let rejected = gathered.rejections.groups.iter().map(|group| group.count).sum::<u64>() + gathered.rejections.others;
    let rejected = match rejected {
        0 => "no rejections".to_owned(),
        count => format!("{} in {}", counted(count, "record"), names::REJECTED_TABLE),
    };
    let mut lines = vec![format!("{rows} in {}, and {rejected}.", counted(drawn.len() as u64, "table"))];
    lines.push(match compares {
        true => format!("Compared with {}. Nothing was loaded or changed.", gathered.dataset),
        false => "Nothing was loaded, and no live table was read.".to_owned(),
    });
    if let Some(folder) = &gathered.folder {
        lines.push(format!("To load a table's files, in {}:", folder.path().display()));
        let files = format!("NAME{ROWS_ENDING} NAME{SCHEMA_ENDING}");
        lines.push(format!("   bq load --source_format={} DATASET.TABLE {files}", NDJSON.source_format));
    }
    lines
}

const WIDTH: usize = 120;

/// At most `width` characters, with what could steer a terminal or reorder its text spelt as an escape.
pub fn shorten(text: &str, width: usize) -> String {
    let safe = printable(&text.chars().take(width + 1).collect::<String>());
    if safe.chars().count() <= width { safe } else { safe.chars().take(width - 1).chain(['…']).collect() }
}

/// Breaks text at spaces. The first line starts with `lead`, and the others line up under it.
fn wrap(lead: &str, text: &str) -> Vec<String> {
    let indent = lead.chars().count();
    let mut lines = Vec::new();
    let mut line = lead.to_owned();
    for word in text.split_inclusive(' ') {
        let used = line.chars().count();
        if used > indent && used + word.trim_end().chars().count() > WIDTH {
            lines.push(std::mem::replace(&mut line, " ".repeat(indent)));
        }
        line.push_str(word);
    }
    lines.push(line);
    lines
}

//! `input_mode`: flat fields or JSON text, rewritten as the nested record that the live table expects.

use foldhash::{HashMap, HashSet};

use crate::json::{self, Json, Kind, Tape};
use crate::plan::{Arrays, InputMode, Layout, Refusal, Severity, is_wrapped};
use crate::rules::table::{Field, Table, Type};
use crate::rules::{names, presence};

/// Under `complex`, the field that holds the whole record.
pub const WHOLE_RECORD: &str = "string_data";

#[derive(Clone, PartialEq)]
struct Step {
    name: String,
    repeated: bool,
    record: bool,
    /// Whether it stores text as it is, so that an empty string is a value and not an empty cell.
    text: bool,
}

pub struct Reshaper {
    mode: InputMode,
    /// Every path in the live table, by its names joined with `_`.
    paths: HashMap<String, Vec<Vec<Step>>>,
}

enum Nested<'a> {
    Value(&'a [u8]),
    Object(Vec<(&'a Step, Nested<'a>)>),
}

impl Reshaper {
    pub fn new(mode: InputMode, layout: Layout, live: Option<&Table>) -> Self {
        let mut reshaper = Self { mode, paths: HashMap::default() };
        reshaper.index(live.map_or(&[], |table| table.fields()), &[], layout);
        reshaper
    }

    fn index(&mut self, fields: &[Field], above: &[Step], layout: Layout) {
        for field in fields {
            let lower = field.lower_name();
            let name = names::unsuffixed(&lower, field.kind(), field.is_repeated()).to_owned();
            let is_sibling = name != lower;
            let mut path = above.to_vec();
            let text = !field.is_repeated() && matches!(field.kind(), Type::String | Type::Json);
            path.push(Step { name, repeated: field.is_repeated(), record: !field.fields.is_empty(), text });
            let joined = path.iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join("_");
            let known = self.paths.entry(joined).or_default();
            if !is_sibling || known.is_empty() {
                known.retain(|other| !other.iter().map(|step| &step.name).eq(path.iter().map(|step| &step.name)));
                known.push(path.clone());
            }
            if layout.policy().arrays == Arrays::Wrapped && is_wrapped(field) {
                for value in field.fields.iter().filter(|value| !value.is_repeated()) {
                    self.index(&value.fields, &path, layout);
                }
            } else {
                self.index(&field.fields, &path, layout);
            }
        }
    }

    /// A field without a value stays as a null, since a partial record clears it. `is_left_out` tells those that go.
    pub(super) fn reshape<'a>(
        &self,
        record: Json,
        is_left_out: &dyn Fn(Json) -> bool,
        out: &'a mut Vec<u8>,
        tape: &'a mut Tape,
    ) -> Result<Json<'a>, Box<Refusal>> {
        out.clear();
        out.push(b'{');
        let members = record.children().filter(|member| !is_left_out(*member));
        let filled = members.clone().filter(|member| self.is_filled(*member));
        match self.mode {
            InputMode::Simple => self.nest(filled, out)?,
            InputMode::Hybrid => self.parse_fields(filled, out, tape)?,
            InputMode::Complex => parse_whole(record, is_left_out, out, tape)?,
        }
        for member in members.filter(|member| self.mode != InputMode::Complex && !self.is_filled(*member)) {
            match self.paths_of(member) {
                [path] if self.mode == InputMode::Simple && path.len() > 1 => {
                    json::write_string(&path[0].name, out);
                    out.extend_from_slice(b":null,");
                }
                _ => copy(member, b"null", out),
            }
        }
        json::close_with(b'}', out);
        tape.parse(out).map_err(|error| {
            Severity::Reject.because("", format!("The nested record {error}"), "Mend it at the source")
        })
    }

    fn paths_of(&self, member: Json) -> &[Vec<Step>] {
        self.paths.get(&names::column(&member.key())).map_or(&[], Vec::as_slice)
    }

    /// Flat sources write an empty string for no value.
    fn is_filled(&self, member: Json) -> bool {
        let is_blank = || matches!(self.paths_of(member), [path] if path.last().is_some_and(|step| !step.text));
        member.has_leaf() && !(member.raw() == b"\"\"" && is_blank())
    }

    /// The paths that a flat record has no field for, within the RECORDs that it has some field of.
    /// An array counts as one value.
    pub(super) fn absent_members(&self, record: Json) -> Vec<String> {
        if self.mode != InputMode::Simple {
            return Vec::new();
        }
        let members = record.children().filter(|member| !presence::is_unavailable(*member));
        let sent: Vec<&Vec<Step>> = members.flat_map(|member| self.paths_of(member)).collect();
        let touched: HashSet<String> = sent.iter().flat_map(|path| dotted_starts(path)).collect();
        let sent: HashSet<String> = sent.into_iter().map(|path| dotted(path)).collect();
        let is_absent = |path: &&Vec<Step>| {
            let [first, .., last] = &path[..] else { return false };
            let is_value = (last.repeated || !last.record) && !path[..path.len() - 1].iter().any(|step| step.repeated);
            is_value
                && touched.contains(&first.name)
                && !touched.contains(&dotted(path))
                && !dotted_starts(path).any(|start| sent.contains(&start))
        };
        let mut absent: Vec<String> =
            self.paths.values().flatten().filter(is_absent).map(|path| dotted(path)).collect();
        absent.sort_unstable();
        absent
    }

    fn nest<'a>(&self, members: impl Iterator<Item = Json<'a>>, out: &mut Vec<u8>) -> Result<(), Box<Refusal>> {
        let mut nested = Vec::new();
        for member in members {
            match self.paths_of(member) {
                [] => copy(member, member.raw(), out),
                [path] if path.len() == 1 && !path[0].repeated => copy(member, member.raw(), out),
                [path] => insert(&mut nested, path, member.raw()),
                several => {
                    let reason = format!(
                        "The name is ambiguous: it could mean {}",
                        several.iter().map(|path| dotted(path)).collect::<Vec<_>>().join(" or ")
                    );
                    return Err(Severity::Fail.because(
                        &member.key(),
                        reason,
                        "Rename one of those columns, or use `input_mode: hybrid`",
                    ));
                }
            }
        }
        write_nested(&nested, out);
        Ok(())
    }

    fn parse_fields<'a>(
        &self,
        members: impl Iterator<Item = Json<'a>>,
        out: &mut Vec<u8>,
        tape: &mut Tape,
    ) -> Result<(), Box<Refusal>> {
        for member in members {
            let column = self.paths_of(member).iter().find_map(|path| path.first().filter(|_| path.len() == 1));
            match (column.filter(|column| column.record || column.repeated), member.as_str()) {
                (Some(column), Some(text)) => match parse_text(member, &text, tape)? {
                    one if column.repeated && one.has_leaf() && one.kind() != Kind::Array => {
                        copy(member, &[b"[", one.raw(), b"]"].concat(), out)
                    }
                    parsed => copy(member, parsed.raw(), out),
                },
                _ => copy(member, member.raw(), out),
            }
        }
        Ok(())
    }
}

fn dotted(path: &[Step]) -> String {
    path.iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join(".")
}

/// The path itself, and each one above it.
fn dotted_starts(path: &[Step]) -> impl Iterator<Item = String> {
    (1..=path.len()).map(|length| dotted(&path[..length]))
}

/// Fields beside the text are kept, unless the text has a value for them too.
fn parse_whole(
    record: Json,
    is_left_out: &dyn Fn(Json) -> bool,
    out: &mut Vec<u8>,
    tape: &mut Tape,
) -> Result<(), Box<Refusal>> {
    let is_whole = |member: &Json| member.kind() == Kind::String && names::column(&member.key()) == WHOLE_RECORD;
    let mut taken = Vec::new();
    let mut nulls = Vec::new();
    if let Some(member) = record.children().find(is_whole) {
        let text = member.as_str().unwrap_or_default();
        let parsed = parse_text(member, &text, tape)?;
        if parsed.kind() != Kind::Object {
            return Err(Severity::Reject.because(
                &member.key(),
                "The text is not a JSON object",
                "Mend it at the source",
            ));
        }
        for inner in parsed.children().filter(|inner| !is_left_out(*inner)) {
            if inner.has_leaf() {
                taken.push(names::column(&inner.key()));
                copy(inner, inner.raw(), out);
            } else {
                copy(inner, b"null", &mut nulls);
            }
        }
        taken.push(WHOLE_RECORD.to_owned());
    }
    for member in record.children().filter(|member| !taken.contains(&names::column(&member.key()))) {
        if !is_left_out(member) {
            copy(member, member.raw(), out);
        }
    }
    out.append(&mut nulls);
    Ok(())
}

fn parse_text<'a>(member: Json, text: &'a str, tape: &'a mut Tape) -> Result<Json<'a>, Box<Refusal>> {
    let remedy = "`input_mode` expects JSON text here; mend it at the source";
    tape.parse(text.as_bytes())
        .map_err(|error| Severity::Reject.because(&member.key(), format!("The text {error}"), remedy))
}

fn copy(member: Json, value: &[u8], out: &mut Vec<u8>) {
    json::write_quoted(member.raw_key(), out);
    out.push(b':');
    out.extend_from_slice(value);
    out.push(b',');
}

fn insert<'a>(members: &mut Vec<(&'a Step, Nested<'a>)>, path: &'a [Step], value: &'a [u8]) {
    let [step, rest @ ..] = path else { return };
    if rest.is_empty() {
        return members.push((step, Nested::Value(value)));
    }
    for (known, nested) in members.iter_mut() {
        if *known == step
            && let Nested::Object(inner) = nested
        {
            return insert(inner, rest, value);
        }
    }
    let mut inner = Vec::new();
    insert(&mut inner, rest, value);
    members.push((step, Nested::Object(inner)));
}

fn write_nested(members: &[(&Step, Nested)], out: &mut Vec<u8>) {
    for (step, nested) in members {
        json::write_string(&step.name, out);
        out.push(b':');
        let as_element = step.repeated && !matches!(nested, Nested::Value([b'[', ..]));
        if as_element {
            out.push(b'[');
        }
        match nested {
            Nested::Value(value) => out.extend_from_slice(value),
            Nested::Object(inner) => {
                out.push(b'{');
                write_nested(inner, out);
                json::close_with(b'}', out);
            }
        }
        if as_element {
            out.push(b']');
        }
        out.push(b',');
    }
}

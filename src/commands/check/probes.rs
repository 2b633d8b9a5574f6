//! The built-in sample. Each probe is loaded once in each wire format.
//!
//! Expected rows are written out in full, in the form that `read_row` gives, so that no code under test makes them.

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, date};
use serde_json::{Value, json};

use crate::rules::limits;
use crate::rules::names::REJECTED_TABLE;
use crate::rules::table::{Field, Type};
use crate::text::{counted, excerpt};

/// Enough to strain the query planner, whose limits Google does not give.
const WIDE_COLUMNS: u64 = 2_000;
/// An emulator has no such planner, and takes many minutes over that width.
const WIDE_COLUMNS_ON_EMULATOR: u64 = 20;

pub fn all(is_emulated: bool) -> Vec<Probe> {
    let width = if is_emulated { WIDE_COLUMNS_ON_EMULATOR } else { WIDE_COLUMNS };
    [scalars(), times(), nesting(), changes(), load_methods(width)].into_iter().flatten().collect()
}

fn scalars() -> Vec<Probe> {
    vec![
        Probe::new("text").keeps(&[
            json!({"id": 1, "text": "Zoë 名前 🦀 \"quoted\" \\ \t\r\n\u{2028} end "}),
            json!({"id": 2, "text": ""}),
            json!({"id": 3}),
        ]),
        Probe::new("NUL in text").keeps(&[json!({"id": 1, "text": "before\u{0}after"})]),
        Probe::new("integers and booleans").keeps(&[
            json!({"id": 1, "integer": i64::MAX, "flag": true}),
            json!({"id": 2, "integer": i64::MIN, "flag": false}),
            json!({"id": 3, "integer": 9_007_199_254_740_993_i64}),
        ]),
        Probe::new("floats").keeps(&[
            json!({"id": 1, "float": 0.300_000_000_000_000_04}),
            json!({"id": 2, "float": f64::MAX}),
            json!({"id": 3, "float": -f64::MIN_POSITIVE}),
        ]),
        Probe::new("NUMERIC").typed(&[("decimal", "NUMERIC")]).keeps(&[
            json!({"id": 1, "decimal": "99999999999999999999999999999.999999999"}),
            json!({"id": 2, "decimal": "-0.000000001"}),
            json!({"id": 3, "decimal": "100"}),
        ]),
        Probe::new("BIGNUMERIC").typed(&[("decimal", "BIGNUMERIC")]).keeps(&[
            json!({"id": 1, "decimal": "12345678901234567890.123456789012345678"}),
            json!({"id": 2, "decimal": "-0.000000000000000001"}),
        ]),
        Probe::new("JSON").typed(&[("json", "JSON")]).keeps(&[
            json!({"id": 1, "json": {"a b": [1, "two", null, {"c": true}], "wide": i64::MAX}}),
            json!({"id": 2, "json": [false, [], {}]}),
            json!({"id": 3, "json": "text"}),
        ]),
        // PARSE_JSON is known to refuse these two, which a double does not hold exactly.
        Probe::new("decimals in JSON")
            .typed(&[("json", "JSON")])
            .keeps(&[json!({"id": 1, "json": {"short": 67.174_118, "long": 1_686_725_407.683_936}})]),
    ]
}

fn times() -> Vec<Probe> {
    let at = |id: i64, at: &str| json!({"id": id, "at": at});
    let edges =
        [at(2, "1969-12-31T23:59:59.999999Z"), at(3, "0001-01-01T00:00:00Z"), at(4, "9999-12-31T23:59:59.999999Z")];
    vec![
        Probe::new("timestamps")
            .typed(&[("at", "TIMESTAMP")])
            .loads(&[&[at(1, "2024-02-29T23:30:00.123456-05:45")], &edges[..]].concat())
            .leaves(&[&[at(1, "2024-03-01T05:15:00.123456Z")], &edges[..]].concat()),
        Probe::new("dates and times").typed(&[("date", "DATE"), ("datetime", "DATETIME"), ("time", "TIME")]).keeps(&[
            json!({"id": 1, "date": "0001-01-01", "datetime": "1969-12-31T23:59:59.999999", "time": "00:00:00"}),
            json!({"id": 2, "date": "9999-12-31", "datetime": "2024-03-10T02:30:00", "time": "23:59:59.999999"}),
        ]),
    ]
}

fn nesting() -> Vec<Probe> {
    let deepest = (0..limits::RECORD_LEVELS).fold(json!(1), |inner, _| json!({"a": inner}));
    vec![
        Probe::new("objects and arrays")
            .loads(&[
                json!({"id": 1, "object": {"inner": {"n": 1}}, "list": [{"n": 2}], "grid": [[3, 4]]}),
                json!({"id": 2}),
            ])
            .leaves(&[
                json!({
                    "id": 1,
                    "object": {"inner": {"n": 1}},
                    "list": [{"value": {"n": 2}}],
                    "grid": [{"value": [{"value": 3}, {"value": 4}]}],
                }),
                json!({"id": 2}),
            ]),
        Probe::new("native arrays")
            .with(json!({"layout": "native"}))
            .keeps(&[json!({"id": 1, "words": ["b", "a"], "items": [{"n": 1}, {"n": 2}]}), json!({"id": 2})]),
        Probe::new("null in an array")
            .loads(&[json!({"id": 1, "list": ["x", null, "y"]})])
            .leaves(&[json!({"id": 1, "list": [{"value": "x"}, {}, {"value": "y"}]})]),
        Probe::new("deepest nesting").keeps(&[json!({"id": 1, "a": deepest})]),
    ]
}

fn changes() -> Vec<Probe> {
    let growing = [json!({"id": 1, "object": {"a": 1}}), json!({"id": 2, "object": {"b": 2}, "later": true})];
    let [future, expired, later] =
        [(1, 2100), (2, 2001), (3, 2100)].map(|(id, year)| json!({"id": id, "at": format!("{year}-01-01T00:00:00Z")}));
    vec![
        Probe::new("new columns between batches").in_batches_of_one().keeps(&growing),
        Probe::new("split columns")
            .loads(&[json!({"id": 1, "object": {"n": 1}})])
            .loads(&[json!({"id": 2, "object": {"n": "two"}})])
            .leaves(&[json!({"id": 1, "object": {"n": 1}}), json!({"id": 2, "object": {"n__st": "two"}})]),
        Probe::new("expired partitions")
            .declaring(json!({"at": {"type": "string", "format": "date-time"}}))
            .with(json!({"partition_by": "at"}))
            .loads(std::slice::from_ref(&future))
            .patches(json!({"timePartitioning": {"type": "DAY", "field": "at", "expirationMs": "86400000"}}))
            .loads(&[expired.clone(), later.clone()])
            .leaves(&[future, later])
            .may_leave(expired),
        Probe::new("rejected records")
            .loads(&[json!({"id": 1}), json!(["no object"])])
            .leaves(&[json!({"id": 1})])
            .leaves_in(REJECTED_TABLE, &[json!({"record": r#"["no object"]"#})]),
    ]
}

fn load_methods(width: u64) -> Vec<Probe> {
    let row = |id: &str, text: &str| json!({"id": id, "text": text});
    let old = [row("a", "old"), row("b", "old")];
    let new = [row("a", "new"), row("c", "new")];
    let wide = |first: u64| -> Value {
        let cells = (0..width).map(|n| (format!("c{n}"), first + n));
        [("id".to_owned(), 1)].into_iter().chain(cells).collect()
    };
    vec![
        Probe::new("append").loads(&old[..1]).loads(&new[1..]).leaves(&[row("a", "old"), row("c", "new")]),
        Probe::new("upsert")
            .with(json!({"load_method": "upsert", "hard_delete": true}))
            .loads(&[row("a", "old"), row("b", "old"), row("c", "old")])
            .loads(&[
                row("a", "outdated"),
                row("a", "new"),
                row("B", "new"),
                json!({"id": "c", "_sdc_deleted_at": "2024-01-01T00:00:00Z"}),
            ])
            .leaves(&[row("a", "new"), row("b", "old"), row("B", "new")]),
        Probe::new("upsert with subtables")
            .with(json!({"load_method": "upsert", "layout": "subtables"}))
            .loads(&[json!({"id": 1, "list": ["old", "older"]}), json!({"id": 2, "list": ["kept"]})])
            .loads(&[json!({"id": 1, "list": ["new"]})])
            .leaves(&[json!({"id": 1}), json!({"id": 2})])
            .leaves_in(
                "__list",
                &[json!({"_sdc_source_key_id": 1, "value": "new"}), json!({"_sdc_source_key_id": 2, "value": "kept"})],
            ),
        Probe::new(&format!("upsert of {}", counted(width, "column")))
            .with(json!({"load_method": "upsert"}))
            .loads(&[wide(0)])
            .loads(&[wide(1)])
            .leaves(&[wide(1)]),
        Probe::new("overwrite").with(json!({"load_method": "overwrite"})).loads(&old).keeps(&new),
        Probe::new("table versions")
            .with(json!({"load_method": "upsert"}))
            .loads_version(1, &old)
            .loads_version(2, &new)
            .leaves(&new),
        // `materialize` and `lake` rely on this to keep a table's policies.
        Probe::new("refill in place").loads(&old).refills("SELECT * FROM {table} WHERE id = 'b'").leaves(&old[1..]),
        // A refresh relies on this for the rows of a run that overlaps it.
        Probe::new("loads during a TRUNCATE")
            .loads(&old)
            .executes("BEGIN TRANSACTION; SELECT COUNT(*) FROM {table}")
            .loads(&new[..1])
            .executes("TRUNCATE TABLE {table}")
            .loads(&new[1..])
            .executes("COMMIT TRANSACTION")
            .leaves(&new),
    ]
}

const STREAM: &str = "probe";

/// Some runs of the loader, and the rows that they must leave.
pub struct Probe {
    pub name: String,
    /// As in an entry of `streams`.
    settings: Value,
    /// The `properties` of its SCHEMA.
    declared: Value,
    batch_size_rows: Option<u64>,
    pub steps: Vec<Step>,
    pub tables: Vec<Expected>,
}

pub enum Step {
    /// One run, with these Singer lines.
    Run(String),
    /// A change to the table, as its owner might make.
    Patch(Value),
    /// SQL about `{table}`. All of a probe's run in one session, so a transaction can stay open over other steps.
    Sql(&'static str),
    /// A query of `{table}`, whose result becomes its only rows.
    Refill(&'static str),
}

impl Probe {
    fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            settings: json!({}),
            declared: json!({}),
            batch_size_rows: None,
            steps: Vec::new(),
            tables: Vec::new(),
        }
    }

    /// The whole config, but for how to reach BigQuery.
    pub fn config(&self, dataset: &str, table: &str) -> Value {
        let mut entry = self.settings.clone();
        entry["name"] = STREAM.into();
        entry["table"] = table.into();
        json!({
            "dataset": dataset,
            "load_method": "append-only",
            "threads": 1,
            "batch_size_rows": self.batch_size_rows,
            "streams": [entry],
        })
    }

    fn with(self, settings: Value) -> Self {
        Self { settings, ..self }
    }

    /// Fixes the types of these fields.
    fn typed(self, fields: &[(&str, &str)]) -> Self {
        let columns: Vec<Value> = fields.iter().map(|(path, kind)| json!({"path": path, "type": kind})).collect();
        self.with(json!({"columns": columns}))
    }

    fn declaring(self, declared: Value) -> Self {
        Self { declared, ..self }
    }

    fn in_batches_of_one(self) -> Self {
        Self { batch_size_rows: Some(1), ..self }
    }

    /// A run of records whose key is `id`.
    fn loads(self, records: &[Value]) -> Self {
        self.runs(records.iter().map(|record| json!({"type": "RECORD", "stream": STREAM, "record": record})))
    }

    /// A full sync of a table version.
    fn loads_version(self, version: i64, records: &[Value]) -> Self {
        let message = |record| json!({"type": "RECORD", "stream": STREAM, "version": version, "record": record});
        let activation = json!({"type": "ACTIVATE_VERSION", "stream": STREAM, "version": version});
        self.runs(records.iter().map(message).chain([activation]))
    }

    fn runs(mut self, messages: impl Iterator<Item = Value>) -> Self {
        let schema = json!({"type": "object", "properties": self.declared});
        let schema = json!({"type": "SCHEMA", "stream": STREAM, "schema": schema, "key_properties": ["id"]});
        let state = json!({"type": "STATE", "value": {"run": self.steps.len()}});
        let lines = [schema].into_iter().chain(messages).chain([state]).map(|message| format!("{message}\n"));
        self.steps.push(Step::Run(lines.collect()));
        self
    }

    fn patches(mut self, patch: Value) -> Self {
        self.steps.push(Step::Patch(patch));
        self
    }

    fn executes(mut self, sql: &'static str) -> Self {
        self.steps.push(Step::Sql(sql));
        self
    }

    fn refills(mut self, query: &'static str) -> Self {
        self.steps.push(Step::Refill(query));
        self
    }

    /// A run of records that must come back just as they were sent.
    fn keeps(self, records: &[Value]) -> Self {
        self.loads(records).leaves(records)
    }

    fn leaves(self, rows: &[Value]) -> Self {
        self.leaves_in("", rows)
    }

    fn leaves_in(mut self, suffix: &'static str, rows: &[Value]) -> Self {
        self.tables.push(Expected { suffix, rows: rows.to_vec(), tolerated: None });
        self
    }

    /// The table may have this row too.
    fn may_leave(mut self, row: Value) -> Self {
        if let Some(table) = self.tables.last_mut() {
            table.tolerated = Some(row);
        }
        self
    }
}

/// The rows that a table must have after a probe.
pub struct Expected {
    /// What follows the probe's name in the table's.
    pub suffix: &'static str,
    /// Their first column tells them apart. Columns that none of them has, such as the loader's own, are not compared.
    rows: Vec<Value>,
    /// A row that may be there as well.
    tolerated: Option<Value>,
}

impl Expected {
    /// Describes the first way in which the rows that came back differ.
    pub fn difference(&self, found: &[Value]) -> Option<String> {
        let is_tolerated =
            |row: &Value| self.tolerated.as_ref().is_some_and(|other| self.compare(other, row).is_none());
        let found: Vec<&Value> = found.iter().filter(|row| !is_tolerated(row)).collect();
        if found.len() != self.rows.len() {
            return Some(format!("{} came back, not {}", counted(found.len() as u64, "row"), self.rows.len()));
        }
        let key = self.columns().next()?;
        self.rows.iter().find_map(|wanted| {
            let id = shown(&wanted[key]);
            match found.iter().find(|row| row[key] == wanted[key]) {
                None => Some(format!("no row came back with {key} {id}")),
                Some(row) => self.compare(wanted, row).map(|difference| format!("where {key} is {id}, {difference}")),
            }
        })
    }

    fn columns(&self) -> impl Iterator<Item = &String> {
        self.rows.iter().filter_map(Value::as_object).flat_map(|row| row.keys())
    }

    fn compare(&self, wanted: &Value, row: &Value) -> Option<String> {
        let column = self.columns().find(|column| row[column] != wanted[column])?;
        Some(format!("{column} came back as {}, not {}", shown(&row[column]), shown(&wanted[column])))
    }
}

fn shown(value: &Value) -> String {
    excerpt(&value.to_string())
}

/// A row as the API lists it, as plain JSON in which equal values are spelt alike. Nulls and empty arrays are left out.
pub fn read_row(fields: &[Field], row: &Value) -> Value {
    let cells = row["f"].as_array().into_iter().flatten();
    let named = fields.iter().zip(cells).map(|(field, cell)| (&field.name, read_cell(field, &cell["v"])));
    named.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.as_str(), value)).collect()
}

fn read_cell(field: &Field, cell: &Value) -> Value {
    match cell {
        Value::Array(elements) if elements.is_empty() => Value::Null,
        Value::Array(elements) => elements.iter().map(|element| read_cell(field, &element["v"])).collect(),
        Value::Object(_) => read_row(&field.fields, cell),
        // What cannot be read stays as it came, and so shows as a difference.
        Value::String(text) => read_scalar(field.kind(), text).unwrap_or_else(|| cell.clone()),
        _ => cell.clone(),
    }
}

fn read_scalar(kind: Type, text: &str) -> Option<Value> {
    Some(match kind {
        Type::Integer => text.parse::<i64>().ok()?.into(),
        Type::Float => text.parse().ok().filter(|number: &f64| number.is_finite())?.into(),
        Type::Boolean => text.parse::<bool>().ok()?.into(),
        Type::Numeric | Type::BigNumeric if text.contains('.') && !text.contains(['e', 'E']) => {
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        // As a civil time, since jiff's timestamps end a day before BigQuery's.
        Type::Timestamp => {
            let since_epoch = SignedDuration::from_micros(text.parse().ok()?);
            format!("{}Z", date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since_epoch).ok()?).into()
        }
        Type::DateTime => text.parse::<DateTime>().ok()?.to_string().into(),
        Type::Time => text.parse::<Time>().ok()?.to_string().into(),
        Type::Json => serde_json::from_str(text).ok()?,
        _ => text.into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn order_and_other_columns_do_not_count_but_every_row_and_value_does() {
        let [one, two, old] = [json!({"id": 1, "n": 5}), json!({"id": 2}), json!({"id": 9})];
        let expected = Expected { suffix: "", rows: vec![one.clone(), two.clone()], tolerated: Some(old.clone()) };
        let difference = |found: &[&Value]| expected.difference(&found.iter().copied().cloned().collect::<Vec<_>>());
        assert_eq!(difference(&[&json!({"id": 2, "other": 1}), &old, &one]), None);
        assert_eq!(difference(&[&one, &two, &two]).unwrap(), "3 rows came back, not 2");
        assert_eq!(difference(&[&one, &one]).unwrap(), "no row came back with id 2");
        assert_eq!(
            difference(&[&one, &json!({"id": 2, "n": 0})]).unwrap(),
            "where id is 2, n came back as 0, not null"
        );
    }

    #[test]
    fn the_spellings_of_one_value_are_read_alike() {
        for (kind, text, value) in [
            (Type::Float, "1.0E-5", json!(0.000_01)),
            (Type::Numeric, "100.000000000", json!("100")),
            (Type::Numeric, "100", json!("100")),
            (Type::Numeric, "1.5E+10", json!("1.5E+10")),
            (Type::Timestamp, "253402300799999999", json!("9999-12-31T23:59:59.999999Z")),
            (Type::Timestamp, "-1", json!("1969-12-31T23:59:59.999999Z")),
            (Type::DateTime, "2024-01-02 03:04:05.000000", json!("2024-01-02T03:04:05")),
            (Type::Time, "03:04:05.120000", json!("03:04:05.12")),
        ] {
            assert_eq!(read_scalar(kind, text), Some(value), "{text}");
        }
    }
}

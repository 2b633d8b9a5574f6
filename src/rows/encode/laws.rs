//! What must hold for any records under any settings. A fuzzer calls this, and so does a seeded test.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Absence, Encoder, Instructions, Intake, Lists, Output, Stamps, Stored};
use crate::config::Config;
use crate::input::{Declaration, Protocol, StreamName};
use crate::json::{self, Cursor};
use crate::plan::{Columns, LiveTables, Plan, Program, Stop};
use crate::rows::wire::ndjson;
use crate::rules::presence::AbsentFields;
use crate::rules::time::Moment;
use crate::run_id::RunId;

/// The first two bytes choose the settings, and each line after them is a record. Panics unless:
///
/// - a plan that may grow gives each record its rows or a refusal;
/// - the rows read back as JSON, of the size that was counted;
/// - wherever a worker's program gives rows, the rules alone give the same.
///
/// Returns how many records a program gave rows for.
pub fn check_encoder(bytes: &[u8]) -> usize {
    let Some((seed, lines)) = bytes.split_first_chunk() else { return 0 };
    let mut rng = Rng::with_seed(u16::from_le_bytes(*seed).into());
    let (mut plan, intake) = plan(&mut rng);
    let options = plan.options(0).clone();
    let read_at = Moment::from_epoch_micros(0).expect("1970 is in range");
    let stamps = Stamps { sequence: 1, read_at, extracted_at: None, version: 0, seed: 0 };
    let (mut encoder, mut output) = (Encoder::default(), Output::default());
    let mut compared = 0;
    for line in lines.split(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok()) {
        let compiled = plan.compile(0);
        let stream = &mut Instructions { program: compiled.program(), planner: compiled.planner(), intake: &intake };
        let finish = &mut |mut rest: Cursor| rest.is_done().then_some(stamps);
        let by_program = encoder.encode_in_line(stream, Cursor::of(line), stamps, finish, &mut output);
        let by_program = by_program.ok().map(|record| outcome(&output, &record, plan.columns()));
        if json::check(line.as_bytes()).is_err() {
            assert_eq!(by_program, None, "{line}");
            continue;
        }
        let planner = plan.grow(0).without_steps();
        let stream = &mut Instructions { program: &Program::default(), planner, intake: &intake };
        let by_rules = encoder.encode(stream, line, stamps, &mut output);
        assert!(!matches!(by_rules, Err(Stop::Miss | Stop::Unread)), "{line}");
        let by_rules = by_rules.ok().map(|record| outcome(&output, &record, plan.columns()));
        if by_program.is_some() {
            assert_eq!(by_program, by_rules, "{line} with {options:?}");
            compared += 1;
        }
        plan.commit(0);
        if rng.usize(..16) == 0 {
            plan.settle();
        }
    }
    compared
}

/// None for settings that do not go together.
fn config(rng: &mut Rng) -> Option<Config> {
    let settings = json!({
        "dataset": "d",
        "layout": rng.choice(["nested", "nested", "native", "subtables", "flat", "hybrid", "json"]),
        "rules": rng.choice(["stitch-v2", "stitch-v1", "lenient", "z3"]),
        "load_method": rng.choice(["append-only", "upsert", "auto"]),
    });
    Config::from_written(settings.as_object().unwrap().clone(), None, RunId::random()).ok()
}

fn plan(rng: &mut Rng) -> (Plan, Intake) {
    let config = std::iter::repeat_with(|| config(rng)).flatten().next().unwrap();
    let text = |format: &str| json!({"type": ["null", "string"], "format": format});
    let properties = json!({
        "at": text(rng.choice(["date-time", "date"]).unwrap()),
        "price": rng.choice([text("singer.decimal"), json!({"type": "number"}), json!({"type": "number", "multipleOf": 1e-18})]),
        "c": rng.choice([json!({"type": "object"}), json!({"type": "integer"}), json!({})]),
    });
    let declaration = Declaration {
        stream: StreamName { name: "t".into(), namespace: None },
        schema: json!({"type": "object", "properties": properties}),
        keys: if rng.bool() { vec!["id".to_owned()] } else { Vec::new() },
        ..Declaration::default()
    };
    let options = (config.pipeline_options(Protocol::Singer, "p").route)(&declaration).unwrap().layout;
    let schema = Arc::new(options.read_schema(&declaration.schema));
    let absence =
        options.matches_keys.then(|| Arc::new(Absence::new(AbsentFields::Auto, Lists::All, schema.clone(), None)));
    let mut plan = Plan::new("t", &LiveTables::default());
    assert!(plan.declare(0, options, schema).is_ok());
    (plan, Intake { absence, ..Intake::default() })
}

/// All that the pipeline takes from a record.
fn outcome(output: &Output, record: &Stored, columns: &Columns) -> Value {
    let mut tables = Vec::new();
    for (table, rows) in output.rows(record) {
        let mut text = Vec::new();
        ndjson::write_rows(&rows.bytes, &columns.row_schema(table), &mut text).expect("rows match their schema");
        let text = String::from_utf8(text).expect("rows are text");
        assert_eq!((text.lines().count() as u64, text.len() as u64), (rows.count, rows.size), "{text}");
        for row in text.lines() {
            assert!(serde_json::from_str::<serde::de::IgnoredAny>(row).is_ok(), "{row}");
        }
        tables.push(text);
    }
    let notes = format!("{:?}", output.notes(record));
    json!([tables, notes, record.has_values(), record.deletes(), output.keys(record).count(), output.spellings(record)])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With twins, an escape, a name past one word, and names that the loader has a use for.
    const KEYS: [&str; 10] =
        ["a", "A", "b", "b__c", "c", r"caf\u00e9", "at", "price", "a_rather_long_name_for_a_field", "_sdc_deleted_at"];
    const SCALARS: [&str; 30] = [
        r#""__debezium_unavailable_value""#,
        "null",
        "true",
        "0",
        "-7",
        "9007199254740993",
        "99999999999999999999",
        "1.5",
        "-0.10",
        "0.1234567890123456789",
        "1e3",
        "1e300",
        "0.10000000000000001",
        "0.000000000123",
        "NaN",
        "01",
        "1.",
        "nul",
        "{}",
        "[]",
        "[null]",
        r#""""#,
        r#""text""#,
        r#""12.50""#,
        r#""é\n\"""#,
        r#""\ud800""#,
        "\"tab\t\"",
        r#""2024-02-29""#,
        r#""2024-02-29T01:02:03.456+01:00""#,
        r#""{\"a\": 1}""#,
    ];

    /// `usual` gives the shape that most records of a trial share, and `odd` decides where this one differs.
    fn value(usual: &mut Rng, odd: &mut Rng, depth: usize) -> String {
        let mut own = usual.fork();
        let rng = &mut if odd.usize(..40) == 0 { odd.fork() } else { own.fork() };
        match rng.usize(..8) {
            _ if odd.usize(..10) == 0 => "null".to_owned(),
            0 | 1 if depth < 3 => object(rng, odd, depth + 1),
            2 if depth < 3 => {
                let elements: Vec<_> = (0..odd.usize(..3)).map(|_| value(&mut rng.clone(), odd, depth + 1)).collect();
                format!("[{}]", elements.join(", "))
            }
            _ => rng.choice(SCALARS).unwrap().to_owned(),
        }
    }

    fn object(usual: &mut Rng, odd: &mut Rng, depth: usize) -> String {
        let keys = usual.choose_multiple(KEYS, 3);
        let mut members: Vec<_> = keys.iter().map(|key| format!("\"{key}\": {}", value(usual, odd, depth))).collect();
        if depth == 0 {
            members.push(format!("\"id\":{}", if odd.usize(..20) == 0 { odd.choice(SCALARS).unwrap() } else { "1" }));
        }
        match odd.usize(..20) {
            0 => members.push(members[0].clone()),
            1..4 => odd.shuffle(&mut members),
            _ => {}
        }
        format!("{{{}}}", members.join(odd.choice([",", ", "]).unwrap()))
    }

    #[test]
    fn a_damaged_record_gets_no_row() {
        for seed in 0..100_u16 {
            let mut rng = Rng::with_seed(seed.into());
            let whole = object(&mut Rng::with_seed(seed.into()), &mut rng, 0);
            let mut bytes = [&seed.to_le_bytes(), whole.as_bytes()].concat();
            for _ in 0..20 {
                let mut damaged = whole.as_bytes().to_vec();
                damaged[rng.usize(..whole.len())] = *rng.choice(b"{}[],:\" x").unwrap();
                bytes.push(b'\n');
                bytes.extend(damaged);
            }
            check_encoder(&bytes);
        }
    }

    #[test]
    fn a_program_gives_the_rows_that_the_rules_give() {
        let mut compared = 0;
        for seed in 0..300_u16 {
            let mut rng = Rng::with_seed(seed.into());
            let start = if seed % 3 == 0 { r#"{"_sdc_deleted_at":null,"# } else { "{" };
            let line = |_| object(&mut Rng::with_seed(seed.into()), &mut rng, 0).replacen('{', start, 1);
            let lines: Vec<String> = (0..30).map(line).collect();
            compared += check_encoder(&[&seed.to_le_bytes(), lines.join("\n").as_bytes()].concat());
        }
        assert!(compared > 2000, "programs took only {compared} records");
    }
}

//! The same messages, as other programs and systems write them.

use crate::support::*;

const CLEAN: &str = r#"{"type":"SCHEMA","stream":"t","schema":{"properties":{"id":{"type":"integer"}}},"key_properties":["id"]}
{"type":"RECORD","stream":"t","record":{"id":1,"name":"Zoë 東京"}}
{"type":"RECORD","stream":"t","record":{"id":2}}
{"type":"STATE","value":{"at":2}}
"#;

fn utf16(bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).encode_utf16().flat_map(bytes_of).collect()
}

#[test]
fn every_ordinary_form_loads_like_the_clean_one() {
    let text = |text: String| text.into_bytes();
    let forms = [
        ("clean", text(CLEAN.to_owned())),
        ("CRLF", text(CLEAN.replace('\n', "\r\n"))),
        ("blank and indented lines", text(format!("\n \n{}", CLEAN.replace('\n', " \n\t\n\n  ")))),
        ("no final newline", text(CLEAN.trim_end().to_owned())),
        ("a byte-order mark", text(format!("\u{feff}{CLEAN}"))),
        ("joined files with marks", text(format!("\u{feff}{}", CLEAN.replace('\n', "\n\u{feff}")))),
        ("UTF-16 from PowerShell", utf16(u16::to_le_bytes)),
        ("big-endian UTF-16", utf16(u16::to_be_bytes)),
        (
            "other letter case",
            text(CLEAN.replace("RECORD", "record").replace("SCHEMA", "Schema").replace("STATE", "state")),
        ),
        ("escaped text", text(CLEAN.replace('ë', r"\u00eb").replace(r#""stream":"t""#, r#""str\u0065am":"\u0074""#))),
        (
            "another key order",
            text(CLEAN.replace(
                r#""type":"RECORD","stream":"t","record":{"id":2}"#,
                r#""record":{"id":2},"stream":"t","type":"RECORD""#,
            )),
        ),
        (
            "null and odd extras",
            text(CLEAN.replace(r#""record":"#, r#""version":null,"time_extracted":"soon","x":[],"record":"#)),
        ),
        ("one bare key", text(CLEAN.replace(r#"["id"]"#, r#""id""#))),
        (
            "NaN and the infinities beside the record",
            text(CLEAN.replace(r#""record":"#, r#""a":NaN,"b":Infinity,"c":-Infinity,"record":"#)),
        ),
    ];
    for (form, input) in forms {
        let fake = Fake::start();
        let outcome = fake.run(input);
        assert_eq!(outcome.stdout, "{\"at\":2}\n", "{form}: {}", outcome.stderr);
        outcome.assert_success();
        assert_eq!(fake.rows("t"), [json!({"id": 1, "name": "Zoë 東京"}), json!({"id": 2})], "{form}");
    }
}

#[test]
fn a_form_that_is_not_singer_names_its_cause() {
    let lines: Vec<Value> = CLEAN.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let latin1: Vec<u8> = CLEAN.replace(" 東京", "").chars().map(|c| c as u8).collect();
    let forms = [
        (latin1, "Line 2 is not UTF-8 text"),
        (format!("{:#}\n", lines[0]).into_bytes(), "Each message must be on one line"),
        (line(json!(lines)).into_bytes(), "one JSON array"),
        (format!("{:#}\n", json!(lines)).into_bytes(), "one JSON array"),
        (crate::modelling::gzip(CLEAN), "`gunzip`"),
        (crate::airbyte::emitted("t", json!({"id": 1})).into_bytes(), "the command `write`"),
        ((schema("orders", json!({}), &[]) + &record("Orders ", json!({}))).into_bytes(), "is one for \"orders\""),
        (format!("[INFO] Starting sync\n{CLEAN}").into_bytes(), "logs to stderr"),
        (CLEAN.replace('\n', "\r").into_bytes(), "CR alone"),
        (CLEAN.replace("RECORD", "RECORD ").into_bytes(), r#"has a record, but its "type" is "RECORD ""#),
        (line(json!({"id": 1})).into_bytes(), "has no \"type\""),
    ];
    for (input, cause) in forms {
        Fake::start().run(input).assert_code(1).assert_states(&[]).assert_error(cause);
    }
}

#[test]
fn an_unknown_type_of_message_is_skipped_with_one_warning() {
    let fake = Fake::start();
    let metric = line(json!({"type": "METRIC", "value": 1}));
    let outcome = fake.run(format!("{metric}{CLEAN}{metric}")).assert_success().assert_states(&[json!({"at": 2})]);
    assert_eq!(outcome.stderr.matches("unknown type \"METRIC\"").count(), 1, "{}", outcome.stderr);
    assert_eq!(fake.row_count("t"), 2);
}

#[test]
fn empty_input_succeeds_and_makes_nothing() {
    let fake = Fake::start();
    fake.run("").assert_success().assert_states(&[]);
    assert!(fake.tables().is_empty());
}

#[test]
fn lines_that_begin_alike_each_go_by_what_follows_their_record() {
    // So many that the workers have both plans long before the end.
    let ids = 0..30_000;
    let stream_of = |id: i64| if id % 3 == 0 { "a" } else { "b" };
    let extracted_at = |id: i64| format!("2024-01-01T00:00:{:02}Z", id % 60);
    for has_stream_first in [false, true] {
        let sent = |id: i64| {
            let stream = format!(r#""stream":"{}""#, stream_of(id));
            let record = format!(r#""record":{{"id":{id},"secret":"s","padding":"{}"}}"#, "x".repeat(100));
            let [first, second] = if has_stream_first { [stream, record] } else { [record, stream] };
            format!("{{\"type\":\"RECORD\",{first},{second},\"time_extracted\":\"{}\"}}\n", extracted_at(id))
        };
        let fake = Fake::start();
        let input = [schema("a", json!({}), &[]), schema("b", json!({}), &[]), ids.clone().map(sent).collect()];
        let settings = json!({"streams": [{"name": "a", "columns": [{"path": "secret", "mask": "drop"}]}]});
        fake.run_with(settings, input).assert_success();
        for stream in ["a", "b"] {
            let rows = fake.all_rows(stream);
            assert_eq!(rows.len(), ids.clone().filter(|id| stream_of(*id) == stream).count());
            for row in rows {
                let id = row["id"].as_i64().unwrap();
                assert_eq!((stream_of(id), row["secret"].is_null()), (stream, stream == "a"), "{row}");
                assert_eq!(row["_sdc_extracted_at"], extracted_at(id), "{row}");
            }
        }
    }
}

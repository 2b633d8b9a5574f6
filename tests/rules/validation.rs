//! `validate_records`, with schemas as taps really send them.

use super::cases::{Case, case, check, check_on};
use crate::support::*;

const BREAKS: &str = "breaks its schema";

#[track_caller]
fn validate(cases: &[Case]) -> Outcome {
    check_on(&Fake::start(), json!({"validate_records": true}), cases)
}

/// The field `a` may be 1 under this schema, and may not be `bad`.
fn allows_one(about: &str, schema: Value, bad: &str) -> Case {
    let case = case(about).schema(schema, &[]).keeps(json!({"a": 1}));
    case.rejects(&format!(r#"{{"a":{bad}}}"#), BREAKS).columns("a INTEGER")
}

fn field(a: Value) -> Value {
    json!({"type": "object", "properties": {"a": a}})
}

#[test]
fn records_are_validated_only_on_request() {
    let schema = json!({"properties": {"id": {"type": "integer"}, "o": {"properties": {"n": {"maximum": 5}}}}});
    let (too_large, keyless) = (json!({"id": 1, "o": {"n": 6}}), json!({"o": {"n": 1}}));
    let start = || case("t").schema(schema.clone(), &["id"]);
    check(&[start().keeps(too_large.clone()).keeps(keyless.clone()).columns("id INTEGER, o RECORD, o.n INTEGER")]);
    let example = start().rejects(&too_large.to_string(), "\"o.n\"").rejects(&keyless.to_string(), "lacks a key");
    validate(&[example.keeps(json!({"id": 2})).columns("id INTEGER")]).assert_warned("`validate_records`");
}

#[test]
fn every_draft_and_every_mixture_of_them_validates() {
    let draft = |uri: &str, a: Value| json!({"$schema": uri, "id": "#x y", "$id": "orders", "properties": {"a": a}});
    let old_bounds = json!({"maximum": 2, "exclusiveMaximum": true, "minimum": 1, "exclusiveMinimum": false});
    validate(&[
        allows_one("draft 4 booleans", field(old_bounds.clone()), "2"),
        allows_one("draft 4 booleans in 7", draft("http://json-schema.org/draft-07/schema#", old_bounds), "0"),
        allows_one(
            "numbers in 4",
            draft("http://json-schema.org/draft-04/schema#", json!({"exclusiveMaximum": 2})),
            "2",
        ),
        allows_one("a boolean with no bound", field(json!({"exclusiveMinimum": true, "type": "integer"})), "true"),
        allows_one("2019", draft("https://json-schema.org/draft/2019-09/schema", json!({"const": 1})), "2"),
        allows_one(
            "2020",
            draft("https://json-schema.org/draft/2020-12/schema", json!({"prefixItems": [{"const": 1}]})),
            "[2]",
        ),
        allows_one(
            "a tuple in 2020",
            draft(
                "https://json-schema.org/draft/2020-12/schema",
                json!({"type": ["integer", "array"], "items": [{"const": 1}]}),
            ),
            "[2]",
        ),
        allows_one("unknown draft", draft("http://json-schema.org/schema#", json!({"enum": [1, {"id": 1}]})), "{}"),
        case("formats are not checked")
            .declare(json!({"a": {"type": "string", "format": "email"}, "id": {"const": "x"}}))
            .keeps(json!({"a": "x"}))
            .rejects(r#"{"id":"y"}"#, BREAKS)
            .columns("a STRING"),
    ]);
}

#[test]
fn a_malformed_keyword_is_ignored_and_the_rest_still_applies() {
    let with = |about, mut a: Value| {
        a["maximum"] = json!(1);
        a.as_object_mut().unwrap().entry("type").or_insert(json!("integer"));
        allows_one(about, field(a), "2")
    };
    let many = (0..500).map(|n| (format!("f{n}"), json!({"type": "text", "required": true})));
    let many: Value = many.chain([("a".to_owned(), json!({"maximum": 1}))]).collect();
    validate(&[
        with("unknown type", json!({"type": ["null", "int"]})),
        with("draft 3 required", json!({"required": true})),
        with("bound as text", json!({"minimum": "5", "maxLength": -1, "multipleOf": 0})),
        with("pattern", json!({"pattern": "(", "patternProperties": {"[": {}}})),
        with("empty lists", json!({"anyOf": [], "type": [], "items": []})),
        with("nulls", json!({"description": null, "properties": null, "items": null, "format": null})),
        with("a name for a schema", json!({"properties": {"b": "string", "a/b~": 1}, "items": "string"})),
        with("a ref that is no text", json!({"$ref": 5})),
        with("a ref to no schema", json!({"allOf": [{"$ref": "#/properties/a/maximum"}]})),
        allows_one("a type listed twice", field(json!({"type": ["null", "integer", "null"]})), "true"),
        allows_one("hundreds", json!({"properties": many}), "2"),
    ]);
}

#[test]
fn local_references_are_followed_and_remote_ones_never_fetched() {
    let fake = Fake::start();
    let url = format!("{}/elsewhere.json", fake.url());
    let remote = |about, keyword: &str, to: &str| {
        let schema = json!({
            "$schema": format!("{url}?2020-12"), "$id": url, "properties": {"a": {"allOf": [{keyword: to}], "maximum": 1}},
        });
        allows_one(about, schema, "2")
    };
    let list = json!({"type": ["integer", "array"], "items": {"$ref": "#/definitions/list"}});
    let cases = [
        remote("http", "$ref", &url),
        remote("dynamic", "$dynamicRef", &url),
        remote("file", "$ref", "shared/user.json#/"),
        remote("nowhere", "$ref", "#/definitions/gone"),
        allows_one(
            "recursive",
            json!({"properties": {"a": {"$ref": "#/definitions/list"}}, "definitions": {"list": list}}),
            "[1,[[2,true]]]",
        ),
        allows_one(
            "the root",
            json!({"type": ["object", "integer"], "properties": {"a": {"$ref": "#"}}}),
            r#"{"a":[]}"#,
        ),
        allows_one(
            "outside definitions",
            json!({"properties": {"a": {"$ref": "#/shared/id"}}, "shared": {"id": {"maximum": 2, "exclusiveMaximum": true}}}),
            "2",
        ),
        allows_one(
            "a name with a space",
            json!({"properties": {"a": {"$ref": "#/definitions/a é"}}, "definitions": {"a é": {"maximum": 1}}}),
            "2",
        ),
    ];
    check_on(&fake, json!({"validate_records": true}), &cases);
    assert!(!format!("{:?}", fake.log()).contains("elsewhere"));
}

/// Each definition refers to the next twice, in the way that `twice` spells.
fn doubling(twice: impl Fn(Value) -> Value) -> Value {
    let step = |n: usize| (format!("d{n}"), twice(json!({"$ref": format!("#/definitions/d{}", n + 1)})));
    let definitions: Value = (0..60).map(step).chain([("d60".to_owned(), json!({}))]).collect();
    json!({"properties": {"a": {"$ref": "#/definitions/d0"}}, "definitions": definitions})
}

#[test]
fn references_that_loop_or_multiply_are_refused_for_validation_and_load_without_it() {
    let schemas = [
        field(json!({"$ref": "#/properties/a"})),
        json!({"anyOf": [{"not": {"$ref": "#"}}]}),
        json!({"dependencies": {"a": {"$ref": "#"}}}),
        doubling(|next| json!({"allOf": [next, next]})),
        doubling(|next| json!({"dependencies": {"a": next, "b": next}})),
    ];
    for schema in schemas {
        let (fake, input) = (Fake::start(), [whole_schema("t", schema, &[]), record("t", json!({"a": 1}))]);
        let refused = fake.run_with(json!({"validate_records": true}), &input).assert_code(1);
        refused.assert_error("$ref").assert_error("`validate_records`").assert_error("line 1");
        fake.run(&input).assert_success();
        assert_eq!(fake.rows("t"), [json!({"a": 1})]);
    }
}

#[test]
fn references_that_multiply_only_as_deep_as_the_record_still_validate() {
    let kid = json!({"properties": {"a": {"$ref": "#"}, "z": false}});
    let chain =
        (0..5000).map(|n| (n.to_string(), json!({"properties": {"b": {"$ref": format!("#/chain/{}", n + 1)}}})));
    let chain =
        json!({"properties": {"a": {"maximum": 1}, "b": {"$ref": "#/chain/0"}}, "chain": chain.collect::<Value>()});
    let deep = (0..100).fold(json!(null), |inner, _| json!({"a": inner}));
    let deep_and_bad = (0..100).fold(json!(true), |inner, _| json!({"a": inner}));
    let kinds = json!(["object", "null", "integer"]);
    let recursive = |about, keyword: &str| {
        allows_one(about, json!({"type": kinds, keyword: [kid, kid]}), "true")
            .loads(&deep.to_string(), json!({}))
            .rejects(&deep_and_bad.to_string(), BREAKS)
            .rejects(&json!({"a": deep["a"], "z": 1}).to_string(), BREAKS)
    };
    validate(&[
        allows_one(
            "wide",
            doubling(|next| json!({"type": "integer", "maximum": 1, "properties": {"l": next, "r": next}})),
            "2",
        ),
        allows_one("long", chain, "2"),
        recursive("all", "allOf"),
        recursive("any", "anyOf"),
    ]);
}

#[test]
fn decimals_are_validated_as_written() {
    let cents = case("cents").declare(json!({"a": {"type": "number", "multipleOf": 0.01}}));
    let cents = ["0.07", "19.99", "-1.15", "4.35", "1234567890123.45", "12345678901234567890.12", "0"]
        .into_iter()
        .fold(cents, |case, sent| case.values(&[(sent, json!({"a": sent}))]));
    let widest = format!("{}.{}", "9".repeat(29), "9".repeat(9));
    let numeric = json!({"type": "number", "multipleOf": 1e-9, "maximum": 1e29, "exclusiveMaximum": true});
    validate(&[
        cents.rejects(r#"{"a":0.075}"#, BREAKS).rejects(r#"{"a":1e-3}"#, BREAKS).columns("a NUMERIC"),
        case("the widest of PostgreSQL")
            .declare(json!({"a": numeric}))
            .values(&[(&widest, json!({"a": widest}))])
            .rejects(r#"{"a":100000000000000000000000000000}"#, BREAKS)
            .columns("a NUMERIC"),
    ]);
}

#[test]
fn a_record_is_validated_down_to_127_levels() {
    // Only a BATCH file has room for more, since no message stands around its records.
    let nested = |levels: usize| format!("{{\"a\":{}1{}}}\n", "[".repeat(levels - 1), "]".repeat(levels - 1));
    for (validates, rows) in [(true, 1), (false, 2)] {
        let fake = Fake::start();
        let target = fake.target().config(json!({"validate_records": validates, "layout": "json"}));
        let target = target.file("rows.jsonl", nested(127) + &nested(128));
        let batch = line(json!({"type": "BATCH", "stream": "t", "manifest": [target.path("rows.jsonl")]}));
        let outcome = target.run([schema("t", json!({}), &[]), batch]).assert_success();
        assert_eq!(fake.row_count("t"), rows);
        assert_eq!(outcome.stderr.contains("only 127 levels of nesting can be validated"), validates);
    }
}

#[test]
fn a_long_list_of_required_fields_is_checked_like_a_short_one() {
    for count in [3, 100] {
        let names: Vec<String> = (0..count).map(|n| format!("f{n}")).collect();
        let whole: Value = names.iter().rev().map(|name| (name, json!(1))).collect();
        let mut lacking = whole.clone();
        lacking.as_object_mut().unwrap().remove("f1");
        let fake = Fake::start();
        let declared = whole_schema("t", field(json!({"required": names})), &[]);
        let [whole, lacking, no_object] = [whole, lacking, json!(7)].map(|a| record("t", json!({"a": a})));
        let outcome = fake.run_with(json!({"validate_records": true}), [declared, whole, lacking, no_object]);
        outcome
            .assert_success()
            .assert_warned(r#"line 3: The record breaks its schema: "f1" is a required property (field "a")"#);
        assert_eq!((fake.row_count("t"), fake.row_count("_sdc_rejected")), (2, 1));
    }
}

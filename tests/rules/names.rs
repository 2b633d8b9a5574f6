//! What fields and streams are called in BigQuery. The table of column names is in src/plan/tests.rs.

use crate::support::*;

#[test]
fn a_column_with_a_checksum_describes_its_source_name() {
    let fake = Fake::start();
    fake.run([schema("t", json!({}), &[]), record("t", json!({"名前": "x"}))]).assert_success();
    let column = &fake.table("t")["schema"]["fields"][0];
    assert_eq!((&column["name"], &column["description"]), (&json!("___ef1facb0"), &json!("Source name: 名前")));
}

fn one_record_each(streams: &[&str]) -> Vec<String> {
    streams.iter().flat_map(|stream| [schema(stream, json!({}), &[]), record(stream, json!({"id": 1}))]).collect()
}

#[test]
fn a_table_is_the_prefix_and_the_stream_with_case_kept() {
    let fake = Fake::start();
    let input = one_record_each(&["public-Order Items", "public-order items", "1.é/`x`"]);
    fake.run_with(json!({"table_prefix": "Raw_"}), input).assert_success();
    assert_eq!(fake.tables(), ["Raw_1____x_", "Raw_public_Order_Items", "Raw_public_order_items"]);
}

#[test]
fn two_streams_share_a_table_only_when_the_settings_say_so() {
    let fake = Fake::start();
    let input = [one_record_each(&["a-b", "a.b"]), vec![state(json!(1))]].concat();
    let failed = fake.run(&input).assert_code(1).assert_states(&[]);
    failed.assert_error("a-b").assert_error("a.b").assert_error("line 3").assert_error("`table`");
    fake.run_with(json!({"streams": [{"name": "a*", "table": "both"}]}), &input).assert_success();
    assert_eq!(fake.rows("both"), [json!({"id": 1}), json!({"id": 1})]);
}

#[test]
fn a_table_name_over_1024_characters_fails() {
    let (fake, longest) = (Fake::start(), "t".repeat(1024));
    fake.target().capped(50).run(one_record_each(&[&longest])).assert_success();
    let failed =
        fake.target().capped(50).config(json!({"table_prefix": "x"})).run(one_record_each(&[&longest])).assert_code(1);
    failed.assert_error("1,024").assert_error("`table`");
    assert_eq!(fake.tables(), [longest]);
}

#[test]
fn a_table_warns_from_5000_columns_and_declared_fields_fail_past_10000() {
    // Five system columns and the RECORD itself count too.
    let with_columns = |count: usize| {
        let ids: Value = (6..count).map(|id| (format!("k{id}"), 1)).collect();
        let declared: Value = (6..count).map(|id| (format!("k{id}"), json!({}))).collect();
        let declared = json!({"by_id": {"properties": declared}});
        [schema("t", declared, &[]), record("t", json!({"by_id": ids})), state(json!(count))]
    };
    let fake = Fake::start();
    let load = |count| fake.target().capped(100).run(with_columns(count));
    load(4_999).assert_success().assert_not_logged("10,000");
    load(5_000).assert_success().assert_warned("5000 of BigQuery's 10,000").assert_warned("by_id");
    let failed = load(10_001).assert_code(1).assert_states(&[]);
    failed.assert_error("too many columns").assert_error("under \"by_id\"").assert_error("`type: JSON`");
    assert_eq!(fake.all_columns("t").len(), 5_000);
    load(10_000).assert_success();
    assert_eq!(fake.all_columns("t").len(), 10_000);
}

#[test]
fn a_key_that_ends_in_a_capital_sigma_still_finds_its_column() {
    let (fake, key) = (Fake::start(), "abcdefghijklmnopΣ");
    for ids in [[1, 2], [2, 3]] {
        let mut input = vec![schema("t", json!({key: {"type": "integer"}}), &[key])];
        input.extend(ids.map(|id| record("t", json!({key: id}))));
        fake.run_with(
            json!({"rules": "z3", "layout": "native", "load_method": "upsert", "labels": {"names": "flexible"}}),
            input,
        )
        .assert_success();
    }
    assert_eq!(fake.table("t")["clustering"]["fields"], json!([key]));
    assert_eq!(fake.row_count("t"), 3);
}

//! Names and text as SQL tokens.

use std::collections::BTreeMap;

use crate::rules::table::TableRef;
use crate::text::{push_escaped, steers};

pub fn name(identifier: &str) -> String {
    enclose("", identifier, '`')
}

/// A column of the table that has this alias.
pub fn column(alias: &str, identifier: &str) -> String {
    enclose(alias, identifier, '`')
}

pub fn string(text: &str) -> String {
    enclose("", text, '\'')
}

pub fn table(table: &TableRef) -> String {
    format!("{}.{}.{}", name(&table.dataset.project), name(&table.dataset.dataset), name(&table.name))
}

/// JSON text as comment lines, which read back as the same value.
pub fn json_comment(json: &str) -> String {
    let mut comment = String::from("-- ");
    for (at, c) in json.char_indices() {
        match c {
            '\n' => comment.push_str("\n-- "),
            _ if steers(c) || opens_template(&json[at..]) => push_escaped(&mut comment, c),
            _ => comment.push(c),
        }
    }
    comment
}

/// dbt runs a model through Jinja, which knows nothing of SQL's quotes and comments.
fn opens_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opener| text.starts_with(opener))
}

/// `alias` is put before the token, with a dot, unless it is empty.
fn enclose(alias: &str, text: &str, quote: char) -> String {
    let mut token = String::with_capacity(alias.len() + text.len() + 3);
    if !alias.is_empty() {
        token.extend([alias, "."]);
    }
    token.push(quote);
    // Most names are plain to their end.
    let (plain, text) =
        text.split_at(text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count());
    token.push_str(plain);
    for (at, c) in text.char_indices() {
        match c {
            _ if c == quote || c == '\\' => token.extend(['\\', c]),
            '\n' => token.push_str("\\n"),
            '\r' => token.push_str("\\r"),
            '\t' => token.push_str("\\t"),
            _ if steers(c) || opens_template(&text[at..]) => push_escaped(&mut token, c),
            _ => token.push(c),
        }
    }
    token.push(quote);
    token
}

/// What goes inside the OPTIONS of a table or a view.
pub fn options(labels: &BTreeMap<String, String>, description: Option<&str>) -> String {
    let pairs: Vec<String> =
        labels.iter().map(|(name, value)| format!("({}, {})", string(name), string(value))).collect();
    let description = description.map(|text| format!(", description = {}", string(text))).unwrap_or_default();
    format!("labels = [{}]{description}", pairs.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads one token as GoogleSQL does, and returns its text and what follows it.
    /// https://cloud.google.com/bigquery/docs/reference/standard-sql/lexical#escape_sequences
    fn read(token: &str) -> (String, &str) {
        let mut rest = token.chars();
        let quote = rest.next().unwrap();
        let mut text = String::new();
        loop {
            text.push(match rest.next().expect("the token is not closed") {
                c if c == quote => return (text, rest.as_str()),
                '\n' | '\r' => panic!("a token cannot hold a line break"),
                '\\' => match rest.next().unwrap() {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'u' => {
                        let digits: String = rest.by_ref().take(4).collect();
                        char::from_u32(u32::from_str_radix(&digits, 16).unwrap()).unwrap()
                    }
                    c @ ('\\' | '`' | '\'') => c,
                    c => panic!("\\{c} is no escape"),
                },
                c => c,
            });
        }
    }

    #[test]
    fn any_text_is_one_token_that_reads_back_as_that_text() {
        let alphabet: Vec<char> = "`'\"\\\n\r\t\0\u{85}\u{202e}nu0;- 日{{%#".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let text: String = (0..random.usize(..8)).map(|_| random.choice(&alphabet).unwrap()).collect();
            assert_eq!(read(&name(&text)), (text.clone(), ""));
            assert_eq!(read(&string(&text)), (text.clone(), ""));
            let comment = json_comment(&serde_json::json!(text).to_string());
            assert_eq!(serde_json::from_str::<String>(&comment["-- ".len()..]).unwrap(), text);
            for sql in [name(&text), string(&text), comment] {
                assert!(
                    !sql.contains(steers) && !["{{", "{%", "{#"].iter().any(|opener| sql.contains(opener)),
                    "{sql}"
                );
            }
        }
    }
}

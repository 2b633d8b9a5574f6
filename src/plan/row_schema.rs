//! A written row refers to a column by its position. This is what the positions stand for.

use compact_str::CompactString;

use crate::json::KeyBytes;

/// The columns of a table or of a RECORD, by position.
#[derive(Default)]
pub struct RowSchema(pub Vec<RowColumn>);

pub struct RowColumn {
    pub name: CompactString,
    pub json_key: KeyBytes,
    /// False if no row has a value for it.
    pub is_used: bool,
    pub fields: RowSchema,
}

impl RowSchema {
    /// Whether every column of an earlier schema of the same rows still has its name.
    pub fn keeps_names_of(&self, earlier: &Self) -> bool {
        self.0
            .iter()
            .zip(&earlier.0)
            .all(|(now, then)| now.name == then.name && now.fields.keeps_names_of(&then.fields))
    }

    /// Finds a column by name. Rows mostly have their columns in order, so the search starts at `guess`.
    pub fn position(&self, name: &str, guess: usize) -> Option<usize> {
        (guess..self.0.len()).chain(0..guess.min(self.0.len())).find(|position| self.0[*position].name == name)
    }
}

impl RowColumn {
    pub fn new(name: &str, is_used: bool, fields: RowSchema) -> Self {
        Self { name: name.into(), json_key: KeyBytes::before_value(name), is_used, fields }
    }
}

/// How a row refers to a column.
#[derive(Clone, Copy)]
pub struct ColumnKey {
    /// Among the columns of its table or RECORD, in the order in which the plan got them.
    pub position: u16,
    /// The bytes that stand before its value in NDJSON.
    pub text_size: u16,
}

impl ColumnKey {
    pub fn new(name: &str, position: u16) -> Self {
        Self { position, text_size: KeyBytes::before_value(name).bytes().len() as u16 }
    }
}

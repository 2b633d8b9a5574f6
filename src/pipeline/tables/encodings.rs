//! How the rows of a table and its subtables are packed, as their columns stand.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::batch::{EncodingOf, Shape};
use crate::plan::{Columns, LiveTables, TableId};
use crate::rows::wire::{FormatChoice, WireFormat, avro};
use crate::rules::names::PRESENT_FIELDS;
use crate::rules::table::{Field, with_missing};
use crate::spool::Encoding;

pub struct Encodings {
    choice: Arc<FormatChoice>,
    /// By name, the columns that each table will have once the batches that were cut are loaded.
    /// A wrong forecast only costs time, since the blocks are then packed again for the real table.
    forecasts: HashMap<String, Arc<[Field]>>,
    current: HashMap<TableId, Current>,
}

/// What blocks and batches share until their table's columns change.
struct Current {
    revision: u64,
    encoding: Encoding,
    /// This is large, and is kept only from the first cut on.
    schema: Option<Arc<[Field]>>,
}

impl Encodings {
    pub fn new(format: WireFormat, live: &LiveTables) -> Self {
        let tables = live.root.iter().chain(&live.subtables);
        Self {
            choice: Arc::new(FormatChoice::new(format)),
            forecasts: tables.map(|table| (table.reference.name.clone(), table.fields().into())).collect(),
            current: HashMap::default(),
        }
    }

    /// A table that starts again within a run must still heed a refusal of Avro.
    pub fn keep_choice_of(&mut self, earlier: Self) {
        self.choice = earlier.choice;
    }

    /// A change to a column's description leaves the revision as it is, so this must follow any change to the plan.
    pub fn forget_current(&mut self) {
        self.current.clear();
    }

    /// Gives encodings that know every column so far. One is made only when a block needs it, so growth is free here.
    #[inline]
    pub fn of(&mut self, columns: &Columns) -> impl EncodingOf {
        move |table| Some(self.current(table, columns).encoding.clone())
    }

    /// Returns the shape for a batch that is being cut, and expects the table to gain its columns.
    pub fn cut(&mut self, table: TableId, columns: &Columns) -> Shape {
        let Current { encoding, schema, .. } = self.current(table, columns);
        let schema = schema.get_or_insert_with(|| columns.schema(table).into()).clone();
        let shape = Shape { name: columns.table(table).name.clone(), schema, encoding: Some(encoding.clone()) };
        // Staging tables have the list of fields last, whatever columns come later.
        let own = match shape.schema.split_last() {
            Some((last, rest)) if last.name == PRESENT_FIELDS => rest.into(),
            _ => shape.schema.clone(),
        };
        // A conflict is reported when the table is changed.
        if let Some(forecast) = self.forecast(&shape.name, own) {
            self.forecasts.insert(shape.name.clone(), forecast);
        }
        shape
    }

    fn current(&mut self, table: TableId, columns: &Columns) -> &mut Current {
        let known = self.current.remove(&table).filter(|known| known.revision == columns.revision());
        let current = known.unwrap_or_else(|| Current {
            revision: columns.revision(),
            encoding: self.encoding(table, columns),
            schema: None,
        });
        self.current.entry(table).or_insert(current)
    }

    fn encoding(&self, table: TableId, columns: &Columns) -> Encoding {
        let rows = Arc::new(columns.row_schema(table));
        let forecast = || self.forecast(&columns.table(table).name, columns.schema(table).into());
        let avro =
            self.choice.allows_avro().then(forecast).flatten().and_then(|fields| avro::Schema::new(&rows, &fields));
        Encoding { columns: rows, avro: avro.map(Arc::new), choice: self.choice.clone() }
    }

    /// Returns the columns that a table will have after a batch with this schema, or None if they conflict.
    fn forecast(&self, table: &str, schema: Arc<[Field]>) -> Option<Arc<[Field]>> {
        let Some(known) = self.forecasts.get(table).filter(|known| !Arc::ptr_eq(known, &schema)) else {
            return Some(schema);
        };
        Some(match with_missing(known, &schema).ok()? {
            Cow::Owned(grown) => grown.into(),
            Cow::Borrowed(_) => known.clone(),
        })
    }
}

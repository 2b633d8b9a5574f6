//! Where batches go. The pipeline hands each table's work to a [`Lane`], and learns from a
//! [`Receipt`] when it is committed.

mod bounds;
mod receipt;
pub mod rejection;
mod spec;
mod work;

pub use crate::rules::presence::AbsentFields;
pub use bounds::KeyBounds;
pub use receipt::{Outcome, Receipt, SharedError};
pub use rejection::{Provenance, RejectedTable, Rejection};
pub use spec::{FormerName, Granularity, Insertion, LoadMethod, Publishing, Replacement, TableSpec, WriteMode};
pub use work::{
    Activation, Batch, Beginning, EndOfRun, EndOfStream, Evidence, Part, Place, RejectedKeys, Revisions, Work,
};

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use compact_str::CompactString;

use crate::plan::LiveTables;
use crate::rules::names::REJECTED_TABLE;
use crate::rules::table::{Table, TableRef};
use crate::warehouse::upsert::sql::staged::Superseded;

/// What the pipeline asks of the place where batches go. Calls come from the sequencer, and may block it.
pub trait Destination {
    /// Hears of a stream that is further on in the input, so that [`Self::open`] need not wait.
    fn expect(&mut self, _: &TableSpec) {}

    /// The time in which a table takes five updates. Zero if there are no quotas.
    fn rate_window(&self) -> Duration {
        Duration::ZERO
    }

    /// Reads what exists of a table and its subtables, and starts their lane. Writes no table.
    fn open(&mut self, spec: &TableSpec) -> Result<Opened>;

    /// Where the rejected records of an open table go. Fails if they would lose their protection there.
    fn rejected_table_for(&mut self, table: &TableRef) -> Result<TableRef> {
        Ok(table.dataset.table(REJECTED_TABLE))
    }

    /// Like [`Self::open`], for one of the loader's own tables, which is only appended to.
    fn open_system_table(&mut self, name: &TableRef) -> Result<(Option<Table>, Box<dyn Lane>)>;

    /// Makes the next [`Self::open`] find the tables that this run has made.
    fn forget_listings(&mut self) {}

    /// Hears of each rejection as it happens. Its row follows in a batch for `_sdc_rejected`.
    fn note_rejection(&mut self, _: &Rejection) {}
}

pub struct Opened {
    /// What was asked for, but with the name that the table turned out to have, and appending if it was loaded so.
    pub spec: TableSpec,
    pub live: LiveTables,
    pub lane: Box<dyn Lane>,
}

/// Takes one table's work, which takes effect in the order submitted. Loads may run side by side, so their receipts
/// may come in any order. Work is committed only once its receipt says so, and a run that fails may deliver it again.
pub trait Lane {
    fn submit(&mut self, work: Work, receipt: Receipt);

    /// The status covers the work whose receipts are settled.
    fn status(&self) -> LaneStatus {
        LaneStatus::default()
    }
}

#[derive(Clone, Default)]
pub struct LaneStatus {
    /// Whether rows are loaded into the table itself, which `load_method: auto` may turn to at any time.
    pub appends: bool,
    /// This run's committed rows that are not in their table, by the table's name.
    pub waiting: BTreeMap<String, u64>,
    /// Where the rows go of each version that has had records since the last activation.
    pub places: BTreeMap<Option<i64>, Place>,
    pub effects: Effects,
}

/// What a run did to a table, besides adding rows.
#[derive(Clone, Default)]
pub struct Effects {
    /// The rows that replacements removed.
    pub removed_rows: u64,
    pub superseded: Superseded,
    /// These are dotted paths. Those of a subtable start with its name.
    pub added_columns: Arc<Vec<CompactString>>,
    pub bytes_billed: u64,
    /// Why its work failed, or its replacement was held.
    pub failure: Option<String>,
}

//! Which column each value goes to.
//!
//! Every layout and rule set comes down to one [`Plan`]: the [`Columns`] of a table and its subtables, and the bindings
//! from each stream's fields to them. A [`Planner`] asks `choice` for a value's column, and has a `Grower` add what is
//! missing. A plan grows only on the sequencer, in input order, so threads cannot change the result. Workers get a
//! [`CompiledPlan`], whose [`Program`] has the answers for the usual values.

mod binder;
mod bindings;
mod choice;
mod columns;
mod crowding;
mod declared_columns;
mod digits;
mod grower;
mod live_layout;
mod name_table;
mod naming;
mod options;
mod owners;
mod placement;
mod planner;
mod program;
pub mod rejected;
mod row_schema;
mod shared_list;
pub mod system;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::HashMap;

use self::bindings::{Bindings, BoundField, Role};
use self::choice::{Choice, WantedColumn, choose, choose_for_key, choose_for_key_text, obvious_column};
pub use self::columns::{Amendment, Change, Column, Columns, Notice, Shape};
pub use self::crowding::Crowding;
use self::grower::Grower;
pub use self::live_layout::{LiveTables, is_wrapped, separator_beside_nested};
pub use self::options::{ColumnRule, InputMode, Lifted, Options};
pub use self::owners::{Owners, Place, may_be_nested};
pub use self::placement::{Cells, Contents, Nesting, Note, Placement, Spelling, Target};
pub use self::planner::{Findings, Planner, Stop, Surroundings};
pub use self::program::{Action, Program, SentFields, Step, UsualCell};
#[cfg(test)]
pub use self::row_schema::RowColumn;
pub use self::row_schema::{ColumnKey, RowSchema};
pub use self::system::System;
use crate::rules::declared::StreamSchema;
pub use crate::rules::layouts::{Arrays, Layout, Objects};
pub use crate::rules::refusal::{Refusal, Severity};

/// The plan of one table and its subtables. A stream must be declared before anything else is asked about it.
pub struct Plan {
    columns: Columns,
    /// A planner reads the options while it changes the bindings, so they are also kept beside them.
    streams: HashMap<StreamId, (Arc<Options>, Bindings)>,
}

impl Plan {
    pub fn new(table: &str, live: &LiveTables) -> Self {
        Self { columns: Columns::new(table, live), streams: HashMap::default() }
    }

    #[inline]
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Follows a stream's SCHEMA. Checks the live table against it, and adds the columns that do not wait for a value.
    pub fn declare(
        &mut self,
        stream: StreamId,
        options: Options,
        schema: Arc<StreamSchema>,
    ) -> Result<(), Box<Refusal>> {
        let options = Arc::new(options);
        let mut bindings = Bindings::new(options.clone(), schema, &self.columns);
        let mut grower = Grower::new(&mut bindings, &mut self.columns);
        grower.prepare().inspect_err(|_| grower.roll_back())?;
        self.streams.insert(stream, (options, bindings));
        Ok(())
    }

    /// Returns a planner that may grow the plan for one record. [`Self::commit`] must follow.
    pub fn grow(&mut self, stream: StreamId) -> Planner<'_> {
        let (options, bindings) = self.streams.get_mut(&stream).expect("the stream is declared");
        Planner::growing(Grower::new(bindings, &mut self.columns), options)
    }

    /// Ends a record, and returns what must change in the rows that the open batch already has.
    pub fn commit(&mut self, stream: StreamId) -> Vec<Amendment> {
        let (_, bindings) = self.streams.get_mut(&stream).expect("the stream is declared");
        Grower::new(bindings, &mut self.columns).commit()
    }

    /// The batch is cut, so the types of the columns that it made are final.
    pub fn settle(&mut self) {
        self.columns.settle();
    }

    pub fn compile(&self, stream: StreamId) -> CompiledPlan {
        let bindings = self.bindings(stream).clone();
        CompiledPlan { program: Program::new(&bindings, &self.columns), bindings, columns: self.columns.clone() }
    }

    /// This differs after any change that would show in [`Self::compile`].
    pub fn revision(&self, stream: StreamId) -> (u64, u64) {
        (self.bindings(stream).revision(), self.columns.revision())
    }

    pub fn options(&self, stream: StreamId) -> &Arc<Options> {
        self.bindings(stream).options()
    }

    /// What users have not been told yet. There may be repeats.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.columns.take_notices()
    }

    /// The objects of a stream that fill one of the tables.
    pub fn crowding(&self, stream: StreamId, table: TableId) -> Crowding {
        Crowding::new(self.bindings(stream), &self.columns, table)
    }

    /// The columns of a stream's keys that neither its SCHEMA nor the setting `columns` vouches for.
    pub fn undeclared_keys(&self, stream: StreamId) -> Vec<String> {
        self.bindings(stream).undeclared_keys()
    }

    /// Each path in a stream's settings, and whether its SCHEMA or a record had such a field.
    pub fn paths_found(&self, stream: StreamId) -> impl Iterator<Item = (&str, bool)> {
        self.streams.get(&stream).into_iter().flat_map(|(_, bindings)| bindings.paths_found(&self.columns))
    }

    fn bindings(&self, stream: StreamId) -> &Bindings {
        &self.streams[&stream].1
    }
}

/// One stream's plan as it was at some moment. It shares its memory with the [`Plan`] until that changes.
pub struct CompiledPlan {
    program: Program,
    bindings: Bindings,
    columns: Columns,
}

impl CompiledPlan {
    #[inline]
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Returns a planner for the values that the program has no answer for. It cannot grow the plan.
    #[inline]
    pub fn planner(&self) -> Planner<'_> {
        Planner::reading(&self.bindings, &self.columns)
    }
}

/// Any number that tells the streams of a table apart.
pub type StreamId = usize;

// These are positions in the plan's lists. A rollback takes back those of the record that was being planned.

pub type TableId = usize;
pub type ScopeId = usize;
pub type FamilyId = usize;
pub type ObjectId = usize;
pub type FieldId = usize;

/// The stream's own table. All others are its subtables.
pub const ROOT_TABLE: TableId = 0;
/// The record itself.
pub const ROOT_OBJECT: ObjectId = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ColumnId {
    pub family: FamilyId,
    /// Among the family's columns.
    pub index: usize,
}

impl ColumnId {
    #[inline]
    pub fn first_of(family: FamilyId) -> Self {
        Self { family, index: 0 }
    }
}

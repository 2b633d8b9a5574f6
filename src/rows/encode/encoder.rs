//! Reads a record's text once, and writes its rows. It decides nothing: a value goes where the [`Program`] says or,
//! if that has no answer, where the [`Planner`] does.

use std::hash::BuildHasher;

use super::absent::{Absence, Gaps};
use super::claims::{Claims, RowMark};
use super::intake::{Intake, at_path};
use super::output::{Output, Stored};
use crate::json::{self, ARRAY, Cursor, Json, Likeness, OBJECT, Tape};
use crate::plan::{
    Action, Cells, ColumnId, Contents, FamilyId, FieldId, Nesting, Note, ObjectId, Place, Placement, Planner, Program,
    ROOT_OBJECT, ROOT_TABLE, ScopeId, SentFields, Severity, Step, Stop, Surroundings, System, TableId, Target,
    UsualCell,
};
use crate::rows::wire::RowWriter;
use crate::rules::cell::Cell;
use crate::rules::presence;
use crate::rules::time::Moment;

/// The values of a record's system columns.
#[derive(Clone, Copy)]
pub struct Stamps {
    pub sequence: i64,
    pub read_at: Moment,
    pub extracted_at: Option<Moment>,
    pub version: i64,
    /// Random for each run, so that generated keys are unique across runs.
    pub seed: u64,
}

/// All that the encoder goes by for one record of a stream.
pub struct Instructions<'a> {
    pub program: &'a Program,
    pub planner: Planner<'a>,
    pub intake: &'a Intake,
}

/// Buffers that one thread reuses for every record.
#[derive(Default)]
pub struct Encoder {
    claims: Claims,
    sent: SentFields,
    tape: Tape,
}

impl Encoder {
    /// Adds the rows of a record to `output`. One that is refused leaves both the output and the plan as they were.
    pub fn encode(
        &mut self,
        stream: &mut Instructions,
        record: &str,
        stamps: Stamps,
        output: &mut Output,
    ) -> Result<Stored, Stop> {
        let (record, gaps) = stream.intake.admit(record, stream.planner.options(), &mut self.tape)?;
        let mut outcome = self.passes(stream, &record, gaps.as_ref(), stamps, output);
        for likeness in [Likeness::Equal, Likeness::AnyCase] {
            if stream.planner.met_repeated_key()
                && let Ok(parsed) = self.tape.parse(record.as_bytes())
                && let Some(renamed) = json::without_repeated_keys(parsed, likeness)
            {
                outcome = self.passes(stream, &renamed, gaps.as_ref(), stamps, output);
            }
        }
        stream.planner.end_record();
        outcome
    }

    /// Growth can outdate what a pass has written.
    fn passes(
        &mut self,
        stream: &mut Instructions,
        record: &str,
        gaps: Option<&Gaps>,
        stamps: Stamps,
        output: &mut Output,
    ) -> Result<Stored, Stop> {
        loop {
            stream.planner.begin_pass();
            let outcome = Pass::new(self, stream, Cursor::of(record), stamps, output).root_rows(gaps);
            let is_last = !stream.planner.needs_another_pass(outcome.is_err());
            if is_last && outcome.is_ok() {
                return Ok(output.commit(stream.planner.findings(), stamps.sequence));
            }
            output.roll_back();
            if is_last {
                outcome?;
            }
        }
    }

    /// The same for a record in a line that has not been read any further, which spares the usual record all but one
    /// reading. `finish` reads from the record's end on, and completes the stamps. After any stop but a miss,
    /// [`Self::encode`] may still succeed.
    #[inline]
    pub fn encode_in_line<'t>(
        &mut self,
        stream: &mut Instructions,
        record: Cursor<'t>,
        stamps: Stamps,
        finish: &mut dyn FnMut(Cursor<'t>) -> Option<Stamps>,
        output: &mut Output,
    ) -> Result<Stored, Stop> {
        if !stream.intake.is_idle() {
            return Err(Stop::Unread);
        }
        let outcome = Pass::new(self, stream, record, stamps, output).in_line(finish);
        outcome.inspect_err(|_| output.roll_back())?;
        Ok(output.commit(stream.planner.findings(), stamps.sequence))
    }
}

/// One pass over one record. Each method that writes returns whether it wrote a value.
struct Pass<'a, 'p, 't> {
    program: &'p Program,
    planner: &'a mut Planner<'p>,
    absence: Option<&'p Absence>,
    output: &'a mut Output,
    claims: &'a mut Claims,
    /// For the values that the planner is asked about.
    tape: &'a mut Tape,
    record: Cursor<'t>,
    stamps: Stamps,
    /// Reads the rest of the line. None once the stamps are complete.
    finish: Option<&'a mut dyn FnMut(Cursor<'t>) -> Option<Stamps>>,
    /// Whether the record may be partial, and the intake has not looked.
    watches_gaps: bool,
    sent: &'a mut SentFields,
    /// The root's keys, which each row of a subtable repeats.
    source_keys: Vec<(ColumnId, RowWriter)>,
    /// The position in each enclosing array that became a subtable.
    levels: Vec<usize>,
    /// The element that stands in for the `explode` array in this row.
    exploded: Option<Cursor<'t>>,
    /// Bytes of finished rows.
    emitted: usize,
    /// Where the row that is being written starts, among its table's.
    row_start: usize,
}

/// The row or the RECORD that values are being written to.
struct Row<'a> {
    mark: RowMark,
    out: &'a mut RowWriter,
}

/// Which of a record's members are written.
#[derive(Clone, Copy, PartialEq)]
enum Members {
    All,
    Keys,
    AllButKeys,
}

impl Members {
    #[inline(always)]
    fn include(self, step: &Step) -> bool {
        self == Self::All || step.is_key == (self == Self::Keys)
    }
}

type Wrote = Result<bool, Stop>;
type Question<'p> = for<'v> fn(&mut Planner<'p>, FieldId, Json<'v>, &Surroundings) -> Result<Placement<'v>, Stop>;

/// Rows, with their system columns.
impl<'a, 'p, 't> Pass<'a, 'p, 't> {
    #[inline]
    fn new(
        encoder: &'a mut Encoder,
        stream: &'a mut Instructions<'p>,
        record: Cursor<'t>,
        stamps: Stamps,
        output: &'a mut Output,
    ) -> Self {
        Self {
            program: stream.program,
            planner: &mut stream.planner,
            absence: stream.intake.absence.as_deref(),
            output,
            claims: &mut encoder.claims,
            tape: &mut encoder.tape,
            record,
            stamps,
            finish: None,
            watches_gaps: false,
            sent: &mut encoder.sent,
            source_keys: Vec::new(),
            levels: Vec::new(),
            exploded: None,
            emitted: 0,
            row_start: 0,
        }
    }

    #[inline]
    fn in_line(mut self, finish: &'a mut dyn FnMut(Cursor<'t>) -> Option<Stamps>) -> Result<(), Stop> {
        self.finish = Some(finish);
        self.watches_gaps = self.absence.is_some();
        self.root_rows(None)
    }

    fn root_rows(mut self, gaps: Option<&Gaps>) -> Result<(), Stop> {
        let array = self.planner.options().explode.as_deref().and_then(|path| find_array(self.record, path));
        self.exploded = array.and_then(|array| array.elements().next());
        self.row(ROOT_TABLE, |pass, row| pass.root_fields(gaps, row))?;
        let Some(array) = array else { return Ok(()) };

        // Each further row reads the record again, so the array is cut out of it, unless the rows store it whole.
        let may_be_stored_whole = self.exploded.is_some() && self.emitted > array.elements().count();
        let text = self.record.raw();
        let (before, rest) = text.split_at(array.position() - self.record.position());
        let (own, after) = rest.split_at(array.raw().len());
        let record = [before, if may_be_stored_whole { own } else { "[0]" }, after].concat();
        let mut pass = Pass { record: Cursor::of(&record), finish: None, exploded: None, ..self };
        for element in array.elements().skip(1) {
            pass.exploded = Some(element);
            pass.row(ROOT_TABLE, |pass, row| pass.root_fields(gaps, row))?;
        }
        Ok(())
    }

    fn root_fields(&mut self, gaps: Option<&Gaps>, row: &mut Row) -> Wrote {
        let options = self.planner.options();
        let layout = options.layout.policy();
        if options.generates_key() {
            self.generated_key(row)?;
        }
        let mut wrote = false;
        for lifted in &options.lifted {
            if let Some(mut value) = at_path(self.record, &lifted.path).filter(|value| value.has_leaf()) {
                let id = self.planner.lifted(lifted)?;
                wrote |= self.ask(Planner::place_lifted, id, &mut value, row)?;
            }
        }
        if layout.has_subtables() {
            // The rows of subtables repeat the keys and the stamps, so those are read first.
            wrote |= self.root_members(Members::Keys, row)?;
            wrote |= self.root_members(Members::AllButKeys, row)?;
        } else {
            wrote |= self.root_members(Members::All, row)?;
        }
        if layout.keeps_whole_records {
            self.system_column(ROOT_TABLE, System::Data, row)?;
            let record = { self.record }.value(self.tape).ok_or(Stop::Unread)?;
            row.out.cell(&Cell::Json(record));
            wrote |= record.has_leaf();
        }
        if options.matches_keys && self.output.key_count() == 0 && !self.planner.has_unfit_key() {
            self.planner.absent_key()?;
        }
        if gaps.is_some() || (self.watches_gaps && self.sent.has_sign_of_a_log()) {
            self.present_fields(gaps, row)?;
        }
        Ok(wrote)
    }

    fn root_members(&mut self, wanted: Members, row: &mut Row) -> Wrote {
        let mut cursor = self.record;
        self.sent.reset(self.program);
        let wrote = self.members::<true>(ROOT_OBJECT, wanted, &mut cursor, row)?;
        if cursor.has_passed_lone_surrogate() {
            return Err(Stop::Unread);
        }
        if let Some(finish) = self.finish.take() {
            self.stamps = finish(cursor).ok_or(Stop::Unread)?;
        }
        Ok(wrote)
    }

    /// The key follows from the sequence, so a record that is encoded twice gets the same one.
    fn generated_key(&mut self, row: &mut Row) -> Result<(), Stop> {
        let column = self.system_column(ROOT_TABLE, System::GeneratedKey, row)?;
        let hasher = foldhash::quality::FixedState::with_seed(self.stamps.seed);
        let half = |which: u8| u128::from(hasher.hash_one((self.stamps.sequence, which)));
        let bits = half(0) << 64 | half(1);
        let cell = Cell::Uuid(uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid());
        row.out.cell(&cell);
        if self.planner.options().layout.policy().has_subtables() {
            self.source_keys.push((column, RowWriter::with_cell(&cell)));
        }
        Ok(())
    }

    /// Lists what a partial record has. Without `gaps`, it comes from a log and has no placeholders.
    fn present_fields(&mut self, gaps: Option<&Gaps>, row: &mut Row) -> Result<(), Stop> {
        let Some(absence) = self.absence.filter(|absence| absence.lists(gaps.is_some(), self.planner)) else {
            return Ok(());
        };
        // Two fields may share a column, so whatever got a value counts as sent.
        let is_written = |place: Place| match place {
            Place::Columns(family) => self.claims.is_taken(family, row.mark),
            Place::Subtable(table) => self.output.has_rows(table),
        };
        let goes_by_keys = gaps.is_none() && (self.sent.is_whole() || !absence.has_flattened_fields());
        let replaced = if goes_by_keys { self.program.replaced_by(self.sent) } else { None };
        let list = match replaced {
            Some(replaced) => absence.list_of_replaced(replaced, self.planner, &is_written)?,
            None => {
                let record = { self.record }.value(self.tape).ok_or(Stop::Unread)?;
                if gaps.is_none() && absence.mended(record, &Gaps::of_log()).is_some() {
                    return Err(Stop::Unread);
                }
                absence.list_of(record, gaps.unwrap_or(&Gaps::of_log()), self.planner, &is_written)?
            }
        };
        if let Some(list) = list {
            self.system_column(ROOT_TABLE, System::PresentFields, row)?;
            row.out.cell(&Cell::Text(list.into()));
        }
        Ok(())
    }

    /// Adds a row to a table: the fields that `fill` writes, then the stamps.
    #[inline]
    fn row(&mut self, table: TableId, fill: impl FnOnce(&mut Self, &mut Row) -> Wrote) -> Result<(), Stop> {
        // A row for a subtable is written while its parent's is open, but never one for the same table.
        let mut out = self.output.take_writer(table);
        out.keep_non_finite(self.planner.options().numbers.keeps_non_finite);
        let start = out.mark();
        let parent_start = std::mem::replace(&mut self.row_start, out.size());
        let scope = self.planner.scope_of(table);
        let wrote = self.in_record(scope, &mut out, |pass, row| {
            let wrote = fill(pass, row)?;
            pass.stamp(table, row)?;
            Ok(wrote)
        });
        let wrote = wrote.and_then(|wrote| self.check_size(&out).map(|()| wrote));
        if wrote.is_err() {
            out.rewind(start);
        }
        self.emitted += out.size() - self.row_start;
        self.row_start = parent_start;
        self.output.return_writer(table, out);
        self.output.count_row(table, wrote?);
        Ok(())
    }

    /// Writes a row, or one value of a RECORD, with the fields that `fill` writes.
    #[inline(always)]
    fn in_record(
        &mut self,
        scope: ScopeId,
        out: &mut RowWriter,
        fill: impl FnOnce(&mut Self, &mut Row) -> Wrote,
    ) -> Wrote {
        let (mark, begun) = (self.claims.open(), out.begin_record());
        let wrote = fill(self, &mut Row { mark, out })?;
        out.end(begun);
        self.planner.check_required(scope, |column| self.claims.is_filled(column, mark))?;
        Ok(wrote)
    }

    fn stamp(&mut self, table: TableId, row: &mut Row) -> Result<(), Stop> {
        let stamps = self.stamps;
        if let Some(moment) = stamps.extracted_at {
            self.system_column(table, System::ExtractedAt, row)?;
            row.out.cell(&Cell::Timestamp(moment));
        }
        self.system_column(table, System::ReceivedAt, row)?;
        row.out.cell(&Cell::Timestamp(stamps.read_at));
        self.system_column(table, System::BatchedAt, row)?;
        row.out.cell(&Cell::Timestamp(stamps.read_at));
        if stamps.version != 0 || self.planner.options().rules.policy().stamps_absent_version() {
            self.system_column(table, System::TableVersion, row)?;
            row.out.cell(&Cell::Integer(stamps.version));
        }
        // This one differs in every row. Written last, it leaves the other stamps as one repeat for the compressor to find.
        self.system_column(table, System::Sequence, row)?;
        row.out.cell(&Cell::Integer(stamps.sequence));
        Ok(())
    }

    /// Writes the columns that tie a subtable's row to its parent's.
    fn join_columns(&mut self, table: TableId, row: &mut Row) -> Result<(), Stop> {
        for index in 0..self.source_keys.len() {
            self.system_column(table, System::SourceKey(self.source_keys[index].0), row)?;
            row.out.copy_cell(&self.source_keys[index].1);
        }
        for level in 0..self.levels.len() {
            self.system_column(table, System::Level(level), row)?;
            row.out.cell(&Cell::Integer(self.levels[level] as i64));
        }
        Ok(())
    }

    /// Begins a system column, whose value must follow.
    #[inline(always)]
    fn system_column(&mut self, table: TableId, system: System, row: &mut Row) -> Result<ColumnId, Stop> {
        let target = match self.program.stamp(table, system) {
            Some(target) => target,
            None => self.planner.system_column(table, system)?,
        };
        row.out.column(&target.key);
        self.claim(None, target.column, row.mark)?;
        Ok(target.column)
    }

    #[inline(always)]
    fn claim(&mut self, field: Option<FieldId>, column: ColumnId, row: RowMark) -> Result<(), Stop> {
        self.claims.take(field, column, row).or_else(|first| self.planner.collide(column.family, first, field))
    }

    /// `out` ends with the row that is being written.
    #[inline]
    fn check_size(&self, out: &RowWriter) -> Result<(), Stop> {
        let row = out.size() - self.row_start;
        self.planner.check_size(row, self.emitted + row)
    }
}

/// Values. Each method passes the one at its cursor, and stops at malformed text.
impl<'p> Pass<'_, 'p, '_> {
    fn members<const IS_ROOT: bool>(
        &mut self,
        object: ObjectId,
        wanted: Members,
        cursor: &mut Cursor,
        row: &mut Row,
    ) -> Wrote {
        let mut keys = self.program.members(object).reader();
        let mut extra = Vec::new();
        let mut wrote = false;
        let mut has_more = cursor.enter(OBJECT).ok_or(Stop::Unread)?;
        while has_more {
            let start = cursor.position();
            let key = keys.read(cursor).ok_or(Stop::Unread)?;
            if IS_ROOT {
                self.sent.add(key);
            }
            if !cursor.eat(b"null") {
                if IS_ROOT && self.watches_gaps && presence::may_be_unavailable(cursor) {
                    return Err(Stop::Unread);
                }
                wrote |= match key {
                    Ok(step) if IS_ROOT && !wanted.include(step) => skip(cursor)?,
                    Ok(step) if self.usual_value(step, cursor, row)? => true,
                    Ok(step) if step.nests_unseen(cursor.peek()) => self.value(step, cursor, row)?,
                    Ok(Step { action: Action::Skip, .. }) if cursor.has_leaf() => skip(cursor)?,
                    _ => self.member(object, key.ok(), start, wanted, &mut extra, cursor, row)?,
                };
            }
            has_more = cursor.has_more(OBJECT).ok_or(Stop::Unread)?;
        }
        if !extra.is_empty() {
            let id = self.planner.extra_fields(object)?;
            json::close_with(b'}', &mut extra);
            wrote |= self.instead(id, &format!("{{{}", String::from_utf8_lossy(&extra)), row)?;
        }
        Ok(wrote)
    }

    /// Any member that is not null. Its key is at `start`. One that gets no column is added to `extra`, as text.
    #[inline(never)]
    #[expect(clippy::too_many_arguments)]
    fn member(
        &mut self,
        object: ObjectId,
        known: Option<&Step>,
        start: usize,
        wanted: Members,
        extra: &mut Vec<u8>,
        cursor: &mut Cursor,
        row: &mut Row,
    ) -> Wrote {
        let raw_key = || cursor.at(start).key().ok_or(Stop::Unread);
        if !cursor.has_leaf() {
            return match self.planner.empty_member(object, raw_key()?)?.filter(|_| wanted != Members::Keys) {
                Some(id) => self.ask(Planner::place_empty, id, cursor, row),
                None => skip(cursor),
            };
        }
        let step = match known {
            Some(step) => step,
            None => {
                let id = self.planner.member(object, raw_key()?)?;
                &self.planner.step(id)
            }
        };
        if !wanted.include(step) {
            return skip(cursor);
        }
        let (value, mark, key_count) = (*cursor, row.out.mark(), self.output.key_count());
        if !matches!(step.action, Action::Extra) {
            match self.value(step, cursor, row) {
                Err(Stop::Refused(refusal))
                    if refusal.severity == Severity::NoRoom && self.output.key_count() == key_count => {}
                outcome => return outcome,
            }
        }
        row.out.rewind(mark);
        *cursor = value;
        skip(cursor)?;
        extra.extend_from_slice(cursor.text(start..cursor.position()));
        extra.push(b',');
        Ok(false)
    }

    /// An element of an array. `known` is the program's step for it.
    #[inline]
    fn element(&mut self, id: FieldId, known: Option<&Step>, cursor: &mut Cursor, row: &mut Row) -> Wrote {
        match known {
            Some(step) if step.nests_unseen(cursor.peek()) => self.value(step, cursor, row),
            _ if !cursor.has_leaf() => skip(cursor),
            Some(step) => self.value(step, cursor, row),
            None => self.value(&self.planner.step(id), cursor, row),
        }
    }

    /// Any value that has a leaf, or that its step nests unseen.
    fn value(&mut self, step: &Step, cursor: &mut Cursor, row: &mut Row) -> Wrote {
        match &step.action {
            Action::Nest(nesting) if cursor.peek() == nesting.bracket() => {
                self.nested(step.field, nesting, cursor, row)
            }
            Action::Skip => skip(cursor),
            _ if self.usual_value(step, cursor, row)? => Ok(true),
            _ => self.ask(Planner::place, step.field, cursor, row),
        }
    }

    /// Writes a scalar that its step has a cell for. Stays put at any other value.
    #[inline(always)]
    fn usual_value(&mut self, step: &Step, cursor: &mut Cursor, row: &mut Row) -> Wrote {
        let (usual, key_position): (&UsualCell, _) = match &step.action {
            Action::Cell(usual) => (usual, None),
            Action::Key(usual, position) if !self.planner.has_unfit_key() => (usual, Some(*position)),
            _ => return Ok(false),
        };
        let start = cursor.position();
        let is_written = cursor.scalar(
            #[inline(always)]
            |value| {
                if usual.takes_as_text(value) && value.is_plain() {
                    self.begin_usual_cell(usual, key_position, || Cell::TextLiteral(value.raw()), row);
                    row.out.plain_text(value);
                    return true;
                }
                usual.write(
                    value,
                    #[inline(always)]
                    |cell| {
                        self.begin_usual_cell(usual, key_position, || cell.clone(), row);
                        row.out.cell(&cell);
                    },
                )
            },
        );
        if is_written == Some(true) {
            return self.claim(Some(step.field), usual.target().column, row.mark).map(|()| true);
        }
        *cursor = cursor.at(start);
        Ok(false)
    }

    /// Notes the cell if it is a key, and begins its column. Its value must follow.
    #[inline(always)]
    fn begin_usual_cell<'c>(
        &mut self,
        usual: &UsualCell,
        key_position: Option<usize>,
        cell: impl FnOnce() -> Cell<'c>,
        row: &mut Row,
    ) {
        if let Some(position) = key_position {
            self.output.push_key(position, &cell());
        }
        row.out.column(&usual.target().key);
    }

    /// Shows the planner the whole value, and does what it says.
    #[inline(never)]
    fn ask(&mut self, question: Question<'p>, id: FieldId, cursor: &mut Cursor, row: &mut Row) -> Wrote {
        let mut start = *cursor;
        let seen_at = self.finish.is_none().then(|| self.stamps.extracted_at.unwrap_or(self.stamps.read_at));
        let around = Surroundings { record: self.record, seen_at, may_explode: self.exploded.is_some() };
        let value = cursor.value(self.tape).ok_or(Stop::Unread)?;
        let placement = question(self.planner, id, value, &around)?;
        match placement {
            Placement::Nowhere => Ok(false),
            Placement::Cells(cells) => {
                write_cells(&cells, self.output, &mut self.source_keys, row.out);
                let column = cells.own.0.column;
                drop(cells);
                self.claim(Some(id), column, row.mark).map(|()| true)
            }
            Placement::Nested(nesting) => self.nested(id, &nesting, &mut start, row),
            Placement::Instead(text) => self.instead(id, &text, row),
            Placement::Exploded(element) => {
                // It is taken, so that a second field with this path cannot pass for the one that was exploded.
                let mut value = self.exploded.take().ok_or(Stop::Unread)?;
                self.element(element, self.program.element(element), &mut value, row)
            }
        }
    }

    fn instead(&mut self, id: FieldId, text: &str, row: &mut Row) -> Wrote {
        self.ask(Planner::place_instead, id, &mut Cursor::of(text), row)
    }

    fn nested(&mut self, id: FieldId, nesting: &Nesting, cursor: &mut Cursor, row: &mut Row) -> Wrote {
        match *nesting {
            Nesting::Flattened(object) => self.members::<false>(object, Members::All, cursor, row),
            Nesting::Subtable { table, family, element } => self.subtable((id, family), table, element, cursor, row),
            Nesting::Record { target, scope, object } => self.in_column(id, target, row, |pass, out| {
                let (mark, begun) = (pass.claims.open(), out.begin_record());
                let wrote = pass.members::<false>(object, Members::All, cursor, &mut Row { mark, out })?;
                out.end(begun);
                // A RECORD without values is NULL, and so needs none of its REQUIRED fields.
                pass.planner.check_required(scope, |column| !wrote || pass.claims.is_filled(column, mark))?;
                Ok(wrote)
            }),
            Nesting::Wrapped { target, scope, element } => {
                let known = self.program.element(element);
                self.records(id, target, scope, cursor, row, |pass, cursor, row| {
                    pass.element(element, known, cursor, row)
                })
            }
            Nesting::Records { target, scope, object } => {
                self.records(id, target, scope, cursor, row, |pass, cursor, row| {
                    pass.members::<false>(object, Members::All, cursor, row)
                })
            }
        }
    }

    /// A RECORD column in which `fill` writes no value is NULL.
    #[inline(always)]
    fn in_column(
        &mut self,
        id: FieldId,
        target: Target,
        row: &mut Row,
        fill: impl FnOnce(&mut Self, &mut RowWriter) -> Wrote,
    ) -> Wrote {
        let start = row.out.mark();
        row.out.column(&target.key);
        if !fill(self, row.out)? {
            row.out.rewind(start);
            return Ok(false);
        }
        if target.is_split {
            self.planner.note(Note::Split(target.column));
        }
        self.claim(Some(id), target.column, row.mark).map(|()| true)
    }

    /// Writes an array as a REPEATED RECORD, where `fill` writes the fields for each element.
    #[inline(always)]
    fn records(
        &mut self,
        id: FieldId,
        target: Target,
        scope: ScopeId,
        cursor: &mut Cursor,
        row: &mut Row,
        mut fill: impl FnMut(&mut Self, &mut Cursor, &mut Row) -> Wrote,
    ) -> Wrote {
        self.in_column(id, target, row, |pass, out| {
            let begun = out.begin_array();
            let mut wrote = false;
            let mut has_more = cursor.enter(ARRAY).ok_or(Stop::Unread)?;
            while has_more {
                wrote |= pass.in_record(scope, out, |pass, row| fill(pass, cursor, row))?;
                pass.check_size(out)?;
                has_more = cursor.has_more(ARRAY).ok_or(Stop::Unread)?;
            }
            out.end(begun);
            Ok(wrote)
        })
    }

    #[inline(never)]
    fn subtable(
        &mut self,
        (id, family): (FieldId, FamilyId),
        table: TableId,
        element: FieldId,
        cursor: &mut Cursor,
        parent: &mut Row,
    ) -> Wrote {
        // Arrays at different depths can spell one table name: `a__b` and the `b` in each element of `a`.
        if let Some((first, _)) = self.output.source(table).filter(|(_, first)| *first != family) {
            self.planner.collide(family, Some(first), Some(id))?;
            return skip(cursor);
        }
        let known = self.program.element(element);
        let mut has_more = cursor.enter(ARRAY).ok_or(Stop::Unread)?;
        let mut position = 0;
        while has_more {
            self.levels.push(position);
            let written = self.row(table, |pass, row| {
                pass.join_columns(table, row)?;
                pass.element(element, known, cursor, row)
            });
            self.levels.pop();
            written?;
            self.output.set_source(table, (id, family));
            position += 1;
            has_more = cursor.has_more(ARRAY).ok_or(Stop::Unread)?;
        }
        // No column is written here, but two arrays with one name must not share the subtable.
        self.claim(Some(id), Claims::no_column(family), parent.mark).map(|()| true)
    }
}

fn skip(cursor: &mut Cursor) -> Wrote {
    cursor.count_values().map(|_| false).ok_or(Stop::Unread)
}

fn write_cells(cells: &Cells, output: &mut Output, source_keys: &mut Vec<(ColumnId, RowWriter)>, out: &mut RowWriter) {
    for (target, contents) in std::iter::once(&cells.own).chain(&cells.beside) {
        out.column(&target.key);
        match contents {
            Contents::Cell(cell) => out.cell(cell),
            Contents::Elements(elements, holder, coercion) => out.array(elements.cells(*holder, *coercion)),
            Contents::JsonElements(array) => out.array(array.children().map(Cell::Json)),
        }
    }
    let (target, Contents::Cell(cell)) = &cells.own else { return };
    if let Some(position) = cells.key_position {
        output.push_key(position, cell);
    }
    if cells.is_repeated_in_subtables {
        source_keys.push((target.column, RowWriter::with_cell(cell)));
    }
}

/// The array at a dotted path, if it has anything in it. A key may hold dots itself.
fn find_array<'a>(object: Cursor<'a>, path: &str) -> Option<Cursor<'a>> {
    object.members().find_map(|(key, value)| match (path.strip_prefix(&*key.as_str()?)?, value.peek()) {
        ("", b'[') => value.has_leaf().then_some(value),
        (rest, b'{') => find_array(value, rest.strip_prefix('.')?),
        _ => None,
    })
}

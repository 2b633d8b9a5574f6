//! A slot's rows as they stand against the table's: counted, judged, and swapped in.

use anyhow::{Context, Result, anyhow};
use tracing::{info, warn};

use super::rule::{self, Objection};
use super::slots::{Manifest, Slot, SlotInfo, Slots};
use super::sql::{self, Comparison, Counts, Gap};
use crate::bigquery;
use crate::rules::names::{PRESENT_FIELDS, REJECTED_TABLE};
use crate::rules::table::{Field, Table, TableRef, labels};
use crate::text::{counted, grouped};
use crate::warehouse::area::Area;
use crate::warehouse::definitions;
use crate::warehouse::destination::{Evidence, RejectedKeys};
use crate::warehouse::evolve::{Needs, vanished};
use crate::warehouse::known_tables::KnownTables;
use crate::warehouse::precedence::{self, NewerRun};
use crate::warehouse::sql::change::{Change, Clear, Kept, OldRows, Shortcuts, Transfer};
use crate::warehouse::sql::in_one_step;
use crate::warehouse::sql::merge_rules::MergeRules;
use crate::warehouse::upsert::keys::key_after_replacement;

/// The statement that deletes the old rows lists these for each table, and must fit in a query.
const MAX_SPARED_ROWS: usize = 2_000;

pub struct Candidate {
    slot: Slot,
    counts: Counts,
    /// The slot's root table.
    table: TableRef,
    /// The slots of the interrupted runs that `slot` completes, and then itself.
    slots: Vec<Slot>,
    kept: Kept,
    /// Whether the new rows leave one for each key.
    merges: bool,
    rejected: u64,
    /// The query for where the removed rows lie, if the table would shrink. It reads more than the count does, so it
    /// runs only if the verdict depends on it.
    gap_query: Option<String>,
}

impl Candidate {
    /// Compares a slot with its table, and changes neither. The manifest's ending counts the rejected records that the
    /// slots do not know of yet.
    pub async fn count(tables: &mut KnownTables, waiting: &Slots, slot: Slot, manifest: &Manifest) -> Result<Self> {
        let name = tables.spec().table.clone();
        let versions = slot.version().map(|version| manifest.resumes_from.unwrap_or(version)..=version);
        let mut slots = versions.as_ref().map(|all| waiting.among(*all.start()..*all.end())).unwrap_or_default();
        slots.push(slot);
        let (rejected, rejected_keys) = rejections(tables, waiting, &slots, manifest);
        let live = tables.reread(&name).await?;
        let mut new = Vec::new();
        for slot in &slots {
            new.extend(waiting.root_of(tables, *slot).await?);
        }
        let rules = MergeRules::of(tables.spec());
        let upserts = tables.spec().upserts();
        let merges = upserts || (manifest.resumes_from.is_some() && can_merge(tables));
        let mut kept = Kept { versions, adopts: manifest.adopts.clone(), spared: Vec::new() };
        let all_go = Clear::AllBut(kept.clone());
        let comparison = Comparison { live: live.as_ref(), slots: &new, clear: &all_go, rules: &rules, merges };
        if let Some(query) = comparison.lacking_rows(rejected_keys.listed(), MAX_SPARED_ROWS + 1) {
            let sequences = tables.query(&query).await?.into_iter().flatten();
            let sequences: Option<_> = sequences.map(|cell| cell?.parse().ok()).collect();
            kept.spared = sequences.with_context(|| uncounted(&name))?;
        }
        let clear = Clear::AllBut(kept.clone());
        let comparison = Comparison { clear: &clear, ..comparison };
        let mut counts = Counts::default();
        if let Some(query) = comparison.counts() {
            let answer = tables.query(&query).await?.pop().unwrap_or_default();
            counts = comparison.read_counts(&answer, upserts).with_context(|| uncounted(&name))?;
        }
        // An UPDATE is billed for the whole table, so it runs only if it has rows to change.
        kept.adopts.take_if(|_| counts.adopted == 0);
        let gap_query = comparison.gap(counts.has_unique_key).filter(|_| counts.after < counts.before);
        Ok(Self { slot, counts, table: waiting.table_of(slot, &name), slots, kept, merges, rejected, gap_query })
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// Fails if every new record was rejected. The source is then not empty, so not even force may publish the slot.
    pub fn check_not_all_rejected(&self, table: &TableRef) -> Result<()> {
        if self.rejected == 0 || self.counts.loaded > 0 {
            return Ok(());
        }
        let remedy = if self.slot.version().is_some() { ". Fix that, and clear the stream's state" } else { "" };
        Err(anyhow!(
            "Table {table} was not replaced, because every new record was rejected. {REJECTED_TABLE} says why{remedy}"
        ))
    }

    /// Whether the table already is what publishing would make it.
    pub fn changes_nothing(&self) -> bool {
        self.counts.old == 0 && self.counts.waiting == 0 && self.counts.adopted == 0
    }

    pub async fn objection(&self, tables: &KnownTables, evidence: &Evidence) -> Result<Option<Objection>> {
        let by_rule = |looks_cut_short| {
            rule::objection(evidence, looks_cut_short, self.rejected, &self.counts, tables.spec().max_shrink_percent)
        };
        Ok(match (self.objection_to_any_ending(tables), &self.gap_query) {
            (Some(objection), _) => Some(objection),
            (None, Some(_)) if self.counts.loaded == 0 => by_rule(true),
            (None, Some(query)) if by_rule(true) != by_rule(false) => {
                by_rule(self.looks_cut_short(tables, query).await?)
            }
            (None, _) => by_rule(false),
        })
    }

    /// Whether the new rows lack the end of the table. A query that fails may do so every night, so it counts as yes,
    /// which leaves the rows for `publish --force`.
    async fn looks_cut_short(&self, tables: &KnownTables, gap_query: &str) -> Result<bool> {
        let table = &tables.spec().table;
        let answer = match tables.dataset().client().query(gap_query, tables.dataset().location()).await {
            Err(failure) if !failure.is_stopped() => {
                warn!("Table {table}: the new rows count as cut short, since the query that tells failed. {failure}");
                return Ok(true);
            }
            answer => answer?.pop().unwrap_or_default(),
        };
        Ok(rule::ends_early(&self.counts, Gap::read(&answer).with_context(|| uncounted(table))?))
    }

    fn objection_to_any_ending(&self, tables: &KnownTables) -> Option<Objection> {
        let owner = tables.root().and_then(|root| root.label(labels::STREAM));
        if self.counts.old > 0 && owner.zip(tables.spec().owner.as_deref()).is_some_and(|(owner, own)| owner != own) {
            return Some(Objection {
                cause: "It holds rows of another stream, whose name gives the same table's name".to_owned(),
                remedy: "Set `table` for this stream: to a name of its own, or to this one if those rows may go",
            });
        }
        if let Some((version, higher)) = self.slot.version().zip(self.counts.highest_old_version)
            && higher > version
        {
            return Some(Objection {
                cause: format!("It holds rows of version {higher}, which the lower version {version} must not remove"),
                remedy: "If the tap ran from an old state, discard its rows. If it numbers versions anew, force them",
            });
        }
        (self.kept.spared.len() > MAX_SPARED_ROWS).then(|| Objection {
            cause: format!("Over {} of the rows that would go may be those of rejected records", MAX_SPARED_ROWS),
            remedy: "Fix the cause that _sdc_rejected gives, clear the stream's state and run again",
        })
    }

    /// The failure of a run or a command that holds this replacement.
    pub fn held(&self, table: &TableRef, objection: &Objection) -> anyhow::Error {
        let Objection { cause, remedy } = objection;
        anyhow!(
            "Table {table} was not replaced. {cause}. {remedy}. The new rows wait in {}: \
             `publish --force --table {table}` publishes them, and `publish --discard --table {table}` drops them",
            self.table
        )
    }

    /// Makes the table hold the slot's rows alone.
    pub async fn publish(self, tables: &mut KnownTables, waiting: &mut Slots) -> Result<()> {
        // First, so that a kill cannot leave an older replacement to be published over this one.
        for outdated in waiting.outdated_by(self.slot).into_iter().filter(|slot| !self.slots.contains(slot)) {
            waiting.abandon(tables, outdated, &format!("because {} replaces it", self.slot)).await?;
        }
        let mut changes = Vec::new();
        for slot in self.slots.iter().filter(|_| !self.changes_nothing()) {
            let clear = if changes.is_empty() { Clear::AllBut(self.kept.clone()) } else { Clear::Nothing };
            changes.extend(change(tables, waiting.area_of(*slot), *slot, clear, self.merges).await?);
        }
        if let Some(change) = changes.last() {
            tables.claim_removal().await?;
            let name = &tables.spec().table.name;
            let new_key = key_after_replacement(tables).await?;
            for change in &changes {
                tables.dataset().prepare(change).await?;
            }
            let records_key = new_key.iter().flat_map(|keys| tables.primary_keys().statements_to_record(name, keys));
            let started_at = match self.execute(tables, waiting, &changes, records_key.collect()).await {
                Err(failure) if failure.lacks_billing() && self.only_adopts() => {
                    return self.put_off_adoption(tables, waiting).await;
                }
                Err(failure) if failure.is_transient() => {
                    tables.reread(&tables.spec().table.clone()).await?;
                    tables.check_not_overtaken()?;
                    return Err(failure.into());
                }
                outcome => outcome?,
            };
            if let Some(keys) = &new_key {
                tables.primary_keys().note(name, keys).await?;
            }
            tables.effects_mut().removed_rows += self.counts.removed;
            self.report(change, started_at);
        }
        for slot in self.slots {
            match slot.version().is_some() && self.counts.waiting > 0 {
                true => waiting.clear_away_if_empty(tables, slot).await?,
                false => waiting.clear_away(tables, slot).await,
            }
        }
        Ok(())
    }

    /// Runs the transaction with TRUNCATE, or with DELETE if BigQuery refuses that. Returns the time at which the first
    /// attempt started.
    async fn execute(
        &self,
        tables: &KnownTables,
        waiting: &Slots,
        changes: &[Change],
        further: Vec<String>,
    ) -> bigquery::Result<Option<jiff::Timestamp>> {
        let script = |mut shortcuts: Shortcuts| {
            let mut statements = Vec::new();
            for change in changes {
                statements.extend(change.statements_with(shortcuts));
                shortcuts.old_rows = OldRows::None;
            }
            in_one_step(&[statements, further.clone()].concat())
        };
        let execute = |sql| precedence::execute_beside(tables.dataset(), &tables.spec().table, sql, NewerRun::None);
        let [cheap, plain] = [self.shortcuts(&tables.spec().table, waiting), Shortcuts::default()].map(script);
        // A probe must show a refusal, and not work around it.
        let can_fall_back = cheap.contains("TRUNCATE TABLE") && tables.dataset().client().scratch().is_none();
        match execute(&cheap).await {
            Err(failure) if can_fall_back && failure.may_be_of_wording() => {
                let started_at = execute(&plain).await?;
                let (table, cause) = (&tables.spec().table, failure.message());
                warn!("Table {table} was replaced with DELETE, which costs more, since TRUNCATE was refused: {cause}");
                Ok(failure.started_at().or(started_at))
            }
            outcome => outcome,
        }
    }

    fn shortcuts(&self, table: &TableRef, waiting: &Slots) -> Shortcuts {
        let known = |slot: &Slot| waiting.known_rows(*slot, table);
        let is_version = self.slot.version().is_some();
        // With signs of a run that is loading the same version, nothing rests on how TRUNCATE treats its loads.
        let is_alone = !is_version || self.counts.waiting <= self.slots.iter().map(known).sum();
        let no_row_stays = self.counts.loaded == self.counts.waiting && self.kept.spared.is_empty();
        let old_rows = match self.counts.old {
            _ if no_row_stays && is_alone => OldRows::All,
            // Only its DELETE makes an overwrite safe to repeat.
            0 if is_version => OldRows::None,
            _ => OldRows::Some,
        };
        Shortcuts { old_rows, truncates_source: is_alone }
    }

    fn only_adopts(&self) -> bool {
        self.counts.old == 0 && self.counts.waiting == 0
    }

    /// A sandbox runs no UPDATE, so its rows cannot take their version. The manifest then notes which rows belong to
    /// the version, for its next activation. This slot may expire, as all of a sandbox's tables must.
    async fn put_off_adoption(&self, tables: &mut KnownTables, waiting: &Slots) -> Result<()> {
        let manifest =
            Manifest { adopts: self.kept.adopts.clone(), ending: None, ..waiting.manifest(tables, self.slot) };
        let description = manifest.description(self.slot);
        waiting.admit(tables, self.slot).await?;
        let name = self.table.clone();
        let blank = tables.root().map(|root| definitions::modelled_on(root, name.clone()));
        let needs = Needs { description: Some(&description), ..Needs::default() };
        tables.evolve(&name, &needs, || blank.clone().ok_or_else(|| vanished(&name))).await?;
        let (table, rows) = (&tables.spec().table, counted(self.counts.adopted, "row"));
        warn!("Table {table} has {rows} of {} without their version, because a sandbox runs no UPDATE", self.slot);
        Ok(())
    }

    fn report(&self, change: &Change, started_at: Option<jiff::Timestamp>) {
        let table = &change.root.to.reference;
        let Counts { before, after, removed, old, has_unique_key, .. } = self.counts;
        let done = match self.slot {
            Slot::Version(version) => format!("Published version {version} of {table}"),
            Slot::Run(_) | Slot::Addition(_) => format!("Replaced {table}"),
        };
        let mut done = format!("{done}: {} before, {} after", counted(before, "row"), grouped(after));
        // Without a key, a row that went cannot be told from one that changed, so only a fall in their number shows.
        if removed > 0 || old == 0 || has_unique_key {
            done += &format!(", {} removed", grouped(removed));
        }
        match started_at {
            _ if 2 * removed <= before => info!("{done}"),
            Some(time) => {
                let tables: Vec<&Table> = change.transfers().map(|transfer| &transfer.to).collect();
                warn!(
                    "{done}, which is over half. Within the dataset's time travel window, 7 days by default, this copies \
                     the old rows back out: {}",
                    sql::copy_back(&tables, time)
                );
            }
            None => warn!("{done}, which is over half. FOR SYSTEM_TIME AS OF a time before this reads the old rows"),
        }
        if !self.kept.spared.is_empty() {
            let rows = counted(self.kept.spared.len() as u64, "old row");
            warn!("Table {table} keeps {rows} whose new record may be in {REJECTED_TABLE}");
        }
    }
}

/// Whether rows can be matched by their key. An exploded record is several rows with one key, and `auto` labels a
/// table whose key it has found to be too short.
pub fn can_merge(tables: &KnownTables) -> bool {
    let is_labelled = tables.root().is_some_and(|root| root.label(labels::APPENDED).is_some());
    !tables.spec().keys.is_empty() && !tables.spec().layout.policy().may_be_exploded && !is_labelled
}

/// How many records of the slots were rejected, and their keys.
fn rejections(tables: &KnownTables, waiting: &Slots, slots: &[Slot], manifest: &Manifest) -> (u64, RejectedKeys) {
    let mut keys = manifest.rejected_keys.clone().unwrap_or_default();
    for earlier in slots.iter().filter_map(|slot| waiting.manifest(tables, *slot).rejected_keys) {
        keys.extend(&earlier);
    }
    let labelled = slots.iter().filter_map(|slot| waiting.get(*slot)).map(SlotInfo::rejections).sum();
    (manifest.ending.as_ref().map_or(0, |ending| ending.rejected).max(labelled), keys)
}

fn uncounted(table: &TableRef) -> String {
    format!("Table {table} was not replaced, because BigQuery did not count its rows")
}

/// Pairs each live table with its rows in a slot, and gives both the same columns. None if there is no table.
pub async fn change(
    tables: &mut KnownTables,
    area: &Area,
    slot: Slot,
    clear: Clear,
    merges: bool,
) -> Result<Option<Change>> {
    // Emptying the slot makes a version's change safe to repeat. An overwrite is so by itself.
    let empties_source = slot.version().is_some();
    tables.check_transaction_size(usize::from(empties_source))?;
    let mut transfers = Vec::new();
    for name in tables.live_names() {
        transfers.push(transfer(tables, &slot.table_in(area, &name), &name).await?);
    }
    let Some(root) = transfers.remove(0) else { return Ok(None) };
    let subtables = transfers.into_iter().flatten().collect();
    let rules = merges.then(|| MergeRules::of(tables.spec()));
    Ok(Some(Change { root, subtables, clear, empties_source, rules }))
}

async fn transfer(tables: &mut KnownTables, source: &TableRef, live: &TableRef) -> Result<Option<Transfer>> {
    let Some(from) = tables.reread(source).await? else {
        return Ok(tables.reread(live).await?.map(|to| Transfer { from: None, to }));
    };
    // Someone may have dropped a column, or the table, since the source was made.
    let fields: Vec<Field> = from.fields().iter().filter(|field| field.name != PRESENT_FIELDS).cloned().collect();
    let to = tables.evolve_live(live, &fields).await?;
    let fields = definitions::copy_of(to.fields());
    let from = tables.evolve_from(source, Some(from), &Needs::columns(&fields), || Err(vanished(source))).await?;
    Ok(Some(Transfer { from: Some(from), to }))
}

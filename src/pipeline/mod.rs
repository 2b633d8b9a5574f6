//! The data path, from the lines of the input to the STATEs that are printed. [`load`] has it on one page.
//!
//! ```text
//! input -> reader -> workers: encode -> sequencer -> tables: open batches -> lanes of the destination
//!                      ^-- snapshots of plans --'        '-> pool: pack blocks        |
//! output <------------------ checkpoint <------------ commits <------ receipts -------'
//! ```
//!
//! The sequencer takes lines in input order and is the only one to change a plan, so the result does not depend on the
//! threads. The workers, the packing of blocks and the decoding of BATCH files share one pool.

mod checkpoint;
mod chunk;
mod commits;
mod ending;
mod excluded;
mod masking;
mod options;
mod pace;
mod reader;
mod report;
mod scanner;
mod sequencer;
mod stream;
mod streams;
mod tables;
mod versions;
mod worker;

pub use commits::Events;
pub use options::{Input, Options, Route, Router};
pub use report::{Progress, Report, TableReport};

use std::io::Write;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};

use crate::warehouse::destination::Destination;
use checkpoint::Checkpoint;
use commits::Commits;
use sequencer::Sequencer;
use tables::Tables;
use worker::Workers;

/// This is deep enough for 128 levels of JSON in every recursive walk, unoptimised too.
pub const STACK_BYTES: usize = 32 << 20;

/// Loads the input and writes each STATE to `output` once it is safe. The calling thread is the sequencer: it needs
/// [`STACK_BYTES`], and must not be one that drives async work.
pub fn run(
    options: Options,
    input: Input,
    destination: &mut dyn Destination,
    output: &mut dyn Write,
    events: Events,
    progress: &Arc<Progress>,
) -> Report {
    let session = options.protocol.session();
    let checkpoint = Checkpoint::new(session.newest_state_suffices());
    let commits = Commits::new(&options, checkpoint, destination.rate_window(), events, output, progress.clone());
    let tables = Tables::new(&options, destination, commits);
    let workers = Arc::new(Workers::new(&options));
    let mut sequencer = Sequencer::new(&options, session, tables, workers.clone(), progress);
    let outcome = load(&options, input, workers, &mut sequencer);
    // This sends the last batches, replaces the tables that were refreshed, and waits for every receipt.
    sequencer.end(outcome)
}

/// Takes the input to its end, or to the first thing that goes wrong.
fn load(options: &Options, mut input: Input, workers: Arc<Workers>, sequencer: &mut Sequencer) -> Result<()> {
    let catalog = std::mem::take(&mut input.catalog);
    sequencer.learn_catalog(&catalog);
    start_pool(options.threads)?;
    // The reader cuts the input into chunks of whole lines, and has the workers encode each against a snapshot of the
    // plans. It stays only a few chunks ahead.
    let chunks = reader::spawn(input, options, workers)?;
    sequencer.declare_catalog(catalog)?;

    // While this waits, batches go to their lanes when their time has come, and receipts let STATEs be printed.
    while let Some(mut parsed) = sequencer.next_chunk(&chunks)? {
        let lines = std::mem::take(&mut parsed.lines);
        let mut rest = &lines[..];
        while let [(line, encoded), later @ ..] = rest {
            rest = match encoded {
                // Its rows, and those of the records that continue it, go into their table's open batch in one piece.
                // The batch is cut at a limit, and sent at the table's turn.
                Some(encoded) if sequencer.is_current(encoded) => {
                    sequencer.accept(&mut parsed, (line, encoded), later)?
                }
                // This is another kind of message, or a record for which the plan has changed or must grow.
                _ => sequencer.line(&parsed, line).map(|()| later)?,
            };
        }
        // The workers get the plans that have grown.
        sequencer.end_chunk(&parsed.chunk);
    }
    Ok(())
}

/// Starts the one pool of the process, unless an earlier run has.
fn start_pool(threads: usize) -> Result<()> {
    static STARTED: OnceLock<Result<(), rayon::ThreadPoolBuildError>> = OnceLock::new();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    // A task that panics drops its channel, which whoever waits for it reports as a failure.
    let pool = pool.thread_name(|_| "worker".to_owned()).panic_handler(drop);
    let started = STARTED.get_or_init(|| pool.build_global()).as_ref();
    started.copied().map_err(|cause| anyhow!("Cannot start {threads} threads: {cause}. Lower `threads`"))
}

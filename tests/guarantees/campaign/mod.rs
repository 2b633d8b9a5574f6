//! Seeded campaigns: random histories are loaded through faults and crashes, and compared with a model.
//!
//! `CAMPAIGN_FIRST_SEED` and `CAMPAIGN_SEEDS` choose the seeds, and `--nocapture` shows what they met. A seed fixes
//! the history, the settings and the dice. Requests run side by side, so a failure may take a few tries to repeat.

mod contents;
mod history;
mod mischief;
mod model;
mod refreshes;
mod replay;
mod stage;
mod trial;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use self::history::Method;
use crate::support::Fake;

const LAYOUTS: &[&str] = &["nested", "subtables", "native", "flat", "hybrid", "json"];
const SEEDS_TO_MEET_A_FAULT: u64 = 24;

pub struct Campaign {
    pub server: fn() -> Fake,
    pub methods: &'static [Method],
    pub with_versions: bool,
    pub has_default_settings: bool,
    /// Roughly. A blow falls within so many.
    pub requests_per_run: usize,
    pub syncs: usize,
    pub seeds: u64,
    /// A seed mostly waits between retries, so several run at once.
    pub seeds_at_once: usize,
}

/// The default seeds meet each pair of a method and a layout.
pub const EVERY_METHOD: Campaign = Campaign {
    server: Fake::start,
    methods: &[Method::HardDelete, Method::Append, Method::Upsert, Method::Overwrite],
    with_versions: true,
    has_default_settings: false,
    requests_per_run: 40,
    syncs: 3,
    seeds: 24,
    seeds_at_once: 16,
};

#[derive(Default)]
struct Tally(Mutex<BTreeMap<String, usize>>);

impl Tally {
    fn add(&self, what: String) {
        *self.0.lock().unwrap().entry(what).or_default() += 1;
    }
}

impl Campaign {
    pub fn run(&self) {
        run_seeds(self.seeds, self.seeds_at_once, |seed, tally| trial::run(self, seed, tally));
    }
}

fn run_seeds(count: u64, at_once: usize, trial: impl Fn(u64, &Tally) -> anyhow::Result<()> + Sync) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let first = number("CAMPAIGN_FIRST_SEED").unwrap_or(0);
    let count = number("CAMPAIGN_SEEDS").unwrap_or(count);
    let seeds = Mutex::new(first..first + count);
    let (tally, failed) = (Tally::default(), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            let outcome = catch_unwind(AssertUnwindSafe(|| trial(seed, &tally)));
            if let Err(failure) = outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("see the panic above"))) {
                eprintln!("Seed {seed} failed: {failure}\n");
                failed.lock().unwrap().push(seed);
            }
        }
    };
    std::thread::scope(|scope| (0..at_once).for_each(|_| drop(scope.spawn(work))));
    tally.0.lock().unwrap().iter().for_each(|(what, count)| println!("{count:>7} {what}"));
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "seeds {failed:?} failed. Repeat one with CAMPAIGN_FIRST_SEED=N CAMPAIGN_SEEDS=1");
    let met_refusal = tally.0.lock().unwrap().contains_key(&format!("faults: {}", mischief::REFUSED_AVRO));
    assert!(met_refusal || count < SEEDS_TO_MEET_A_FAULT, "no Avro job was refused");
}

#[test]
fn appends_keep_the_guarantees_through_faults() {
    let campaign = Campaign {
        server: Fake::start,
        methods: &[Method::Append],
        with_versions: false,
        has_default_settings: false,
        requests_per_run: 20,
        syncs: 2,
        seeds: 48,
        seeds_at_once: 12,
    };
    campaign.run();
}

#[test]
fn every_load_method_keeps_the_guarantees_through_faults() {
    EVERY_METHOD.run();
}

#[test]
fn default_settings_keep_one_row_for_each_key_through_faults() {
    Campaign { methods: &[Method::Upsert], has_default_settings: true, seeds: 12, ..EVERY_METHOD }.run();
}

#[test]
fn replacements_follow_the_rule_and_publish_through_faults() {
    run_seeds(24, 12, refreshes::run);
}

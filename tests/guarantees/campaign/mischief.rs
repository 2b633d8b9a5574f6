//! Chooses what goes wrong with each request of one run.

use fastrand::Rng;

use crate::support::*;

/// Few enough that the growing pauses between retries stay short.
pub const MOST_FAULTS: usize = 6;
pub const REFUSED_AVRO: &str = "refused Avro";

/// What cuts a run short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blow {
    KillBefore,
    KillAfter,
    Terminate,
    Interrupt,
    /// BigQuery fails for good.
    Refusal,
    /// The input stops after some line.
    TapCrash,
}

impl Blow {
    pub const ALL: [Self; 6] =
        [Self::KillBefore, Self::KillAfter, Self::Terminate, Self::Interrupt, Self::Refusal, Self::TapCrash];
}

pub struct Mischief {
    rng: Rng,
    dataset: Dataset,
    process: Process,
    faults_left: usize,
    /// Timing decides which request any other fault falls on. This one follows from the seed.
    refuses_first_avro: bool,
    /// With the number of requests until it falls.
    planned: Option<(Blow, usize)>,
    /// Slow jobs, each with the number of requests until it ends.
    gates: Vec<(Gate, usize)>,
    pub struck: Vec<&'static str>,
    pub blow: Option<Blow>,
}

impl Mischief {
    pub fn new(
        mut rng: Rng,
        dataset: &Dataset,
        process: Process,
        planned: Option<(Blow, usize)>,
        most_faults: usize,
    ) -> Self {
        let dataset = dataset.clone();
        Self {
            refuses_first_avro: most_faults > 0 && rng.u8(..8) == 0,
            rng,
            dataset,
            process,
            faults_left: most_faults,
            planned,
            gates: Vec::new(),
            struck: Vec::new(),
            blow: None,
        }
    }

    pub fn decide(&mut self, request: &Request) -> Option<Fault> {
        self.gates.retain_mut(|(gate, left)| {
            *left -= 1;
            if *left == 0 {
                gate.release();
            }
            *left > 0
        });
        let makes_job = matches!(request.kind, Kind::Load | Kind::Query);
        if request.kind != Kind::Token
            && let Some((blow, left)) = &mut self.planned
        {
            *left = left.saturating_sub(1);
            // Most requests only read, and a crash matters most around one that writes.
            if *left == 0 && (request.method != "GET" || self.rng.u8(..4) == 0) {
                self.blow = Some(*blow);
                return self.planned.take().and_then(|(blow, _)| self.fall(blow, makes_job));
            }
        }
        let odds =
            if makes_job || request.kind == Kind::ObjectPut || request.kind == Kind::TablePatch { 3 } else { 16 };
        let is_refused = is_avro_load(request) && std::mem::take(&mut self.refuses_first_avro);
        if !is_refused && (self.faults_left == 0 || self.rng.u8(..odds) > 0) {
            return None;
        }
        self.faults_left = self.faults_left.saturating_sub(1);
        let mut menu = self.menu(request);
        menu.retain(|(name, _)| !is_refused || *name == REFUSED_AVRO);
        let (name, fault) = menu.swap_remove(self.rng.usize(..menu.len()));
        if let Fault::HoldJob(gate) = &fault {
            self.gates.push((gate.clone(), self.rng.usize(2..12)));
        }
        self.struck.push(name);
        Some(fault)
    }

    /// Jobs go on after the loader has died.
    pub fn finish_jobs(&mut self) {
        self.gates.drain(..).for_each(|(gate, _)| gate.release());
    }

    fn fall(&self, blow: Blow, makes_job: bool) -> Option<Fault> {
        let process = self.process.clone();
        Some(match blow {
            Blow::KillBefore => Fault::kill_before(&process),
            Blow::KillAfter => Fault::kill_after(&process),
            Blow::Terminate => Fault::before(move || process.signal("TERM")),
            Blow::Interrupt => Fault::after(move || process.signal("INT")),
            Blow::Refusal if makes_job => Fault::fail_job("quotaExceeded", "Quota exceeded"),
            Blow::Refusal => Fault::refuse(403, "accessDenied"),
            Blow::TapCrash => return None,
        })
    }

    /// The passing faults that this request can meet.
    fn menu(&mut self, request: &Request) -> Vec<(&'static str, Fault)> {
        let status = [500, 502, 503, 504][self.rng.usize(..4)];
        let mut menu = vec![
            ("lost answer", Fault::LoseAnswer),
            ("lost request", Fault::Disconnect),
            ("5xx", Fault::Answer(Reply::new(status, "<html>Try again</html>"))),
        ];
        if request.kind == Kind::Token {
            return menu;
        }
        menu.extend([
            ("5xx after the work", Fault::AnswerAfterWork(Reply::refusal(status, "backendError", "Try again"))),
            ("429", Fault::Answer(Reply::new(429, ""))),
            ("rate limit as 403", Fault::refuse(403, "rateLimitExceeded")),
        ]);
        // A token that is refused straight after it was issued rightly ends the run.
        if !self.struck.contains(&"expired token") {
            menu.push(("expired token", Fault::ExpireTokens));
        }
        if matches!(request.kind, Kind::Load | Kind::Query) {
            menu.extend([
                ("lost answer", Fault::LoseAnswer),
                ("rate limit as a failed job", Fault::fail_job("rateLimitExceeded", RATE_LIMIT_MESSAGE)),
                ("403 after a 409", Fault::LoseAnswer.and(Fault::ForbidJob(self.rng.usize(1..=3)))),
                ("outage as a failed job", Fault::fail_job("backendError", "Try again")),
                ("failed job, lost answer", Fault::fail_job("internalError", "Try again").and(Fault::LoseAnswer)),
                ("404 after a 409", Fault::not_found_after_duplicate(self.rng.usize(1..=3))),
                ("slow job", Fault::HoldJob(Gate::default())),
                ("slow job", Fault::HoldJob(Gate::default())),
            ]);
        }
        if is_avro_load(request) {
            menu.extend([
                (REFUSED_AVRO, Fault::fail_job("invalid", "Error while reading data")),
                (REFUSED_AVRO, Fault::fail_job("resourcesExceeded", "Resources exceeded")),
                (
                    "refused Avro, lost answer",
                    Fault::fail_job("invalid", "Error while reading data").and(Fault::LoseAnswer),
                ),
            ]);
        }
        if request.kind == Kind::Query {
            let message = "Could not serialize access to table p:d.t due to concurrent update";
            menu.extend(vec![("DML conflict", Fault::fail_job("invalidQuery", message)); 3]);
            menu.push(("rate limit inside a script", Fault::fail_job("invalidQuery", RATE_LIMIT_MESSAGE)));
        }
        if request.parameter("upload_id").is_some() {
            let (kept, gone) = (self.rng.usize(..=request.size), [404, 410][self.rng.usize(..2)]);
            menu.extend([
                ("broken upload", Fault::BreakUpload(kept)),
                ("shortened upload", Fault::ShortenUpload(kept)),
                ("expired session", Fault::ExpireSession(gone)),
            ]);
        }
        if let (Kind::TablePatch, Some(table)) = (request.kind, request.table.clone()) {
            let (dataset, edit) = (self.dataset.clone(), json!({"labels": {"edit": request.number.to_string()}}));
            menu.extend(vec![("stale etag", Fault::before(move || dataset.patch_table(&table, edit.clone()))); 5]);
        }
        menu
    }
}

fn is_avro_load(request: &Request) -> bool {
    request.kind == Kind::Load && Format::of_job(&request.json) == Some(Format::Avro)
}

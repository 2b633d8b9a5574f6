//! Every call that the loader makes to BigQuery.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::header::{HeaderValue, IF_MATCH};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};

use super::api::{Api, Caller, Json, Listing};
use super::auth::{Credentials, Tokens};
use super::clock::Clock;
use super::endpoint::{BIGQUERY, Endpoint, IAM_CREDENTIALS, STORAGE, with_verb};
use super::error::{Error, Result};
use super::http::{Transport, unless};
use super::jobs::{Configuration, Job, Jobs, LoadSchema};
use super::options::{Options, variable};
use super::pace::{self, Pace};
use super::retry::Retry;
use super::scratch::Scratch;
use super::storage::{Bucket, Storage};
use super::upload::{Payload, UPLOAD_SLOTS};
use crate::rows::wire::{AVRO, NDJSON};
use crate::rules::table::{DatasetRef, Field, Labels, Table, TableRef, integer};
use crate::run_id::RunId;

pub const DEFAULT_LOCATION: &str = "US";
/// A page is in memory three times while it is read. BigQuery also ends one at about 10 MB.
const ROWS_PER_PAGE: usize = 1000;
const RUN_A_STATEMENT: &str = "run a statement";
const READ_A_RESULT: &str = "read the result of a query";
const NO_STORAGE: &str = "with `endpoint` set there are no credentials for Cloud Storage. \
    Set `storage_endpoint` to an emulator, or set `credentials_path`";

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    /// The bytes billed for the jobs of this client and its clones.
    meter: Arc<AtomicU64>,
}

struct Shared {
    run: RunId,
    project: String,
    bigquery: Arc<Api>,
    jobs: Jobs,
    pace: Arc<Pace>,
    /// There is none when BigQuery is an emulator and nothing stands in for Cloud Storage.
    storage: Option<Storage>,
    bucket: Option<Bucket>,
    staging_dataset: Option<String>,
    labels: BTreeMap<String, String>,
    scratch: Option<Arc<Scratch>>,
    /// The customer-managed keys of the tables met so far. Google does not say whether a load may append to such a
    /// table without naming its key, so each load names it.
    encryption_keys: Mutex<BTreeMap<TableRef, Value>>,
    clock: OnceLock<Clock>,
    is_sandbox: OnceCell<bool>,
}

impl Client {
    /// Finds the credentials and fetches a first token, so that bad ones are found at once.
    pub async fn connect(options: Options) -> anyhow::Result<Self> {
        let bigquery = BIGQUERY.locate(options.endpoint.as_deref())?;
        let storage = STORAGE.locate(options.storage_endpoint.as_deref())?;
        let bucket = options.bucket.as_deref().map(Bucket::parse).transpose()?;
        let transport = Arc::new(Transport::default());
        let window = pace::window_of(&bigquery)?;
        let retry = Retry::new(options.retry, window);

        let configured = Credentials::from_settings(&options)?;
        let is_configured = configured.is_some();
        let credentials = match configured {
            None if !bigquery.is_custom() => Some(Credentials::application_default(&transport).await?),
            configured => configured,
        };

        // As in Google's libraries, the variable outranks credentials that were found, but not ones that were named.
        let named = credentials.as_ref().and_then(|credentials| credentials.project().map(str::to_owned));
        let ambient = variable("GOOGLE_CLOUD_PROJECT");
        let fallback = if is_configured { named.or(ambient) } else { ambient.or(named) };
        let project = options.project.or(fallback).context(
            "`project` is not set, and neither the credentials nor GOOGLE_CLOUD_PROJECT name one. \
             Set `project` to the ID of the Google Cloud project to load into",
        )?;

        // The file's project is its owner's, on which an impersonated account has no rights.
        let own_credentials = credentials.as_ref().filter(|_| options.impersonate_service_account.is_none());
        let quota_project = (options.quota_project)
            .or_else(|| variable("GOOGLE_CLOUD_QUOTA_PROJECT"))
            .or_else(|| own_credentials?.quota_project().map(str::to_owned))
            .map(|project| HeaderValue::from_str(&project).context("`quota_project` is not a project ID"))
            .transpose()?;

        let tokens = match credentials {
            Some(mut credentials) => {
                if let Some(account) = &options.impersonate_service_account {
                    credentials = credentials.impersonating(account, &IAM_CREDENTIALS.locate(None)?)?;
                }
                let tokens = Tokens::new(credentials, transport.clone());
                retry.run(&format!("sign in with {}", tokens.origin()), || tokens.header()).await?;
                Some(Arc::new(tokens))
            }
            None => None,
        };

        let has_storage = tokens.is_some() || storage.is_custom();
        if bucket.is_some() && !has_storage {
            bail!("`bucket` is set, but {NO_STORAGE}");
        }
        let api = |endpoint: Endpoint| {
            let tokens = tokens.clone().filter(|_| is_configured || !endpoint.is_custom());
            let caller = tokens.map(|tokens| Caller { tokens, quota_project: quota_project.clone() });
            Api::new(endpoint, caller, transport.clone(), retry.clone())
        };
        let bigquery = Arc::new(api(bigquery));
        let pace = Arc::new(Pace::new(window));
        let uploads = Arc::new(Semaphore::new(UPLOAD_SLOTS));
        let storage = has_storage.then(|| Storage::new(api(storage), uploads.clone()));
        let job_project = options.job_project.unwrap_or_else(|| project.clone());
        let jobs = Jobs::new(bigquery.clone(), pace.clone(), uploads, job_project, options.labels.clone(), options.run);
        let shared = Shared {
            run: options.run,
            project,
            bigquery,
            jobs,
            pace,
            storage,
            bucket,
            staging_dataset: options.staging_dataset,
            labels: options.labels,
            scratch: options.scratch,
            encryption_keys: Mutex::default(),
            clock: OnceLock::new(),
            is_sandbox: OnceCell::new(),
        };
        Ok(Self { shared: Arc::new(shared), meter: Arc::default() })
    }

    pub fn run(&self) -> RunId {
        self.shared.run
    }

    /// The run's clock. It is set at the first call, so that should follow an answer of BigQuery.
    pub fn clock(&self) -> Clock {
        *self.shared.clock.get_or_init(|| Clock::checked_against(self.shared.bigquery.date()))
    }

    /// Whether the project that runs the jobs has no billing account. Only the first caller's `dml` is run.
    pub async fn is_sandbox(&self, dml: impl Future<Output = Result<()>>) -> Result<bool> {
        let is_refused = || async {
            match dml.await {
                Err(failure) if failure.lacks_billing() => Ok(true),
                outcome => outcome.map(|()| false),
            }
        };
        self.shared.is_sandbox.get_or_try_init(is_refused).await.copied()
    }

    pub fn is_emulated(&self) -> bool {
        self.shared.bigquery.endpoint().is_custom()
    }

    pub fn scratch(&self) -> Option<&Scratch> {
        self.shared.scratch.as_deref()
    }

    pub fn project(&self) -> &str {
        &self.shared.project
    }

    pub fn staging_dataset(&self) -> Option<&str> {
        self.shared.staging_dataset.as_deref()
    }

    pub fn job_project(&self) -> &str {
        self.shared.jobs.project()
    }

    /// From now on no job starts, and nothing is retried but the polling of jobs that have started.
    pub fn stop(&self) {
        self.retry().stop();
        self.shared.jobs.stop();
    }

    /// The time in which a table takes five updates.
    pub fn rate_window(&self) -> Duration {
        self.shared.pace.window()
    }

    /// Counts a statement that has changed a table's rows among its updates.
    pub fn note_statement_on(&self, table: &TableRef) {
        self.shared.pace.note_statement(table);
    }

    pub fn jobs_running(&self) -> usize {
        self.shared.jobs.running()
    }

    /// The same client, with a count of its own for [`Self::own_bytes_billed`].
    pub fn with_own_meter(&self) -> Self {
        Self { shared: self.shared.clone(), meter: Arc::default() }
    }

    pub fn own_bytes_billed(&self) -> u64 {
        self.meter.load(Ordering::Relaxed)
    }

    /// Counts the jobs of the whole run.
    pub fn bytes_billed(&self) -> u64 {
        self.shared.jobs.bytes_billed()
    }

    pub fn storage(&self) -> Result<&Storage> {
        self.shared.storage.as_ref().ok_or_else(|| Error::permanent(NO_STORAGE).during("reach Cloud Storage"))
    }

    /// Writes and deletes a small object, if a bucket is set.
    pub async fn check_bucket(&self) -> Result<()> {
        let Some(bucket) = &self.shared.bucket else { return Ok(()) };
        self.storage()?.check(bucket, &format!("{}.check", self.shared.jobs.unique_name())).await
    }
}

/// Datasets and tables.
impl Client {
    pub async fn get_dataset(&self, dataset: &DatasetRef) -> Result<Option<Dataset>> {
        let url = self.dataset_url(dataset, &[])?;
        let answer = self.shared.bigquery.call(&format!("read dataset {dataset}"), Method::GET, &url, None).await;
        Ok(unless(StatusCode::NOT_FOUND, answer)?.map(|answer| Dataset::from_answer(&answer, DEFAULT_LOCATION)))
    }

    /// If someone else has just created the dataset, returns theirs.
    pub async fn create_dataset(&self, dataset: &DatasetRef, location: &str, readers: Readers) -> Result<Dataset> {
        let action = format!("create dataset {dataset}");
        let url = self.shared.bigquery.endpoint().url(&["projects", &dataset.project, "datasets"])?;
        let mut body = json!({"datasetReference": dataset, "location": location});
        if readers == Readers::OwnersAndCreator {
            // BigQuery adds the creator only to the default list, and the right to create a dataset gives none to use it.
            let creator = self.account(location).await?;
            let kind = if creator.contains("://") { "iamMember" } else { "userByEmail" };
            body["access"] =
                json!([{"role": "OWNER", "specialGroup": "projectOwners"}, {"role": "WRITER", kind: creator}]);
        }
        let body = Json::of(&body)?;
        let attempt = || async {
            match self.shared.bigquery.attempt(Method::POST, &url, Some(&body)).await {
                Err(error) if error.status() == Some(StatusCode::CONFLICT) => {
                    let existing =
                        self.shared.bigquery.attempt(Method::GET, &self.dataset_url(dataset, &[])?, None).await;
                    unless(StatusCode::NOT_FOUND, existing)?
                        .ok_or_else(|| error.retried_as("it is not visible"))?
                        .json()
                }
                reply => reply?.json(),
            }
        };
        Ok(Dataset::from_answer(&self.retry().run(&action, attempt).await?, location))
    }

    pub async fn get_table(&self, table: &TableRef) -> Result<Option<Table>> {
        Ok(self.received(table, self.read_table(table).await?))
    }

    /// Reads past the columns, which can be thousands. A table that does not exist has no labels.
    pub async fn get_labels(&self, table: &TableRef) -> Result<Labels> {
        #[derive(Deserialize)]
        struct Labelled {
            #[serde(default)]
            labels: Labels,
        }
        Ok(self.read_table::<Labelled>(table).await?.map(|table| table.labels).unwrap_or_default())
    }

    async fn read_table<T: DeserializeOwned>(&self, table: &TableRef) -> Result<Option<T>> {
        let url = self.dataset_url(&table.dataset, &["tables", &table.name])?;
        let answer = self.shared.bigquery.call(&format!("read table {table}"), Method::GET, &url, None).await;
        unless(StatusCode::NOT_FOUND, answer)
    }

    pub async fn list_tables(&self, dataset: &DatasetRef) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Listed {
            table_reference: Name,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Name {
            table_id: String,
        }
        let mut url = self.dataset_url(dataset, &["tables"])?;
        url.query_pairs_mut().append_pair("maxResults", "1000");
        let tables =
            self.shared.bigquery.list::<Listed>(&format!("list the tables of {dataset}"), url, usize::MAX).await?;
        Ok(tables.into_iter().map(|table| table.table_reference.table_id).collect())
    }

    /// None if the table exists, which it also does after an attempt whose answer was lost.
    pub async fn create_table(&self, table: &Table) -> Result<Option<Table>> {
        let url = self.dataset_url(&table.reference.dataset, &["tables"])?;
        let action = format!("create table {}", table.reference);
        // The answer may be lost.
        self.note_encryption_key(table);
        let mut labelled = table.clone();
        labelled.labels.extend(self.shared.labels.clone());
        if let Some(scratch) = self.scratch() {
            scratch.adopt(&mut labelled);
        }
        let body = Json::of(&labelled)?;
        drop(labelled);
        let request = || self.shared.bigquery.request(Method::POST, &url, Some(&body));
        let answer = self.update(&action, &table.reference, request).await;
        Ok(self.received(&table.reference, unless(StatusCode::CONFLICT, answer)?))
    }

    /// Gives a table that a statement made the labels that a new one gets.
    pub async fn label_table(&self, table: &TableRef) -> Result<()> {
        if !self.shared.labels.is_empty() {
            self.patch_table(table, None, &json!({"labels": self.shared.labels})).await?;
        }
        Ok(())
    }

    /// None if the table has changed since `etag` was read.
    pub async fn patch_table(
        &self,
        table: &TableRef,
        etag: Option<&str>,
        body: &impl Serialize,
    ) -> Result<Option<Table>> {
        let url = self.dataset_url(&table.dataset, &["tables", &table.name])?;
        let body = Json::of(body)?;
        let request = || {
            let mut request = self.shared.bigquery.request(Method::PATCH, &url, Some(&body))?;
            if let Some(etag) = etag {
                request = request.header(IF_MATCH, etag);
            }
            Ok(request)
        };
        let answer = self.update(&format!("change table {table}"), table, request).await;
        Ok(self.received(table, unless(StatusCode::PRECONDITION_FAILED, answer)?))
    }

    /// Sends a request that counts towards the table's rate limit.
    async fn update(
        &self,
        action: &str,
        table: &TableRef,
        request: impl Fn() -> Result<RequestBuilder>,
    ) -> Result<Table> {
        let attempt = || async {
            let _turn = self.retry().unless_stopped(self.shared.pace.turn(table)).await?;
            let reply = self.shared.bigquery.fetch(request()?).await;
            reply.inspect_err(|error| self.shared.pace.note_failure(table, error))?.success()?.json()
        };
        self.retry().run(action, attempt).await
    }

    /// Succeeds if the table is already gone.
    pub async fn delete_table(&self, table: &TableRef) -> Result<()> {
        let url = self.dataset_url(&table.dataset, &["tables", &table.name])?;
        self.shared.pace.forget(table);
        let attempt = || self.shared.bigquery.attempt(Method::DELETE, &url, None);
        unless(StatusCode::NOT_FOUND, self.retry().run(&format!("delete table {table}"), attempt).await).map(drop)
    }

    /// Reads up to `limit` rows without a query.
    pub async fn list_rows(&self, table: &TableRef, limit: usize) -> Result<Vec<Row>> {
        let mut url = self.dataset_url(&table.dataset, &["tables", &table.name, "data"])?;
        url.query_pairs_mut().append_pair("maxResults", &limit.clamp(1, 100_000).to_string());
        self.shared.bigquery.list(&format!("read the rows of {table}"), url, limit).await.map(as_text)
    }

    /// Every row, in the API's own nested form, with timestamps in microseconds.
    pub async fn list_cells(&self, table: &TableRef) -> Result<Vec<Value>> {
        let mut url = self.dataset_url(&table.dataset, &["tables", &table.name, "data"])?;
        url.query_pairs_mut().append_pair("formatOptions.useInt64Timestamp", "true");
        self.shared.bigquery.list(&format!("read the rows of {table}"), url, usize::MAX).await
    }

    /// None if that cannot be seen. It takes `bigquery.rowAccessPolicies.list`, which roles/bigquery.dataEditor lacks.
    pub async fn has_row_policies(&self, table: &TableRef) -> Result<Option<bool>> {
        let url = self.dataset_url(&table.dataset, &["tables", &table.name, "rowAccessPolicies"])?;
        let action = format!("list the row access policies of {table}");
        match self.shared.bigquery.list::<IgnoredAny>(&action, url, 1).await {
            Err(failure) if failure.is_access_denied() => Ok(None),
            Err(failure) if failure.is_not_offered() => Ok(Some(false)),
            policies => Ok(Some(!policies?.is_empty())),
        }
    }

    pub async fn missing_permissions(&self, table: &TableRef, permissions: &[&str]) -> Result<Vec<String>> {
        let url = with_verb(self.dataset_url(&table.dataset, &["tables", &table.name])?, "testIamPermissions");
        let action = format!("test the permissions on {table}");
        let body = Json::of(&json!({"permissions": permissions}))?;
        let answer: Value = self.shared.bigquery.call(&action, Method::POST, &url, Some(&body)).await?;
        let is_held = |name: &str| answer["permissions"].as_array().into_iter().flatten().any(|held| held == name);
        Ok(permissions.iter().filter(|name| !is_held(name)).map(|&name| name.to_owned()).collect())
    }

    fn dataset_url(&self, dataset: &DatasetRef, rest: &[&str]) -> Result<Url> {
        let path = [&["projects", &dataset.project, "datasets", &dataset.dataset], rest].concat();
        self.shared.bigquery.endpoint().url(&path)
    }

    /// BigQuery may answer with another spelling: a project's ID for its number, or other letter case.
    fn received(&self, name: &TableRef, answer: Option<Table>) -> Option<Table> {
        let mut table = answer?;
        table.reference = name.clone();
        self.note_encryption_key(&table);
        Some(table)
    }

    fn note_encryption_key(&self, table: &Table) {
        match table.encryption() {
            Some(key) => self.encryption_keys().insert(table.reference.clone(), key),
            None => self.encryption_keys().remove(&table.reference),
        };
    }

    fn encryption_keys(&self) -> MutexGuard<'_, BTreeMap<TableRef, Value>> {
        self.shared.encryption_keys.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn retry(&self) -> &Retry {
        self.shared.bigquery.retry()
    }
}

/// Load jobs.
impl Client {
    /// Appends `rows` rows to a table that exists.
    pub async fn load(
        &self,
        table: &TableRef,
        location: &str,
        payload: Arc<dyn Payload>,
        source: LoadSource<'_>,
        rows: u64,
    ) -> Result<()> {
        let action = &format!("load {rows} {} into {table}", if rows == 1 { "row" } else { "rows" });
        let mut options = json!({"writeDisposition": "WRITE_APPEND", "createDisposition": "CREATE_NEVER"});
        if let Some(key) = self.encryption_keys().get(table) {
            options["destinationEncryptionConfiguration"] = key.clone();
        }
        let (format, schema) = match source {
            LoadSource::Ndjson => (NDJSON, None),
            LoadSource::Avro(fields) => {
                // Without these, times load as integers and a BIGNUMERIC fails.
                options["useAvroLogicalTypes"] = true.into();
                options["decimalTargetTypes"] = json!(["NUMERIC", "BIGNUMERIC"]);
                if let Some(scratch) = self.scratch() {
                    scratch.note_avro();
                }
                (AVRO, Some(LoadSchema { fields }))
            }
        };
        options["sourceFormat"] = format.source_format.into();
        let job = |options, media| {
            let configuration = Configuration::Load { destination: table, schema, options };
            Job { action, location, configuration, media, meter: &self.meter }
        };
        let finished = match &self.shared.bucket {
            None => self.shared.jobs.run(&job(options, Some(payload))).await?,
            Some(bucket) => {
                let storage = self.storage()?;
                let name = bucket.object_name(&format!("{}{}", self.shared.jobs.unique_name(), format.staged_ending));
                storage
                    .put_object(&format!("stage rows for {table} in {bucket}"), bucket.name(), &name, payload)
                    .await?;
                options["sourceUris"] = json!([format!("gs://{}/{name}", bucket.name())]);
                let outcome = self.shared.jobs.run(&job(options, None)).await;
                storage.discard_object(bucket.name(), &name).await;
                outcome.map_err(explain_location)?
            }
        };
        match integer(&finished.statistics["load"]["outputRows"]) {
            Some(loaded) if loaded < rows && self.has_expiring_partitions(table).await => {
                tracing::warn!(
                    "Table {table} took {loaded} of {rows} rows. Its partitions expire, so the others were probably too old"
                );
                Ok(())
            }
            Some(loaded) if loaded != rows => {
                Err(Error::permanent(format!("job {} succeeded, but reports {loaded} rows", finished.id))
                    .with_remedy("Compare the table with the source before running again")
                    .during(action))
            }
            _ => Ok(()),
        }
    }

    async fn has_expiring_partitions(&self, table: &TableRef) -> bool {
        matches!(self.get_table(table).await, Ok(Some(table)) if table.partition_lifetime_ms().is_some())
    }
}

/// GoogleSQL.
impl Client {
    /// After a transient error a script is run again from its start, so it must be one transaction or safe to repeat.
    /// Returns when it started, by BigQuery's clock.
    pub async fn execute(&self, sql: &str, location: &str) -> Result<Option<jiff::Timestamp>> {
        Ok(self.shared.jobs.run(&self.query_job(RUN_A_STATEMENT, json!({"query": sql}), location)).await?.started_at)
    }

    /// The same for a statement that another writer may outdate. It is sent again only while it `is_current`.
    pub async fn execute_while<F>(
        &self,
        sql: &str,
        location: &str,
        is_current: impl Fn() -> F,
    ) -> Result<Option<jiff::Timestamp>>
    where
        F: Future<Output = bool>,
    {
        Ok(self
            .shared
            .jobs
            .run_while(&self.query_job(RUN_A_STATEMENT, json!({"query": sql}), location), is_current)
            .await?
            .started_at)
    }

    /// Runs SQL in a session, which keeps a transaction open between jobs. Without one, it starts one. Returns its ID.
    pub async fn execute_in_session(&self, sql: &str, location: &str, session: Option<&str>) -> Result<String> {
        let mut query = json!({"query": sql});
        match session {
            Some(id) => query["connectionProperties"] = json!([{"key": "session_id", "value": id}]),
            None => query["createSession"] = true.into(),
        }
        let statistics = self.shared.jobs.run(&self.query_job(RUN_A_STATEMENT, query, location)).await?.statistics;
        let id = statistics["sessionInfo"]["sessionId"].as_str().or(session);
        id.map(str::to_owned).ok_or_else(|| Error::permanent("the job started no session"))
    }

    pub async fn query(&self, sql: &str, location: &str) -> Result<Vec<Row>> {
        let url = self.run_query(sql, location).await?;
        self.shared.bigquery.list(READ_A_RESULT, url, usize::MAX).await.map(as_text)
    }

    /// The same for a result that may be too large to hold.
    pub async fn query_in_pages(&self, sql: &str, location: &str) -> Result<Pages> {
        let mut url = self.run_query(sql, location).await?;
        url.query_pairs_mut().append_pair("maxResults", &ROWS_PER_PAGE.to_string());
        Ok(Pages { api: self.shared.bigquery.clone(), listing: Listing::new(url) })
    }

    /// Runs a query, and tells whether row access policies protect any of the data that it read:
    /// <https://cloud.google.com/bigquery/docs/reference/rest/v2/Job#rowlevelsecuritystatistics>
    pub async fn meets_row_policies(&self, sql: &str, location: &str) -> Result<bool> {
        // A cached result reads no data.
        let job = self.query_job("run a query", json!({"query": sql, "useQueryCache": false}), location);
        Ok(self.shared.jobs.run(&job).await?.statistics["rowLevelSecurityStatistics"]["rowLevelSecurityApplied"]
            == true)
    }

    /// The caller's email address, or its principal identifier if it is federated. Not all credentials name it.
    async fn account(&self, location: &str) -> Result<String> {
        let rows = self.query("SELECT SESSION_USER() AS account", location).await?;
        rows.into_iter().flatten().flatten().next().ok_or_else(|| Error::permanent("BigQuery did not name the account"))
    }

    /// Returns where its result is.
    async fn run_query(&self, sql: &str, location: &str) -> Result<Url> {
        let finished = self.shared.jobs.run(&self.query_job("run a query", json!({"query": sql}), location)).await?;
        self.shared.jobs.url("queries", &finished.id, location)
    }

    /// Makes a query's result the table's only rows, in one step. The table keeps its columns and all its policies.
    pub async fn replace_rows(&self, table: &Table, sql: &str, location: &str) -> Result<()> {
        let mut query = json!({
            "query": sql,
            "destinationTable": table.reference,
            "writeDisposition": "WRITE_TRUNCATE_DATA",
            "createDisposition": "CREATE_NEVER",
        });
        if let Some(key) = table.encryption() {
            query["destinationEncryptionConfiguration"] = key;
        }
        let action = &format!("replace the rows of {}", table.reference);
        self.shared.jobs.run(&self.query_job(action, query, location)).await.map(drop)
    }

    /// Has BigQuery check the SQL and the permissions that it needs, free of charge.
    pub async fn dry_run(&self, sql: &str, location: &str) -> Result<()> {
        self.shared.jobs.dry_run(&self.query_job("try out a query", json!({"query": sql}), location)).await
    }

    fn query_job<'a>(&'a self, action: &'a str, mut query: Value, location: &'a str) -> Job<'a> {
        query["useLegacySql"] = false.into();
        Job { action, location, configuration: Configuration::Query(query), media: None, meter: &self.meter }
    }
}

/// Who may read a new dataset, besides those who have a BigQuery role on its whole project.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    /// The project's viewers, editors and owners: <https://cloud.google.com/bigquery/docs/access-control-basic-roles>
    Default,
    /// The project's owners, and the account that creates it.
    OwnersAndCreator,
}

#[derive(Clone, Debug)]
pub struct Dataset {
    pub location: String,
    pub default_table_expiration_ms: Option<u64>,
    pub default_partition_expiration_ms: Option<u64>,
}

impl Dataset {
    fn from_answer(answer: &Value, assumed_location: &str) -> Self {
        Self {
            location: answer["location"].as_str().unwrap_or(assumed_location).to_owned(),
            default_table_expiration_ms: integer(&answer["defaultTableExpirationMs"]),
            default_partition_expiration_ms: integer(&answer["defaultPartitionExpirationMs"]),
        }
    }
}

#[derive(Clone, Copy)]
pub enum LoadSource<'a> {
    Ndjson,
    /// With the table's columns. BigQuery silently drops a field of the file that is not among them.
    Avro(&'a [Field]),
}

fn explain_location(failure: Error) -> Error {
    match failure.is_across_locations() {
        true => failure.with_remedy("Set `bucket` to one in the dataset's location, or leave it unset"),
        false => failure,
    }
}

/// A row's cells as the API's text. NULL, arrays and records are None.
pub type Row = Vec<Option<String>>;

/// The result of a query, which is read a page at a time.
pub struct Pages {
    api: Arc<Api>,
    listing: Listing,
}

impl Pages {
    pub async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        Ok(self.listing.next_page(&self.api, READ_A_RESULT).await?.map(as_text))
    }
}

/// <https://cloud.google.com/bigquery/docs/reference/rest/v2/tabledata/list>
#[derive(Deserialize)]
struct ListedRow {
    #[serde(rename = "f")]
    cells: Option<Vec<ListedCell>>,
}

#[derive(Deserialize)]
struct ListedCell {
    #[serde(rename = "v", default)]
    value: Value,
}

fn as_text(rows: Vec<ListedRow>) -> Vec<Row> {
    let text = |cell: ListedCell| match cell.value {
        Value::String(text) => Some(text),
        scalar @ (Value::Number(_) | Value::Bool(_)) => Some(scalar.to_string()),
        _ => None,
    };
    rows.into_iter().map(|row| row.cells.into_iter().flatten().map(text).collect()).collect()
}

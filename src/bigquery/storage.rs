//! Cloud Storage: staging batches, and reading files.

use std::fmt;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{ACCEPT_ENCODING, RANGE};
use reqwest::{Method, StatusCode, Url};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::api::{Api, Json};
use super::error::{Error, Result};
use super::http::{PATIENCE, Reply, host, unless};
use super::retry::Retry;
use super::upload::{Payload, Upload, pieces};
use crate::rules::table::integer;

/// Tidying up must not hold back a STATE for long.
const CLEANUP_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Deserialize)]
pub struct Object {
    pub name: String,
    #[serde(default, deserialize_with = "size")]
    pub size: u64,
}

fn size<'de, D: Deserializer<'de>>(size: D) -> std::result::Result<u64, D::Error> {
    Ok(integer(&Value::deserialize(size)?).unwrap_or(0))
}

struct Probe;

impl Payload for Probe {
    fn size(&self) -> u64 {
        1
    }

    fn read_at(&self, _offset: u64, _max: usize) -> io::Result<Vec<u8>> {
        Ok(vec![b'\n'])
    }
}

pub struct Storage {
    api: Api,
    uploads: Arc<Semaphore>,
}

impl Storage {
    pub(super) fn new(api: Api, uploads: Arc<Semaphore>) -> Self {
        Self { api, uploads }
    }

    /// Writes and deletes a small object.
    pub(super) async fn check(&self, bucket: &Bucket, file: &str) -> Result<()> {
        let name = bucket.object_name(file);
        self.put_object(&format!("write to {bucket}"), &bucket.name, &name, Arc::new(Probe)).await?;
        self.delete_object(self.api.retry(), &bucket.name, &name).await
    }

    pub async fn list_objects(&self, bucket: &str, prefix: &str) -> Result<Vec<Object>> {
        let action = format!("list gs://{bucket}/{prefix}");
        let api = &self.api;
        let mut url = api.endpoint().url(&["b", bucket, "o"])?;
        url.query_pairs_mut().append_pair("prefix", prefix);
        api.list(&action, url, usize::MAX).await.map_err(explained)
    }

    /// Replaces the contents of `into` with the object, or with its first `max_bytes`, and rewinds it.
    pub async fn download(&self, bucket: &str, name: &str, max_bytes: Option<u64>, into: &mut File) -> Result<()> {
        let action = format!("download gs://{bucket}/{name}");
        let api = &self.api;
        let mut url = api.endpoint().media_url("/download", &["b", bucket, "o", name])?;
        url.query_pairs_mut().append_pair("alt", "media");
        let mut backoff = self.api.retry().backoff(&action);
        while let Err(error) = download_once(api, &url, max_bytes, into).await {
            backoff.wait(error).await.map_err(explained)?;
        }
        into.rewind().map_err(|cause| unwritable(cause).during(&action))
    }

    pub(super) async fn put_object(
        &self,
        action: &str,
        bucket: &str,
        name: &str,
        data: Arc<dyn Payload>,
    ) -> Result<()> {
        let api = &self.api;
        let checksum = checksum(data.clone()).await.map_err(|error| error.during(action))?;
        let metadata = Json::of(&json!({"name": name, "crc32c": checksum}))?;
        let mut url = api.endpoint().media_url("/upload", &["b", bucket, "o"])?;
        url.query_pairs_mut().append_pair("name", name);
        let mut upload = Upload::new(api, &self.uploads, url, &metadata, data);
        let mut backoff = self.api.retry().backoff(action);
        loop {
            let answer = upload.attempt(&mut backoff).await.and_then(|reply| reply.json::<Value>());
            let is_damaged = match &answer {
                Ok(object) => object["crc32c"].as_str().is_some_and(|stored| stored != checksum),
                Err(error) => error.is_invalid() && error.mentions("CRC32C"),
            };
            let error = match answer {
                _ if is_damaged => {
                    upload.start_over();
                    Error::transient("the checksum shows that the data was damaged on its way")
                }
                Ok(_) => return Ok(()),
                Err(error) => error,
            };
            if let Err(error) = backoff.wait(error).await {
                if upload.has_sent_data() {
                    self.discard_object(bucket, name).await;
                }
                return Err(explained(error));
            }
        }
    }

    /// An object left behind costs a little storage, which is no reason to fail a load.
    pub(super) async fn discard_object(&self, bucket: &str, name: &str) {
        let retry = self.api.retry().at_most(CLEANUP_LIMIT);
        if !matches!(timeout(CLEANUP_LIMIT, self.delete_object(&retry, bucket, name)).await, Ok(Ok(()))) {
            tracing::warn!("Could not delete gs://{bucket}/{name}. It is no longer needed");
        }
    }

    async fn delete_object(&self, retry: &Retry, bucket: &str, name: &str) -> Result<()> {
        let action = format!("delete gs://{bucket}/{name}");
        let api = &self.api;
        let url = api.endpoint().url(&["b", bucket, "o", name])?;
        let answer = retry.run(&action, || api.attempt(Method::DELETE, &url, None)).await;
        unless(StatusCode::NOT_FOUND, answer).map(drop).map_err(explained)
    }
}

async fn download_once(api: &Api, url: &Url, max_bytes: Option<u64>, into: &mut File) -> Result<()> {
    into.set_len(0).and_then(|()| into.rewind()).map_err(unwritable)?;
    let mut request = api.request(Method::GET, url, None)?;
    if let Some(max) = max_bytes {
        // As stored: Cloud Storage would otherwise unzip an object with `Content-Encoding: gzip`, and ignore the range.
        request = request.header(RANGE, format!("bytes=0-{}", max.saturating_sub(1))).header(ACCEPT_ENCODING, "gzip");
    }
    let stalled = |_| Error::transient("the download has stalled");
    let answer = timeout(PATIENCE, api.send(request)).await.map_err(stalled)?;
    // An empty object has no first byte.
    let Some(mut response) = unless(StatusCode::RANGE_NOT_SATISFIABLE, answer)? else { return Ok(()) };
    if !response.status().is_success() {
        return timeout(PATIENCE, Reply::read(response)).await.map_err(stalled)??.success().map(drop);
    }
    // Counted here too, since a server may ignore the range.
    let mut wanted = max_bytes.unwrap_or(u64::MAX);
    while wanted > 0 {
        let piece = timeout(PATIENCE, response.chunk()).await.map_err(stalled)?;
        let Some(piece) = piece.map_err(|cause| Error::unanswered(&host(url), &cause.without_url()))? else { break };
        let kept = wanted.min(piece.len() as u64);
        into.write_all(&piece[..kept as usize]).map_err(unwritable)?;
        wanted -= kept;
    }
    Ok(())
}

async fn checksum(payload: Arc<dyn Payload>) -> Result<String> {
    let mut sum = 0;
    for piece in pieces(payload, 0) {
        sum = crc32c::crc32c_append(sum, &piece?);
        tokio::task::yield_now().await;
    }
    Ok(STANDARD.encode(sum.to_be_bytes()))
}

fn unwritable(cause: io::Error) -> Error {
    Error::permanent(format!("the temporary file cannot be written: {cause}"))
        .with_remedy("Free some space, or point TMPDIR at a larger disk")
}

fn explained(error: Error) -> Error {
    if error.is_access_denied() && !error.mentions("serviceusage") {
        error.with_remedy("Grant roles/storage.objectUser on the bucket, or roles/storage.objectViewer only to read")
    } else if error.is_not_found() {
        error.with_remedy("Check the spelling, and that the bucket and any file named exist")
    } else {
        error
    }
}

/// The `bucket` setting, which says where batches are staged.
pub struct Bucket {
    name: String,
    /// Empty, or ending in a slash.
    prefix: String,
}

impl Bucket {
    pub fn parse(setting: &str) -> anyhow::Result<Self> {
        let path = setting.trim().trim_start_matches("gs://");
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.')),
            "`bucket` is {setting:?}, which names no Cloud Storage bucket. Write it like my-bucket or gs://my-bucket/folder"
        );
        ensure!(
            !prefix.contains(|c: char| c == '*' || c == ',' || c.is_control()),
            "`bucket` is {setting:?}, but a load job cannot name a folder with *, a comma or a control character in it"
        );
        // BigQuery cannot load a path with two slashes in a row.
        let prefix = prefix.split('/').filter(|part| !part.is_empty()).flat_map(|part| [part, "/"]).collect();
        Ok(Self { name: name.to_owned(), prefix })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn object_name(&self, file: &str) -> String {
        format!("{}{file}", self.prefix)
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gs://{}/{}", self.name, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::Bucket;

    #[test]
    fn a_bucket_is_understood_as_people_write_it() {
        for (written, meant) in [("b-1", "gs://b-1/"), ("gs://b/", "gs://b/"), (" gs://b/x//y ", "gs://b/x/y/")] {
            assert_eq!(Bucket::parse(written).unwrap().to_string(), meant);
        }
        for written in ["s3://b", "gs://", "..", "My Bucket", "b/*"] {
            assert!(Bucket::parse(written).is_err(), "{written}");
        }
    }
}

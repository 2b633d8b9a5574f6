//! Requests to one of Google's services, with the headers that say who is asking, retries and paging.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, DATE, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::auth::Tokens;
use super::endpoint::Endpoint;
use super::error::{Error, Result};
use super::http::{PATIENCE, Reply, Transport, send};
use super::retry::Retry;

/// Each request under way takes a socket, and BigQuery serves a user 300 at once.
const REQUESTS_AT_ONCE: usize = 96;

/// The JSON of a request, written once for all its attempts.
pub struct Json(Bytes);

impl Json {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        let text = serde_json::to_vec(value).map_err(|cause| Error::permanent(cause.to_string()))?;
        Ok(Self(text.into()))
    }
}

/// Who is asking.
pub struct Caller {
    pub tokens: Arc<Tokens>,
    pub quota_project: Option<HeaderValue>,
}

pub struct Api {
    endpoint: Endpoint,
    /// An emulator is asked without credentials.
    caller: Option<Caller>,
    transport: Arc<Transport>,
    retry: Retry,
    turns: Semaphore,
    date: OnceLock<(Timestamp, Instant)>,
}

impl Api {
    pub fn new(endpoint: Endpoint, caller: Option<Caller>, transport: Arc<Transport>, retry: Retry) -> Self {
        Self { endpoint, caller, transport, retry, turns: Semaphore::new(REQUESTS_AT_ONCE), date: OnceLock::new() }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn retry(&self) -> &Retry {
        &self.retry
    }

    /// The date of the first successful answer, and when that came.
    pub fn date(&self) -> Option<(Timestamp, Instant)> {
        self.date.get().copied()
    }

    /// Makes a request that is safe to repeat, with retries.
    pub async fn call<T>(&self, action: &str, method: Method, url: &Url, body: Option<&Json>) -> Result<T>
    where
        T: DeserializeOwned,
    {
        self.retry.run(action, || async { self.attempt(method.clone(), url, body).await?.json() }).await
    }

    /// Collects up to `limit` items from as many pages as it takes.
    pub async fn list<T: DeserializeOwned>(&self, action: &str, first: Url, limit: usize) -> Result<Vec<T>> {
        let mut listing = Listing::new(first);
        let mut items = Vec::new();
        while items.len() < limit
            && let Some(page) = listing.next_page(self, action).await?
        {
            items.extend(page);
        }
        items.truncate(limit);
        Ok(items)
    }

    /// Makes a request once.
    pub async fn attempt(&self, method: Method, url: &Url, body: Option<&Json>) -> Result<Reply> {
        self.fetch(self.request(method, url, body)?).await?.success()
    }

    pub fn request(&self, method: Method, url: &Url, body: Option<&Json>) -> Result<RequestBuilder> {
        let request = self.transport.request(method, url)?;
        Ok(match body {
            Some(Json(text)) => request.header(CONTENT_TYPE, "application/json").body(text.clone()),
            None => request,
        })
    }

    pub async fn fetch(&self, request: RequestBuilder) -> Result<Reply> {
        let _turn = self.turns.acquire().await;
        Reply::read(self.send(request.timeout(PATIENCE)).await?).await
    }

    /// Sends with a current token and no time limit. Any status from 400 up is a failure.
    pub async fn send(&self, mut request: RequestBuilder) -> Result<Response> {
        let mut bearer = None;
        if let Some(Caller { tokens, quota_project }) = &self.caller {
            let header = tokens.header().await?;
            request = request.header(AUTHORIZATION, &header);
            if let Some(project) = quota_project {
                request = request.header("x-goog-user-project", project);
            }
            bearer = Some((tokens, header));
        }
        let response = send(request).await?;
        let status = response.status();
        if status.as_u16() < 400 {
            if self.date.get().is_none()
                && let Some(header) = response.headers().get(DATE)
                && let Ok(date) = DateTimeParser::new().parse_timestamp(header.as_bytes())
            {
                self.date.get_or_init(|| (date, Instant::now()));
            }
            return Ok(response);
        }
        let error = Error::refused(status, &Reply::read(response).await?.body);
        let Some((tokens, header)) = bearer else { return Err(error) };
        if status == StatusCode::UNAUTHORIZED {
            tokens.forget(&header).await;
        }
        Err(error.hiding(header.to_str().unwrap_or_default().trim_start_matches("Bearer ")))
    }
}

/// Each listing has its own name for its items, and one of two for its token.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(alias = "rows", alias = "tables", alias = "rowAccessPolicies")]
    items: Option<Vec<T>>,
    next_page_token: Option<String>,
    page_token: Option<String>,
    job_complete: Option<bool>,
}

/// A place in an answer that comes in pages.
pub struct Listing {
    first: Url,
    next: Option<Url>,
}

impl Listing {
    pub fn new(first: Url) -> Self {
        Self { next: Some(first.clone()), first }
    }

    pub async fn next_page<T: DeserializeOwned>(&mut self, api: &Api, action: &str) -> Result<Option<Vec<T>>> {
        let Some(url) = &self.next else { return Ok(None) };
        let attempt = || async {
            let page: Page<T> = api.attempt(Method::GET, url, None).await?.json()?;
            // Such a page of query results has no rows, which must not be taken for an empty result.
            if page.job_complete == Some(false) { Err(Error::transient("the result is not ready")) } else { Ok(page) }
        };
        let page = api.retry.run(action, attempt).await?;
        let token = page.next_page_token.or(page.page_token);
        let next = token.filter(|token| !token.is_empty()).map(|token| {
            let mut next = self.first.clone();
            next.query_pairs_mut().append_pair("pageToken", &token);
            next
        });
        if next == self.next {
            return Err(Error::permanent("the server sends the same page again and again").during(action));
        }
        self.next = next;
        Ok(Some(page.items.unwrap_or_default()))
    }
}

//! Models: the views and tables that are derived from a loaded table.
//!
//! [`key_views`] read an appended table by its key. [`json_views`] take the records of the `json` layout apart: an
//! [`Outline`] learns which fields there are, and a [`Model`] writes their SQL over a [`Source`]. This file saves the
//! results. They carry the loader's label, and never take the place of someone else's table or view.

pub mod json_views;
pub mod key_views;
pub mod levels;
pub mod outline;
pub mod seen;
pub mod source;
pub mod sql;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::dataset::{OpenDataset, RowPolicies};
use super::definitions;
use super::evolve::{Needs, evolve};
use super::sql::quote;
use crate::bigquery::Client;
use crate::rules::protection;
use crate::rules::table::{Table, TableRef, labels, with_missing};

pub use super::sql::json_path::Step;
pub use levels::{Names, TypedPath};
pub use outline::{Leaf, Outline};
pub use seen::{Seen, Values};
pub use source::Source;
pub use sql::{Model, View, materialize};

/// What has this name now. Fails unless the loader made it, and as this `kind`: TABLE, VIEW or EXTERNAL.
pub async fn replaceable(dataset: &OpenDataset, name: &TableRef, kind: &str) -> Result<Option<Table>> {
    let Some(table) = dataset.client().get_table(name).await? else { return Ok(None) };
    if table.kind() != kind || table.label(labels::OWNER.0) != Some(labels::OWNER.1) {
        bail!(
            "{name} exists and was not made for this model, so it is left alone. Rename it, or use another table name"
        );
    }
    Ok(Some(table))
}

impl OpenDataset {
    /// Stores a view's rows as a table, which is protected like the `old` one and like the view's `source`.
    pub async fn store(
        &self,
        view: &TableRef,
        name: &TableRef,
        old: Option<Table>,
        source: Option<&Table>,
    ) -> Result<()> {
        let client = self.client();
        let row_policies_of = async |table: Option<&Table>| match table {
            Some(table) => self.row_policies(table).await,
            None => Ok(RowPolicies::Absent),
        };
        let row_policies = row_policies_of(old.as_ref()).await?;
        let lacks_row_policies =
            row_policies != RowPolicies::Present && row_policies_of(source).await? == RowPolicies::Present;
        let live = old.as_ref().map_or(&[][..], |old| old.fields());
        let tagged: Vec<_> =
            source.iter().flat_map(|source| source.fields()).filter(|column| column.is_protected()).collect();
        let is_protected = row_policies == RowPolicies::Present
            || lacks_row_policies
            || !tagged.is_empty()
            || live.iter().any(|column| column.is_protected());
        if !is_protected && row_policies == RowPolicies::Absent {
            return self.make_anew(view, name, old.as_ref()).await;
        }

        let columns = client.get_table(view).await?.map(|view| definitions::copy_of(view.fields()));
        let columns = columns.filter(|columns| !columns.is_empty());
        let columns = columns.with_context(|| format!("BigQuery does not tell the columns of view {view}"))?;
        match with_missing(&columns, live).map(|together| together.len()) {
            Err(conflict) if is_protected => bail!(
                "Table {name} is left as it was, because making it anew would drop its protection, and its column {} \
                 must change from {} to {}. Drop that column, add it with the new type, and protect it again",
                conflict.path,
                conflict.wanted,
                conflict.live
            ),
            // Without a list of its policies, a table is made anew only when its columns leave no other way.
            Err(_) => return self.make_anew(view, name, old.as_ref()).await,
            Ok(together) if !is_protected && together > columns.len() => {
                return self.make_anew(view, name, old.as_ref()).await;
            }
            Ok(_) => {}
        }
        let columns = protection::like_source(&columns, live, &tagged).with_context(|| format!("Table {name}"))?;
        let make = || {
            let mut table = Table::new(name.clone(), columns.clone());
            table.labels.insert(labels::OWNER.0.to_owned(), labels::OWNER.1.to_owned());
            Ok(table)
        };
        let table = evolve(client, name, old, &Needs::columns(&columns), make).await?;
        if lacks_row_policies {
            bail!(
                "Table {name} is not filled, because the rows of {view} have row access policies and it has none. \
                 Give it some, with one for this account that has FILTER USING (TRUE)"
            );
        }
        let sql = format!("SELECT * FROM {}", quote::table(view));
        Ok(client.replace_rows(&table, &sql, self.location()).await?)
    }

    async fn make_anew(&self, view: &TableRef, name: &TableRef, old: Option<&Table>) -> Result<()> {
        self.execute(&sql::materialize(name, view, labels::OWNER, old)).await?;
        Ok(self.client().label_table(name).await?)
    }
}

/// Creates a view, or changes one that the loader made.
pub async fn put_view(client: &Client, name: &TableRef, query: &str) -> Result<()> {
    update_view(client, name, |_| Some(query.to_owned())).await
}

/// Saves the query that `write` makes from the view's present one, and tries again if another process gets there first.
/// If `write` gives None, the view stays as it is.
pub async fn update_view(
    client: &Client,
    name: &TableRef,
    mut write: impl FnMut(Option<&str>) -> Option<String>,
) -> Result<()> {
    for _ in 0..10 {
        let found = client.get_table(name).await?;
        let Some(query) = write(found.as_ref().and_then(Table::view_query)) else {
            return Ok(());
        };
        let definition = json!({"query": query, "useLegacySql": false});
        let done = match found {
            None => {
                let mut view = Table::new(name.clone(), Vec::new());
                view.labels.insert(labels::OWNER.0.to_owned(), labels::OWNER.1.to_owned());
                view.other.insert("view".to_owned(), definition.clone());
                client.create_table(&view).await?
            }
            Some(view) => match view.view_query().filter(|_| view.label(labels::OWNER.0) == Some(labels::OWNER.1)) {
                None => bail!(
                    "{name} exists and is not a view that this loader made. Rename it, or turn the view off. If a stream \
                     loads into it, give that stream another `table`, sync it again in full, and drop this one"
                ),
                Some(current) if current == query => return Ok(()),
                Some(_) => client.patch_table(name, view.etag.as_deref(), &json!({"view": definition})).await?,
            },
        };
        if done.is_some() {
            return Ok(());
        }
    }
    bail!("View {name} keeps changing. Stop whatever else writes it")
}

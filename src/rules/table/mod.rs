//! BigQuery's tables, schemas and columns as plain data, and the labels that the loader puts on them.

mod field;
pub mod labels;
mod name_index;
mod properties;
mod types;

pub use field::{Field, Mode, SOURCE_NAME, missing_paths, with_missing};
pub use name_index::NameIndex;
pub use types::Type;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DatasetRef {
    #[serde(rename = "projectId")]
    pub project: String,
    #[serde(rename = "datasetId")]
    pub dataset: String,
}

impl DatasetRef {
    pub fn table(&self, name: impl Into<String>) -> TableRef {
        TableRef { dataset: self.clone(), name: name.into() }
    }
}

impl fmt::Display for DatasetRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.project, self.dataset)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableRef {
    #[serde(flatten)]
    pub dataset: DatasetRef,
    #[serde(rename = "tableId")]
    pub name: String,
}

impl fmt::Display for TableRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.dataset.dataset, self.name)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Schema {
    #[serde(default, serialize_with = "Vec::serialize", deserialize_with = "shared")]
    fields: Arc<Vec<Field>>,
}

fn shared<'de, D: Deserializer<'de>>(fields: D) -> Result<Arc<Vec<Field>>, D::Error> {
    let mut fields = Vec::deserialize(fields)?;
    fields.shrink_to_fit();
    Ok(Arc::new(fields))
}

pub type Labels = BTreeMap<String, String>;

/// A table or view as the REST API has it. A clone shares the columns until one of the two changes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    #[serde(rename = "tableReference")]
    pub reference: TableRef,
    #[serde(default, skip_serializing)]
    pub etag: Option<String>,
    #[serde(default, skip_serializing_if = "Schema::is_empty")]
    schema: Schema,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Labels,
    /// Every other property under its REST name: `timePartitioning`, `expirationTime`, `view` and so on.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Schema {
    fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }
}

impl Table {
    pub fn new(reference: TableRef, fields: Vec<Field>) -> Self {
        let schema = Schema { fields: Arc::new(fields) };
        Self { reference, etag: None, schema, labels: BTreeMap::new(), other: Map::new() }
    }

    pub fn fields(&self) -> &[Field] {
        &self.schema.fields
    }

    pub fn set_fields(&mut self, fields: Vec<Field>) {
        self.schema.fields = Arc::new(fields);
    }

    pub fn fields_mut(&mut self) -> &mut Vec<Field> {
        Arc::make_mut(&mut self.schema.fields)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        NameIndex::new(self.fields(), |field| &field.name).position(name).map(|position| &self.fields()[position])
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    /// TABLE, VIEW, EXTERNAL and so on. An emulator may leave `type` out.
    pub fn kind(&self) -> &str {
        match self.property("type").as_str() {
            _ if self.other.contains_key("view") => "VIEW",
            _ if self.other.contains_key("externalDataConfiguration") => "EXTERNAL",
            kind => kind.unwrap_or("TABLE"),
        }
    }

    pub fn view_query(&self) -> Option<&str> {
        self.property("view")["query"].as_str()
    }

    pub fn description(&self) -> Option<&str> {
        self.property("description").as_str()
    }

    pub fn set_description(&mut self, description: String) {
        self.other.insert("description".to_owned(), description.into());
    }

    /// Its customer-managed key, as a request may name it. An answer can add the key's version.
    pub fn encryption(&self) -> Option<Value> {
        let name = self.property("encryptionConfiguration")["kmsKeyName"].as_str()?;
        let key = name.split_once("/cryptoKeyVersions/").map_or(name, |(key, _)| key);
        Some(serde_json::json!({"kmsKeyName": key}))
    }

    pub fn row_count(&self) -> Option<u64> {
        integer(self.property("numRows"))
    }

    /// In milliseconds since the epoch.
    pub fn created_at(&self) -> Option<u64> {
        integer(self.property("creationTime"))
    }

    pub fn expires_at(&self) -> Option<jiff::Timestamp> {
        timestamp(self.property("expirationTime"))
    }

    pub fn partition_lifetime_ms(&self) -> Option<u64> {
        integer(&self.property("timePartitioning")["expirationMs"])
    }

    /// None also for a table that is partitioned by ingestion time.
    pub fn partition_column(&self) -> Option<&str> {
        self.property("timePartitioning")["field"].as_str().or(self.property("rangePartitioning")["field"].as_str())
    }

    /// HOUR, DAY, MONTH or YEAR. None unless it is partitioned by time.
    pub fn partition_unit(&self) -> Option<&str> {
        self.property("timePartitioning")["type"].as_str()
    }

    /// The width of a partition by integer range.
    pub fn partition_interval(&self) -> Option<u64> {
        integer(&self.property("rangePartitioning")["range"]["interval"])
    }

    pub fn is_partitioned_by_ingestion(&self) -> bool {
        self.property("timePartitioning").is_object() && self.partition_column().is_none()
    }

    pub fn requires_partition_filter(&self) -> bool {
        self.property("requirePartitionFilter") == true
            || self.property("timePartitioning")["requirePartitionFilter"] == true
    }

    fn property(&self, name: &str) -> &Value {
        self.other.get(name).unwrap_or(&Value::Null)
    }
}

/// A 64-bit integer, which Google sends as text and emulators sometimes as a number.
pub fn integer(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// From milliseconds since the epoch.
pub fn timestamp(value: &Value) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_millisecond(integer(value)?.try_into().ok()?).ok()
}

//! The properties of a column that have no field of their own here.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

pub const COLLATION: &str = "collation";

/// Every STRING column of a staging table has just this.
static WITHOUT_COLLATION: LazyLock<Arc<Map<String, Value>>> =
    LazyLock::new(|| Arc::new(Map::from_iter([(COLLATION.to_owned(), "".into())])));

/// Most columns have none, and copies share the rest, so that a column stays small.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Map<String, Value>")]
pub struct Properties(Option<Arc<Map<String, Value>>>);

impl Properties {
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.as_ref()?.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().flat_map(|map| map.iter()).map(|(name, value)| (name.as_str(), value))
    }

    pub fn extend(&mut self, more: Map<String, Value>) {
        if !more.is_empty() {
            Arc::make_mut(self.0.get_or_insert_default()).extend(more);
        }
    }

    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        if !self.iter().all(|(name, _)| is_kept(name)) {
            let kept = self.iter().filter(|(name, _)| is_kept(name));
            *self = Map::from_iter(kept.map(|(name, value)| (name.to_owned(), value.clone()))).into();
        }
    }

    /// Adds an empty collation, unless there is one.
    pub fn state_collation(&mut self) {
        match &self.0 {
            None => self.0 = Some(WITHOUT_COLLATION.clone()),
            Some(map) if map.contains_key(COLLATION) => {}
            Some(_) => self.extend(Map::clone(&WITHOUT_COLLATION)),
        }
    }
}

impl From<Map<String, Value>> for Properties {
    fn from(map: Map<String, Value>) -> Self {
        Self(
            (!map.is_empty())
                .then(|| if map.iter().eq(&**WITHOUT_COLLATION) { WITHOUT_COLLATION.clone() } else { map.into() }),
        )
    }
}

impl Serialize for Properties {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

//! Partial records: telling them from whole ones, and listing what they have, so that the rest is kept.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use crate::json::{self, Json, Kind};
use crate::plan::{self, Options, Owners, Place, Planner, Stop, system};
use crate::rules::declared::StreamSchema;
use crate::rules::presence::{self, AbsentFields};
use crate::rules::table::Table;

/// What the Meltano SDK puts between the names of an object and its members when it flattens a record.
const SDK_SEPARATOR: &str = "__";

/// What a stream's records do to the fields that they leave out.
pub struct Absence {
    setting: AbsentFields,
    schema: Arc<StreamSchema>,
    /// This is worked out at the first partial record, which most streams never have.
    declared: OnceLock<DeclaredFields>,
    /// What joins the names of the flat columns that the table has although the layout makes none.
    inherited_separator: Option<&'static str>,
    lists: Lists,
}

struct DeclaredFields {
    /// Those that are no metadata.
    data: HashSet<String>,
    /// By the name of an object, those that the tap may have flattened out of it.
    flattened: HashMap<String, Vec<String>>,
}

impl DeclaredFields {
    fn of(schema: &StreamSchema) -> Self {
        let root = schema.root();
        let mut data: HashSet<String> = schema.property_names(&root).into_iter().map(str::to_owned).collect();
        data.retain(|name| !system::is_singer_metadata(name));
        let mut flattened: HashMap<String, Vec<String>> = HashMap::default();
        for name in schema.property_names(&root) {
            let parents = name.match_indices(SDK_SEPARATOR).map(|(at, _)| &name[..at]);
            for parent in parents.filter(|parent| plan::may_be_nested(&schema.hints(&schema.property(&root, parent)))) {
                flattened.entry(parent.to_owned()).or_default().push(name.to_owned());
            }
        }
        Self { data, flattened }
    }
}

/// The partial records whose rows get a list.
#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    All,
    /// A delete removes its row, so it has nothing to keep.
    UnlessDeleted,
    /// The rows go where nothing reads a list.
    None,
}

/// What one record keeps.
#[derive(Default)]
pub struct Gaps {
    /// Whether it keeps every field that it lacks, and not only the unavailable ones.
    pub(super) keeps_absent: bool,
    /// The fields that held Debezium's placeholder: each key as written, and what it spells.
    pub(super) unavailable: Vec<(Vec<u8>, String)>,
    /// The paths of the members of RECORDs that a flat record lacks.
    pub(super) members: Vec<String>,
}

impl Gaps {
    /// Those of a record from a log that has no placeholders.
    pub(super) fn of_log() -> Self {
        Self { keeps_absent: true, ..Self::default() }
    }
}

impl Absence {
    pub fn new(setting: AbsentFields, lists: Lists, schema: Arc<StreamSchema>, live: Option<&Table>) -> Self {
        let inherited_separator = live.and_then(plan::separator_beside_nested);
        Self { setting, schema, declared: OnceLock::new(), inherited_separator, lists }
    }

    fn declared(&self) -> &DeclaredFields {
        self.declared.get_or_init(|| DeclaredFields::of(&self.schema))
    }

    pub(super) fn keeps_always(&self) -> bool {
        self.setting == AbsentFields::Keep
    }

    /// Whether a null may clear other fields, which [`Self::mended`] then adds.
    pub(super) fn has_flattened_fields(&self) -> bool {
        !self.declared().flattened.is_empty()
    }

    /// None for a record that replaces its row.
    #[inline]
    pub(super) fn gaps_of(&self, record: Json) -> Option<Gaps> {
        let mut gaps = Gaps { keeps_absent: self.keeps_always(), ..Gaps::default() };
        for member in record.children() {
            gaps.keeps_absent |= presence::is_sign_of_a_log(member.raw_key()) && self.setting == AbsentFields::Auto;
            if presence::is_unavailable(member) {
                gaps.unavailable.push((member.raw_key().to_vec(), member.key().into_owned()));
            }
        }
        (gaps.keeps_absent || !gaps.unavailable.is_empty()).then_some(gaps)
    }

    /// The record without its placeholders, and with a null for each flattened member of an object that is null.
    /// None if that is the record as it is.
    pub(super) fn mended(&self, record: Json, gaps: &Gaps) -> Option<Vec<u8>> {
        let mut cleared: Vec<&str> = Vec::new();
        if gaps.keeps_absent && !self.declared().flattened.is_empty() {
            let sent: HashSet<_> = record.children().map(Json::key).collect();
            let nulls = record.children().filter(|member| member.kind() == Kind::Null);
            let members = nulls.filter_map(|null| self.declared().flattened.get(&*null.key())).flatten();
            cleared.extend(members.map(String::as_str).filter(|member| !sent.contains(*member)));
        }
        (!cleared.is_empty() || !gaps.unavailable.is_empty()).then(|| without_unavailable(record, &cleared))
    }

    /// Whether the row of a record gets a list. Unless the record `has_gaps`, it only has the sign of a log.
    pub(super) fn lists(&self, has_gaps: bool, planner: &Planner) -> bool {
        // z3 leaves a deleted row with only the fields of its delete, and queries on its tables may count on that.
        let follows_z3 = planner.options().rules.policy().keeps_sent_names() && !self.keeps_always();
        let deletes_keep = self.lists == Lists::All && !follows_z3;
        let is_partial = has_gaps || self.setting == AbsentFields::Auto;
        is_partial && self.lists != Lists::None && (deletes_keep || !planner.findings().is_delete)
    }

    /// The list for a partial record, or None if it keeps nothing. `is_written` tells the stores that got a value.
    pub(super) fn list_of(
        &self,
        record: Json,
        gaps: &Gaps,
        planner: &mut Planner,
        is_written: &dyn Fn(Place) -> bool,
    ) -> Result<Option<String>, Stop> {
        let unavailable = gaps.unavailable.iter().map(|(raw_key, _)| &raw_key[..]);
        let raw_keys: Vec<&[u8]> = record.children().map(Json::raw_key).chain(unavailable).collect();
        planner.find_owners(&raw_keys, self.inherited_separator)?;
        let (owners, options) = (planner.owners()?, planner.options());
        // The members of a document are kept all together or not at all.
        let is_document = options.layout.policy().keeps_whole_records;
        let keeps_absent = gaps.keeps_absent || is_document;
        let mut are_sent = vec![!keeps_absent; owners.stores().len()];
        for store in gaps.unavailable.iter().flat_map(|(_, field)| owners.of(field)) {
            are_sent[store] = false;
        }
        for store in record.children().flat_map(|member| owners.replaced_by(member)) {
            are_sent[store] = true;
        }
        let mut further: Vec<String> = gaps.members.iter().map(|path| presence::taken_back(path)).collect();
        let may_be_whole = !self.keeps_always() && gaps.unavailable.is_empty();
        if is_document && !(may_be_whole && !are_sent.contains(&false) && self.is_whole_document(record, options)) {
            further.push(presence::shape(record));
        }
        Ok(self.list(owners, &are_sent, &further, is_written))
    }

    /// The same for a record that is known to replace these stores.
    #[inline]
    pub(super) fn list_of_replaced(
        &self,
        replaced: &[bool],
        planner: &Planner,
        is_written: &dyn Fn(Place) -> bool,
    ) -> Result<Option<String>, Stop> {
        Ok(if replaced.contains(&false) { self.list(planner.owners()?, replaced, &[], is_written) } else { None })
    }

    /// The shorter of the two forms of the list.
    fn list(
        &self,
        owners: &Owners,
        are_sent: &[bool],
        further: &[String],
        is_written: &dyn Fn(Place) -> bool,
    ) -> Option<String> {
        let stores = owners.stores().iter().zip(are_sent);
        let stores = stores.map(|(store, is_sent)| (store.entry.as_str(), *is_sent || is_written(store.place)));
        let kept = stores.clone().filter(|(_, is_sent)| !is_sent).count();
        if kept == 0 && further.is_empty() && !self.keeps_always() {
            return None;
        }
        // Only a list of what was sent also keeps the columns that the plan does not know.
        let lists_sent = self.keeps_always() || 2 * kept > are_sent.len();
        let entries = stores.filter(|(_, is_sent)| *is_sent == lists_sent).map(|(entry, _)| entry);
        Some(presence::list(lists_sent, entries.chain(further.iter().map(String::as_str))))
    }

    /// No plan knows the members of the stored documents, so only the SCHEMA can say that a record lacks none.
    fn is_whole_document(&self, record: Json, options: &Options) -> bool {
        let names = record.children().map(Json::key).filter(|name| !system::is_singer_metadata(name));
        let names: HashSet<_> = names.collect();
        let is_as_declared = names.len() == self.declared().data.len()
            && names.iter().all(|name| self.declared().data.contains(&**name));
        is_as_declared && self.declared().data.len() > options.keys.len()
    }
}

/// `nulls` are further members.
pub(super) fn without_unavailable(record: Json, nulls: &[&str]) -> Vec<u8> {
    let mut text = vec![b'{'];
    for member in record.children().filter(|member| !presence::is_unavailable(*member)) {
        for piece in [b"\"", member.raw_key(), b"\":", member.raw(), b","] {
            text.extend_from_slice(piece);
        }
    }
    for name in nulls {
        json::write_string(name, &mut text);
        text.extend_from_slice(b":null,");
    }
    json::close_with(b'}', &mut text);
    text
}

//! What a member of an object is called.
//!
//! Twins are fields that would get one name, such as `Discount $` and `Discount %`. At most one keeps the name, and
//! each of the others gets a checksum after it. The table itself remembers which is which: by those checksums, and by
//! the source name in the plain column's description, which is that field's claim on the name.

use compact_str::{CompactString, format_compact};
use foldhash::HashSet;
use smallvec::SmallVec;

use super::bindings::{Bindings, BoundObject, RightToName};
use super::columns::{Columns, Family};
use super::options::Options;
use super::{FamilyId, ObjectId, ROOT_OBJECT, ScopeId, system};
use crate::rules::names;
use crate::rules::rule_sets::Twins;

/// Leaves room in a description for what comes before and after a source name.
const CLAIMED_CHARACTERS: usize = 900;

pub(super) struct Member<'a> {
    pub parent: ObjectId,
    pub source: &'a str,
    pub path: CompactString,
    /// The `name` that `columns` gives it.
    pub renamed: Option<&'a str>,
    /// What flattened members and subtables are named after.
    pub stem: String,
    pub column: String,
    /// The declared members of its object that would get the same name. It is among them if it is declared.
    pub namesakes: SmallVec<[CompactString; 1]>,
    /// Its name with its capitals, where the rules keep them.
    pub as_sent: Option<String>,
    /// See [`lineage`].
    pub lineage: u32,
    /// Whether its names have a checksum, because another field has the plain ones.
    pub is_twin: bool,
}

impl Member<'_> {
    /// How its column's description names it: with its path, if its own name is only a part of the column's.
    pub fn spelling(&self, object: &BoundObject) -> &str {
        if object.prefix.is_empty() { self.source } else { &self.path }
    }
}

/// A checksum of the names from the record down to a field. Unlike a path, it tells `{"a.b": 1}` from `{"a": {"b": 1}}`.
/// It ends the names of twins, so it is part of the stored format.
pub(super) fn lineage(parent: u32, source: &str) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(parent);
    hasher.update(source.as_bytes());
    // No UTF-8 text has this byte.
    hasher.update(&[0xff]);
    hasher.finalize()
}

pub(super) struct Namer<'p> {
    bindings: &'p Bindings,
    columns: &'p Columns,
}

impl<'p> Namer<'p> {
    pub(super) fn new(bindings: &'p Bindings, columns: &'p Columns) -> Self {
        Self { bindings, columns }
    }

    /// A member's names if no other field has them.
    pub(super) fn name_member<'a>(&self, parent: ObjectId, source: &'a str, options: &'a Options) -> Member<'a> {
        let namesakes = self.bindings.object(parent).namesakes(source, self.bindings.schema(), options);
        Member { namesakes, ..self.name_alone(parent, source, options) }
    }

    /// The same without its namesakes, which can be many.
    fn name_alone<'a>(&self, parent: ObjectId, source: &'a str, options: &'a Options) -> Member<'a> {
        let object = self.bindings.object(parent);
        let at_root = parent == ROOT_OBJECT;
        let path = if at_root { source.into() } else { format_compact!("{}.{source}", object.path) };
        let renamed = options.renamed(&path);
        let stem = match renamed {
            Some(name) => names::part(name),
            None if object.prefix.is_empty() => names::part(source),
            None => object.prefix.clone() + &names::part(source),
        };
        let spelling = options.spelling_at(at_root).filter(|_| object.prefix.is_empty());
        let as_sent = spelling.map(|spelling| spelling.column(renamed.unwrap_or(source)));
        let column = match &as_sent {
            _ if at_root => options.data_column_name(source),
            Some(name) if self.columns.scope(object.scope).parent.is_some() => names::sent_family(name),
            _ => self.nested_name(object.scope, &stem),
        };
        Member {
            parent,
            source,
            path,
            renamed,
            stem,
            column,
            namesakes: SmallVec::new(),
            as_sent,
            lineage: lineage(object.lineage, source),
            is_twin: false,
        }
    }

    /// A field within a row gives way to the loader's own columns there.
    pub(super) fn nested_name(&self, scope: ScopeId, stem: &str) -> String {
        let name = self.bindings.options().legal_name(stem.to_owned());
        let taken = system::joins_subtables(&name) || system::is_made_up(&name);
        if taken && self.columns.scope(scope).parent.is_none() { name + "_" } else { name }
    }

    /// Stitch reserved fewer suffixes, so its table may have a column `a__da` where a new one would be `a__da_`.
    pub(super) fn has_stitch_name(&self, scope: ScopeId, member: &Member) -> bool {
        member.column.strip_suffix('_') == Some(&member.stem)
            && names::legal(member.stem.clone()) == member.column
            && self.columns.find(scope, &member.stem).is_some_and(|family| family.bare().is_some())
    }

    fn separates(&self, twins: Twins) -> bool {
        self.bindings.options().rules.policy().twins >= twins
    }

    /// Gives the member names of its own, if it has had them before or another field has the right to the plain ones.
    /// Returns whether it is a new twin.
    pub(super) fn tell_from_twins(&self, member: &mut Member) -> bool {
        let object = self.bindings.object(member.parent);
        let declared = &member.namesakes;
        if !self.separates(Twins::All)
            && declared.iter().any(|name| !same_letters(name, member.source))
            && let Some(first) = declared.iter().filter(|name| same_letters(name, member.source)).min()
        {
            // Spellings that differ only in case still share a column.
            member.lineage = lineage(object.lineage, first);
        }
        let is_new = !self.is_known_twin(member);
        if is_new && !self.gives_way(member) {
            return false;
        }
        let stem = names::twin(&member.stem, member.lineage);
        member.column = self.nested_name(self.bindings.object(member.parent).scope, &stem);
        member.stem = stem;
        member.is_twin = true;
        is_new
    }

    fn is_known_twin(&self, member: &Member) -> bool {
        self.columns.twin_count() > 0 && self.columns.has_twin(&names::twin(&member.stem, member.lineage))
    }

    fn gives_way(&self, member: &Member) -> bool {
        let object = self.bindings.object(member.parent);
        let separates_all = self.separates(Twins::All);
        let is_same =
            |name: &str| if separates_all { name == member.source } else { same_letters(name, member.source) };
        let declared = &member.namesakes;
        if member.renamed.is_some() {
            return false;
        }
        if declared.iter().any(|name| is_same(name)) && declared.iter().any(|name| !is_same(name)) {
            return !self.keeper(member, declared).is_some_and(is_same);
        }
        if !self.separates(Twins::Met) || self.is_structural(member) {
            return false;
        }
        let family = self.columns.find(object.scope, &member.column);
        if !separates_all && self.may_have_filled(member, family) {
            return false;
        }
        let is_anothers = |claim: &str| {
            let claim = claim.to_lowercase();
            !self.claimable_names(member).any(|name| is_claim_of(&claim, &name.to_lowercase()))
        };
        family.and_then(|family| family.claim.as_deref()).is_some_and(is_anothers)
            || (!declared.is_empty() && !declared.iter().any(|name| same_letters(name, member.source)))
            || (separates_all && member.source == names::EXTRA_FIELDS)
    }

    /// Whether the column may well be the member's, although its description names another field. A declared member
    /// may have been renamed, and one that is spelt like its column leaves no description behind.
    fn may_have_filled(&self, member: &Member, family: Option<&Family>) -> bool {
        let declared = &member.namesakes;
        if !declared.is_empty() {
            return declared.iter().any(|name| same_letters(name, member.source));
        }
        let is_live = family.is_some_and(|family| family.columns.iter().any(|column| column.live));
        is_live && member.source.eq_ignore_ascii_case(&names::part(member.source))
    }

    /// Which of the declared twins has the plain name. It never depends on their order.
    fn keeper<'a>(&self, member: &Member, declared: &'a [CompactString]) -> Option<&'a str> {
        let options = self.bindings.options();
        let object = self.bindings.object(member.parent);
        let twins: Vec<Member> = declared.iter().map(|name| self.name_alone(member.parent, name, options)).collect();
        let plain = self.columns.find(object.scope, &member.column);
        let flattened: HashSet<&str> =
            self.columns.families_in(object.scope).flat_map(|family| objects_around(family, &member.stem)).collect();
        let has_column = |twin: &Member| {
            plain.and_then(|family| family.claim.as_deref()).is_some_and(|claim| self.names_member(claim, twin))
                || flattened.contains(twin.path.as_str())
        };
        let is_spelt_so = |twin: &Member| twin.source == names::part(twin.source);
        let differs_in_case = |twin: &Member| twin.source.eq_ignore_ascii_case(&names::part(twin.source));
        let rights: [&dyn Fn(&Member) -> bool; 4] =
            [&has_column, &|twin| self.is_structural(twin), &is_spelt_so, &differs_in_case];
        let may_keep = |twin: &Member| !self.is_known_twin(twin);
        rights.into_iter().find_map(|has_right| {
            let holders = twins.iter().zip(declared).filter(|(twin, _)| may_keep(twin) && has_right(twin));
            holders.map(|(_, name)| name.as_str()).min()
        })
    }

    fn is_structural(&self, member: &Member) -> bool {
        member.parent == ROOT_OBJECT && self.bindings.options().is_structural(member.source)
    }

    /// Whether a claim is this member's.
    fn names_member(&self, claim: &str, member: &Member) -> bool {
        self.claimable_names(member).any(|name| is_claim_of(claim, name))
    }

    fn claimable_names<'a>(&self, member: &'a Member) -> impl Iterator<Item = &'a str> {
        let spelling = claimed(member.spelling(self.bindings.object(member.parent)));
        std::iter::once(spelling).chain(names::needs_checksum(member.source).then_some(member.source))
    }

    /// Stitch's rules describe a non-ASCII name without the objects that it was flattened from.
    fn claimed_name<'a>(&self, member: &'a Member) -> &'a str {
        let is_alone = names::needs_checksum(member.source) && !self.separates(Twins::All);
        claimed(if is_alone { member.source } else { member.spelling(self.bindings.object(member.parent)) })
    }

    /// The claim that a member puts on a family that has none.
    pub(super) fn new_claim(&self, id: FamilyId, member: &Member) -> Option<CompactString> {
        let name = self.claimed_name(member);
        let family = self.columns.family(id);
        // Which of its spellings filled a live column is not known.
        let is_in_doubt = !family.columns.is_empty() && name != family.name && same_letters(name, &family.name);
        (family.claim.is_none() && member.renamed.is_none() && !is_in_doubt).then(|| name.into())
    }

    pub(super) fn right_to(&self, id: FamilyId, member: &Member) -> RightToName {
        match self.columns.family(id).claim.as_deref() {
            _ if member.is_twin || self.is_structural(member) => RightToName::Fixed,
            Some(claim) if self.names_member(claim, member) => RightToName::Owned,
            _ => RightToName::Shared,
        }
    }

    /// The source name for the description of a member's columns, if their name leaves open which field they hold.
    pub(super) fn name_to_describe<'a>(&self, family: FamilyId, member: &'a Member) -> Option<&'a str> {
        let family = self.columns.family(family);
        let name = self.claimed_name(member);
        let is_own = family.claim.as_deref().is_some_and(|claim| self.names_member(claim, member));
        let has_symbols =
            member.source.contains('.') || name.contains(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
        let has_twins = member.is_twin || member.namesakes.iter().any(|other| !same_letters(other, member.source));
        // Any underscore could have been a symbol, as in a field that a later run brings.
        let is_open = name != family.name
            || name != names::split_base(name)
            || (name.contains('_') && !system::is_singer_metadata(name));
        let may_get_twins = self.separates(Twins::All) && is_open;
        (is_own && (has_symbols || has_twins || may_get_twins)).then_some(name)
    }
}

/// The paths of the objects that a family was flattened out of, if its name starts with this stem.
fn objects_around<'f>(family: &'f Family, stem: &str) -> impl Iterator<Item = &'f str> {
    let has_stem = family.name.trim_start_matches('_').starts_with(stem.trim_start_matches('_'));
    let claim = family.claim.as_deref().filter(|_| has_stem).unwrap_or_default();
    claim.match_indices('.').map(move |(at, _)| &claim[..at])
}

fn claimed(name: &str) -> &str {
    name.char_indices().nth(CLAIMED_CHARACTERS).map_or(name, |(end, _)| &name[..end])
}

/// The SCHEMA's own description may follow the name.
fn is_claim_of(claim: &str, name: &str) -> bool {
    claim.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(". "))
}

fn same_letters(one: &str, other: &str) -> bool {
    one == other || one.to_lowercase() == other.to_lowercase()
}

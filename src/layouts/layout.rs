//! One version of a layout, with every field's place worked out.

use std::collections::{BTreeSet, HashMap};

use sha2::{Digest, Sha256};

use super::buckets::{Buckets, Columns};
use super::cells::{Cells, Element, Field, Part};
use super::compatibility::{self, PreviousVersion};
use super::definition::{Definition, DefinitionError, FieldDefinition, Ids};
use super::field::Overflow;
use super::page::PageSize;
use super::parents::Parent;
use crate::bounds::SLICE_GRACE_SECONDS;
use crate::calendar::Day;
use crate::id::{Id, InvalidId, plain_number};

/// Every stored value starts with its version's fingerprint.
pub const FINGERPRINT_BYTES: usize = 4;

/// An id that its layout accepts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordId {
    pub id: Id,
}

/// The form of storage. Only the store's placements look at it.
#[derive(Clone, Debug)]
pub enum Storage {
    Keyed,
    Paged(PageSize),
    Packed(Packing),
}

#[derive(Clone, Debug)]
pub struct Packing {
    pub buckets: Buckets,
    pub columns: Columns,
    /// Ends each hash tag, so that the keys of one size differ from those of the next.
    pub tag_suffix: String,
}

#[derive(Debug)]
pub struct Layout {
    pub definition: Definition,
    /// It covers all earlier versions too, since they fix the fields' numbers.
    pub fingerprint: u32,
    pub fields: Vec<Field>,
    pub storage: Storage,
    /// The version that chose the storage, which later ones keep until one moves the records.
    pub placed_since: u32,
    /// In order of name.
    pub parents: Vec<Parent>,
    /// The first version of the unbroken run that adds the same to the same parents. Links name it.
    pub parents_since: u32,
    /// Positions in `fields`.
    pub(super) sums: Vec<usize>,
    /// The numbers of the fields that a parent or its top lists depend on, in this or an earlier
    /// version. A record keeps an earlier version's link until `migrate` reaches it.
    pub(super) shared_fields: BTreeSet<u16>,
    pub(super) has_links: bool,
    /// Positions in `fields` by name, former names included.
    by_name: HashMap<String, usize>,
    /// Positions in `fields` by every number ever given out. A dropped field has none.
    by_number: Vec<Option<usize>>,
    has_journal: bool,
    total_bits: usize,
    slice_bits: usize,
}

impl Layout {
    /// Lays out `definition` as the version after `previous`, if that is a safe change.
    pub fn new(definition: Definition, previous: Option<&Self>) -> Result<Self, DefinitionError> {
        definition.check()?;
        let previous_version = previous.map(Self::as_previous_version);
        let ancestors = compatibility::ancestors(previous_version.as_ref(), &definition)?;
        let fields = definition.fields.clone();
        let has_links = !definition.parents.is_empty() || previous.is_some_and(Self::has_links);
        let mut layout = Self {
            fingerprint: fingerprint(&definition, previous),
            has_journal: has_links
                || definition.changes.is_some()
                || fields.iter().any(|field| field.ranked),
            has_links,
            parents: Vec::new(),
            parents_since: definition.version,
            placed_since: definition.version,
            sums: Vec::new(),
            shared_fields: BTreeSet::new(),
            definition,
            fields: Vec::new(),
            storage: Storage::Keyed,
            by_name: HashMap::new(),
            by_number: vec![None; previous.map_or(0, Self::numbers_used)],
            total_bits: 0,
            slice_bits: 0,
        };
        for (field, ancestor) in fields.into_iter().zip(ancestors) {
            let ancestor = ancestor.and_then(|position| previous?.fields.get(position));
            layout.add_field(field, ancestor);
        }
        if let Some(previous) = previous {
            layout.inherit_names(previous);
        }
        layout.work_out_sums()?;
        layout.work_out_parents(previous)?;
        match previous.filter(|previous| layout.definition.is_placed_as(&previous.definition)) {
            Some(previous) => {
                (layout.storage, layout.placed_since) =
                    (previous.storage.clone(), previous.placed_since);
            }
            None => layout.storage = layout.new_storage(),
        }
        if let Storage::Packed(packing) = &mut layout.storage {
            packing.columns.extend(&layout.fields);
        }
        Ok(layout)
    }

    fn new_storage(&self) -> Storage {
        let definition = &self.definition;
        if let Some(expected_records) = definition.expected_records {
            Storage::Packed(Packing {
                buckets: Buckets::new(expected_records, definition.total),
                columns: Columns::new(definition.mask),
                tag_suffix: match definition.version {
                    1 => String::new(),
                    version => format!(".{version}"),
                },
            })
        } else if definition.ids == Ids::Dense {
            Storage::Paged(PageSize::fitting(FINGERPRINT_BYTES, self.bytes(Part::Total)))
        } else {
            Storage::Keyed
        }
    }

    fn as_previous_version(&self) -> PreviousVersion<'_> {
        PreviousVersion {
            definition: &self.definition,
            names: &self.by_name,
            has_slices: self.fields.iter().map(|field| field.slice.is_some()).collect(),
            numbers_used: self.numbers_used(),
        }
    }

    /// `ancestor` is the field of the previous version whose values this one takes over.
    fn add_field(&mut self, definition: FieldDefinition, ancestor: Option<&Field>) {
        let position = self.fields.len();
        let number = match ancestor {
            Some(ancestor) => ancestor.number,
            None => {
                self.by_number.push(None);
                (self.by_number.len() - 1) as u16
            }
        };
        self.by_number[usize::from(number)] = Some(position);
        self.by_name.insert(definition.name.clone(), position);

        let FieldDefinition { kind, min, max, overflow, .. } = definition;
        let total = Cells { offset: self.total_bits, kind, min, max };
        self.total_bits += definition.stored_bits();

        let has_history = self.definition.daily.is_some()
            && !definition.is_sum()
            && (overflow != Overflow::Wrap || !self.definition.total);
        // A field that turns to `wrap` keeps its cells, so that its past days are not lost.
        let had_slices = ancestor.is_some_and(|ancestor| ancestor.slice.is_some());
        let slice = (has_history || had_slices).then(|| self.next_slice_cells(total));
        if let Some(slice) = slice {
            self.slice_bits += slice.kind.bits() * definition.count();
        }

        let first = self.value_count();
        let alike = ancestor.filter(|ancestor| ancestor.once == definition.once);
        let once_since = alike.map_or(self.definition.version, |ancestor| ancestor.once_since);
        self.fields.push(Field {
            definition,
            number,
            first,
            total,
            slice,
            has_history,
            terms: Vec::new(),
            once_since,
        });
    }

    /// A slice holds a day's net change. Without a total, it holds the day's value itself.
    fn next_slice_cells(&self, total: Cells) -> Cells {
        if !self.definition.total {
            return total;
        }
        let kind = total.kind.for_slice();
        Cells { offset: self.slice_bits, kind, min: kind.min(), max: kind.max() }
    }

    /// Keeps the former names of renamed fields working.
    fn inherit_names(&mut self, previous: &Self) {
        for (name, &old_position) in &previous.by_name {
            let number = previous.fields[old_position].number;
            if let Some(position) = self.by_number[usize::from(number)] {
                self.by_name.insert(name.clone(), position);
            }
        }
    }

    pub fn name(&self) -> &str {
        &self.definition.layout
    }

    /// The part that reads and writes apply to.
    pub fn main_part(&self) -> Part {
        if self.definition.total { Part::Total } else { Part::Slice }
    }

    /// The size of one record's `part`, without the fingerprint.
    pub fn bytes(&self, part: Part) -> usize {
        match part {
            Part::Total => self.total_bits.div_ceil(8),
            Part::Slice => self.slice_bits.div_ceil(8),
        }
    }

    pub fn value_count(&self) -> usize {
        self.fields.last().map_or(0, |last| last.first + last.count())
    }

    /// The elements that have a place in `part`.
    pub fn elements(&self, part: Part) -> impl Iterator<Item = Element> {
        let fields = self.fields.iter().filter(move |field| field.cells(part).is_some());
        fields.flat_map(Field::elements)
    }

    /// The elements of the ranked fields that `part` has.
    pub fn ranked_elements(&self, part: Part) -> impl Iterator<Item = Element> {
        let ranked = self.fields.iter().filter(|field| field.ranked);
        ranked.filter(move |field| field.is_in(part)).flat_map(Field::elements)
    }

    pub fn has_ranked_fields(&self) -> bool {
        self.fields.iter().any(|field| field.ranked)
    }

    /// Whether its writes leave entries in a journal.
    pub fn has_journal(&self) -> bool {
        self.has_journal
    }

    pub fn is_ranked(&self, element: Element) -> bool {
        self.numbered(element.field).is_some_and(|field| field.ranked)
    }

    /// Whether this version's writes have kept a ranking of `later`, a field of a later version.
    pub fn keeps_ranking_of(&self, later: &Field) -> bool {
        match self.numbered(later.number) {
            Some(field) => field.ranked && field.terms == later.terms,
            // A new field starts from zero, and a new sum from its terms.
            None => !later.is_sum(),
        }
    }

    /// How many field numbers this and earlier versions have given out.
    pub fn numbers_used(&self) -> usize {
        self.by_number.len()
    }

    /// Finds a field by its present name or a former one.
    pub fn named(&self, name: &str) -> Option<&Field> {
        let field = &self.fields[*self.by_name.get(name)?];
        (!field.retired).then_some(field)
    }

    /// `None` for a field that has been dropped.
    pub fn numbered(&self, number: u16) -> Option<&Field> {
        let position = self.by_number.get(usize::from(number)).copied().flatten()?;
        Some(&self.fields[position])
    }

    /// For an element that this version has resolved.
    pub fn field_of(&self, element: Element) -> &Field {
        self.numbered(element.field).expect("the element is of this version")
    }

    /// `None` if the element's field has been dropped, or has no place in `part`.
    pub fn cells(&self, element: Element, part: Part) -> Option<Cells> {
        self.numbered(element.field)?.cells(part)
    }

    /// Resolves `likes` or `hours.3`, or says why it cannot.
    pub fn element(&self, label: &str) -> Result<Element, String> {
        let noun = if self.definition.mask { "flag" } else { "field" };
        let unknown = || format!("{} has no {noun} {label:?}", self.name());
        let (name, index) = match label.split_once(['.']) {
            Some((name, index)) => (name, Some(index)),
            None => (label, None),
        };
        let field = self.named(name).ok_or_else(unknown)?;
        let Some(len) = field.len else {
            return match index {
                None => Ok(Element { field: field.number, index: 0 }),
                Some(_) => Err(unknown()),
            };
        };
        match index.and_then(plain_number) {
            Some(index) if index < len.into() => {
                Ok(Element { field: field.number, index: index as u16 })
            }
            _ => Err(format!("{}: use {name}.0 to {name}.{}", unknown(), len - 1)),
        }
    }

    pub fn record_id(&self, id: Id) -> Result<RecordId, InvalidId> {
        if self.definition.ids == Ids::Dense && plain_number(id.as_str()).is_none() {
            return Err(InvalidId::NotDense);
        }
        Ok(RecordId { id })
    }

    /// When the key of the slice of `day` expires, in Unix seconds.
    pub fn slice_expiry(&self, day: Day) -> Option<i64> {
        let daily = self.definition.daily.as_ref()?;
        Some(daily.zone.start_of(day + daily.keep_days).as_second() + SLICE_GRACE_SECONDS)
    }
}

fn fingerprint(definition: &Definition, previous: Option<&Layout>) -> u32 {
    let hash = Sha256::new()
        .chain_update(previous.map_or(0, |previous| previous.fingerprint).to_be_bytes())
        .chain_update(serde_json::to_vec(definition).expect("a definition is plain data"))
        .finalize();
    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])
}

//! Decides what type an object's blocks have, and where its elements lie in them.
//!
//! The allocating code may declare a type, and each sampled instruction may say which offset of
//! which type it reaches for. The sample has the true offset in the block, so every layout that is
//! proposed can be checked against all of them. One that they contradict is dropped.

use super::variables::name_alone;
use crate::model::{Elements, Object, ObjectIndex, ObjectKind, Profile, TypeTable, is_open_ended};
use memprof_trace::types::{DataType, TypeShape, TypedAccess, VariablePath};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// No more of an object's typed samples than this are checked. They are taken evenly.
const MOST_WITNESSES: usize = 512;
/// No more layouts than this are tried, of those that the most samples propose.
const MOST_PROPOSALS: usize = 8;
/// A layout needs this share of the samples to agree. Compilers reach a member from its neighbour
/// now and then, and so make a few seem not to.
const AGREEING_SHARE: f64 = 0.9;
/// A declared type is dropped only if most samples contradict it.
const AGREEING_SHARE_IF_DECLARED: f64 = 0.5;

/// A sample whose instruction has a type.
#[derive(Clone, Copy)]
struct Witness<'a> {
    access: &'a TypedAccess,
    /// Its distance from the start of its block.
    offset: u64,
    block_size: u64,
}

/// Gives each object its elements, and a variable if only its users name one.
pub fn infer(profile: &mut Profile) {
    let mut witnesses: FxHashMap<ObjectIndex, Vec<Witness>> = FxHashMap::default();
    for sample in profile.samples.iter().filter(|sample| sample.is_exact) {
        if let Some(access) = profile.typed_access_of(sample) {
            let block = profile.instance_of(sample);
            witnesses.entry(block.object).or_default().push(Witness {
                access,
                offset: profile.offset_of(sample),
                block_size: block.size,
            });
        }
    }

    let vouched = shares_vouched_for(profile, &witnesses);

    let mut conclusions = Vec::new();
    for (index, object) in profile.objects.iter().enumerate() {
        let all = witnesses.remove(&index).unwrap_or_default();
        if !is_open_to_inference(object) || (all.is_empty() && object.declared.is_none()) {
            continue;
        }
        let stride = all.len().div_ceil(MOST_WITNESSES).max(1);
        let jury = Jury {
            types: &profile.types,
            witnesses: all.into_iter().step_by(stride).collect(),
            share_vouched_for: vouched.get(&index).copied().unwrap_or(0.0),
        };
        let declared = declared_elements(object);
        let declared = declared.filter(|&elements| has_room_for(object, elements, &profile.types));
        conclusions.push((index, jury.elements(declared), jury.variable()));
    }
    for (index, elements, variable) in conclusions {
        let declared = profile.objects[index].declared.get_or_insert_default();
        declared.elements = elements;
        declared.variable = declared.variable.take().or(variable.map(Into::into));
    }
}

/// Returns the share of each object's samples that lie in the part of its blocks that witnesses
/// have reached. Code with no types may be using the rest for something else.
fn shares_vouched_for(
    profile: &Profile,
    witnesses: &FxHashMap<ObjectIndex, Vec<Witness>>,
) -> FxHashMap<ObjectIndex, f64> {
    struct Tally {
        reached: RangeInclusive<u64>,
        inside: f64,
        all: f64,
    }

    let mut tallies = FxHashMap::default();
    for (&object, witnesses) in witnesses {
        let offsets = witnesses.iter().map(|witness| witness.offset);
        let first = offsets.clone().min().unwrap_or(0);
        let last = offsets.max().unwrap_or(0);
        // The part goes on for about as far as the witnesses are apart, and for one element.
        let sizes = witnesses
            .iter()
            .filter_map(|witness| profile.types.get(witness.access.element));
        let element_size = sizes.map(|element| element.size).max().unwrap_or(0);
        let margin = element_size.max((last - first) / witnesses.len() as u64);
        let tally = Tally {
            reached: first.saturating_sub(margin)..=last.saturating_add(margin),
            inside: 0.0,
            all: 0.0,
        };
        tallies.insert(object, tally);
    }
    if tallies.is_empty() {
        return FxHashMap::default();
    }

    for sample in profile.samples.iter().filter(|sample| sample.is_exact) {
        if let Some(tally) = tallies.get_mut(&profile.instance_of(sample).object) {
            tally.all += 1.0;
            tally.inside += f64::from(tally.reached.contains(&profile.offset_of(sample)));
        }
    }
    let shares = tallies.into_iter();
    shares
        .map(|(object, tally)| (object, tally.inside / tally.all))
        .collect()
}

/// A variable has its type already, and the other kinds are mixtures of many things.
fn is_open_to_inference(object: &Object) -> bool {
    match object.kind {
        ObjectKind::Heap | ObjectKind::File | ObjectKind::Pool => true,
        ObjectKind::Mmap => {
            let is_one_thing = object.site.is_some() || object.is_shared();
            is_one_thing && object.details().unseen_heap.is_none()
        }
        ObjectKind::Static => object.is_in_module && object.variable().is_none(),
        ObjectKind::Stack => object
            .elements()
            .is_some_and(|elements| elements.start.is_none()),
        ObjectKind::Binary | ObjectKind::SmallBlocks | ObjectKind::Allocator => false,
    }
}

fn declared_elements(object: &Object) -> Option<Elements> {
    let Some(holding) = &object.declared.as_ref()?.holding else {
        return object.elements();
    };
    Some(Elements {
        type_id: holding.element?,
        start: Some(holding.start),
        repeat: holding.is_array,
    })
}

/// Debug information may leave a variable in a register that has gone on to hold something else.
/// A record that is larger than the blocks shows that. One that runs on may be cut short, though.
fn has_room_for(object: &Object, elements: Elements, types: &TypeTable) -> bool {
    let Some((element, allocated)) = types.get(elements.type_id).zip(object.allocated) else {
        return true;
    };
    object.kind != ObjectKind::Heap
        || is_open_ended(element)
        || element.size <= allocated.mean_bytes()
}

/// Some of one object's typed samples.
struct Jury<'a> {
    types: &'a TypeTable,
    witnesses: Vec<Witness<'a>>,
    /// See [`shares_vouched_for`].
    share_vouched_for: f64,
}

impl Jury<'_> {
    fn elements(&self, declared: Option<Elements>) -> Option<Elements> {
        let declared =
            declared.and_then(|elements| Some((elements, self.types.get(elements.type_id)?)));
        let inferred = self.best_proposal();
        let Some((declared, declared_type)) = declared else {
            return inferred;
        };

        // The users of a block may know more than its allocator did, as of a derived class. But if
        // they and it name unrelated records, there is no telling which is right.
        let has_no_fields = !matches!(declared_type.shape, TypeShape::Record(_));
        let inferred = inferred.filter(|inferred| {
            let mut at_start = self.types.parts_at(inferred.type_id, 0);
            has_no_fields || at_start.any(|part| part.of_type.name == declared_type.name)
        });
        if let Some(inferred) = inferred
            && let Some(inferred_type) = self.types.get(inferred.type_id)
            && (says(inferred_type) > says(declared_type) || declared.start.is_none())
            && says(inferred_type) >= says(declared_type)
        {
            return Some(inferred);
        }
        if declared.start.is_none() {
            return Some(declared);
        }

        let repeated = Elements {
            repeat: true,
            ..declared
        };
        let fits_better = self.agreement(repeated) > self.agreement(declared);
        let is_array = declared.repeat || has_no_fields || fits_better;
        if is_array && self.agreement(repeated) >= AGREEING_SHARE_IF_DECLARED {
            return Some(repeated);
        }
        // A header with other data after it is still what the block is declared to be.
        let mut in_first = self.witnesses.clone();
        in_first.retain(|witness| self.types.locate(declared, witness.offset).is_some());
        let is_borne_out = self.share_agreeing(declared, &in_first) >= AGREEING_SHARE_IF_DECLARED;
        let is_header = !has_no_fields && !declared.repeat && is_borne_out;
        if is_header { Some(declared) } else { inferred }
    }

    /// Returns the most telling of the layouts that nearly all agree with.
    fn best_proposal(&self) -> Option<Elements> {
        let mut votes: FxHashMap<Elements, usize> = FxHashMap::default();
        for witness in &self.witnesses {
            for proposal in self.proposals(witness).into_iter().flatten() {
                *votes.entry(proposal).or_default() += 1;
            }
        }
        let mut proposals = Vec::from_iter(votes);
        proposals.sort_by_key(|&(proposal, votes)| (Reverse(votes), proposal));
        proposals.truncate(MOST_PROPOSALS);

        let proposals = proposals.into_iter().map(|(proposal, _)| proposal);
        proposals
            .filter(|&proposal| self.agreement(proposal) >= AGREEING_SHARE)
            .filter(|&proposal| self.covers_the_block(proposal))
            .min_by_key(|proposal| Reverse(self.types.get(proposal.type_id).map(says)))
    }

    /// A witness says where one element starts. That may be the only one, or one of an array.
    fn proposals(&self, witness: &Witness) -> [Option<Elements>; 2] {
        let type_id = witness.access.element;
        let size = self.types.get(type_id).map_or(0, |element| element.size);
        let offsets = &witness.access.offsets;
        let is_exact = offsets.end.saturating_sub(offsets.start) == 1;
        let start = if is_exact {
            witness.offset.checked_sub(offsets.start)
        } else {
            Some(0)
        };
        let layout = |start, repeat| Elements {
            type_id,
            start: Some(start),
            repeat,
        };
        let first_of_array = start.and_then(|start| start.checked_rem(size));
        [
            start.map(|start| layout(start, false)),
            first_of_array.map(|start| layout(start, true)),
        ]
    }

    /// One small element of a large block, such as a wrapper's header, says nothing of the rest.
    fn covers_the_block(&self, elements: Elements) -> bool {
        let Some(element) = self.types.get(elements.type_id) else {
            return false;
        };
        if !elements.repeat {
            let fills_most = |witness: &Witness| element.size >= witness.block_size / 2;
            return is_open_ended(element) || self.witnesses.iter().all(fills_most);
        }
        if self.share_vouched_for < AGREEING_SHARE {
            return false;
        }
        let located = self
            .witnesses
            .iter()
            .filter_map(|witness| self.types.locate(elements, witness.offset));
        let mut numbers = located.map(|(number, _)| number);
        let first = numbers.next();
        numbers.any(|other| Some(other) != first)
    }

    fn agreement(&self, elements: Elements) -> f64 {
        self.share_agreeing(elements, &self.witnesses)
    }

    fn share_agreeing(&self, elements: Elements, witnesses: &[Witness]) -> f64 {
        let dissenting = witnesses
            .iter()
            .filter(|witness| !self.agrees(elements, witness));
        1.0 - dissenting.count() as f64 / witnesses.len().max(1) as f64
    }

    /// Tells whether the layout has, where a witness fell, the very thing that it reached for.
    fn agrees(&self, elements: Elements, witness: &Witness) -> bool {
        let Some((_, offset)) = self.types.locate(elements, witness.offset) else {
            return false;
        };
        let Some(reached) = self.types.get(witness.access.element) else {
            return false;
        };
        let mut parts = self.types.parts_at(elements.type_id, offset).enumerate();
        parts.any(
            |(depth, part)| match (&part.of_type.shape, &reached.shape) {
                _ if part.of_type.name == reached.name => {
                    witness.access.offsets.contains(&part.offset)
                }
                // A union may be anything, and so may bytes that a record sets aside.
                (TypeShape::Opaque | TypeShape::Byte, _) if depth > 0 => true,
                (TypeShape::Scalar, TypeShape::Scalar) => part.of_type.size == reached.size,
                (TypeShape::Byte, TypeShape::Byte) => true,
                // Code copies numbers as bytes, or as vectors.
                (TypeShape::Scalar, TypeShape::Byte) => depth == 0 || reached.size > 1,
                _ => false,
            },
        )
    }

    /// Returns the member or static through which most of the witnesses came.
    fn variable(&self) -> Option<String> {
        let mut by_path: FxHashMap<&VariablePath, usize> = FxHashMap::default();
        for path in self
            .witnesses
            .iter()
            .filter_map(|witness| witness.access.through.as_ref())
        {
            *by_path.entry(path).or_default() += 1;
        }
        let mut by_name: FxHashMap<String, usize> = FxHashMap::default();
        for (path, count) in by_path {
            if let Some(name) = name_alone(path) {
                *by_name.entry(name).or_default() += count;
            }
        }
        let mut names = by_name.into_iter();
        let (name, _) = names.find(|&(_, count)| 2 * count > self.witnesses.len())?;
        Some(name)
    }
}

/// Orders types by how much they say.
fn says(of_type: &DataType) -> (bool, bool, u64) {
    let is_record = matches!(of_type.shape, TypeShape::Record(_));
    let is_byte = of_type.shape == TypeShape::Byte;
    (!is_byte, is_record, of_type.size)
}

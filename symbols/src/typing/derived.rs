//! Finds the values of a function that are made from a new block's address.

use crate::flow::{Definition, FlowGraph, NodeId, Term};
use rustc_hash::FxHashMap;

/// A value takes on the block's address from those before it, so a few sweeps reach all.
const MOST_SWEEPS: usize = 8;

/// How closely a value is known to be the block's address, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    /// It is always this many bytes beyond it.
    Exact(u64),
    /// It is so on some of the paths through the code.
    OnSomePaths(u64),
    /// It points somewhere into the block.
    Unknown,
}

impl Distance {
    /// Returns the bytes, if they are known.
    pub fn bytes(self) -> Option<u64> {
        match self {
            Distance::Exact(bytes) | Distance::OnSomePaths(bytes) => Some(bytes),
            Distance::Unknown => None,
        }
    }

    /// Orders distances by their bytes, since a block's start says more than its end.
    pub fn rank(self) -> impl Ord {
        (self.bytes().unwrap_or(u64::MAX), self)
    }
}

/// A node that has the block's address plus an offset, which may be negative.
#[derive(Clone, Copy, PartialEq)]
struct Derivation {
    offset: Option<i64>,
    is_on_every_path: bool,
}

impl Derivation {
    fn plus(self, amount: i64) -> Derivation {
        Derivation {
            offset: self.offset.map(|offset| offset.wrapping_add(amount)),
            ..self
        }
    }
}

/// The nodes of a function that are made from one block's address.
pub struct Derived(FxHashMap<NodeId, Derivation>);

impl Derived {
    /// Finds them, given the definition of the node that is the address itself.
    pub fn from(graph: &FlowGraph, seed: &Definition) -> Derived {
        Derived(derived_nodes(graph, seed))
    }

    /// Returns them, in no order.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.keys().copied()
    }

    /// Returns how a value relates to the address, if it is made from that.
    pub fn distance_of(&self, value: Term) -> Option<Distance> {
        let derivation = self.0.get(&value.node)?.plus(value.offset);
        Some(match derivation.offset.map(u64::try_from) {
            Some(Ok(bytes)) if derivation.is_on_every_path => Distance::Exact(bytes),
            Some(Ok(bytes)) => Distance::OnSomePaths(bytes),
            _ => Distance::Unknown,
        })
    }
}

fn derived_nodes(graph: &FlowGraph, seed: &Definition) -> FxHashMap<NodeId, Derivation> {
    let mut derived = FxHashMap::default();
    for _ in 0..MOST_SWEEPS {
        let mut has_changed = false;
        for (node, definition) in graph.nodes.iter().enumerate() {
            let derivation = if definition == seed {
                Some(Derivation {
                    offset: Some(0),
                    is_on_every_path: true,
                })
            } else {
                derive(definition, &derived)
            };
            if let Some(derivation) = derivation {
                has_changed |= derived.insert(node, derivation) != Some(derivation);
            }
        }
        if !has_changed {
            break;
        }
    }
    derived
}

fn derive(definition: &Definition, derived: &FxHashMap<NodeId, Derivation>) -> Option<Derivation> {
    let of = |value: &Term| Some(derived.get(&value.node)?.plus(value.offset));
    let somewhere = Derivation {
        offset: None,
        is_on_every_path: false,
    };
    match definition {
        Definition::Loaded { stored, .. } => of(stored.as_ref()?),
        Definition::Indexed(nodes) => {
            let is_derived = nodes.iter().any(|node| derived.contains_key(node));
            is_derived.then_some(somewhere)
        }
        Definition::Merged(values) => {
            let first = values.iter().find_map(of)?;
            if values
                .iter()
                .filter_map(of)
                .any(|other| other.offset != first.offset)
            {
                return Some(somewhere);
            }
            // A null pointer in its place is only the case in which there is no block.
            let is_block_or_null = |value: &Term| {
                value.node == FlowGraph::ZERO
                    || of(value).is_some_and(|derivation| derivation.is_on_every_path)
            };
            Some(Derivation {
                is_on_every_path: values.iter().all(is_block_or_null),
                ..first
            })
        }
        _ => None,
    }
}

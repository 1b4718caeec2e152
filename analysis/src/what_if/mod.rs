//! Asks of some accesses: which placement would have made them local?
//!
//! Each *candidate* placement is fitted to some of the accesses and scored on the others. The
//! simplest that is as good as the best says how the memory is used, and is also the fix.
//!
//! | Module | Job |
//! |---|---|
//! | `seats`, `teams` | Choose a node for each thread that is free to move |
//! | `placement`, `node_map` | Describe where pages are to go |
//! | `replay` | Says where accesses would have gone with those seats and a placement |
//! | `pieces` | Fits a placement to some accesses |
//! | `candidates` | Fits and scores each candidate |
//! | `reading` | Picks the winner, or says that there is none |
//! | `pooling` | Lays similar objects over one another, so that few samples go further |

mod candidates;
mod node_map;
mod pieces;
mod placement;
mod pooling;
mod reading;
mod replay;
mod seats;
mod teams;

pub(crate) use candidates::{Ownership, ScoredFix};
pub(crate) use node_map::{Axis, Layout, NodeMap, Piece, Position, Scope, WHOLE_BLOCK};
pub(crate) use placement::{Fix, Placement};
pub(crate) use pooling::{Pool, PoolMember, pool};
pub(crate) use reading::Reading;
pub(crate) use replay::WhatIf;
pub(crate) use seats::{Seats, usable_cpus};

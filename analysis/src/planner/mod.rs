//! Turns findings, and a limit on fast memory, into the rules of a placement plan.
//!
//! | Module | Job |
//! |---|---|
//! | `decision` | The types that the planner returns |
//! | `answers` | Chooses the placement and the pinning that answer each finding |
//! | `split` | Divides a block among the nodes that work on it |
//! | `demand`, `tiers` | Choose which objects keep DRAM when there is only so much |
//! | `subjects`, `pins` | Name objects and threads so that a later run can recognise them |
//! | `assemble` | Puts all that together |

mod answers;
mod assemble;
mod decision;
mod demand;
mod pins;
mod split;
mod subjects;
mod tiers;

pub use assemble::decide_plan;
pub use decision::{
    CapacityPoint, DecidedPlan, DecidedRule, ObjectDemand, Obstacle, PlacementReason, PlanRemark,
    RuleReason,
};
pub use demand::{Capacities, Demand};
pub use tiers::{TierLimit, TierProblem, TierRequest};

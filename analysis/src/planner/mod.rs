//! Turns a diagnosis, and a limit on fast memory, into the rules of a placement plan.
//!
//! | Module | Job |
//! |---|---|
//! | `decision` | The types that the planner returns |
//! | `targets` | Finds the blocks that each proposed fix is about |
//! | `options` | Lists the rules that come nearest to a fix |
//! | `pins`, `room` | Keep seats within the nodes' CPUs, and placements within their memory |
//! | `draft` | Replays each rule against the recording, and keeps those that gain |
//! | `footprints`, `cold_range`, `demand`, `tiers` | Choose which objects keep DRAM when there is only so much |
//! | `by_page` | Says what moving single pages would do instead |
//! | `running` | Writes the rules for a process that is still running |
//! | `subjects` | Names objects so that a later run can recognise them |
//! | `assemble` | Puts all that together |
//! | `preview` | Predicts the traffic under the plan, for a report |

mod assemble;
mod by_page;
mod cold_range;
mod decision;
mod demand;
mod draft;
mod dram;
mod footprints;
mod options;
mod pins;
mod preview;
mod room;
mod running;
mod subjects;
mod targets;
mod tiers;

pub use assemble::decide_plan;
pub use by_page::PagePoint;
pub use decision::{
    CapacityPoint, DecidedPlan, DecidedRule, ObjectDemand, Obstacle, PinObstacle, PlacementReason,
    PlanRemark, RuleReason, ShareChange,
};
pub use demand::{Capacities, Demand};
pub use preview::traffic_under_plan;
pub use tiers::{TierLimit, TierProblem, TierRequest};

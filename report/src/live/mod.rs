//! Makes the tables of the views that follow a running program: `memprof top` and `memprof watch`.

mod top;
mod watch;

pub use top::Order;
pub use watch::Touches;

//! Safe counting.

/// Adds to a total that a damaged recording must not be able to overflow.
pub fn add_to(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

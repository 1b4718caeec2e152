//! The hash from which objects' ids are made.

/// Hashes `bytes` in a way that is the same on every machine and in every release.
///
/// It is FNV-1a, with a last step that lets every bit count in the high ones. Users' scripts hold
/// object ids, so it must never change.
pub fn stable_hash(seed: u64, bytes: &[u8]) -> u64 {
    const FNV_OFFSET: u64 = 0xcbf2_9ce4_8422_2325;
    const FNV_PRIME: u64 = 0x100_0000_01b3;
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

    let mut hash = seed ^ FNV_OFFSET;
    for &byte in bytes {
        hash = (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME);
    }
    (hash ^ (hash >> 32)).wrapping_mul(GOLDEN_RATIO)
}

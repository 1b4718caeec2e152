//! A site behind `Vec` and `RawVec`.

#[inline(never)]
fn load_table() -> Vec<u8> {
    std::hint::black_box(Vec::with_capacity(70_001))
}

fn main() {
    std::hint::black_box(load_table());
}

//! Blocks whose names and types are known, held in the ways that Rust programs hold them.
//!
//! The argument is the milliseconds for which the loop is run.

use std::hint::black_box;
use std::time::{Duration, Instant};

#[derive(Clone, Default)]
struct Particle {
    charge: f64,
    hits: u32,
    alive: bool,
}

struct Cloud {
    particles: Vec<Particle>,
    weights: Box<[f32]>,
}

impl Cloud {
    #[inline(never)]
    fn new(count: usize) -> Cloud {
        Cloud {
            particles: vec![Particle::default(); count],
            weights: vec![1.0; count].into_boxed_slice(),
        }
    }

    #[inline(never)]
    fn hit(&mut self, seed: &mut u64) {
        for _ in 0..200_000 {
            *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            let position = (*seed >> 33) as usize % self.particles.len();
            self.particles[position].hits += 1;
        }
    }
}

fn main() {
    let milliseconds = std::env::args()
        .nth(1)
        .map_or(0, |word| word.parse().unwrap());
    let mut cloud = Cloud::new(black_box(300_007));
    let offsets: Vec<u64> = (0..black_box(50_021)).collect();
    black_box(&offsets);

    let mut seed = 1;
    let end = Instant::now() + Duration::from_millis(milliseconds);
    while Instant::now() < end {
        cloud.hit(&mut seed);
    }
    let first = &cloud.particles[0];
    println!("{} {} {}", first.charge, first.alive, cloud.weights[0]);
}

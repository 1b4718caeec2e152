//! This module damages data at random, for the tests that feed bad files to the readers.

/// A random generator whose field is its seed, so that a failure can be repeated.
pub struct Random(pub u64);

impl Random {
    /// Returns a number that is less than `limit`, or 0 if `limit` is 0.
    pub fn below(&mut self, limit: usize) -> usize {
        let mut generator = fastrand::Rng::with_seed(self.0);
        let chosen = generator.usize(..limit.max(1));
        self.0 = generator.get_seed();
        chosen
    }

    /// Changes a few bytes, to random values or to the extremes that overflow a length.
    pub fn damage(&mut self, bytes: &mut [u8]) {
        let places = self.pick(&[1, 2, 3, 4]);
        for _ in 0..places {
            let start = self.below(bytes.len());
            let length = self.pick(&[1, 1, 2, 8]);
            let end = bytes.len().min(start + length);

            let any_value = self.below(256) as u8;
            let value = self.pick(&[0, 0xff, any_value]);
            bytes[start..end].fill(value);
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

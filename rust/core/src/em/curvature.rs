//! Limited-memory BFGS, starting from EM's own guess at the curvature.

const MEMORY: usize = 10;
/// The most by which the EM step is lengthened in directions that no remembered step explores.
const MOST_STRETCH: f64 = 1e3;

/// The last few steps and the changes in slope that they caused.
pub struct Curvature {
    dimension: usize,
    memory: usize,
    /// One step and its change per slot, used as a ring.
    pairs: Vec<f64>,
    inverse_products: [f64; MEMORY],
    remembered: usize,
    stretch: f64,
    least_stretch: f64,
}

#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Separate sums let the compiler use vectors without changing the result.
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..4 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest
}

#[inline(always)]
pub fn add_multiple(into: &mut [f64], factor: f64, of: &[f64]) {
    for (a, b) in into.iter_mut().zip(of) {
        *a += factor * b;
    }
}

impl Curvature {
    /// An EM step is never too long, so for it `least_stretch` is 1.
    pub fn new(dimension: usize, least_stretch: f64) -> Self {
        let memory = MEMORY.min(dimension);
        Self {
            dimension,
            memory,
            pairs: vec![0.0; 2 * dimension * memory],
            inverse_products: [0.0; MEMORY],
            remembered: 0,
            stretch: 1.0,
            least_stretch,
        }
    }

    /// For other coordinates, each of which is one of these or is new.
    pub fn moved(&self, places: &[Option<usize>]) -> Self {
        let mut moved = Self::new(places.len(), self.least_stretch);
        let ones = vec![1.0; places.len()];
        for slot in self.slots() {
            let [step, fall] = <[_; 2]>::from(self.pair(slot)).map(|old| {
                places
                    .iter()
                    .map(|place| place.map_or(0.0, |at| old[at]))
                    .collect::<Vec<_>>()
            });
            moved.learn(&step, &fall, &ones);
        }
        Self {
            stretch: self.stretch,
            ..moved
        }
    }

    /// From the oldest to the newest.
    #[inline(always)]
    fn slots(&self) -> impl DoubleEndedIterator<Item = usize> {
        (self.remembered.saturating_sub(self.memory)..self.remembered).map(|age| age % self.memory)
    }

    #[inline(always)]
    fn pair(&self, slot: usize) -> (&[f64], &[f64]) {
        self.pairs[2 * slot * self.dimension..][..2 * self.dimension].split_at(self.dimension)
    }

    pub fn is_empty(&self) -> bool {
        self.remembered == 0
    }

    pub fn forget(&mut self) {
        self.remembered = 0;
        self.stretch = 1.0;
    }

    /// Learns from a step and the fall in slope along it; false if the objective bent upwards.
    #[inline(always)]
    pub fn learn(&mut self, step: &[f64], fall: &[f64], inverse_information: &[f64]) -> bool {
        let product = dot(step, fall);
        let norm: f64 = fall
            .iter()
            .zip(inverse_information)
            .map(|(y, c)| y * y * c)
            .sum();
        if !(product > 0.0 && norm > 0.0) {
            return false;
        }
        let slot = self.remembered % self.memory;
        let pair = &mut self.pairs[2 * slot * self.dimension..][..2 * self.dimension];
        pair[..self.dimension].copy_from_slice(step);
        pair[self.dimension..].copy_from_slice(fall);
        self.inverse_products[slot] = 1.0 / product;
        self.stretch = (product / norm).clamp(self.least_stretch, MOST_STRETCH);
        self.remembered += 1;
        true
    }

    /// Turns a slope into the step to the maximum of the remembered quadratic.
    #[inline(always)]
    pub fn solve(&self, slope: &mut [f64], inverse_information: &[f64]) {
        let mut shares = [0.0; MEMORY];
        for slot in self.slots().rev() {
            let (step, fall) = self.pair(slot);
            shares[slot] = self.inverse_products[slot] * dot(step, slope);
            add_multiple(slope, -shares[slot], fall);
        }
        for (value, inverse_information) in slope.iter_mut().zip(inverse_information) {
            *value *= inverse_information * self.stretch;
        }
        for slot in self.slots() {
            let (step, fall) = self.pair(slot);
            let correction = shares[slot] - self.inverse_products[slot] * dot(fall, slope);
            add_multiple(slope, correction, step);
        }
    }
}

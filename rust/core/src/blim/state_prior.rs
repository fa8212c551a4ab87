//! A Dirichlet prior on the states' probabilities that is itself learned.
//!
//! A flat prior on thousands of states would outweigh the students, and a faint one would overfit
//! as maximum likelihood does. So the logarithm of a state's count is a sum of terms: a constant,
//! the state's size, the square of that, and each item that it holds.

use libm::lgamma;
use rand::RngExt;
use rand_distr::{Exp1, Gamma};

use crate::replicates::Random;
use crate::sets::{Sets, has, size};

/// The terms before those of the items.
const SHARED: usize = 3;
/// Each draw tries to move the shared terms, and this many of the others in turn.
const ITEMS_PER_DRAW: usize = 5;

pub struct StatePrior<'a> {
    states: &'a Sets,
    /// The shared terms' values per state.
    shared: [Vec<f64>; SHARED],
    coefficients: Vec<f64>,
    counts: Vec<f64>,
    next_item: usize,
}

fn standardised(mut values: Vec<f64>) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let variance = values
        .iter()
        .map(|value| (value - mean).powi(2))
        .sum::<f64>()
        / values.len() as f64;
    values
        .iter_mut()
        .for_each(|value| *value = (*value - mean) / variance.sqrt().max(1e-6));
    values
}

impl<'a> StatePrior<'a> {
    /// Flat to begin with.
    pub fn new(states: &'a Sets) -> Self {
        let sizes = standardised(states.iter().map(|state| size(state) as f64).collect());
        let squares = standardised(sizes.iter().map(|size| size * size).collect());
        Self {
            states,
            shared: [vec![1.0; states.len()], sizes, squares],
            coefficients: vec![0.0; SHARED + states.universe],
            counts: vec![1.0; states.len()],
            next_item: 0,
        }
    }

    /// Draws the prior, and then the `probabilities`, given the students in each state.
    pub fn draw(&mut self, students: &[f64], probabilities: &mut [f64], random: &mut Random) {
        let (items, total) = (self.states.universe, students.iter().sum::<f64>());
        let occupied: Vec<usize> = (0..students.len())
            .filter(|&state| students[state] > 0.0)
            .collect();
        let log_likelihood = |counts: &[f64]| {
            let rise = |from: f64, steps: f64| {
                if steps == 1.0 {
                    from.ln()
                } else {
                    lgamma(from + steps) - lgamma(from)
                }
            };
            let own: f64 = occupied
                .iter()
                .map(|&state| rise(counts[state], students[state]))
                .sum();
            own - rise(counts.iter().sum(), total)
        };
        let mut now = log_likelihood(&self.counts);
        let turns =
            (0..ITEMS_PER_DRAW.min(items)).map(|turn| SHARED + (self.next_item + turn) % items);
        for term in (0..SHARED).chain(turns) {
            let step = random.random_range(-3.0..3.0) / (occupied.len() as f64).sqrt();
            let (sd, moved): (f64, Vec<f64>) = if let Some(values) = self.shared.get(term) {
                (
                    1.0,
                    self.counts
                        .iter()
                        .zip(values)
                        .map(|(count, value)| count * (step * value).exp())
                        .collect(),
                )
            } else {
                let holds = self.states.iter().map(|state| has(state, term - SHARED));
                let share =
                    holds.clone().filter(|&holds| holds).count() as f64 / students.len() as f64;
                let factors = [-share, 1.0 - share].map(|value| (2.0 * step * value).exp());
                let counts = self
                    .counts
                    .iter()
                    .zip(holds)
                    .map(|(count, holds)| count * factors[usize::from(holds)]);
                (1.0 / (items as f64).sqrt(), counts.collect())
            };
            let (before, then) = (self.coefficients[term], log_likelihood(&moved));
            let doubt = ((before + step).powi(2) - before * before) / (2.0 * sd * sd);
            if now - then + doubt < random.sample(Exp1) {
                (self.coefficients[term], self.counts, now) = (before + step, moved, then);
            }
        }
        self.next_item += ITEMS_PER_DRAW;

        for ((probability, count), students) in
            probabilities.iter_mut().zip(&self.counts).zip(students)
        {
            *probability = Gamma::new(count + students, 1.0)
                .map_or(0.0, |gamma| random.sample(gamma))
                .max(1e-30);
        }
        let sum: f64 = probabilities.iter().sum();
        probabilities
            .iter_mut()
            .for_each(|probability| *probability /= sum);
    }
}

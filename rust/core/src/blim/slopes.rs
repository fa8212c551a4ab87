//! How the mean of a product of answers moves with each parameter. Margins are such means, and so
//! is every linear function of the patterns' probabilities.

use super::Blim;
use crate::em::dot;
use crate::sets::has;

/// An item's answer times `scale`, plus `offset`.
#[derive(Clone, Copy)]
pub struct Term {
    pub item: usize,
    pub offset: f64,
    pub scale: f64,
}

/// The slope in each rate, and the product's mean in each state.
pub fn slopes(blim: &Blim, point: &[f64], terms: &[Term]) -> (Vec<f64>, Vec<f64>) {
    let mut rates = vec![0.0; point.len() - blim.states.len()];
    let mut factors = vec![(0.0, 0.0); terms.len()];
    let of_state = |(state, weight): (usize, &f64)| {
        let mut before = 1.0;
        for (factor, term) in factors.iter_mut().zip(terms) {
            *factor = (
                before,
                term.offset + term.scale * blim.chance(point, state, term.item, true),
            );
            before *= factor.1;
        }
        let mut after = *weight;
        for ((before, own), term) in factors.iter().zip(terms).rev() {
            let sign = if has(blim.states.get(state), term.item) {
                -1.0
            } else {
                1.0
            };
            rates[blim.slot(state, term.item)] += sign * term.scale * before * after;
            after *= own;
        }
        before
    };
    let means = blim
        .weights(point)
        .iter()
        .enumerate()
        .map(of_state)
        .collect();
    (rates, means)
}

/// From the slopes in the states' probabilities to those along some directions, if there are any.
pub fn along(directions: Option<&[Vec<f64>]>, means: Vec<f64>) -> Vec<f64> {
    match directions {
        Some(directions) => directions
            .iter()
            .map(|direction| dot(direction, &means))
            .collect(),
        None => means,
    }
}

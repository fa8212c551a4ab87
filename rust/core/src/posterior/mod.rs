//! Draws from the posterior of a model's rates, from which every interval is made.

mod hamiltonian;

pub use hamiltonian::sample;

pub const CHAINS: usize = 4;

/// A row per draw and a column per rate.
#[derive(Clone, Default)]
pub struct Draws {
    pub values: Vec<f64>,
    /// Per rate, about how many independent draws these are worth.
    pub independent: Vec<f64>,
}

impl Draws {
    /// Judges the chains by how much the means of their stretches vary.
    pub fn of_chains(chains: &[Vec<f64>], rates: usize) -> Self {
        const STRETCHES: usize = 5 * CHAINS;
        let values = chains.concat();
        let draws = values.len() / rates;
        let independent = |rate: usize| {
            let column: Vec<f64> = values[rate..].iter().step_by(rates).copied().collect();
            let means: Vec<f64> = column.chunks_exact(draws / STRETCHES).map(mean).collect();
            // A rate that never moves gives NaN, which `min` passes over.
            (STRETCHES as f64 * variance(&column) / variance(&means)).min(draws as f64)
        };
        Self {
            independent: (0..rates).map(independent).collect(),
            values,
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values
        .iter()
        .map(|value| (value - centre).powi(2))
        .sum::<f64>()
        / (values.len() - 1) as f64
}

//! Histories as strings of steps, ready for the E-step.

use hashbrown::HashMap;
use rayon::prelude::*;

use super::Log;
use crate::products::{Products, Symbol};
use crate::{Answer, NO_ANSWER};

/// Rates as small as `EDGE` cannot underflow within a factor of this many steps.
const LONGEST_FACTOR: usize = 6;
const ANSWERS_PER_SHARD: usize = 1 << 17;

/// A chance to learn or forget, then an answer.
///
/// A history's first step learns at the rate `initial`, from not knowing. Nothing follows the last
/// answer, so it gives no evidence about `learn`.
#[derive(Clone, Copy)]
pub struct Step {
    pub is_first: bool,
    /// The start stratum on the first step; otherwise the practice stratum of the row before.
    pub change_stratum: usize,
    pub answer_stratum: usize,
    pub answer: Answer,
}

impl Step {
    #[inline(always)]
    pub fn pack(self) -> Symbol {
        let answer = (self.answer - NO_ANSWER) as Symbol;
        Symbol::from(self.is_first) << 62
            | (self.change_stratum as Symbol) << 32
            | (self.answer_stratum as Symbol) << 2
            | answer
    }

    #[inline(always)]
    pub fn unpack(symbol: Symbol) -> Self {
        const STRATUM: Symbol = (1 << 30) - 1;
        Self {
            is_first: symbol >> 62 == 1,
            change_stratum: (symbol >> 32 & STRATUM) as usize,
            answer_stratum: (symbol >> 2 & STRATUM) as usize,
            answer: (symbol & 3) as Answer + NO_ANSWER,
        }
    }
}

/// Histories laid end to end.
pub struct Sequences {
    pub steps: Vec<Symbol>,
    bounds: Vec<usize>,
}

impl Sequences {
    pub fn new(log: Log, skills: &[usize]) -> Self {
        let histories = || {
            skills
                .iter()
                .flat_map(|&skill| log.histories.of_skill(skill).map(move |rows| (skill, rows)))
        };
        let mut steps = Vec::with_capacity(histories().map(|(_, rows)| rows.len()).sum());
        let mut bounds = vec![0];
        for (skill, rows) in histories() {
            let (mut is_first, mut change_stratum) = (true, log.strata.of(rows[0], skill)[0]);
            steps.extend(rows.iter().map(|&row| {
                let [_, answer_stratum, practice_stratum] = log.strata.of(row, skill);
                let step = Step {
                    is_first,
                    change_stratum,
                    answer_stratum,
                    answer: log.answers[row as usize],
                };
                (is_first, change_stratum) = (false, practice_stratum);
                step.pack()
            }));
            bounds.push(steps.len());
        }
        Self { steps, bounds }
    }

    /// The distinct histories with their counts, in an order that depends on nothing else.
    pub fn shards(&self) -> Vec<Products> {
        let mut counts: HashMap<&[Symbol], f64> =
            HashMap::with_capacity(self.bounds.len().min(4096));
        for span in self.bounds.windows(2) {
            *counts.entry(&self.steps[span[0]..span[1]]).or_default() += 1.0;
        }
        let mut distinct: Vec<_> = counts.into_iter().collect();
        // Equal lengths side by side make the kernel's loops predictable.
        distinct.sort_unstable_by_key(|&(steps, _)| (steps.len(), steps));

        let mut answers = 0;
        let shards: Vec<_> = distinct
            .split_inclusive(|(steps, _)| {
                answers += steps.len();
                let is_full = answers >= ANSWERS_PER_SHARD;
                answers *= usize::from(!is_full);
                is_full
            })
            .collect();
        let cut = |shard: &[(&[Symbol], f64)]| {
            let length = factor_length(shard);
            Products::new(
                shard
                    .iter()
                    .map(|&(steps, count)| (steps.chunks(length), count)),
            )
        };
        shards.into_par_iter().map(cut).collect()
    }
}

/// The steps per factor that should cost least, given how varied the steps are.
fn factor_length(shard: &[(&[Symbol], f64)]) -> usize {
    let answers: usize = shard.iter().map(|(steps, _)| steps.len()).sum();
    let mut sample: Vec<Symbol> = (shard.iter().rev())
        .flat_map(|(steps, _)| steps.iter().skip(1).take(32).copied())
        .take(128)
        .collect();
    sample.sort_unstable();
    sample.dedup();
    let variety = sample.len().max(2) as f64;
    let cost = |length: &usize| {
        let factors = answers as f64 / *length as f64;
        let entries = (3.0 * variety.powi(*length as i32)).min(factors * (*length - 1) as f64);
        factors + 2.0 * entries
    };
    (1..=LONGEST_FACTOR)
        .min_by(|a, b| cost(a).total_cmp(&cost(b)))
        .unwrap_or(1)
}

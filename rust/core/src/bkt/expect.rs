//! The E-step, with one start in each vector lane.
//!
//! A step is a 2 x 2 matrix on (known, unknown), and so is a factor of steps. The forward pass
//! multiplies a history's factors; the backward pass gathers the likelihood's slope in each factor's
//! entries. Slope times entry, handed down to single steps, is the expected count of a transition.

use fearless_simd::prelude::*;

use super::belief::{Belief, FAINT};
use super::layout::{ByRate, GUESS, SLIP, change};
use super::sequences::Step;
use crate::em::{Evaluation, Model};
use crate::products::{Factor, Products};
use crate::{NO_ANSWER, Result, Watch, simd};

/// The chances are rescaled when the larger falls below the first or the smaller below the second.
const LEAST_LARGER: f64 = 1e-20;
const LEAST_SMALLER: f64 = 1e-170;
const MOST_LANES: usize = 8;

/// Known, then unknown.
type Column<S> = [<S as Simd>::f64s; 2];
/// Indexed by the state after, then the state before.
type Matrix<S> = [Column<S>; 2];

#[inline(always)]
fn apply<S: Simd>(matrix: &Matrix<S>, [known, unknown]: Column<S>) -> Column<S> {
    [
        matrix[0][0].mul_add(known, matrix[0][1] * unknown),
        matrix[1][0].mul_add(known, matrix[1][1] * unknown),
    ]
}

#[inline(always)]
fn transpose<S: Simd>(matrix: &Matrix<S>) -> Matrix<S> {
    [[matrix[0][0], matrix[1][0]], [matrix[0][1], matrix[1][1]]]
}

#[inline(always)]
fn multiply<S: Simd>(a: &Matrix<S>, b: &Matrix<S>) -> Matrix<S> {
    let b = transpose::<S>(b);
    [apply::<S>(&b, a[0]), apply::<S>(&b, a[1])]
}

#[inline(always)]
fn add_outer<S: Simd>(into: &mut Matrix<S>, after: Column<S>, before: Column<S>) {
    for (row, after) in into.iter_mut().zip(after) {
        *row = [
            after.mul_add(before[0], row[0]),
            after.mul_add(before[1], row[1]),
        ];
    }
}

pub struct Likelihood<'a> {
    pub slots: &'a ByRate<usize>,
    pub shards: &'a [Products],
}

impl Model for Likelihood<'_> {
    const SIDE_BY_SIDE: usize = MOST_LANES;

    fn shards(&self) -> usize {
        self.shards.len()
    }

    fn expect(&self, shard: usize, evaluations: &mut [Evaluation], watch: &Watch) -> Result<()> {
        fearless_simd::dispatch!(simd::level(), simd => self.expect_all(simd, &self.shards[shard], evaluations));
        watch.check()
    }
}

impl Likelihood<'_> {
    #[inline(always)]
    fn expect_all<S: Simd>(&self, simd: S, products: &Products, evaluations: &mut [Evaluation]) {
        let zero = S::f64s::splat(simd, 0.0);
        let parameters = evaluations[0].point.len();
        let longest = products.longest;
        let (entries, columns) = (products.dictionary.len(), parameters + longest);
        let mut space = vec![[zero; 2]; 4 * entries + columns + parameters];
        let (matrices, columns) = space.split_at_mut(4 * entries);
        let (factors, slopes) = matrices.as_chunks_mut::<2>().0.split_at_mut(entries);
        let (rates, rest) = columns.split_at_mut(parameters);
        let (counts, path) = rest.split_at_mut(parameters);

        for evaluations in evaluations.chunks_mut(S::f64s::LEN) {
            for (index, rate) in rates.iter_mut().enumerate() {
                let yes = S::f64s::from_fn(simd, |lane| {
                    evaluations[lane.min(evaluations.len() - 1)].point[index]
                });
                *rate = [yes, -yes + 1.0];
            }
            self.multiply_out(simd, products, rates, factors);
            let log_likelihood = forward_backward(simd, products, factors, slopes, path);
            self.hand_down::<S>(products, factors, slopes, counts, zero);
            for (lane, Evaluation { tally, .. }) in evaluations.iter_mut().enumerate() {
                tally.log_likelihood += log_likelihood[lane];
                for (count, [yes, no]) in tally.rates.iter_mut().zip(&*counts) {
                    count.yes += yes[lane];
                    count.no += no[lane];
                }
            }
            counts.fill([zero; 2]);
        }
    }

    /// `rates` holds each rate and its complement.
    #[inline(always)]
    fn multiply_out<S: Simd>(
        &self,
        simd: S,
        products: &Products,
        rates: &[Column<S>],
        factors: &mut [Matrix<S>],
    ) {
        let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
        for (index, factor) in products.dictionary.iter().enumerate() {
            factors[index] = match *factor {
                Factor::Pair(first, second) => {
                    multiply::<S>(&factors[second as usize], &factors[first as usize])
                }
                Factor::Single(symbol) => {
                    let step = Step::unpack(symbol);
                    let ([guess, slip], (learn, forget)) = (
                        [
                            self.slots[GUESS][step.answer_stratum],
                            self.slots[SLIP][step.answer_stratum],
                        ],
                        change(self.slots, step),
                    );
                    let [known, unknown] = match step.answer {
                        NO_ANSWER => [one, one],
                        0 => [rates[slip][0], rates[guess][1]],
                        _ => [rates[slip][1], rates[guess][0]],
                    };
                    let [learns, stays_unknown] = rates[learn];
                    let [forgets, stays_known] = if let Some(forget) = forget {
                        rates[forget]
                    } else {
                        [zero, one]
                    };
                    [
                        [known * stays_known, known * learns],
                        [unknown * forgets, unknown * stays_unknown],
                    ]
                }
            };
        }
    }

    /// Turns the factors' slopes into each rate's yes and no, and leaves the slopes at zero.
    #[inline(always)]
    fn hand_down<S: Simd>(
        &self,
        products: &Products,
        factors: &[Matrix<S>],
        slopes: &mut [Matrix<S>],
        counts: &mut [Column<S>],
        zero: S::f64s,
    ) {
        for (index, factor) in products.dictionary.iter().enumerate().rev() {
            let slope = std::mem::replace(&mut slopes[index], [[zero; 2]; 2]);
            match *factor {
                Factor::Pair(first, second) => {
                    let (first, second) = (first as usize, second as usize);
                    let (of_slope, of_first) =
                        (transpose::<S>(&slope), transpose::<S>(&factors[first]));
                    for state in 0..2 {
                        add_outer::<S>(&mut slopes[second], of_slope[state], of_first[state]);
                        add_outer::<S>(&mut slopes[first], factors[second][state], slope[state]);
                    }
                }
                Factor::Single(symbol) => {
                    let (step, factor) = (Step::unpack(symbol), &factors[index]);
                    let (stayed_known, learned) =
                        (slope[0][0] * factor[0][0], slope[0][1] * factor[0][1]);
                    let (forgot, stayed_unknown) =
                        (slope[1][0] * factor[1][0], slope[1][1] * factor[1][1]);
                    let (learn, forget) = change(self.slots, step);
                    counts[learn][0] += learned;
                    counts[learn][1] += stayed_unknown;
                    if let Some(forget) = forget {
                        counts[forget][0] += forgot;
                        counts[forget][1] += stayed_known;
                    }
                    if step.answer != NO_ANSWER {
                        let ([guess, slip], right) = (
                            [
                                self.slots[GUESS][step.answer_stratum],
                                self.slots[SLIP][step.answer_stratum],
                            ],
                            step.answer as usize,
                        );
                        counts[slip][right] += stayed_known + learned;
                        counts[guess][1 - right] += forgot + stayed_unknown;
                    }
                }
            }
        }
    }
}

/// Returns the log-likelihood, and adds the slope of the likelihood's logarithm to `slopes`.
#[inline(always)]
fn forward_backward<S: Simd>(
    simd: S,
    products: &Products,
    factors: &[Matrix<S>],
    slopes: &mut [Matrix<S>],
    path: &mut [Column<S>],
) -> S::f64s {
    let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
    let mut log_likelihood = zero;
    let mut rescalings: Vec<(usize, Column<S>)> = Vec::new();
    for (history, &weight) in products.iter().zip(&products.weights) {
        let path = &mut path[..history.len()];
        let mut chances = [zero, one];
        let mut exponents = [0; MOST_LANES];
        let mut ceiling = one;
        for (place, (&factor, before)) in history.iter().zip(&mut *path).enumerate() {
            *before = chances;
            chances = apply::<S>(&factors[factor as usize], chances);
            let (larger, smaller) = (chances[0].max(chances[1]), chances[0].min(chances[1]));
            if (larger.simd_lt(LEAST_LARGER)
                | smaller.simd_lt(LEAST_SMALLER)
                | smaller.simd_gt(ceiling))
            .any_true()
            {
                let rescaled = rescale::<S>(chances, &mut exponents);
                (chances, ceiling) = (rescaled.chances, rescaled.ceiling);
                log_likelihood += rescaled.log_total * weight;
                rescalings.push((place, rescaled.factors));
            }
        }

        let total = chances[0] + chances[1];
        log_likelihood = simd::ln(simd, total, 0).mul_add(weight, log_likelihood);
        let mut slope = [S::f64s::splat(simd, weight) / total; 2];
        for (place, (&factor, &before)) in history.iter().zip(&*path).enumerate().rev() {
            if let Some((_, factors)) = rescalings.pop_if(|(at, _)| *at == place) {
                slope = [slope[0] * factors[0], slope[1] * factors[1]];
            }
            add_outer::<S>(&mut slopes[factor as usize], slope, before);
            slope = apply::<S>(&transpose::<S>(&factors[factor as usize]), slope);
        }
    }
    log_likelihood
}

struct Rescaled<S: Simd> {
    chances: Column<S>,
    factors: Column<S>,
    log_total: S::f64s,
    /// A smaller chance above this has had inflow, which must clear its exponent.
    ceiling: S::f64s,
}

#[cold]
#[inline(never)]
fn rescale<S: Simd>(chances: Column<S>, exponents: &mut [i32]) -> Rescaled<S> {
    let mut out = Rescaled::<S> {
        chances,
        factors: chances,
        log_total: chances[0],
        ceiling: chances[0],
    };
    for (lane, exponent) in exponents.iter_mut().enumerate().take(S::f64s::LEN) {
        let mut belief = Belief {
            known: chances[0][lane],
            unknown: chances[1][lane],
            exponent: *exponent,
        };
        let (total, log_factor) = belief.normalise();
        *exponent = belief.exponent;
        out.log_total[lane] = total.ln() + log_factor;
        out.ceiling[lane] = if belief.exponent == 0 { 1.0 } else { FAINT };
        for (state, after) in [belief.known, belief.unknown].into_iter().enumerate() {
            let before = chances[state][lane];
            out.chances[state][lane] = after;
            // The slope through a state that cannot occur could overflow, and counts for nothing.
            out.factors[state][lane] = if before > 0.0 { after / before } else { 0.0 };
        }
    }
    out
}

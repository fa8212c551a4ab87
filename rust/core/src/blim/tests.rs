//! Each kernel against a scalar loop.

use nalgebra::DMatrix;
use rand::RngExt;

use super::expect::Likelihood;
use super::*;
use crate::em::{self, Evaluation, Search, Stopping};
use crate::rates::{Count, Rule, Rules};
use crate::replicates::stream;
use crate::sets::{Distinct, has, set_of};
use crate::simd::at_every_width;
use crate::{Answer, NO_ANSWER, Watch};

struct Case {
    blim: Blim,
    point: Vec<f64>,
    data: Prepared,
}

fn case(seed: u64, items: usize, states: usize, students: usize) -> Case {
    let random = &mut stream(seed, 0);
    let mut sets = Distinct::new(items);
    while sets.count() < states {
        sets.insert(&set_of(items, (0..items).filter(|_| random.random())));
    }
    let mut point: Vec<f64> = (0..2 * items + states)
        .map(|_| random.random_range(0.05..0.4))
        .collect();
    let total: f64 = point[2 * items..].iter().sum();
    point[2 * items..]
        .iter_mut()
        .for_each(|weight| *weight /= total);
    let answers: Vec<Answer> = (0..items * students)
        .map(|_| [NO_ANSWER, 0, 0, 1, 1][random.random_range(0..5)])
        .collect();
    let data = Prepared::new(&Patterns::of_rows(&answers, items, &vec![2.0; students]).0);
    Case {
        blim: Blim::untied(sets.sets),
        point,
        data,
    }
}

fn cases(check: impl Fn(&Case)) {
    at_every_width(|| {
        [(3, 2, 20), (9, 37, 300), (70, 16, 30)]
            .into_iter()
            .for_each(|(items, states, students)| check(&case(1, items, states, students)))
    });
}

impl Case {
    fn chance(&self, state: usize, item: usize, right: bool) -> f64 {
        self.blim.chances(&self.point, item, right)
            [usize::from(has(self.blim.states.get(state), item))]
    }

    /// A pattern's probability, and each state's posterior.
    fn posterior(&self, pattern: usize) -> (f64, Vec<f64>) {
        let (seen, right) = self.data.patterns.get(pattern);
        let joint = |(state, weight): (usize, &f64)| {
            members(seen).fold(*weight, |joint, item| {
                joint * self.chance(state, item, has(right, item))
            })
        };
        let joints: Vec<f64> = self
            .blim
            .weights(&self.point)
            .iter()
            .enumerate()
            .map(joint)
            .collect();
        let total: f64 = joints.iter().sum();
        (total, joints.iter().map(|joint| joint / total).collect())
    }
}

fn assert_near(found: f64, expected: f64) {
    assert!(
        (found - expected).abs() <= 1e-10 * (1.0 + expected.abs()),
        "{found} is not {expected}"
    );
}

#[test]
fn the_e_step_equals_a_scalar_loop() {
    cases(|case @ Case { blim, point, data }| {
        let mut evaluations = [Evaluation::new(point.clone(), 2 * blim.items.len())];
        let mut expected = evaluations[0].tally.clone();
        let shards = data.shards(blim.states.len());
        let model = Likelihood::new(blim, &shards);
        em::expect(&model, &mut evaluations, &Watch::default()).unwrap();
        for (pattern, weight) in data.patterns.weights.iter().enumerate() {
            let ((seen, right), (probability, posterior)) =
                (data.patterns.get(pattern), case.posterior(pattern));
            expected.log_likelihood += weight * probability.ln();
            for (state, share) in posterior.into_iter().enumerate() {
                expected.weights[state] += weight * share;
                for item in members(seen) {
                    let (held, rates) = (has(blim.states.get(state), item), blim.items[item]);
                    expected.rates[if held { rates.slip } else { rates.guess }]
                        .record(held != has(right, item), weight * share);
                }
            }
        }
        let found = &evaluations[0].tally;
        assert_near(found.log_likelihood, expected.log_likelihood);
        found
            .weights
            .iter()
            .zip(expected.weights)
            .for_each(|(&found, expected)| assert_near(found, expected));
        for (found, expected) in found.rates.iter().zip(expected.rates) {
            assert_near(found.yes, expected.yes);
            assert_near(found.no, expected.no);
        }
    });
}

#[test]
fn diagnosis_and_adaptive_tests_equal_a_scalar_loop() {
    cases(|case @ Case { blim, point, data }| {
        let found = diagnose(
            blim,
            point,
            &data.patterns,
            Features::Sets(&blim.states),
            &Watch::default(),
        )
        .unwrap();
        let listed = posteriors(blim, point, data, 1e-12, &Watch::default()).unwrap();
        for (pattern, features) in found.features.chunks(blim.items.len()).enumerate() {
            let ((seen, right), (probability, posterior)) =
                (data.patterns.get(pattern), case.posterior(pattern));
            let mean = |value: &dyn Fn(usize) -> f64| {
                posterior
                    .iter()
                    .enumerate()
                    .map(|(state, share)| share * value(state))
                    .sum::<f64>()
            };
            assert_near(found.log_probability[pattern], probability.ln());
            assert_near(found.probability[pattern], posterior[found.state[pattern]]);
            for (shares, &expected) in listed.iter().zip(&posterior) {
                let own = shares
                    .iter()
                    .find(|share| share.pattern as usize == pattern);
                assert_near(own.map_or(0.0, |share| share.posterior), expected);
            }
            let mut test = Assessment::new(blim, point);
            test.record(members(seen).map(|item| (item, has(right, item))));
            let entropy =
                |chance: f64| -chance * chance.log2() - (1.0 - chance) * (1.0 - chance).log2();
            for (item, bits) in test.information().into_iter().enumerate() {
                assert_near(
                    features[item],
                    mean(&|state| has(blim.states.get(state), item).into()),
                );
                let gain = entropy(mean(&|state| case.chance(state, item, true)))
                    - mean(&|state| entropy(case.chance(state, item, true)));
                assert_near(bits, if has(seen, item) { 0.0 } else { gain });
            }
        }
    });
}

#[test]
fn margins_equal_a_scalar_loop() {
    cases(|case @ Case { blim, point, data }| {
        let (found, items) = (
            Margins::new(blim, point, &data.patterns, &Watch::default()).unwrap(),
            blim.items.len(),
        );
        for (first, second) in
            (0..items).flat_map(|second| (0..second).map(move |first| (first, second)))
        {
            let count = |side: usize| {
                let sets =
                    (0..data.patterns.len()).map(|at| <[_; 2]>::from(data.patterns.get(at))[side]);
                sets.zip(&data.patterns.weights)
                    .filter(|(set, _)| has(set, first) && has(set, second))
                    .map(|(_, weight)| weight)
                    .sum::<f64>()
            };
            let both = |(state, weight): (usize, &f64)| {
                weight * case.chance(state, first, true) * case.chance(state, second, true)
            };
            assert_near(found.observed[first * items + second], count(1));
            assert_near(
                found.expected[first * items + second],
                count(0)
                    * blim
                        .weights(point)
                        .iter()
                        .enumerate()
                        .map(both)
                        .sum::<f64>(),
            );
        }
    });
}

#[test]
fn the_rank_is_that_of_the_whole_jacobian() {
    for seed in 0..30 {
        let Case { blim, point, data } =
            case(seed, 4, 2 + seed as usize % 9, 1 + seed as usize % 4);
        let rows: Vec<(u64, u64)> = (data
            .patterns
            .booklets()
            .map(|(booklet, _)| data.patterns.get(booklet.start).0[0]))
        .flat_map(|seen| {
            (0..16)
                .filter(move |right| right & !seen == 0)
                .map(move |right| (seen, right))
        })
        .collect();
        let probability = |(seen, right): (u64, u64), point: &[f64]| -> f64 {
            let chance = |state: &[u64], item| {
                blim.chances(point, item, has(&[right], item))[usize::from(has(state, item))]
            };
            let joint = |(state, weight): (&[u64], &f64)| {
                members(&[seen]).fold(*weight, |joint, item| joint * chance(state, item))
            };
            blim.states.iter().zip(blim.weights(point)).map(joint).sum()
        };
        // Each probability is linear in each parameter, so a whole step gives the exact slope.
        let jacobian = DMatrix::from_fn(rows.len(), point.len(), |row, column| {
            let mut moved = point.clone();
            moved[column] += 1.0;
            probability(rows[row], &moved) - probability(rows[row], &point)
        });
        let stopping = Stopping {
            tolerance: 1.0,
            max_iterations: 1,
        };
        let candidate = Candidate {
            rules: Rules::new(vec![Rule::new(0.0, 1.0, Count::default()); 8], Vec::new()),
            population: Population::free(blim.states.len()),
            blim,
            method: Method::MaximumLikelihood,
            barrier: false,
            warm: None,
            search: Search {
                monotone: false,
                starts: 1,
                seed,
                stopping,
            },
        };
        for identify in [identify, generic_rank::identify] {
            let found = identify(&candidate, &data, &Watch::default()).unwrap();
            assert_eq!(found.rank + 1, jacobian.rank(1e-10));
        }
    }
}

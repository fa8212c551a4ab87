//! The log-likelihood and its exact gradient: a sweep along each student's rows, and one back.

use fearless_simd::{dispatch, prelude::*};
use nalgebra::{Matrix5, Vector5};
use rayon::prelude::*;

use super::lanes::{LANES, Lanes, Stored, add_to, load};
use super::model::{Model, Parameters, Step, grid, sign_of};
use super::prepared::{Prepared, Row, Shard};
use crate::bkt::{FORGET, GUESS, INITIAL, LEARN, RATES, SLIP};
use crate::{Result, Watch, simd};

/// Per skill or item, the sum of the squares of its slopes, which estimates its information.
#[derive(Clone, Default)]
pub(super) struct Information {
    pub skills: Vec<Matrix5<f64>>,
    pub items: Vec<Matrix5<f64>>,
    /// Per skill, with each student's rows summed first. This holds only near the maximum.
    pub histories: Vec<Matrix5<f64>>,
}

/// The log-likelihood, and its slopes in each parameter.
#[derive(Clone)]
pub(super) struct Sums {
    pub log_likelihood: f64,
    pub drift: f64,
    /// Per rate, with an ability per lane.
    by_ability: [Stored; RATES],
    pub features: Vec<Stored>,
    pub skills: Vec<Stored>,
    pub items: Vec<Stored>,
    pub information: Option<Information>,
}

pub(super) fn vector(lanes: Stored) -> Vector5<f64> {
    Vector5::from_fn(|rate, _| f64::from(lanes[rate]))
}

fn square(slopes: Vector5<f64>) -> Matrix5<f64> {
    Matrix5::from_fn(|row, column| slopes[row] * slopes[column])
}

fn add_each<T: Copy + std::ops::AddAssign>(into: &mut [T], more: &[T]) {
    into.iter_mut()
        .zip(more)
        .for_each(|(own, &more)| *own += more);
}

impl Sums {
    pub fn ability(&self) -> Vector5<f64> {
        Vector5::from_fn(|rate, _| {
            self.by_ability[rate]
                .iter()
                .zip(grid())
                .map(|(&slope, ability)| f64::from(slope) * ability)
                .sum()
        })
    }

    fn add(mut self, other: Self) -> Self {
        self.log_likelihood += other.log_likelihood;
        self.drift += other.drift;
        add_each(
            self.by_ability.as_flattened_mut(),
            other.by_ability.as_flattened(),
        );
        add_each(
            self.features.as_flattened_mut(),
            other.features.as_flattened(),
        );
        add_each(self.skills.as_flattened_mut(), other.skills.as_flattened());
        add_each(self.items.as_flattened_mut(), other.items.as_flattened());
        if let (Some(own), Some(other)) = (&mut self.information, other.information) {
            add_each(&mut own.skills, &other.skills);
            add_each(&mut own.items, &other.items);
            add_each(&mut own.histories, &other.histories);
        }
        self
    }
}

/// What the sweep back needs of one student's sweep along.
struct Tape<S: Simd> {
    steps: Vec<Step<S>>,
    answers: Vec<Answered<S>>,
    /// Per slot: the chance of not knowing or, on the way back, the slope in it.
    slots: Vec<Lanes<S>>,
    /// Per row: the odds of each rate or, after the way back, the slope in its logit.
    slopes: Vec<Stored>,
}

struct Answered<S: Simd> {
    weights: Lanes<S>,
    /// The mean chance of its rows at each ability, and 1 over the weighted sum of that.
    chance: Lanes<S>,
    inverse_total: f32,
    rows: usize,
}

#[inline(always)]
fn along<S: Simd>(
    simd: S,
    model: &Model,
    rows: &[Row],
    features: &[f32],
    tape: &mut Tape<S>,
) -> f64 {
    tape.steps.clear();
    tape.answers.clear();
    tape.slots.clear();
    tape.slopes.clear();
    // The rates wait for no earlier row, so short loops of their own keep the processor busy.
    for (row, features) in rows.iter().zip(features.chunks_exact(model.scales.len())) {
        tape.slopes
            .push(model.odds(simd, row.skill, Some(row.item), features));
    }
    for (row, &odds) in rows.iter().zip(&tape.slopes) {
        tape.steps.push(
            model
                .grid
                .step(simd, odds, (!row.is_first).then_some([0.0; LANES])),
        );
    }
    let (mut weights, mut chance, mut count) = (load(simd, model.prior), load(simd, 0.0), 0);
    let (mut logarithm, mut product) = (0.0, 1.0);
    for (row, step) in rows.iter().zip(&mut tape.steps) {
        if row.is_first {
            tape.slots.push(load(simd, 1.0));
        }
        let slot = &mut tape.slots[row.slot as usize];
        step.earlier = *slot;
        let chances = model.chances(step, row.correct);
        *slot = step.unknown_after(&chances);
        (chance, count) = (chance + chances.total, count + 1);
        if row.ends_answer {
            if count > 1 {
                chance /= count as f32;
            }
            let total = (weights * chance).reduce_sum();
            let inverse_total = 1.0 / total;
            tape.answers.push(Answered {
                weights,
                chance,
                inverse_total,
                rows: count,
            });
            weights = model.drifted(weights * chance * inverse_total);
            (chance, count, product) = (load(simd, 0.0), 0, product * f64::from(total));
            if product < 1e-250 {
                (logarithm, product) = (logarithm + libm::log(product), 1.0);
            }
        }
    }
    logarithm + libm::log(product)
}

/// Each `in_x` is the slope of the student's log-likelihood in `x`.
#[inline(always)]
fn back<S: Simd>(simd: S, model: &Model, rows: &[Row], tape: &mut Tape<S>, sums: &mut Sums) {
    tape.slots.fill(load(simd, 0.0));
    let [mut in_weights, mut in_chance, mut in_drift] = [load(simd, 0.0); 3];
    let mut by_ability = [load(simd, 0.0); RATES];
    for ((row, step), slopes) in rows.iter().zip(&tape.steps).zip(&mut tape.slopes).rev() {
        if row.ends_answer
            && let Some(answer) = tape.answers.pop()
        {
            let after = answer.weights * answer.chance * answer.inverse_total;
            in_drift += in_weights * (load(simd, model.prior) - after);
            let in_after = in_weights * (1.0 - model.drift);
            let in_product =
                (in_after + (1.0 - (in_after * after).reduce_sum())) * answer.inverse_total;
            in_weights = in_product * answer.chance;
            in_chance = in_product * answer.weights;
            if answer.rows > 1 {
                in_chance /= answer.rows as f32;
            }
        }
        let (chances, unknown, (guess, slip)) = (
            model.chances(step, row.correct),
            step.unknown(),
            model.guess_and_slip(step),
        );
        let (slot, inverse) = (&mut tape.slots[row.slot as usize], 1.0 / chances.total);
        let in_joint = *slot * inverse;
        let in_total = in_chance - in_joint * (unknown * chances.unknown * inverse);
        let in_unknown = in_total * (chances.unknown - chances.known) + in_joint * chances.unknown;
        *slot = in_unknown * ((1.0 - step.rise) - step.fall);

        let sign = sign_of(row.correct);
        let in_slip = in_total * (1.0 - unknown) * -sign;
        let squeezing = (1.0 - guess)
            .simd_lt(model.max_slip)
            .select(in_slip * step.slip_share, load(simd, 0.0));
        let in_guess = (in_total + in_joint) * unknown * sign - squeezing;
        let rise = in_unknown * step.earlier * step.rise * (step.rise - 1.0);
        let fall = in_unknown * (1.0 - step.earlier) * step.fall * (1.0 - step.fall);
        let (guess, slip) = (
            in_guess * guess * (1.0 - step.guess_share),
            in_slip * slip * (1.0 - step.slip_share),
        );
        *slopes = [0.0; LANES];
        let rising = if row.is_first { INITIAL } else { LEARN };
        for (rate, slope) in [(rising, rise), (FORGET, fall), (GUESS, guess), (SLIP, slip)] {
            by_ability[rate] += slope;
            slopes[rate] = slope.reduce_sum();
        }
    }
    sums.drift += f64::from(in_drift.reduce_sum());
    for (sum, slopes) in sums.by_ability.iter_mut().zip(by_ability) {
        add_to(sum, slopes);
    }
}

impl Information {
    fn add(&mut self, rows: &[Row], slopes: &[Stored]) {
        let mut histories = Vec::new();
        for (row, &slopes) in rows.iter().zip(slopes) {
            let squared = square(vector(slopes));
            self.skills[row.skill as usize] += squared;
            if let Some(item) = self.items.get_mut(row.item as usize) {
                *item += squared;
            }
            if row.is_first {
                histories.push((row.skill, Vector5::zeros()));
            }
            histories[row.slot as usize].1 += vector(slopes);
        }
        for (skill, slopes) in histories {
            self.histories[skill as usize] += square(slopes);
        }
    }
}

#[inline(always)]
fn sweep<S: Simd>(
    simd: S,
    model: &Model,
    shard: &Shard,
    sums: &mut Sums,
    watch: &Watch,
) -> Result<()> {
    let (mut tape, width) = (
        Tape {
            steps: Vec::new(),
            answers: Vec::new(),
            slots: Vec::new(),
            slopes: Vec::new(),
        },
        model.scales.len(),
    );
    for student in &shard.students {
        watch.check()?;
        let (rows, features) = (
            &shard.rows[student.clone()],
            &shard.features[student.start * width..student.end * width],
        );
        sums.log_likelihood += along(simd, model, rows, features, &mut tape);
        back(simd, model, rows, &mut tape, sums);
        for ((row, &slopes), features) in rows
            .iter()
            .zip(&tape.slopes)
            .zip(features.chunks_exact(width))
        {
            let slopes = load(simd, slopes);
            add_to(&mut sums.skills[row.skill as usize], slopes);
            if let Some(item) = sums.items.get_mut(row.item as usize) {
                add_to(item, slopes);
            }
            for (sum, &value) in sums.features.iter_mut().zip(features) {
                add_to(sum, slopes * value);
            }
        }
        if let Some(information) = &mut sums.information {
            information.add(rows, &tape.slopes);
        }
    }
    Ok(())
}

/// Adds the shards in a fixed tree, so only as many sums exist at once as threads are at work.
fn sum_of(model: &Model, shards: &[Shard], zero: &Sums, watch: &Watch) -> Result<Sums> {
    if let [shard] = shards {
        let mut sums = zero.clone();
        dispatch!(simd::level(), simd => sweep(simd, model, shard, &mut sums, watch))?;
        return Ok(sums);
    }
    let halves: Vec<_> = shards
        .par_chunks(shards.len().div_ceil(2))
        .map(|half| sum_of(model, half, zero, watch))
        .collect::<Result<_>>()?;
    Ok(halves
        .into_iter()
        .reduce(Sums::add)
        .expect("there are two halves"))
}

pub(super) fn sums(
    parameters: &Parameters,
    data: &Prepared,
    with_information: bool,
    watch: &Watch,
) -> Result<Sums> {
    let (skills, items) = (parameters.skills.len(), parameters.items.len());
    let (zeros, matrices) = (
        |count| vec![[0.0; LANES]; count],
        |count| vec![Matrix5::zeros(); count],
    );
    let zero = Sums {
        log_likelihood: 0.0,
        drift: 0.0,
        by_ability: Default::default(),
        features: zeros(parameters.features.len()),
        skills: zeros(skills),
        items: zeros(items),
        information: with_information.then(|| Information {
            skills: matrices(skills),
            items: matrices(items),
            histories: matrices(skills),
        }),
    };
    sum_of(&Model::new(parameters), &data.shards, &zero, watch)
}

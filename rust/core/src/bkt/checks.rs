//! The evidence on which a skill is believed.

use nalgebra::{SMatrix, SVector};
use rayon::prelude::*;

use super::Histories;
use super::layout::{FORGET, GUESS, INITIAL, LEARN, RATES, SLIP};
use super::{Belief, Log, StratumRates};
use crate::{Answer, NO_ANSWER, Result, Watch};

type Vector = SVector<f64, RATES>;
type Matrix = SMatrix<f64, RATES, RATES>;

/// A stretch of the curve is judged once its number of right answers has this much variance.
const LEAST_VARIANCE: f64 = 3.0;

pub struct Check {
    pub log_likelihood: f64,
    /// Per rate, from the data alone: 0 if it is fixed, and at most 1.
    pub standard_errors: [f64; RATES],
    /// Over stretches of practice: Pearson's sum for the right answers against the predicted.
    pub curve_chi_square: f64,
    pub curve_stretches: u32,
    /// The root mean square gap between observed and predicted shares, beyond what chance gives.
    pub curve_gap: f64,
}

/// Sums over the answers in a stretch of practice.
#[derive(Clone, Copy, Default)]
struct Stretch {
    answers: f64,
    surplus: f64,
    variance: f64,
}

impl Stretch {
    fn add(&mut self, answer: Answer, right: f64, wrong: f64) {
        self.answers += 1.0;
        self.surplus += f64::from(answer) - right;
        self.variance += right * wrong;
    }
}

fn judge(curve: &[Stretch], log_likelihood: f64) -> Check {
    let judged = || {
        curve
            .iter()
            .filter(|stretch| stretch.variance >= LEAST_VARIANCE)
    };
    let beyond_chance: f64 = judged()
        .map(|each| (each.surplus.powi(2) - each.variance) / each.answers)
        .sum();
    let answers: f64 = judged().map(|each| each.answers).sum();
    Check {
        log_likelihood,
        standard_errors: [0.0; RATES],
        curve_chi_square: judged()
            .map(|each| each.surplus.powi(2) / each.variance)
            .sum(),
        curve_stretches: judged().count() as u32,
        curve_gap: (beyond_chance.max(0.0) / answers.max(1.0)).sqrt(),
    }
}

/// For any model, from each row's chances of a wrong and a right answer. It gives no errors.
pub fn check_predictions(
    histories: &Histories,
    answers: &[Answer],
    chances: &[[f64; 2]],
) -> Vec<Check> {
    let of_skill = |skill: usize| {
        let (mut curve, mut log_likelihood) = ([Stretch::default(); 128], 0.0);
        for (practice, &row) in histories
            .of_skill(skill)
            .flat_map(|rows| rows.iter().enumerate())
        {
            let (answer, own @ [wrong, right]) = (answers[row as usize], chances[row as usize]);
            if answer != NO_ANSWER {
                curve[stretch_of(practice)].add(answer, right, wrong);
                log_likelihood += own[answer as usize].ln();
            }
        }
        judge(&curve, log_likelihood)
    };
    (0..histories.skills())
        .into_par_iter()
        .map(of_skill)
        .collect()
}

/// The first eight practices stand alone. After them, each doubling is cut in four.
fn stretch_of(practice: usize) -> usize {
    let doublings = practice.max(4).ilog2() as usize - 2;
    4 * doublings + (practice >> doublings)
}

/// `parameters` has, per skill and rate, a number that tied rates share, or `None` if it is fixed.
///
/// Where a rate varies by class, its standard error is that of a shift in all the skill's classes.
pub fn check(
    log: Log,
    rates: StratumRates,
    parameters: &[[Option<usize>; RATES]],
    watch: &Watch,
) -> Result<Vec<Check>> {
    let mut found: Vec<(Check, Matrix)> = (0..parameters.len())
        .into_par_iter()
        .map(|skill| follow(log, rates, skill, watch))
        .collect::<Result<_>>()?;

    // What the other skills know of a tied rate is added to each one's own information.
    let precisions = |information: &Matrix, own: &[Option<usize>; RATES]| {
        let free = Vector::from_fn(|rate, _| f64::from(own[rate].is_some()));
        let kept = information.component_mul(&(free * free.transpose())) + Matrix::identity();
        (kept.cholesky()).map_or(Vector::zeros(), |factor| {
            factor
                .inverse()
                .diagonal()
                .map(|variance| 1.0 / variance - 1.0)
        })
    };
    let mut pooled = vec![0.0; RATES * parameters.len()];
    let alone: Vec<Vector> = (found.iter().zip(parameters))
        .map(|((_, information), own)| precisions(information, own))
        .collect();
    let free = |own: &[Option<usize>; RATES]| {
        (*own)
            .into_iter()
            .enumerate()
            .filter_map(|(rate, own)| Some((rate, own?)))
    };
    for (alone, own) in alone.iter().zip(parameters) {
        free(own).for_each(|(rate, parameter)| pooled[parameter] += alone[rate]);
    }
    for (((check, information), alone), own) in found.iter_mut().zip(&alone).zip(parameters) {
        free(own).for_each(|(rate, parameter)| {
            information[(rate, rate)] += pooled[parameter] - alone[rate]
        });
        let together = precisions(information, own);
        free(own).for_each(|(rate, _)| {
            check.standard_errors[rate] = (1.0 + together[rate]).max(1.0).powf(-0.5)
        });
    }
    Ok(found.into_iter().map(|(check, _)| check).collect())
}

/// Predicts each of a skill's answers from those before it, with the prediction's slopes.
///
/// Their outer products sum to the Fisher information. Such predictions stay fair when a tutor
/// stops the students who do well, as the raw learning curve does not.
fn follow(log: Log, rates: StratumRates, skill: usize, watch: &Watch) -> Result<(Check, Matrix)> {
    let mut information = Matrix::zeros();
    let mut curve = [Stretch::default(); 128];
    let (mut log_likelihood, mut likelihood) = (0.0, 1.0f64);
    for rows in log.histories.of_skill(skill) {
        watch.check()?;
        let mut belief = Belief::new(rates.initial[log.strata.of(rows[0], skill)[0]]);
        let mut slopes = Vector::ith(INITIAL, 1.0);
        for (practice, &row) in rows.iter().enumerate() {
            let [_, answer_stratum, practice_stratum] = log.strata.of(row, skill);
            let (noise @ [guess, slip], change) = (
                rates.answer[answer_stratum],
                rates.practice[practice_stratum],
            );
            let answer = log.answers[row as usize];
            if answer != NO_ANSWER {
                let (right, wrong) = (belief.p_correct(noise), belief.p_wrong(noise));
                let mut of_right = slopes * (1.0 - slip - guess);
                of_right[GUESS] += belief.unknown;
                of_right[SLIP] -= belief.known;
                information += of_right * (of_right.transpose() / (right * wrong).max(1e-12));
                curve[stretch_of(practice)].add(answer, right, wrong);

                let (chance, if_known, if_unknown, sign) = [
                    (wrong, slip, 1.0 - guess, 1.0),
                    (right, 1.0 - slip, guess, -1.0),
                ][answer as usize];
                let both = sign * belief.known * belief.unknown;
                slopes *= if_known * if_unknown;
                slopes[GUESS] += both * if_known;
                slopes[SLIP] += both * if_unknown;
                slopes *= 1.0 / (chance * chance).max(1e-200);
                likelihood *= chance;
                if likelihood < 1e-100 {
                    log_likelihood += std::mem::replace(&mut likelihood, 1.0).ln();
                }
                belief = belief.observe(answer == 1, noise).unwrap_or(belief);
            }
            slopes *= 1.0 - change[0] - change[1];
            slopes[LEARN] += belief.unknown;
            slopes[FORGET] -= belief.known;
            // After a long run these would sink to subnormal numbers, which are slow.
            slopes.apply(|slope| *slope = if slope.abs() < 1e-100 { 0.0 } else { *slope });
            belief = belief.practise(change);
        }
    }

    let check = judge(&curve, log_likelihood + likelihood.ln());
    Ok((check, information))
}

/// Mastery after so many wrong answers in a row, and after as many right ones.
pub fn mastery_after_runs(
    [initial, learn, guess, slip, forget]: [f64; RATES],
    answers: usize,
) -> [f64; 2] {
    [false, true].map(|right| {
        let step = |belief: Belief, _| {
            belief
                .observe(right, [guess, slip])
                .unwrap_or(belief)
                .practise([learn, forget])
        };
        (0..answers).fold(Belief::new(initial), step).known
    })
}

//! Running a model along a whole log.

use std::array::from_fn;

use hashbrown::HashMap;
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::lanes::LANES;
use super::log::Log;
use super::memory::Memory;
use super::model::Model;
use super::student::{Part, Student};
use crate::replicates::stream;
use crate::{Answer, NO_ANSWER, Result, Watch};

pub const PREDICTIONS: [&str; 5] = [
    "known_before",
    "p_correct",
    "known_after",
    "known_next",
    "p_wrong",
];
/// A student's overall ability is integrated over a finer grid, of so many vectors and steps.
const FINE_GRID: (usize, f64) = (8, 0.125);

impl<'a> Log<'a> {
    fn part(&'a self, row: u32) -> Part<'a> {
        Part {
            skill: self.skill[row as usize],
            correct: self.correct[row as usize],
            given: self.given_at(row),
        }
    }

    /// In the order of their numbers.
    fn per_student<T: Send>(
        &self,
        watch: &Watch,
        work: impl Fn(&[u32]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let students = self.students(watch)?;
        let rows: Vec<_> = students.of_skill(0).collect();
        rows.into_par_iter()
            .map(|rows| watch.check().map(|()| work(rows)))
            .collect()
    }

    fn per_row<T: Send + Copy + Default>(
        &self,
        watch: &Watch,
        work: impl Fn(&[u32]) -> Vec<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut found = vec![T::default(); self.student.len()];
        for (rows, values) in self.per_student(watch, |rows| (rows.to_vec(), work(rows)))? {
            rows.into_iter()
                .zip(values)
                .for_each(|(row, value)| found[row as usize] = value);
        }
        Ok(found)
    }
}

/// Per row, in the order of `PREDICTIONS`.
pub fn predict(model: &Model, log: &Log, watch: &Watch) -> Result<Vec<[f32; PREDICTIONS.len()]>> {
    log.per_row(watch, |rows| {
        let (mut student, mut found) = (Student::new(model), Vec::with_capacity(rows.len()));
        for answer in log.answers(rows) {
            let (parts, done) = (answer.iter().map(|&row| log.part(row)), found.len());
            student.answer(model, parts.clone(), log.moment(answer[0]), |forecast| {
                found.push([forecast.known, forecast.right, 0.0, 0.0, forecast.wrong])
            });
            for ([_, _, after, next, _], part) in found[done..].iter_mut().zip(parts) {
                (*after, *next) = student.mastery(model, part.skill);
            }
        }
        found
    })
}

pub fn students_after(model: &Model, log: &Log, watch: &Watch) -> Result<Vec<Student>> {
    log.per_student(watch, |rows| {
        let mut student = Student::new(model);
        for answer in log.answers(rows) {
            student.answer(
                model,
                answer.iter().map(|&row| log.part(row)),
                log.moment(answer[0]),
                drop,
            );
        }
        student
    })
}

/// The posterior of an ability that held over all of a student's answers.
pub struct Ability {
    pub mean: f64,
    pub sd: f64,
}

pub fn abilities(model: &Model, log: &Log, watch: &Watch) -> Result<Vec<Ability>> {
    let (vectors, step) = FINE_GRID;
    let points: Vec<f64> = (0..vectors * LANES)
        .map(|at| (at as f64 - (vectors * LANES - 1) as f64 / 2.0) * step)
        .collect();
    let grids: Vec<_> = points
        .as_chunks()
        .0
        .iter()
        .map(|&points| model.at(points))
        .collect();
    log.per_student(watch, |rows| {
        let mut logs: Vec<f64> = points.iter().map(|point| -point * point / 2.0).collect();
        for (grid, logs) in grids.iter().zip(logs.chunks_mut(LANES)) {
            let (mut student, mut products) = (Student::new(model), [1.0; LANES]);
            let answers: Vec<_> = log.answers(rows).collect();
            for some in answers.chunks(16) {
                for answer in some {
                    let chance = student.take_in(
                        model,
                        grid,
                        answer.iter().map(|&row| log.part(row)),
                        log.moment(answer[0]),
                        drop,
                    );
                    products = from_fn(|lane| products[lane] * f64::from(chance[lane]));
                }
                logs.iter_mut()
                    .zip(&mut products)
                    .for_each(|(sum, product)| *sum += libm::log(std::mem::replace(product, 1.0)));
            }
        }
        let most = logs.iter().copied().fold(f64::MIN, f64::max);
        let moment = |power: i32| {
            logs.iter()
                .zip(&points)
                .map(|(own, point)| libm::exp(own - most) * point.powi(power))
                .sum::<f64>()
        };
        let mean = moment(1) / moment(0);
        // The grid cannot show a spread within one of its steps.
        Ability {
            mean,
            sd: (moment(2) / moment(0) - mean * mean + step * step / 12.0).sqrt(),
        }
    })
}

/// Per row: a new answer, whether the skill was known, and the student's ability then.
pub fn simulate(
    model: &Model,
    log: &Log,
    seed: u64,
    watch: &Watch,
) -> Result<Vec<(Answer, bool, f64)>> {
    log.per_row(watch, |rows| {
        let mut random = stream(seed, log.student[rows[0] as usize].into());
        let (mut memory, mut unknown, mut found) = (Memory::default(), HashMap::new(), Vec::new());
        let mut ability: f64 = random.sample(StandardNormal);
        for answer in log.answers(rows) {
            let (now, abilities) = (log.moment(answer[0]), model.at([ability; LANES]));
            let (parts, mut chance) = (answer.iter().map(|&row| log.part(row)), 0.0);
            for part in parts.clone() {
                let earlier = unknown.get(&part.skill).map(|&is: &bool| [f32::from(is); LANES]);
                let (unknown_before, guess, slip) = fearless_simd::dispatch!(crate::simd::level(), simd => {
                    let step = abilities.step(simd, model.odds_for(simd, &memory, part, now), earlier);
                    let (guess, slip) = model.guess_and_slip(&step);
                    (step.unknown()[0], guess[0], slip[0])
                });
                let is_unknown = random.random::<f32>() < unknown_before;
                unknown.insert(part.skill, is_unknown);
                chance += if is_unknown { guess } else { 1.0 - slip };
            }
            let (is_right, mut correct) = (random.random::<f32>() * (answer.len() as f32) < chance, NO_ANSWER);
            for part in parts {
                correct = if part.correct == NO_ANSWER { NO_ANSWER } else { is_right.into() };
                memory.practise(part.skill, now, correct);
                found.push((correct, !unknown[&part.skill], ability));
            }
            memory.close(now, correct);
            if random.random::<f32>() < model.drift {
                ability = random.sample(StandardNormal);
            }
        }
        found
    })
}

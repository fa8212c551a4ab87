//! A log in the order and form in which a fit sweeps it.

use std::ops::Range;

use rayon::prelude::*;

use super::log::Log;
use super::memory::{FEATURES, Memory};
use super::model::standardised;
use crate::{Answer, Result, Watch};

const MOST_SHARDS: usize = 64;
/// A shard has sums for every skill and item, so it needs enough rows to be worth them.
const LEAST_ROWS: usize = 8192;

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub skill: u32,
    /// Past the last, for none.
    pub item: u32,
    pub slot: u32,
    pub correct: Answer,
    pub is_first: bool,
    pub ends_answer: bool,
}

/// Some students. Shards are cut by the data alone, so threads cannot change a sum.
#[derive(Default)]
pub(super) struct Shard {
    pub students: Vec<Range<usize>>,
    pub rows: Vec<Row>,
    /// Rows x features, standardised.
    pub features: Vec<f32>,
}

pub(super) struct Prepared {
    pub shards: Vec<Shard>,
    pub scales: Vec<[f32; 2]>,
}

impl Shard {
    fn add(&mut self, log: &Log, rows: &[u32]) {
        let (start, mut memory) = (self.rows.len(), Memory::default());
        for answer in log.answers(rows) {
            let (now, last) = (log.moment(answer[0]), answer[answer.len() - 1]);
            for &row in answer {
                let (skill, seen) = (log.skill[row as usize], memory.skills.len());
                self.features.extend(memory.features(skill, now));
                self.features.extend(log.given_at(row));
                let slot = memory.practise(skill, now, log.correct[row as usize]);
                self.rows.push(Row {
                    skill,
                    item: now.item.unwrap_or(u32::MAX),
                    slot: slot as u32,
                    correct: log.correct[row as usize],
                    is_first: slot == seen,
                    ends_answer: row == last,
                });
            }
            memory.close(now, log.correct[last as usize]);
        }
        self.students.push(start..self.rows.len());
    }

    /// Per feature, over the rows that have it: their number, and a sum of some power of it.
    fn moments(&self, means: &[f64], power: i32) -> Vec<[f64; 2]> {
        let mut sums = vec![[0.0; 2]; means.len()];
        for row in self.features.chunks(means.len()) {
            for (([count, sum], mean), &value) in sums
                .iter_mut()
                .zip(means)
                .zip(row)
                .filter(|(_, value)| !value.is_nan())
            {
                *count += 1.0;
                *sum += (f64::from(value) - mean).powi(power);
            }
        }
        sums
    }
}

impl Prepared {
    pub fn new(log: &Log, effects: usize, watch: &Watch) -> Result<Self> {
        let (students, total) = (log.students(watch)?, log.student.len());
        let width = FEATURES.len() + log.given_at(0).len();
        let count = 1
            << (total / LEAST_ROWS.max(2 * effects))
                .clamp(1, MOST_SHARDS)
                .ilog2();
        let (mut groups, mut done) = (vec![Vec::new(); count], 0);
        for rows in students.of_skill(0) {
            groups[done * count / total].push(rows);
            done += rows.len();
        }
        let shard_of = |group: Vec<&[u32]>| {
            watch.check()?;
            let (mut shard, rows) = (Shard::default(), group.iter().map(|rows| rows.len()).sum());
            shard.rows.reserve_exact(rows);
            shard.features.reserve_exact(rows * width);
            group.into_iter().for_each(|rows| shard.add(log, rows));
            Ok(shard)
        };
        let mut shards: Vec<Shard> = groups
            .into_par_iter()
            .map(shard_of)
            .collect::<Result<_>>()?;

        let mean_of = |centres: &[f64], power: i32| -> Vec<f64> {
            let parts: Vec<_> = shards
                .par_iter()
                .map(|shard| shard.moments(centres, power))
                .collect();
            let sum = |feature: usize, which: usize| {
                parts.iter().map(|part| part[feature][which]).sum::<f64>()
            };
            (0..width)
                .map(|feature| sum(feature, 1) / sum(feature, 0).max(1.0))
                .collect()
        };
        let means = mean_of(&vec![0.0; width], 1);
        let scale = |(&mean, variance): (&f64, f64)| {
            let is_constant = variance.sqrt() <= 1e-6 * mean.abs() + 1e-30;
            [
                mean as f32,
                if is_constant {
                    f32::MAX
                } else {
                    variance.sqrt() as f32
                },
            ]
        };
        let scales: Vec<_> = means.iter().zip(mean_of(&means, 2)).map(scale).collect();
        shards.par_iter_mut().for_each(|shard| {
            for row in shard.features.chunks_mut(width) {
                row.iter_mut()
                    .zip(&scales)
                    .for_each(|(value, &scale)| *value = standardised(*value, scale));
            }
        });
        Ok(Self { shards, scales })
    }
}

//! A log's rows, grouped into one history per skill and student.

use std::cmp::Ordering;

use rayon::prelude::*;

use crate::{Answer, NO_ANSWER, Result, Watch};

/// Each row's strata, where a variant makes them differ from its skill.
#[derive(Clone, Copy, Default)]
pub struct Strata<'a> {
    pub start: Option<&'a [u32]>,
    pub answer: Option<&'a [u32]>,
    pub practice: Option<&'a [u32]>,
}

impl Strata<'_> {
    /// The start, answer and practice strata of a row.
    #[inline(always)]
    pub(super) fn of(&self, row: u32, skill: usize) -> [usize; 3] {
        let stratum =
            |strata: Option<&[u32]>| strata.map_or(skill, |strata| strata[row as usize] as usize);
        [
            stratum(self.start),
            stratum(self.answer),
            stratum(self.practice),
        ]
    }
}

/// Everything that is known of a log's rows.
#[derive(Clone, Copy)]
pub struct Log<'a> {
    pub histories: &'a Histories,
    pub answers: &'a [Answer],
    pub strata: Strata<'a>,
}

#[derive(Default)]
pub struct Moves {
    pub rises: usize,
    pub ties: usize,
    pub falls: usize,
    pub first_fall: Option<u32>,
}

pub struct Histories {
    /// Row numbers by skill, then student, then time.
    rows: Vec<u32>,
    /// Per skill, where its histories start and end in `rows`.
    bounds: Vec<Vec<u32>>,
}

/// A counting sort of some rows.
struct BySkill {
    rows: Vec<u32>,
    bounds: Vec<u32>,
}

impl BySkill {
    fn new(skill: &[u32], first_row: usize, skills: usize) -> Self {
        let mut bounds = vec![0; skills + 2];
        skill
            .iter()
            .for_each(|&skill| bounds[skill as usize + 2] += 1);
        (2..bounds.len()).for_each(|at| bounds[at] += bounds[at - 1]);
        // Filling moves each skill's start to its end, which is where the next one starts.
        let mut rows = vec![0; skill.len()];
        for (&skill, row) in skill.iter().zip(first_row as u32..) {
            let next = &mut bounds[skill as usize + 1];
            rows[*next as usize] = row;
            *next += 1;
        }
        Self { rows, bounds }
    }

    fn get(&self, skill: usize) -> &[u32] {
        &self.rows[self.bounds[skill] as usize..self.bounds[skill + 1] as usize]
    }
}

impl Histories {
    /// Rows of equal `order`, or without one, keep the order they come in.
    pub fn new(
        student: &[u32],
        skill: &[u32],
        order: Option<&[i64]>,
        skills: usize,
        watch: &Watch,
    ) -> Result<Self> {
        // Each thread sorts a stretch of the log by skill; each skill then gathers its share of each.
        let stretch = skill
            .len()
            .div_ceil(rayon::current_num_threads())
            .max(1 << 15)
            .max(4 * skills);
        let sorted: Vec<BySkill> = (skill.par_chunks(stretch).enumerate())
            .map(|(number, part)| BySkill::new(part, number * stretch, skills))
            .collect();
        let size = |skill: usize| sorted.iter().map(|part| part.get(skill).len()).sum();

        let mut rows = vec![0; skill.len()];
        let (total, mut rest) = (rows.len(), rows.as_mut_slice());
        let parts: Vec<_> = (0..skills)
            .filter_map(|skill| Some((total - rest.len(), rest.split_off_mut(..size(skill))?)))
            .collect();
        let group = |(skill, (start, rows)): (usize, (usize, &mut [u32]))| {
            watch.check()?;
            let key = |&row: &u32| u64::from(student[row as usize]) << 32 | u64::from(row);
            let mut keys = Vec::with_capacity(rows.len());
            sorted
                .iter()
                .for_each(|part| keys.extend(part.get(skill).iter().map(key)));
            keys.sort_unstable();
            rows.iter_mut()
                .zip(&keys)
                .for_each(|(row, &key)| *row = key as u32);
            let (mut bounds, mut done) = (vec![start as u32], 0);
            for history in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
                if let Some(order) = order {
                    rows[done..][..history.len()].sort_by_key(|&row| order[row as usize]);
                }
                done += history.len();
                bounds.push((start + done) as u32);
            }
            Ok(bounds)
        };
        let bounds = parts
            .into_par_iter()
            .enumerate()
            .map(group)
            .collect::<Result<_>>()?;
        Ok(Self { rows, bounds })
    }

    pub fn skills(&self) -> usize {
        self.bounds.len()
    }

    /// The rows of each student on one skill.
    pub fn of_skill(&self, skill: usize) -> impl ExactSizeIterator<Item = &[u32]> {
        (self.bounds[skill].windows(2)).map(|span| &self.rows[span[0] as usize..span[1] as usize])
    }

    /// Per skill: students, answers and right answers.
    pub fn sizes(&self, answers: &[Answer]) -> Vec<[i64; 3]> {
        let of_skill = |bounds: &Vec<u32>| {
            let rows = &self.rows[bounds[0] as usize..bounds[bounds.len() - 1] as usize];
            rows.iter().fold(
                [bounds.len() as i64 - 1, 0, 0],
                |[students, given, right], &row| {
                    let answer = answers[row as usize];
                    [
                        students,
                        given + i64::from(answer != NO_ANSWER),
                        right + i64::from(answer == 1),
                    ]
                },
            )
        };
        self.bounds.par_iter().map(of_skill).collect()
    }

    /// How a column moves from each row of a history to the next.
    pub fn moves(&self, column: &[i64]) -> Moves {
        let mut moves = Moves::default();
        for pair in self.iter().flat_map(|(_, rows)| rows.windows(2)) {
            match column[pair[0] as usize].cmp(&column[pair[1] as usize]) {
                Ordering::Less => moves.rises += 1,
                Ordering::Equal => moves.ties += 1,
                Ordering::Greater => {
                    moves.falls += 1;
                    moves.first_fall = moves.first_fall.or(Some(pair[1]));
                }
            }
        }
        moves
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u32])> {
        (0..self.skills()).flat_map(|skill| self.of_skill(skill).map(move |rows| (skill, rows)))
    }
}

//! Skill tables under DINA: give each item its best row, try single entries, and add a skill where
//! items go together more than the table allows.

use rand::RngExt;

use super::bench::{Bench, Trial, at_best, differences, if_small};
use crate::blim::Margins;
use crate::em::Tally;
use crate::rates::Count;
use crate::replicates::Random;
use crate::sets::{Sets, set_of};
use crate::structure::{SkillStates, from_skills};
use crate::{Error, Result};

/// The charge for each entry of 1, and per item for each skill, in a table that nobody gave.
const ENTRY: f64 = 0.25;
const COLUMN: f64 = 0.6;
/// One skill implies another if this share of its students has that too.
const IMPLIED: f64 = 0.9;
const MOST_SKILLS: usize = 12;
/// The starts for each new skill, and the rounds without gain that end the search.
const STARTS: usize = 6;
const PATIENCE: f64 = 6.0;

/// A fitted table. A row is one word, as are each state's certain and possible skills.
#[derive(Clone)]
struct Table {
    trial: Trial,
    profiles: Vec<[u64; 2]>,
}

fn better(first: Option<Table>, second: Option<Table>) -> Option<Table> {
    first
        .into_iter()
        .chain(second)
        .max_by(|a, b| a.trial.score.total_cmp(&b.trial.score))
}

struct Search<'a> {
    bench: &'a Bench<'a>,
    needs: Option<&'a Sets>,
}

impl Search<'_> {
    fn row_charge(&self, item: usize, row: u64) -> f64 {
        match &self.bench.plan.given {
            Some(given) => {
                f64::from((row ^ given.words[item]).count_ones())
                    * self.bench.change_costs(given.len() * given.universe)
            }
            None => ENTRY * f64::from(row.count_ones()),
        }
    }

    /// A state counts as a parameter as far as it has a student, and always for a little.
    fn charge(&self, rows: &Sets) -> impl Fn(&Tally) -> f64 + use<> {
        let entries: f64 = rows
            .words
            .iter()
            .enumerate()
            .map(|(item, &row)| self.row_charge(item, row))
            .sum();
        let columns = COLUMN * (rows.len() * rows.universe) as f64;
        move |tally| {
            entries
                + columns
                + tally
                    .weights
                    .iter()
                    .map(|students| students.clamp(0.3, 1.0))
                    .sum::<f64>()
        }
    }

    fn states(&self, rows: &Sets) -> Result<Option<(Sets, Vec<[u64; 2]>)>> {
        let alone = Sets {
            universe: rows.universe,
            words: (0..rows.universe).map(|skill| 1 << skill).collect(),
        };
        let owners: Vec<usize> = (0..rows.len()).collect();
        let built = if_small(from_skills(
            rows,
            &owners,
            rows.len(),
            self.needs.unwrap_or(&alone),
            self.bench.budget(),
        ))?;
        Ok(built.map(
            |SkillStates {
                 states,
                 certain,
                 possible,
             }| {
                (
                    states,
                    certain
                        .words
                        .into_iter()
                        .zip(possible.words)
                        .map(<[u64; 2]>::from)
                        .collect(),
                )
            },
        ))
    }

    /// A start from `old`. Half of each state's students have the `new` skills and its open ones.
    fn start(&self, old: &Table, rows: &Sets, states: &Sets, new: u64) -> Vec<f64> {
        let solved = |profile: u64| {
            set_of(
                rows.len(),
                (0..rows.len()).filter(|&item| rows.words[item] & !profile == 0),
            )
        };
        old.trial.carried_to(states, |state| {
            [old.profiles[state][0] & !new, old.profiles[state][1] | new].map(solved)
        })
    }

    fn fit(&self, rows: Sets, old: Option<&Table>, new: u64) -> Result<Option<Table>> {
        let Some((states, profiles)) = self.states(&rows)? else {
            return Ok(None);
        };
        let start = old.map_or_else(
            || self.bench.plain_start(states.len()),
            |old| self.start(old, &rows, &states, new),
        );
        let charge = self.charge(&rows);
        Ok(Some(Table {
            trial: self.bench.fit(rows, states, start, charge)?,
            profiles,
        }))
    }

    fn challenge(&self, best: &mut Table, rows: Sets) -> Result<bool> {
        let Some((states, profiles)) = self.states(&rows)?.filter(|_| self.bench.has_time()) else {
            return Ok(false);
        };
        let (start, charge) = (self.start(best, &rows, &states, 0), self.charge(&rows));
        let wins = self
            .bench
            .challenge(&mut best.trial, rows, states, start, charge)?;
        if wins {
            best.profiles = profiles;
        }
        Ok(wins)
    }

    /// Each item's rows within two entries of its own, best first, with what they would gain if the
    /// students stayed in their states.
    fn moves(&self, table: &Table) -> Result<Vec<(f64, usize, u64)>> {
        let (bench, rows) = (self.bench, &table.trial.shape);
        let answers: Vec<_> = bench
            .posteriors(&table.trial, 1e-3)?
            .iter()
            .map(|shares| bench.answers(shares))
            .collect();
        let value = |item: usize, row: u64| {
            let mut sides = [Count::default(); 2];
            for (profiles, answers) in table.profiles.iter().zip(&answers) {
                for profile in profiles {
                    let side = &mut sides[usize::from(row & !profile == 0)];
                    *side = *side + answers[item];
                }
            }
            let is_monotone = sides[0].yes * sides[1].total() <= sides[1].yes * sides[0].total();
            let fit = if is_monotone {
                at_best(sides[0]) + at_best(sides[1])
            } else {
                at_best(sides[0] + sides[1])
            };
            fit / 2.0 - self.row_charge(item, row)
        };
        let mut moves = Vec::new();
        for (item, &own) in rows.words.iter().enumerate() {
            bench.watch.check()?;
            let now = value(item, own);
            let near = (0..rows.universe)
                .flat_map(|first| (0..=first).map(move |second| own ^ (1 << first | 1 << second)));
            moves.extend(
                near.filter(|&row| row != 0)
                    .map(|row| (value(item, row) - now, item, row)),
            );
        }
        moves.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(moves)
    }

    /// Moves all items at once while that helps, and else tries so many moves by themselves.
    fn improve(&self, table: &mut Table, singles: usize) -> Result<()> {
        while self.bench.has_time() {
            let (moves, before) = (self.moves(table)?, table.trial.shape.clone());
            let mut rows = before.clone();
            for &(_, item, row) in moves.iter().rev().filter(|(gain, ..)| *gain > 0.0) {
                rows.words[item] = row;
            }
            if rows != before && self.challenge(table, rows)? {
                continue;
            }
            // An item vouches for its own row, so each entry gets a turn before any pair of them.
            let is_single = |&&(gain, item, row): &&(f64, usize, u64)| {
                gain > 0.0 || (row ^ before.words[item]).count_ones() == 1
            };
            let (first, second): (Vec<_>, Vec<_>) = moves.iter().partition(is_single);
            for &(_, item, row) in first
                .into_iter()
                .take(singles)
                .chain(second.into_iter().take(singles / 4))
            {
                let mut rows = table.trial.shape.clone();
                rows.words[item] ^= row ^ before.words[item];
                if rows.words[item] != 0 {
                    self.challenge(table, rows)?;
                }
            }
            if differences(&table.trial.shape, &before) == 0.0 {
                break;
            }
        }
        Ok(())
    }

    /// The best of some tables with one more skill, which an item shares with those that it goes with.
    fn grown(&self, table: &Table, random: &mut Random) -> Result<Option<Table>> {
        let (
            bench,
            Trial {
                blim, point, shape, ..
            },
        ) = (self.bench, &table.trial);
        let (items, new) = (bench.items, 1 << shape.universe);
        let margins = Margins::new(blim, point, &bench.data.patterns, bench.watch)?;
        let residual = |a: usize, b: usize| {
            if a == b {
                0.0
            } else {
                margins.residuals[a.min(b) * items + a.max(b)]
            }
        };
        let unexplained: Vec<f64> = (0..items)
            .map(|item| {
                (0..items)
                    .map(|other| residual(item, other).max(0.0).powi(2))
                    .sum()
            })
            .collect();
        let mut best: Option<Table> = None;
        for start in (0..STARTS).take_while(|_| bench.has_time() && shape.universe < MOST_SKILLS) {
            let urgency: Vec<f64> = unexplained
                .iter()
                .map(|sum| sum * random.random::<f64>())
                .collect();
            let seed = (0..items)
                .max_by(|&a, &b| urgency[a].total_cmp(&urgency[b]))
                .unwrap_or(0);
            let least = random.random_range(0.1..0.7)
                * (0..items)
                    .map(|other| residual(seed, other))
                    .fold(0.0, f64::max);
            let mut rows = Sets {
                universe: shape.universe + 1,
                ..shape.clone()
            };
            for item in (0..items).filter(|&item| item == seed || residual(seed, item) > least) {
                // The new skill comes on top of the seed's, or in their place.
                let replaced = if start % 2 == 0 { shape.words[seed] } else { 0 };
                rows.words[item] = rows.words[item] & !replaced | new;
            }
            if let Some(mut rival) = self.fit(rows, Some(table), new)? {
                self.improve(&mut rival, 0)?;
                best = better(best, Some(rival));
            }
        }
        if let Some(best) = &mut best {
            self.improve(best, 2 * items)?;
        }
        Ok(best)
    }

    /// Without a skill. Its items take those that nearly all its students have, or else any other.
    fn without(&self, table: &Table, skill: usize, random: &mut Random) -> Result<Option<Table>> {
        let squeeze = |word: u64| (word & ((1 << skill) - 1)) | (word >> (skill + 1) << skill);
        let (shape, universe) = (&table.trial.shape, table.trial.shape.universe - 1);
        let share = |skills: u64| -> f64 {
            let states = table.profiles.iter().zip(table.trial.weights());
            states
                .filter(|([certain, _], _)| skills & !certain == 0)
                .map(|(_, weight)| weight)
                .sum()
        };
        let implied = (0..=universe)
            .map(|other| 1 << other)
            .filter(|other| share(other | 1 << skill) > IMPLIED * share(1 << skill))
            .fold(0, |all, other| all | other);
        let other = 1 << random.random_range(0..universe);
        let row = |&row: &u64| match squeeze(row | (implied * (row >> skill & 1))) {
            0 => other,
            rest => rest,
        };
        let rows = Sets {
            universe,
            words: shape.words.iter().map(row).collect(),
        };
        let old = Table {
            profiles: table.profiles.iter().map(|own| own.map(squeeze)).collect(),
            trial: table.trial.clone(),
        };
        let mut fewer = self.fit(rows, Some(&old), 0)?;
        fewer
            .as_mut()
            .map_or(Ok(()), |fewer| self.improve(fewer, 0))?;
        Ok(fewer)
    }

    /// The best table with one skill fewer or, for a change, any.
    fn shrunk(&self, table: &Table, at_random: bool, random: &mut Random) -> Result<Option<Table>> {
        let (skills, mut best) = (table.trial.shape.universe, None);
        let chosen = random.random_range(0..skills);
        for skill in (0..skills).filter(|&skill| skills > 1 && (skill == chosen || !at_random)) {
            best = better(best, self.without(table, skill, random)?);
        }
        best.as_mut()
            .map_or(Ok(()), |best| self.improve(best, self.bench.items))?;
        Ok(best)
    }
}

pub fn search(bench: &Bench, needs: Option<&Sets>, random: &mut Random) -> Result<Trial> {
    let search = Search { bench, needs };
    let rows = (bench.plan.start.clone()).unwrap_or(Sets {
        universe: 1,
        words: vec![1; bench.items],
    });
    let mut best = search.fit(rows, None, 0)?.ok_or(Error::TooManyStates)?;
    if needs.is_some() {
        let entries = bench.items * best.trial.shape.universe;
        search.improve(&mut best, entries)?;
        return Ok(best.trial);
    }
    search.improve(&mut best, 2 * bench.items)?;
    let mut idle = 0;
    while (idle as f64) < PATIENCE * bench.plan.effort && bench.has_time() {
        // Once adding a skill has failed, every other round replaces the one that is least missed.
        let fewer = if idle % 2 == 1 {
            search.shrunk(&best, idle > 1, random)?
        } else {
            None
        };
        let more = search.grown(fewer.as_ref().unwrap_or(&best), random)?;
        idle += 1;
        // Shrinking goes on for as long as it helps.
        let is_smaller = fewer
            .as_ref()
            .is_some_and(|fewer| fewer.trial.score > best.trial.score);
        for rival in [fewer, more].into_iter().flatten() {
            if bench.prefer(&mut best.trial, rival.trial) {
                (best.profiles, idle) = (rival.profiles, usize::from(is_smaller));
            }
        }
    }
    Ok(best.trial)
}

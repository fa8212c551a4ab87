//! Running given rates along a log: prediction, smoothing and simulation.

use rand::RngExt;

use super::{Belief, Log};
use crate::replicates::Random;
use crate::{Answer, NO_ANSWER, Result, Watch};

/// The rates of every stratum.
#[derive(Clone, Copy)]
pub struct StratumRates<'a> {
    pub initial: &'a [f64],
    /// Guess and slip.
    pub answer: &'a [[f64; 2]],
    /// Learn and forget.
    pub practice: &'a [[f64; 2]],
}

/// What is found per row. The last needs a pass backwards, and is optional.
pub const PREDICTIONS: [&str; 6] = [
    "known_before",
    "p_correct",
    "known_after",
    "known_next",
    "p_wrong",
    "known_smoothed",
];

/// Fills a row of `out` per row of the log, with all the [`PREDICTIONS`], all but the last, or none.
///
/// Calls `finish` with each history's last row and belief. Returns the first row found whose
/// answer has no chance at all, if there is one.
pub fn trace(
    Log {
        histories,
        answers,
        strata,
    }: Log,
    rates: StratumRates,
    out: &mut [f64],
    mut finish: impl FnMut(&[u32], Belief),
    watch: &Watch,
) -> Result<Option<usize>> {
    let columns = out.len() / answers.len().max(1);
    // Per row, the chance that the skill was known given that it next is, and that it next is not.
    let mut hindsight = Vec::new();
    for (skill, rows) in histories.iter() {
        watch.check()?;
        let mut belief = Belief::new(rates.initial[strata.of(rows[0], skill)[0]]);
        for &row in rows {
            let [_, answer_stratum, practice_stratum] = strata.of(row, skill);
            let (noise, change) = (
                rates.answer[answer_stratum],
                rates.practice[practice_stratum],
            );
            let after = match answers[row as usize] {
                NO_ANSWER => Some(belief),
                answer => belief.observe(answer == 1, noise),
            };
            let Some(after) = after else {
                return Ok(Some(row as usize));
            };
            let next = after.practise(change);
            if columns >= 5 {
                out[row as usize * columns..][..5].copy_from_slice(&[
                    belief.known,
                    belief.p_correct(noise),
                    after.known,
                    next.known,
                    belief.p_wrong(noise),
                ]);
            }
            if columns == 6 {
                let share = |part: f64, whole: f64| {
                    if whole > 0.0 {
                        (part / whole).min(1.0)
                    } else {
                        0.0
                    }
                };
                hindsight.push([
                    share(after.known * (1.0 - change[1]), next.known),
                    share(after.known * change[1], next.unknown),
                ]);
            }
            belief = next;
        }
        finish(rows, belief);
        let mut known = belief.known;
        for (&row, [if_known, if_unknown]) in rows.iter().rev().zip(hindsight.drain(..).rev()) {
            known = known * if_known + (1.0 - known) * if_unknown;
            out[row as usize * columns + 5] = known;
        }
    }
    Ok(None)
}

#[inline]
fn draw_known(known: bool, change: [f64; 2], random: &mut Random) -> bool {
    known != (random.random::<f64>() < change[usize::from(known)])
}

#[inline]
fn draw_answer(known: bool, noise: [f64; 2], random: &mut Random) -> Answer {
    draw_known(known, noise, random).into()
}

/// A new answer for every row that has one, and whether the skill was then known.
pub fn simulate(
    Log {
        histories,
        answers,
        strata,
    }: Log,
    rates: StratumRates,
    random: &mut Random,
    watch: &Watch,
) -> Result<(Vec<Answer>, Vec<bool>)> {
    let (mut drawn, mut was_known) = (answers.to_vec(), vec![false; answers.len()]);
    for (skill, rows) in histories.iter() {
        watch.check()?;
        let mut known = draw_known(
            false,
            [rates.initial[strata.of(rows[0], skill)[0]], 0.0],
            random,
        );
        for &row in rows {
            let [_, answer_stratum, practice_stratum] = strata.of(row, skill);
            was_known[row as usize] = known;
            if answers[row as usize] != NO_ANSWER {
                drawn[row as usize] = draw_answer(known, rates.answer[answer_stratum], random);
            }
            known = draw_known(known, rates.practice[practice_stratum], random);
        }
    }
    Ok((drawn, was_known))
}

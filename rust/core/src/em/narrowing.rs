//! A climb that leaves out the states which have died, as most of a large structure's soon do.
//!
//! It ends only when an E-step over all states shows that none would gain by coming back.

use super::climb::{Climb, LEAST_WEIGHT};
use super::{Estimate, Evaluation, Model, Stop, Stopping, expect};
use crate::rates::Rules;
use crate::{Result, Watch};

/// Fewer weights than this are not worth narrowing.
pub const FEWEST: usize = 32;
/// A state is dying if it has fewer students than this, and is losing this share of them a step.
const DYING: (f64, f64) = (0.1, 0.05);
/// States are left out once no more than this share of them would stay.
const STAYING: f64 = 0.6;
/// The others get their chance to come back after narrow steps that cost so many whole ones.
const INTERVAL: usize = 5;
/// A state that has come back so often stays, so that the climb ends.
const MOST_RETURNS: u8 = 2;

/// A state to go on with: its number, its place in the climb so far, and its weight.
struct Kept(usize, Option<usize>, f64);

/// Each weight's students, and the factor by which an EM step would raise them.
fn growth(Evaluation { point, tally }: &Evaluation) -> impl Iterator<Item = (f64, f64)> {
    let students: f64 = tally.weights.iter().sum();
    (tally.weights.iter().zip(&point[tally.rates.len()..]))
        .map(move |(&count, weight)| (count, count / (students * weight)))
}

pub fn climb<M: Model>(
    model: &M,
    rules: &Rules,
    start: Vec<f64>,
    stopping: Stopping,
    watch: &Watch,
) -> Result<Estimate> {
    let (rates, all) = (rules.rates.len(), start.len() - rules.rates.len());
    let mut trial = [Evaluation::new(start, rates)];
    let mut climb = Climb::new(rules, stopping, &trial[0]);
    let (mut kept, mut narrow): (Vec<usize>, Option<M>) = ((0..all).collect(), None);
    let (mut returns, mut unchecked) = (vec![0; all], 0);
    loop {
        expect(narrow.as_ref().unwrap_or(model), &mut trial, watch)?;
        let stop = climb.advance(&mut trial[0], f64::MIN);
        if let (Some(stop), None) = (stop, &narrow) {
            return Ok(climb.finish(stop));
        }
        let best = climb.best();
        let (weights, students) = (&best.point[rates..], best.tally.weights.iter().sum::<f64>());
        let lives = |(at, (count, growth)): &(usize, (f64, f64))| {
            returns[kept[*at]] >= MOST_RETURNS
                || *count > DYING.0.min(1e-3 * students)
                || *growth > 1.0 - DYING.1
        };
        let living = growth(best).enumerate().filter(lives);
        let mut next: Vec<_> = living
            .map(|(at, _)| Kept(kept[at], Some(at), weights[at]))
            .collect();
        let mut changes = stop.is_none() && next.len() as f64 <= STAYING * kept.len() as f64;

        unchecked += narrow.as_ref().map_or(0, |_| kept.len());
        if stop.is_some() || unchecked > INTERVAL * all {
            let mut whole = [Evaluation::new(
                [&best.point[..rates], &vec![LEAST_WEIGHT; all]].concat(),
                rates,
            )];
            let mut is_out = vec![true; all];
            for (&state, &weight) in kept.iter().zip(weights) {
                (whole[0].point[rates + state], is_out[state]) = (weight, false);
            }
            expect(model, &mut whole, watch)?;
            unchecked = 0;
            for (state, (_, growth)) in growth(&whole[0]).enumerate() {
                if is_out[state] && growth > 1.0 + (stopping.tolerance / students).sqrt() {
                    (returns[state], changes) = (returns[state] + 1, true);
                    next.push(Kept(
                        state,
                        None,
                        ((1.0 - 1.0 / growth) / students).min(1e-3),
                    ));
                }
            }
            if let Some(stop) = stop.filter(|&stop| stop != Stop::Converged || !changes) {
                let [evaluation] = whole;
                return Ok(Estimate {
                    evaluation,
                    ..climb.finish(stop)
                });
            }
        }

        if changes && !next.is_empty() {
            let numbers: Vec<usize> = next.iter().map(|state| state.0).collect();
            let Some(narrower) = model.narrowed(&numbers) else {
                continue;
            };
            let total: f64 = next.iter().map(|state| state.2).sum();
            let point = (best.point[..rates].iter().copied())
                .chain(next.iter().map(|state| state.2 / total));
            let places: Vec<_> = (0..rates)
                .map(Some)
                .chain(next.iter().map(|state| state.1.map(|at| rates + at)))
                .collect();
            trial = [Evaluation::new(point.collect(), rates)];
            climb = climb.resumed(&trial[0], &places);
            (kept, narrow) = (numbers, Some(narrower));
        }
    }
}

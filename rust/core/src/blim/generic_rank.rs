//! The rank of any model, from random linear functions of its patterns' probabilities. It serves
//! where the noise cannot be undone: partial chances, curves and groups.

use std::cmp::Reverse;

use rand::RngExt;

use super::slopes::{Term, along, slopes};
use super::{Candidate, Identification, Prepared};
use crate::em::{add_multiple, dot};
use crate::gram::Gram;
use crate::replicates::stream;
use crate::sets::{members, size};
use crate::{Result, Watch};

pub fn identify(candidate: &Candidate, data: &Prepared, watch: &Watch) -> Result<Identification> {
    let (
        Candidate {
            blim,
            rules,
            population,
            ..
        },
        random,
    ) = (candidate, &mut stream(0, 0));
    let (rates, width, has_curves) = (
        rules.rates.len(),
        population.width(),
        population.higher_order.is_some(),
    );
    let mut is_free: Vec<bool> = rules.rates.iter().map(|rule| !rule.is_fixed()).collect();
    is_free.resize(rates + population.groups * width, true);
    // No rate need be plausible here, and spreading them out keeps the columns apart.
    let mut point: Vec<f64> = (0..is_free.len()).map(|_| random.random()).collect();
    for pair in &blim.items {
        (point[pair.guess], point[pair.slip]) =
            (random.random_range(0.0..0.2), random.random_range(0.0..0.2));
    }
    for (at, value) in point.iter_mut().enumerate() {
        *value = match rules.rates.get(at) {
            Some(rule) if rule.is_fixed() => rule.lower,
            Some(_) => *value,
            None if !has_curves => (0.5 + *value) / width as f64,
            None if (at - rates) % 2 == 0 => 1.0 + *value,
            None => 2.0 * *value - 1.0,
        };
    }
    let of_group = |own: &[f64]| {
        (
            [&point[..rates], &population.probabilities(own)].concat(),
            population.directions(own),
        )
    };
    let groups: Vec<_> = population.split(&point).1.map(of_group).collect();
    let mut booklets = Vec::new();
    for (group, Prepared { patterns, .. }) in data.groups().iter().enumerate() {
        booklets.extend(
            patterns
                .booklets()
                .map(|(own, _)| (group, patterns.get(own.start).0)),
        );
    }
    booklets.sort_by_key(|(_, seen)| Reverse(size(seen)));

    let (mut gram, mut turns, mut rank_before) =
        (Gram::new(is_free.clone()), booklets.iter().cycle(), 0);
    loop {
        for &(group, seen) in turns.by_ref().take(is_free.len() + 50) {
            watch.check()?;
            // With about so many terms, no few states dominate and none is drowned.
            let chance = random.random_range(3.0..12.0) / size(seen) as f64;
            let mut terms = Vec::new();
            for item in members(seen) {
                if random.random::<f64>() < chance {
                    terms.push(Term {
                        item,
                        offset: random.random_range(-1.5..-0.5),
                        scale: 2.0,
                    });
                }
            }
            let (own_point, directions) = &groups[group];
            let (mut row, means) = slopes(blim, own_point, &terms);
            row.resize(rates + group * width, 0.0);
            let scale = (means.len() as f64 / dot(&means, &means).max(1e-300)).sqrt();
            row.extend(along(directions.as_deref(), means));
            row.resize(is_free.len(), 0.0);
            gram.add_dense(&row, scale * scale);
        }
        let (rank, null) = gram.clone().into_rank_and_null_vector(random, watch)?;
        if rank > rank_before && null.iter().any(|&change| change != 0.0) {
            rank_before = rank;
            continue;
        }
        let mut drift = [&null[..rates], &vec![0.0; population.states]].concat();
        for (own, (_, directions)) in null[rates..].chunks(width).zip(&groups) {
            match directions {
                Some(directions) => {
                    (directions.iter().zip(own)).for_each(|(direction, &change)| {
                        add_multiple(&mut drift[rates..], change, direction)
                    })
                }
                None => add_multiple(&mut drift[rates..], 1.0, own),
            }
        }
        // A free group's sum was counted as if the data had to tell it.
        let sums = if has_curves { 0 } else { population.groups };
        return Ok(Identification {
            rank: rank.saturating_sub(sums),
            drift,
            exact: true,
        });
    }
}

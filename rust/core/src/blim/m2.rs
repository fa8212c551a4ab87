//! M2 (Maydeu-Olivares and Joe 2006): what no change in the parameters explains of the one- and
//! two-item margins, in the metric of their covariance.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::slopes::{Term, along, slopes};
use super::{Blim, Candidate, Margins, Patterns, Prepared};
use crate::em::{add_multiple, dot};
use crate::sets::has;
use crate::{Result, Watch, simd};

pub struct M2 {
    pub statistic: f64,
    pub degrees_of_freedom: usize,
}

/// Two items, which are the same for a margin of one.
type Margin = (usize, usize);

/// The sum of each row's outer product with itself, times its weight.
fn outer_sum(
    size: usize,
    weights: &[f64],
    value: impl Fn(usize, usize) -> f64,
    watch: &Watch,
) -> Result<DMatrix<f64>> {
    let mut sum = DMatrix::zeros(size, size);
    let rows: Vec<usize> = (0..weights.len())
        .filter(|&row| weights[row] > 1e-14)
        .collect();
    for rows in rows.chunks(64) {
        watch.check()?;
        let part = DMatrix::from_fn(size, rows.len(), |at, row| {
            weights[rows[row]].sqrt() * value(rows[row], at)
        });
        sum.gemm(1.0, &part, &part.transpose(), 1.0);
    }
    Ok(sum)
}

/// Of the margins' weighted counts, as the rows of a lower triangle.
fn covariance(
    blim: &Blim,
    point: &[f64],
    margins: &[Margin],
    squares: &Patterns,
    watch: &Watch,
) -> Result<Vec<Vec<f64>>> {
    let both = |state: usize, at: usize| {
        let ((first, second), chance) = (margins[at], |item| blim.chance(point, state, item, true));
        chance(first) * if first == second { 1.0 } else { chance(second) }
    };
    let weights = blim.weights(point);
    let products = outer_sum(margins.len(), weights, both, watch)?;
    let mean = |at| {
        (weights.iter().enumerate())
            .map(|(state, weight)| weight * both(state, at))
            .sum()
    };
    let means: Vec<f64> = (0..margins.len()).into_par_iter().map(mean).collect();
    let (firsts, sizes): (Vec<_>, Vec<_>) = squares
        .booklets()
        .map(|(own, size)| (own.start, size))
        .unzip();
    let answered = |booklet: usize, at: usize| {
        let seen = squares.get(firsts[booklet]).0;
        f64::from(has(seen, margins[at].0) && has(seen, margins[at].1))
    };
    let students = outer_sum(margins.len(), &sizes, answered, watch)?;

    // An answer times itself is that answer, so an item that two margins share counts once.
    let single = |item| margins.partition_point(|&margin| margin < (item, item));
    let moment = |a: usize, b: usize| {
        let is_in = |item, (first, second): Margin| item == first || item == second;
        match (
            is_in(margins[a].0, margins[b]),
            is_in(margins[a].1, margins[b]),
        ) {
            (true, true) => means[b],
            _ if margins[b].0 == margins[b].1 && is_in(margins[b].0, margins[a]) => means[a],
            (true, false) => products[(single(margins[a].1), b)],
            (false, true) => products[(single(margins[a].0), b)],
            (false, false) => products[(b, a)],
        }
    };
    let row = |a| {
        (0..=a)
            .map(|b| students[(b, a)] * (moment(a, b) - means[a] * means[b]))
            .collect()
    };
    Ok((0..margins.len()).map(row).collect())
}

/// Solves with the rows of a Cholesky factor, whose diagonal holds inverses.
fn whiten(factor: &[Vec<f64>], vector: &mut [f64]) {
    fearless_simd::dispatch!(simd::level(), _simd => for (at, row) in factor.iter().enumerate() {
        vector[at] = (vector[at] - dot(&row[..at], &vector[..at])) * row[at];
    });
}

/// In place. A margin that the earlier ones determine gets an inverse of 0, and so drops out.
fn factorise(rows: &mut [Vec<f64>], watch: &Watch) -> Result<()> {
    for at in 0..rows.len() {
        watch.check()?;
        let (done, [row, ..]) = rows.split_at_mut(at) else {
            break;
        };
        whiten(done, row);
        let left = row[at] - dot(&row[..at], &row[..at]);
        row[at] = if left > 1e-9 * row[at] && left > 1e-8 {
            left.powf(-0.5)
        } else {
            0.0
        };
    }
    Ok(())
}

/// Twice, as once leaves too much rounding.
fn orthogonalise(vector: &mut [f64], basis: &[Vec<f64>]) {
    for unit in basis.iter().chain(basis) {
        add_multiple(vector, -dot(unit, vector), unit);
    }
}

/// At `candidate.warm`. `squares` are the patterns with the squares of their students' weights.
pub fn m2(candidate: &Candidate, data: &Prepared, squares: &Patterns, watch: &Watch) -> Result<M2> {
    let Candidate {
        blim,
        rules,
        population,
        warm,
        ..
    } = candidate;
    let (fitted, items) = (warm.as_ref().expect("it was fitted"), blim.items.len());
    let point = population.pooled(fitted, &data.shares());
    let counts = Margins::new(blim, &point, &data.patterns, watch)?;
    let cell = |&(first, second): &Margin| first * items + second;
    let margins: Vec<Margin> = (0..items)
        .flat_map(|first| (first..items).map(move |second| (first, second)))
        .filter(|margin| counts.students[cell(margin)] > 0.0)
        .collect();
    let mut factor = covariance(blim, &point, &margins, squares, watch)?;
    factorise(&mut factor, watch)?;

    let directions: Option<Vec<_>> = (population.split(fitted).1)
        .map(|own| population.directions(own))
        .collect();
    let directions = directions.map(|by_group| by_group.concat());
    let of_margin = |margin: &Margin| {
        watch.check()?;
        let terms = [margin.0, margin.1].map(|item| Term {
            item,
            offset: 0.0,
            scale: 1.0,
        });
        let (rates, mut means) = slopes(blim, &point, &terms[usize::from(margin.0 == margin.1)..]);
        // The probabilities must keep their sum.
        let centre = means[0];
        means.iter_mut().for_each(|mean| *mean -= centre);
        Ok([rates, along(directions.as_deref(), means)].concat())
    };
    let jacobian: Vec<Vec<f64>> = margins.par_iter().map(of_margin).collect::<Result<_>>()?;

    let size = factor.iter().filter(|row| row[row.len() - 1] > 0.0).count();
    let mut basis = Vec::new();
    for parameter in 0..jacobian[0].len() {
        watch.check()?;
        if basis.len() == size
            || rules
                .rates
                .get(parameter)
                .is_some_and(|rule| rule.is_fixed())
        {
            continue;
        }
        let mut column: Vec<f64> = (jacobian.iter().zip(&margins))
            .map(|(row, margin)| row[parameter] * counts.students[cell(margin)])
            .collect();
        whiten(&factor, &mut column);
        let whole = dot(&column, &column);
        orthogonalise(&mut column, &basis);
        let left = dot(&column, &column);
        if left > 1e-13 * whole {
            basis.push(column.iter().map(|value| value / left.sqrt()).collect());
        }
    }
    let mut excess: Vec<f64> = margins
        .iter()
        .map(|margin| counts.observed[cell(margin)] - counts.expected[cell(margin)])
        .collect();
    whiten(&factor, &mut excess);
    orthogonalise(&mut excess, &basis);
    Ok(M2 {
        statistic: dot(&excess, &excess),
        degrees_of_freedom: size - basis.len(),
    })
}

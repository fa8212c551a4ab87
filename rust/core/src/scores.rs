//! How well predictions match answers. Errors treat the student, not the answer, as the unit.

use hashbrown::HashMap;
use rayon::prelude::*;

use crate::{Result, Watch};

/// AUC, root mean square error, log loss and accuracy.
pub type Metrics = [f64; 4];

#[derive(Clone, Copy)]
pub struct Prediction {
    pub p_right: f64,
    /// The chance of the answer that was given, which `1 - p_right` may be too coarse for.
    pub p_given: f64,
    pub right: bool,
    pub student: u32,
    /// Different fits have different means, so the AUC ranks only within a fold.
    pub fold: u32,
    pub group: u32,
}

/// NaN where undefined.
pub struct Scores {
    pub values: Metrics,
    /// The spread that resampling students would give, to first order.
    pub errors: Metrics,
    /// Each student's first-order share in the values, in order of student.
    pub influence: Vec<Metrics>,
}

/// The scores of each group that has predictions, in order.
pub fn score(mut predictions: Vec<Prediction>, watch: &Watch) -> Result<Vec<Scores>> {
    let part = |each: &Prediction| (each.group, each.fold);
    if !predictions.is_sorted_by_key(part) {
        predictions.par_sort_by_key(part);
    }
    (predictions.par_chunk_by(|a, b| a.group == b.group))
        .map(|group| watch.check().map(|()| score_group(group)))
        .collect()
}

/// A fold's AUC, and each answer's influence on it; `None` if its answers are all alike.
fn rank(fold: &[Prediction]) -> Option<(f64, Vec<f64>)> {
    // Chances are not negative, so their bits sort as they do. The lowest bit holds the outcome.
    let key =
        |(each, at): (&Prediction, u32)| (each.p_right.to_bits() << 1 | u64::from(each.right), at);
    let mut ranked: Vec<(u64, u32)> = fold.iter().zip(0..).map(key).collect();
    ranked.par_sort_unstable_by_key(|(key, _)| *key);
    let count = |answers: &[(u64, u32)]| {
        let right: u64 = answers.iter().map(|(key, _)| key & 1).sum();
        [(answers.len() as u64 - right) as f64, right as f64]
    };
    let sizes @ [wrong, right] = count(&ranked);
    if wrong == 0.0 || right == 0.0 {
        return None;
    }
    // A placement is the share of opposite answers that an answer ranks rightly. Ties count half.
    let (mut placements, mut below, mut auc) = (vec![0.0; fold.len()], [0.0; 2], 0.0);
    for ties in ranked.chunk_by(|a, b| a.0 >> 1 == b.0 >> 1) {
        let tied = count(ties);
        let own = [
            1.0 - (below[1] + tied[1] / 2.0) / right,
            (below[0] + tied[0] / 2.0) / wrong,
        ];
        ties.iter()
            .for_each(|&(key, at)| placements[at as usize] = own[key as usize & 1]);
        auc += own[1] * tied[1] / right;
        below = [below[0] + tied[0], below[1] + tied[1]];
    }
    for (placement, each) in placements.iter_mut().zip(fold) {
        *placement = (*placement - auc) / sizes[usize::from(each.right)];
    }
    Some((auc, placements))
}

fn score_group(group: &[Prediction]) -> Scores {
    // Per student: the sum of each metric's terms, and their number.
    let mut students: HashMap<u32, (Metrics, Metrics)> = HashMap::new();
    for fold in group.chunk_by(|a, b| a.fold == b.fold) {
        let ranked = rank(fold);
        for (at, each) in fold.iter().enumerate() {
            let auc = ranked
                .as_ref()
                .map(|(auc, influence)| auc + influence[at] * fold.len() as f64);
            let terms = [
                auc,
                Some((1.0 - each.p_given).powi(2)),
                Some(-each.p_given.max(1e-300).ln()),
                Some(f64::from((each.p_right >= 0.5) == each.right)),
            ];
            let (sums, counts) = students.entry(each.student).or_default();
            for (metric, term) in terms.into_iter().enumerate() {
                sums[metric] += term.unwrap_or(0.0);
                counts[metric] += f64::from(term.is_some());
            }
        }
    }
    let mut students: Vec<_> = students.into_iter().collect();
    students.sort_unstable_by_key(|(student, _)| *student);

    let total = |part: &dyn Fn(&(Metrics, Metrics)) -> f64| {
        students.iter().map(|(_, own)| part(own)).sum::<f64>()
    };
    let answers: Metrics = std::array::from_fn(|metric| total(&|(_, counts)| counts[metric]));
    let means: Metrics =
        std::array::from_fn(|metric| total(&|(sums, _)| sums[metric]) / answers[metric]);
    let values = [means[0], means[1].sqrt(), means[2], means[3]];
    let slopes = [1.0, 0.5 / values[1].max(1e-150), 1.0, 1.0];
    let influence: Vec<Metrics> = (students.iter())
        .map(|(_, (sums, counts))| {
            std::array::from_fn(|at| slopes[at] * (sums[at] - means[at] * counts[at]) / answers[at])
        })
        .collect();
    let correction = if students.len() > 1 {
        students.len() as f64 / (students.len() - 1) as f64
    } else {
        f64::NAN
    };
    let errors = std::array::from_fn(|at| {
        (correction * influence.iter().map(|own| own[at].powi(2)).sum::<f64>()).sqrt()
    });
    Scores {
        values,
        errors,
        influence,
    }
}

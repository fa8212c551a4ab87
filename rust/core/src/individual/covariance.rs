//! Normal approximations to the posterior of blocks of effects.

use nalgebra::Matrix5;

type Matrix = Matrix5<f64>;

/// A root of the posterior covariance of a block's score, given the root of its prior.
pub(super) fn error(prior: &Matrix, information: &Matrix) -> Matrix {
    let precision = Matrix::identity() + prior.transpose() * information * prior;
    let root = precision
        .cholesky()
        .and_then(|factors| factors.l().solve_lower_triangular(&Matrix::identity()));
    root.map_or(Matrix::identity(), |root| root.transpose())
}

/// Of the block's effects, given all other blocks.
pub(super) fn covariance(prior: &Matrix, information: &Matrix) -> Matrix {
    let root = prior * error(prior, information);
    root * root.transpose()
}

/// Of each item's effects. The data show only their sum with its skill's and the overall ones, so
/// the doubt about those is passed up the tree and down again. `priors` are in that tree's order.
pub(super) fn of_items(
    priors: [Matrix; 3],
    information: &[Matrix],
    skill_of_item: &[usize],
    skills: usize,
) -> Vec<Matrix> {
    let [overall_prior, skill_prior, item_prior] = &priors;
    let passed_up = |prior: &Matrix, own: &Matrix| own - own * covariance(prior, own) * own;
    let mut of_skills = vec![Matrix::zeros(); skills];
    for (own, &skill) in information.iter().zip(skill_of_item) {
        of_skills[skill] += passed_up(item_prior, own);
    }
    let overall = covariance(
        overall_prior,
        &of_skills
            .iter()
            .map(|own| passed_up(skill_prior, own))
            .sum(),
    );
    let with_overall = |own: &Matrix| {
        let alone = covariance(skill_prior, own);
        let kept = Matrix::identity() - alone * own;
        alone + kept * overall * kept.transpose()
    };
    let above: Vec<_> = of_skills.iter().map(with_overall).collect();
    let of_item = |(own, &skill): (&Matrix, &usize)| {
        let alone = covariance(item_prior, own);
        alone + alone * own * above[skill] * own * alone
    };
    information.iter().zip(skill_of_item).map(of_item).collect()
}

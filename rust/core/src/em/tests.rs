use rand::RngExt;

use super::*;
use crate::rates::Rule;
use crate::replicates::stream;

/// Draws from two known distributions, mixed in an unknown share. The closer the two, the slower EM.
struct Mixture {
    /// Per outcome: its count, and its chance under the first and under the second.
    outcomes: Vec<[f64; 3]>,
}

impl Mixture {
    fn with_maximum_at(share: f64, gap: f64) -> Self {
        let outcome = |first: f64, second: f64| {
            [
                1e8 * (share * first + (1.0 - share) * second),
                first,
                second,
            ]
        };
        Self {
            outcomes: vec![outcome(0.5 + gap, 0.5), outcome(0.5 - gap, 0.5)],
        }
    }
}

fn climb(model: &impl Model, start: f64, max_iterations: usize) -> Estimate {
    let rules = Rules::new(vec![Rule::new(0.0, 1.0, Count::default())], Vec::new());
    let stopping = Stopping {
        tolerance: 1e-6,
        max_iterations,
    };
    let found = fit(
        model,
        &rules,
        1,
        |_| vec![start],
        stopping,
        &Watch::default(),
    );
    found.unwrap().best
}

impl Model for Mixture {
    fn shards(&self) -> usize {
        self.outcomes.len()
    }

    fn expect(&self, shard: usize, evaluations: &mut [Evaluation], _: &Watch) -> Result<()> {
        let [count, first, second] = self.outcomes[shard];
        for Evaluation { point, tally } in evaluations {
            let (yes, no) = (point[0] * first, (1.0 - point[0]) * second);
            tally.log_likelihood += count * (2.0 * (yes + no)).ln();
            tally.rates[0].yes += count * yes / (yes + no);
            tally.rates[0].no += count * no / (yes + no);
        }
        Ok(())
    }
}

#[test]
fn slow_progress_is_not_taken_for_convergence() {
    // Here an EM step covers a millionth of the way, and gains about the tolerance.
    let mixture = Mixture::with_maximum_at(0.7, 0.001);
    for start in [0.1, 0.6, 0.66, 0.9] {
        let found = climb(&mixture, start, 500);
        assert_eq!(found.stop, Stop::Converged);
        assert!(
            (found.evaluation.point[0] - 0.7).abs() < 1e-3,
            "from {start}: {:?}",
            found.evaluation.point
        );
    }
}

#[test]
fn a_rate_that_starts_at_nearly_zero_comes_back() {
    let found = climb(&Mixture::with_maximum_at(0.3, 0.02), 1e-10, 500);
    assert!((found.evaluation.point[0] - 0.3).abs() < 1e-4);
}

#[test]
fn no_step_lowers_the_objective() {
    let mut random = stream(1, 0);
    for _ in 0..20 {
        let mixture = Mixture::with_maximum_at(random.random(), random.random_range(0.001..0.4));
        let start = random.random();
        let objectives: Vec<f64> = (1..25)
            .map(|steps| climb(&mixture, start, steps).objective)
            .collect();
        assert!(objectives.is_sorted() && objectives[0] < objectives[23]);
    }
}

#[test]
fn a_cancelled_job_gives_up() {
    let watch = Watch::default();
    watch.cancel();
    let outcome = expect(&Mixture::with_maximum_at(0.5, 0.1), &mut [], &watch);
    assert_eq!(outcome, Err(crate::Error::Cancelled));
}

/// A model whose E-step is wrong in one of two ways.
struct Faulty {
    mixture: Mixture,
    swaps_counts: bool,
}

impl Model for Faulty {
    fn shards(&self) -> usize {
        1
    }

    fn expect(&self, _: usize, evaluations: &mut [Evaluation], watch: &Watch) -> Result<()> {
        (0..self.mixture.shards())
            .try_for_each(|shard| self.mixture.expect(shard, evaluations, watch))?;
        for Evaluation { point, tally } in evaluations {
            let Count { yes, no } = tally.rates[0];
            if self.swaps_counts {
                tally.rates[0] = Count { yes: no, no: yes };
            } else if point[0] != 0.6 {
                tally.log_likelihood = f64::NAN;
            }
        }
        Ok(())
    }
}

#[test]
fn a_falling_or_undefined_step_is_no_convergence() {
    for swaps_counts in [true, false] {
        let mixture = Mixture::with_maximum_at(0.7, 0.2);
        let faulty = Faulty {
            mixture,
            swaps_counts,
        };
        assert_eq!(climb(&faulty, 0.6, 500).stop, Stop::StepFailed);
    }
}

/// Rosenbrock's valley, upside down, with its top at (1, 1).
fn ridge(point: &[f64], sign: f64) -> Result<Slope> {
    let (x, bend) = (point[0], point[1] - point[0] * point[0]);
    Ok(Slope {
        objective: -(1.0 - x).powi(2) - 100.0 * bend * bend,
        gradient: vec![
            sign * (2.0 * (1.0 - x) + 400.0 * x * bend),
            sign * -200.0 * bend,
        ],
        information: vec![100.0; 2],
    })
}

#[test]
fn the_gradient_driver_climbs_a_curved_ridge_and_notices_a_wrong_gradient() {
    let stopping = Stopping {
        tolerance: 1e-10,
        max_iterations: 1000,
    };
    let climb = |sign| {
        ascend(
            |point| ridge(point, sign),
            vec![-1.2, 1.0],
            stopping,
            &Watch::default(),
        )
        .unwrap()
    };
    assert_eq!(
        (climb(1.0).stop, climb(-1.0).stop),
        (Stop::Converged, Stop::StepFailed)
    );
    assert!(
        climb(1.0)
            .point
            .iter()
            .all(|value| (value - 1.0).abs() < 1e-4)
    );
}

use rand::RngExt;

use super::*;
use crate::replicates::stream;

/// Two guesses (parameters 0 and 1) and two slips, linked at random, against a search over a grid.
#[test]
fn the_m_step_is_the_constrained_maximum() {
    const GRID: usize = 7;
    let mut random = stream(1, 0);
    let mut times_bound = 0;
    for _ in 0..150 {
        let mut draw = |most: f64| random.random_range(0.0..most);
        let counts = [(); 4].map(|()| Count {
            yes: draw(30.0),
            no: draw(20.0),
        });
        let rates = [(); 4].map(|()| Rule::new(draw(0.4), 1.0 - draw(0.5), Count::default()));
        let pairs: Vec<_> = [(0, 2), (0, 3), (1, 2), (1, 3)]
            .into_iter()
            .filter(|_| draw(1.0) < 0.7)
            .map(|(guess, slip)| Pair { guess, slip })
            .collect();
        let slack = |point: &[f64; 4]| {
            (pairs.iter()).fold(1.0, |least, pair| {
                f64::min(least, 1.0 - point[pair.guess] - point[pair.slip])
            })
        };
        let objective = |point: &[f64; 4]| -> f64 {
            (point.iter().zip(&counts))
                .map(|(rate, count)| count.yes * rate.ln() + count.no * (1.0 - rate).ln())
                .sum()
        };

        let mut found = [0.0; 4];
        Rules::new(rates.to_vec(), pairs.clone()).maximise(&counts, &mut found, &mut [0.0; 4]);
        assert!(slack(&found) > -1e-12);
        assert!(
            found
                .iter()
                .zip(&rates)
                .all(|(&rate, rule)| rule.clip(rate) == rate)
        );
        times_bound += usize::from(slack(&found) < 1e-12);
        // The objective is concave, so if anything is better, something nearby is.
        for cell in 0..GRID.pow(4) {
            let shift = |at: usize| (cell / GRID.pow(at as u32) % GRID) as f64 - (GRID / 2) as f64;
            let rival = std::array::from_fn(|at| rates[at].clip(found[at] + 1e-3 * shift(at)));
            assert!(slack(&rival) < -1e-14 || objective(&rival) <= objective(&found) + 1e-9);
        }
    }
    assert!(times_bound > 50);
}

#[test]
fn the_barrier_root_zeroes_the_slope_and_tends_to_the_clip() {
    let rule = Rule::new(0.0, 0.25, Count::default());
    for (yes, total) in [(0.0, 50.0), (5.0, 50.0), (40.0, 50.0)] {
        let rate = rule.barrier_root(yes, total, 0.5);
        let slope = (yes + 0.5) / rate - (total - yes) / (1.0 - rate) - 0.5 / (0.25 - rate);
        assert!(slope.abs() < 1e-9);
        assert!((rule.barrier_root(yes, total, 1e-12) - rule.clip(yes / total)).abs() < 1e-9);
    }
}

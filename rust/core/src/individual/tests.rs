use rand::RngExt;

use super::gradient::{sums, vector};
use super::prepared::Prepared;
use super::*;
use crate::Watch;
use crate::replicates::stream;
use crate::simd::at_every_width;

/// Runs `check` on a random log, with blanks and answers on two skills, and random parameters.
fn with_case(seed: u64, check: impl Fn(&Log, &Prepared, Parameters)) {
    let mut random = stream(seed, 0);
    let student: Vec<u32> = (0..60).map(|row| row / 20).collect();
    let skill: Vec<u32> = (0..60).map(|_| random.random_range(0..3)).collect();
    let item: Vec<i32> = (0..60).map(|_| random.random_range(-1..3)).collect();
    let correct: Vec<i8> = (0..60).map(|_| random.random_range(-1..2)).collect();
    let seconds: Vec<f64> = (0..60).map(|row| f64::from(row / 2 * 9)).collect();
    let numbers: Vec<i64> = (0..60)
        .map(|row| row - i64::from(row % 6 == 1 && skill[row as usize] != skill[row as usize - 1]))
        .collect();
    let given: Vec<f32> = (0..60).map(|_| random.random()).collect();
    let log = Log {
        student: &student,
        skill: &skill,
        correct: &correct,
        item: Some(&item),
        order: None,
        answer_number: Some(&numbers),
        seconds: Some(&seconds),
        given: &given,
    };
    let data = Prepared::new(&log, 6, &Watch::default()).unwrap();
    let mut effects = |count: usize, size: f64| -> Vec<Effects> {
        (0..count)
            .map(|_| std::array::from_fn(|_| random.random_range(-size..size)))
            .collect()
    };
    let parameters = Parameters {
        overall: effects(1, 1.5)[0],
        ability: effects(1, 1.0)[0],
        features: effects(FEATURES.len() + 1, 0.2),
        skills: effects(3, 1.0),
        items: effects(3, 1.0),
        drift: 0.1,
        max_guess: [1.0, 0.4][seed as usize % 2],
        max_slip: [1.0, 0.3][seed as usize % 2],
        scales: data.scales.clone(),
    };
    at_every_width(|| check(&log, &data, parameters.clone()));
}

#[test]
fn the_sweep_agrees_with_a_scalar_loop() {
    for seed in 0..6 {
        with_case(seed, |_, data, at| {
            let (shard, grid) = (&data.shards[0], model::grid());
            let density = grid.map(|ability| (-ability * ability / 2.0).exp());
            let prior = density.map(|own| own / density.iter().sum::<f64>());
            let mut expected = 0.0;
            for rows in shard.students.clone() {
                let (mut weights, mut known, mut parts) = (prior, [[None; LANES]; 3], Vec::new());
                for place in rows {
                    let (row, features) = (
                        shard.rows[place],
                        &shard.features[place * at.scales.len()..],
                    );
                    parts.push(std::array::from_fn::<_, LANES, _>(|lane| {
                        let [initial, learn, guess, slip, forget] = std::array::from_fn(|rate| {
                            let item = at.items.get(row.item as usize).map_or(0.0, |own| own[rate]);
                            let more: f64 = at
                                .features
                                .iter()
                                .zip(features)
                                .map(|(own, &value)| own[rate] * f64::from(value))
                                .sum();
                            let logit = at.overall[rate]
                                + at.skills[row.skill as usize][rate]
                                + item
                                + more
                                + at.ability[rate] * grid[lane];
                            1.0 / (1.0 + (-logit).exp())
                        });
                        let guess = guess * at.max_guess;
                        let slip = slip * at.max_slip.min(1.0 - guess);
                        let belief = &mut known[row.skill as usize][lane];
                        let before = belief.map_or(initial, |known: f64| {
                            known * (1.0 - forget) + (1.0 - known) * learn
                        });
                        let [with, without] = [[1.0; 2], [slip, 1.0 - guess], [1.0 - slip, guess]]
                            [(row.correct + 1) as usize];
                        let chance = before * with + (1.0 - before) * without;
                        *belief = Some(before * with / chance);
                        chance
                    }));
                    if row.ends_answer {
                        let joint: [f64; LANES] = std::array::from_fn(|lane| {
                            weights[lane] * parts.iter().map(|part| part[lane]).sum::<f64>()
                                / parts.len() as f64
                        });
                        let total: f64 = joint.iter().sum();
                        weights = std::array::from_fn(|lane| {
                            (1.0 - at.drift) * joint[lane] / total + at.drift * prior[lane]
                        });
                        expected += total.ln();
                        parts.clear();
                    }
                }
            }
            let found = sums(&at, data, false, &Watch::default())
                .unwrap()
                .log_likelihood;
            assert!((found - expected).abs() < 1e-4, "{found} {expected}");
        });
    }
}

#[test]
fn the_gradient_agrees_with_differences() {
    for seed in 0..6 {
        with_case(seed, |_, data, at| {
            let evaluate = |at: &Parameters| sums(at, data, false, &Watch::default()).unwrap();
            let found = evaluate(&at);
            let check = |slope: f64, step: f64, parameter: &dyn Fn(&mut Parameters) -> &mut f64| {
                let [up, down] = [step, -step].map(|step| {
                    let mut moved = at.clone();
                    *parameter(&mut moved) += step;
                    evaluate(&moved).log_likelihood
                });
                let difference = (up - down) / (2.0 * step);
                assert!(
                    (slope - difference).abs() < 3e-3 * (1.0 + slope.abs()),
                    "{slope} {difference}"
                );
            };
            check(found.drift, 3e-3, &|at| &mut at.drift);
            for rate in 0..5 {
                check(found.ability()[rate], 1e-2, &|at| &mut at.ability[rate]);
                for block in 0..3 {
                    check(vector(found.skills[block])[rate], 1e-2, &|at| {
                        &mut at.skills[block][rate]
                    });
                    check(vector(found.items[block])[rate], 1e-2, &|at| {
                        &mut at.items[block][rate]
                    });
                    check(vector(found.features[5 * block + 1])[rate], 1e-2, &|at| {
                        &mut at.features[5 * block + 1][rate]
                    });
                }
            }
        });
    }
}

#[test]
fn predictions_multiply_to_the_likelihood_that_is_fitted() {
    with_case(1, |log, data, at| {
        let (watch, mut expected) = (Watch::default(), 0.0);
        let rows = predict(&Model::new(&at), log, &watch).unwrap();
        let chance = |&row: &u32| {
            [1.0, rows[row as usize][4], rows[row as usize][1]]
                [(log.correct[row as usize] + 1) as usize]
        };
        for own in log.students(&watch).unwrap().of_skill(0) {
            for answer in log.answers(own) {
                expected +=
                    f64::from(answer.iter().map(chance).sum::<f32>() / answer.len() as f32).ln();
            }
        }
        assert!((sums(&at, data, false, &watch).unwrap().log_likelihood - expected).abs() < 1e-4);
    });
}

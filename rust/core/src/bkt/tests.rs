//! The kernel against a sum over every path of states.

use rand::RngExt;

use super::layout::{FORGET, GUESS, INITIAL, LEARN, SLIP};
use super::*;
use crate::em::{self, Evaluation, Tally};
use crate::replicates::stream;
use crate::simd::at_every_width;
use crate::{Answer, NO_ANSWER, Watch};

fn add_by_enumeration(answers: &[Answer], rates: &[f64], tally: &mut Tally) {
    let events = |path: usize| {
        let known = move |at: usize| path >> at & 1 == 1;
        answers.iter().enumerate().flat_map(move |(at, &answer)| {
            let change = match at {
                0 => (INITIAL, known(0)),
                _ => (
                    if known(at - 1) { FORGET } else { LEARN },
                    known(at - 1) != known(at),
                ),
            };
            let noise = (
                if known(at) { SLIP } else { GUESS },
                known(at) != (answer == 1),
            );
            [change]
                .into_iter()
                .chain((answer != NO_ANSWER).then_some(noise))
        })
    };
    let chance = |path| {
        events(path)
            .map(|(rate, happened)| {
                if happened {
                    rates[rate]
                } else {
                    1.0 - rates[rate]
                }
            })
            .product::<f64>()
    };
    let total: f64 = (0..1 << answers.len()).map(chance).sum();
    tally.log_likelihood += total.ln();
    for path in 0..1 << answers.len() {
        let share = chance(path) / total;
        events(path).for_each(|(rate, happened)| tally.rates[rate].record(happened, share));
    }
}

#[test]
fn the_e_step_equals_a_scalar_loop() {
    let (random, watch) = (&mut stream(1, 0), &Watch::default());
    let students: Vec<u32> = (0..400)
        .flat_map(|student| vec![student; 1 + student as usize % 8])
        .collect();
    let answers: Vec<Answer> = students
        .iter()
        .map(|_| [NO_ANSWER, 0, 0, 1, 1, 1][random.random_range(0..6)])
        .collect();
    let histories = Histories::new(&students, &vec![0; students.len()], None, 1, watch).unwrap();
    let log = Log {
        histories: &histories,
        answers: &answers,
        strata: Strata::default(),
    };
    let layout = Layout {
        leaders: vec![vec![0]; RATES],
        classes: vec![None; RATES],
    };
    let tracing = Tracing::new(log, layout, watch).unwrap();

    let mut expected: Vec<Evaluation> = (0..9)
        .map(|_| Evaluation::new((0..RATES).map(|_| random.random()).collect(), RATES))
        .collect();
    for Evaluation { point, tally } in &mut expected {
        for (_, rows) in histories.iter() {
            add_by_enumeration(&answers[rows[0] as usize..][..rows.len()], point, tally);
        }
    }
    at_every_width(|| {
        let mut evaluations = expected.clone();
        em::expect(&tracing.likelihood(0), &mut evaluations, watch).unwrap();
        for (found, expected) in evaluations.iter().zip(&expected) {
            assert!((found.tally.log_likelihood - expected.tally.log_likelihood).abs() < 1e-8);
            for (found, expected) in found.tally.rates.iter().zip(&expected.tally.rates) {
                assert!((found.yes - expected.yes).abs() + (found.no - expected.no).abs() < 1e-8);
            }
        }
    });
}

//! The higher-order distribution (de la Torre and Douglas 2004): each skill has a logistic curve in
//! one normal trait, among the students who have its prerequisites.
//!
//! Students flow through the steps that built the states, so no set of skills is ever listed.

use std::array::from_fn;

use rand::RngExt;
use rand_distr::{Binomial, Exp1, StandardNormal};

use crate::rates::{Count, logistic};
use crate::replicates::Random;
use crate::simd;
use crate::structure::Step;

const NODES: usize = 25;
/// The limits of a curve's slope, and of its intercept.
pub const RANGES: [(f64, f64); 2] = [(0.0, 5.0), (-8.0, 8.0)];
/// The SD of an intercept's prior in draws; a flat one would favour shares near 0 and 1.
const INTERCEPT_SD: f64 = 2.0;

type PerNode = [f64; NODES];
/// Of the students at each node who could have a skill, those who do and who do not.
pub type Holders = [Count; NODES];

fn trait_at(node: usize) -> f64 {
    8.0 * node as f64 / (NODES - 1) as f64 - 4.0
}

fn chances(curve: &[f64]) -> PerNode {
    from_fn(|node| logistic(curve[0] * trait_at(node) + curve[1]))
}

fn normal() -> PerNode {
    let density: PerNode = from_fn(|node| (-trait_at(node).powi(2) / 2.0).exp());
    density.map(|own| own / density.iter().sum::<f64>())
}

#[inline(always)]
fn add(sum: &mut PerNode, a: &PerNode, b: &PerNode) {
    (0..NODES).for_each(|node| sum[node] += a[node] * b[node]);
}

/// `curves` hold a slope and an intercept per skill.
pub struct HigherOrder(pub Vec<Step>);

/// The students before each step and after the last, and each step's chances without and with its
/// skill.
pub struct Flow<'a> {
    steps: &'a [Step],
    chances: Vec<[PerNode; 2]>,
    masses: Vec<Vec<PerNode>>,
}

impl HigherOrder {
    pub fn skills(&self) -> usize {
        self.0.len()
    }

    pub fn flow(&self, curves: &[f64]) -> Flow<'_> {
        self.flow_where(Some(curves), None)
    }

    /// Without curves, all sets of skills weigh the same. Only those who `have` a skill count.
    fn flow_where(&self, curves: Option<&[f64]>, have: Option<usize>) -> Flow<'_> {
        let of_step = |step: &Step| match curves {
            Some(curves) => {
                let with = chances(&curves[2 * step.skill..]);
                [with.map(|chance| 1.0 - chance), with]
            }
            None => [[1.0; NODES]; 2],
        };
        let (chances, mut masses): (Vec<_>, _) =
            (self.0.iter().map(of_step).collect(), vec![vec![normal()]]);
        fearless_simd::dispatch!(simd::level(), _simd => for (step, own) in self.0.iter().zip(&chances) {
            let mut after = vec![[0.0; NODES]; step.outcomes];
            for (mass, &(without, with)) in masses[masses.len() - 1].iter().zip(&step.next) {
                if have != Some(step.skill) {
                    add(&mut after[without as usize], mass, with.map_or(&[1.0; NODES], |_| &own[0]));
                }
                if let Some(with) = with {
                    add(&mut after[with as usize], mass, &own[1]);
                }
            }
            masses.push(after);
        });
        Flow {
            steps: &self.0,
            chances,
            masses,
        }
    }

    /// Per skill and state, the share of the state's students who have the skill.
    pub fn skills_in_states(
        &self,
        curves: Option<&[f64]>,
        watch: &crate::Watch,
    ) -> crate::Result<Vec<f64>> {
        let (all, mut shares) = (self.flow_where(curves, None).probabilities(), Vec::new());
        for skill in 0..self.skills() {
            watch.check()?;
            let own = self.flow_where(curves, Some(skill)).probabilities();
            shares.extend(
                own.iter()
                    .zip(&all)
                    .map(|(own, all)| (own / all.max(1e-300)).min(1.0)),
            );
        }
        Ok(shares)
    }
}

impl Flow<'_> {
    fn ends(&self) -> &[PerNode] {
        &self.masses[self.steps.len()]
    }

    pub fn probabilities(&self) -> Vec<f64> {
        self.ends().iter().map(|mass| mass.iter().sum()).collect()
    }

    /// Per skill, the share of all students who have it.
    pub fn shares(&self) -> Vec<f64> {
        let holders = self.expected(&self.probabilities());
        holders
            .iter()
            .map(|own| own.iter().map(|count| count.yes).sum())
            .collect()
    }

    /// Per skill, given the students in each state.
    pub fn expected(&self, students: &[f64]) -> Vec<Holders> {
        let per_mass = |(mass, students): (&PerNode, &f64)| {
            [students / mass.iter().sum::<f64>().max(1e-300); NODES]
        };
        let mut later: Vec<PerNode> = self.ends().iter().zip(students).map(per_mass).collect();
        let mut holders = vec![[Count::default(); NODES]; self.steps.len()];
        fearless_simd::dispatch!(simd::level(), _simd => for (at, step) in self.steps.iter().enumerate().rev() {
            let (mut earlier, mut sums) = (vec![[0.0; NODES]; step.next.len()], [[0.0; NODES]; 2]);
            let chances = &self.chances[at];
            for ((own, mass), &(without, with)) in earlier.iter_mut().zip(&self.masses[at]).zip(&step.next) {
                let Some(with) = with else {
                    *own = later[without as usize];
                    continue;
                };
                for (side, next) in [without, with].into_iter().enumerate() {
                    add(own, &chances[side], &later[next as usize]);
                    add(&mut sums[side], mass, &later[next as usize]);
                }
            }
            holders[step.skill] = from_fn(|node| Count { no: sums[0][node] * chances[0][node], yes: sums[1][node] * chances[1][node] });
            later = earlier;
        });
        holders
    }

    /// The same, with each student's trait and skills drawn.
    pub fn drawn(&self, students: &[f64], random: &mut Random) -> Vec<Holders> {
        // Takes, of the students and the mass that are `left`, those of one part of that mass.
        let mut take = |left: &mut (f64, f64), mass: f64| {
            if left.0 <= 1e-9 {
                return 0.0;
            }
            let (whole, chance) = (left.0.ceil(), (mass / left.1.max(1e-300)).min(1.0));
            let binomial = Binomial::new(whole as u64, chance).expect("it is a chance");
            let taken = random.sample(binomial) as f64 * left.0 / whole;
            *left = (left.0 - taken, left.1 - mass);
            taken
        };
        let spread = |(mass, &students): (&PerNode, &f64)| {
            let mut left = (students, mass.iter().sum());
            mass.map(|own| (take(&mut left, own), own))
        };
        let mut later: Vec<_> = self.ends().iter().zip(students).map(spread).collect();
        let mut holders = vec![[Count::default(); NODES]; self.steps.len()];
        for (at, step) in self.steps.iter().enumerate().rev() {
            let back = |(mass, &(without, with)): (&PerNode, &(u32, Option<u32>))| {
                from_fn(|node| {
                    let mut along = |next: u32, chance: f64| {
                        take(&mut later[next as usize][node], mass[node] * chance)
                    };
                    let Some(with) = with else {
                        return (along(without, 1.0), mass[node]);
                    };
                    let own = Count {
                        no: along(without, self.chances[at][0][node]),
                        yes: along(with, self.chances[at][1][node]),
                    };
                    holders[step.skill][node] = holders[step.skill][node] + own;
                    (own.total(), mass[node])
                })
            };
            later = self.masses[at].iter().zip(&step.next).map(back).collect();
        }
        holders
    }
}

/// For the slope and the intercept: the gradient, and a curvature that a safe step may divide it by
/// (Böhning's bound).
pub fn climb(curve: &[f64], holders: &Holders) -> [(f64, f64); 2] {
    let (mut gradient, mut moments) = ([0.0; 2], [0.0; 3]);
    for (node, (count, chance)) in holders.iter().zip(chances(curve)).enumerate() {
        let (level, excess) = (trait_at(node), count.yes - count.total() * chance);
        gradient = [gradient[0] + excess * level, gradient[1] + excess];
        (0..3).for_each(|power| moments[power] += count.total() / 4.0 * level.powi(power as i32));
    }
    [
        (gradient[0], moments[2] + moments[1].abs()),
        (gradient[1], moments[0] + moments[1].abs()),
    ]
}

/// Moves a curve by a few Metropolis steps.
pub fn draw(curve: &mut [f64], holders: &Holders, random: &mut Random) {
    let log_density = |curve: &[f64]| {
        let terms = holders
            .iter()
            .zip(chances(curve))
            .map(|(count, chance)| count.log_likelihood(chance));
        terms.sum::<f64>() - (curve[1] / INTERCEPT_SD).powi(2) / 2.0
    };
    let reach = 4.0 / (1.0 + holders.iter().map(|count| count.total()).sum::<f64>()).sqrt();
    let mut now = log_density(curve);
    for _ in 0..6 {
        let moved: [f64; 2] =
            from_fn(|at| curve[at] + reach * random.sample::<f64, _>(StandardNormal));
        let is_allowed = moved
            .iter()
            .zip(RANGES)
            .all(|(value, (low, high))| (low..=high).contains(value));
        let then = log_density(&moved);
        if is_allowed && now - then < random.sample(Exp1) {
            curve.copy_from_slice(&moved);
            now = then;
        }
    }
}

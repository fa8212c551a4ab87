//! The driver for a model with a gradient and unbounded parameters, in place of an M-step.

use super::curvature::{Curvature, dot};
use super::{Stop, Stopping};
use crate::{Result, Watch};

/// No parameter moves further in one step; they are meant to be on a scale like that of logits.
const LONGEST_STEP: f64 = 2.0;

/// The objective at a point.
#[derive(Clone)]
pub struct Slope {
    pub objective: f64,
    pub gradient: Vec<f64>,
    /// Per parameter, a positive guess at the downward curvature, which scales its steps.
    pub information: Vec<f64>,
}

pub struct Ascent {
    pub point: Vec<f64>,
    pub slope: Slope,
    pub iterations: usize,
    pub stop: Stop,
}

/// Limited-memory BFGS with backtracking. It stops by the same rule as the EM driver.
pub fn ascend(
    evaluate: impl Fn(&[f64]) -> Result<Slope>,
    mut point: Vec<f64>,
    stopping: Stopping,
    watch: &Watch,
) -> Result<Ascent> {
    let mut curvature = Curvature::new(point.len(), 1e-3);
    let (mut slope, mut iterations, mut quiet) = (evaluate(&point)?, 1, 0);
    let stop = 'climb: loop {
        if !slope.objective.is_finite() {
            break Stop::Impossible;
        }
        let inverse: Vec<f64> = slope
            .information
            .iter()
            .map(|information| 1.0 / information)
            .collect();
        let mut step = slope.gradient.clone();
        curvature.solve(&mut step, &inverse);
        let promise = dot(&slope.gradient, &step);
        let negligible = stopping.tolerance.max(1e-14 * slope.objective.abs());
        if promise < 1e-3 * negligible {
            break Stop::Converged;
        }
        let mut length =
            (LONGEST_STEP / step.iter().fold(0.0, |most, each| each.abs().max(most))).min(1.0);
        let (moved, there) = loop {
            watch.check()?;
            if iterations >= stopping.max_iterations {
                break 'climb Stop::IterationLimit;
            }
            let moved: Vec<f64> = point
                .iter()
                .zip(&step)
                .map(|(value, step)| value + length * step)
                .collect();
            let there = evaluate(&moved)?;
            iterations += 1;
            if there.objective >= slope.objective + 1e-4 * length * promise {
                break (moved, there);
            }
            length *= 0.3;
            if length * promise < 1e-4 * negligible {
                // Far from the top, only a wrong gradient finds no way up.
                break 'climb if promise < 10.0 * negligible {
                    Stop::Converged
                } else {
                    Stop::StepFailed
                };
            }
        };
        step.iter_mut().for_each(|each| *each *= length);
        let fall: Vec<f64> = slope
            .gradient
            .iter()
            .zip(&there.gradient)
            .map(|(here, there)| here - there)
            .collect();
        curvature.learn(&step, &fall, &inverse);
        quiet = if promise.max(there.objective - slope.objective) < negligible {
            quiet + 1
        } else {
            0
        };
        (point, slope) = (moved, there);
        if quiet >= 2 {
            break Stop::Converged;
        }
    };
    Ok(Ascent {
        point,
        slope,
        iterations,
        stop,
    })
}

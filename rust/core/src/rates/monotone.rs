//! The exact M-step under guess + slip <= 1.
//!
//! Write each rate as a chance of a right answer: guess, and 1 - slip. The constraint then orders
//! the two, and the constrained maximum is their isotonic regression within the bounds. One pair
//! is simply pooled. Pairs that ties link are split at a threshold, by a minimum cut, until each
//! part shares one value.

use std::collections::VecDeque;

use super::{Pair, Rule};
use crate::sets::components;

/// Groups the pairs that share a parameter, directly or through others.
pub fn link(mut pairs: Vec<Pair>, parameters: usize) -> Vec<Vec<Pair>> {
    pairs.sort_unstable();
    pairs.dedup();
    let group_of = components(parameters, pairs.iter().map(|pair| (pair.guess, pair.slip)));
    let mut groups = vec![Vec::new(); parameters];
    for pair in pairs {
        groups[group_of[pair.guess]].push(pair);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// A guess or slip, as a chance of a right answer.
#[derive(Clone, Copy)]
struct Node {
    parameter: usize,
    is_slip: bool,
    wanted: f64,
    weight: f64,
    lower: f64,
    upper: f64,
}

impl Node {
    fn new(parameter: usize, is_slip: bool, rule: &Rule, rate: f64, evidence: f64) -> Self {
        let (wanted, lower, upper) = if is_slip {
            (1.0 - rate, 1.0 - rule.upper, 1.0 - rule.lower)
        } else {
            (rate, rule.lower, rule.upper)
        };
        // A rate without evidence gives way to any other, but otherwise stays where it is.
        let weight = evidence.max(1e-100);
        Self {
            parameter,
            is_slip,
            wanted,
            weight,
            lower,
            upper,
        }
    }

    /// How much the objective gains if this node lies above `threshold`.
    fn pull(&self, threshold: f64) -> f64 {
        const FORCED: f64 = 1e200;
        if self.lower > threshold {
            FORCED
        } else if self.upper <= threshold {
            -FORCED
        } else {
            self.weight * (self.wanted - threshold)
        }
    }
}

pub fn restore(pairs: &[Pair], rules: &[Rule], rates: &mut [f64], evidence: &[f64]) {
    let node =
        |index, is_slip| Node::new(index, is_slip, &rules[index], rates[index], evidence[index]);
    if let [pair] = pairs {
        return pool(&[node(pair.guess, false), node(pair.slip, true)], rates);
    }
    let mut nodes: Vec<Node> = (pairs.iter())
        .flat_map(|pair| [node(pair.guess, false), node(pair.slip, true)])
        .collect();
    nodes.sort_unstable_by_key(|node| node.parameter);
    nodes.dedup_by_key(|node| node.parameter);
    split(&nodes, pairs, (0.0, 1.0), rates);
}

fn pool(nodes: &[Node], rates: &mut [f64]) {
    let weight: f64 = nodes.iter().map(|node| node.weight).sum();
    let mean = nodes
        .iter()
        .map(|node| node.weight * node.wanted)
        .sum::<f64>()
        / weight;
    let value = (nodes.iter()).fold(mean, |value, node| value.max(node.lower).min(node.upper));
    for node in nodes {
        rates[node.parameter] = if node.is_slip { 1.0 - value } else { value };
    }
}

/// Solves for `nodes`, sorted by parameter, whose values are known to lie between two limits.
fn split(nodes: &[Node], pairs: &[Pair], (low, high): (f64, f64), rates: &mut [f64]) {
    if nodes.len() <= 1 || high - low < 1e-15 {
        return pool(nodes, rates);
    }
    let find = |parameter| {
        nodes
            .binary_search_by_key(&parameter, |node| node.parameter)
            .ok()
    };
    let (pairs, edges): (Vec<Pair>, Vec<_>) = (pairs.iter())
        .filter_map(|&pair| Some((pair, (find(pair.guess)?, find(pair.slip)?))))
        .unzip();
    let middle = (low + high) / 2.0;
    let above = best_upper_set(nodes.iter().map(|node| node.pull(middle)).collect(), &edges);
    for (side, limits) in [(false, (low, middle)), (true, (middle, high))] {
        let part: Vec<Node> = (nodes.iter().zip(&above))
            .filter_map(|(node, &is_above)| (is_above == side).then_some(*node))
            .collect();
        split(&part, &pairs, limits, rates);
    }
}

/// The set of greatest total pull that holds the head of every edge whose tail it holds.
///
/// Pull flows along edges to nodes that resist; what can still be reached by spare pull rises.
fn best_upper_set(mut pull: Vec<f64>, edges: &[(usize, usize)]) -> Vec<bool> {
    let mut touching = vec![Vec::new(); pull.len()];
    for (edge, &(tail, head)) in edges.iter().enumerate() {
        touching[tail].push(edge);
        touching[head].push(edge);
    }
    // Direct pushes settle most of it, and all of it where every pair shares one rate.
    let push = |&(tail, head): &(usize, usize)| {
        let amount = pull[tail].min(-pull[head]).max(0.0);
        pull[tail] -= amount;
        pull[head] += amount;
        amount
    };
    let mut flow: Vec<f64> = edges.iter().map(push).collect();
    loop {
        let mut reached: Vec<bool> = pull.iter().map(|&spare| spare > 0.0).collect();
        let mut queue: VecDeque<usize> = (0..pull.len()).filter(|&node| reached[node]).collect();
        let mut arrival = vec![None; pull.len()];
        let sink = loop {
            let Some(node) = queue.pop_front() else {
                return reached;
            };
            if pull[node] < 0.0 {
                break node;
            }
            for &edge in &touching[node] {
                let (tail, head) = edges[edge];
                let (next, forward) = if tail == node {
                    (head, true)
                } else {
                    (tail, false)
                };
                if !reached[next] && (forward || flow[edge] > 0.0) {
                    reached[next] = true;
                    arrival[next] = Some((node, edge, forward));
                    queue.push_back(next);
                }
            }
        };
        let path: Vec<_> = std::iter::successors(arrival[sink], |step| arrival[step.0]).collect();
        let source = path[path.len() - 1].0;
        let amount = (path.iter().filter(|step| !step.2))
            .fold(pull[source].min(-pull[sink]), |least, step| {
                least.min(flow[step.1])
            });
        for (_, edge, forward) in path {
            flow[edge] += if forward { amount } else { -amount };
        }
        pull[source] -= amount;
        pull[sink] += amount;
    }
}

//! The exact M-step under guess + slip <= 1, and under any other order of chances.
//!
//! Write each rate as a chance of a right answer: guess, and 1 - slip. The constrained maximum is
//! then their isotonic regression within the bounds. One pair is simply pooled. Linked ones are
//! split at a threshold, by a minimum cut, until each part shares one value.

use std::collections::VecDeque;

use super::{Order, Rule};
use crate::sets::components;

/// Bounds that are closer than this are one.
const TINY: f64 = 4e-16;

/// Groups the orders that share a parameter, directly or through others.
pub fn link(mut orders: Vec<Order>, parameters: usize) -> Vec<Vec<Order>> {
    orders.sort_unstable();
    orders.dedup();
    let group_of = components(
        parameters,
        orders.iter().map(|order| (order.low, order.high)),
    );
    let mut groups = vec![Vec::new(); parameters];
    for order in orders {
        groups[group_of[order.low]].push(order);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// A rate, as a chance of a right answer.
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
    fn pull(&self, threshold: f64, at_bound: bool) -> f64 {
        const FORCED: f64 = 1e200;
        if at_bound && self.lower > threshold {
            FORCED
        } else if at_bound && self.upper <= threshold {
            -FORCED
        } else {
            self.weight * (self.wanted - threshold)
        }
    }
}

pub fn restore(orders: &[Order], rules: &[Rule], rates: &mut [f64], evidence: &[f64]) {
    let node =
        |index, is_slip| Node::new(index, is_slip, &rules[index], rates[index], evidence[index]);
    let ends = |order: &Order| [node(order.low, false), node(order.high, order.is_slip)];
    if let [order] = orders {
        return pool(&ends(order), (0.0, 1.0), rates);
    }
    let mut nodes: Vec<Node> = orders.iter().flat_map(ends).collect();
    nodes.sort_unstable_by_key(|node| node.parameter);
    nodes.dedup_by_key(|node| node.parameter);
    let limits = (nodes.iter()).fold((1.0, 0.0), |(low, high), node| {
        (node.lower.min(low), node.upper.max(high))
    });
    split(&nodes, orders, limits, rates);
}

fn mean(nodes: &[Node]) -> f64 {
    let weight: f64 = nodes.iter().map(|node| node.weight).sum();
    nodes
        .iter()
        .map(|node| node.weight * node.wanted)
        .sum::<f64>()
        / weight
}

fn pool(nodes: &[Node], (low, high): (f64, f64), rates: &mut [f64]) {
    let within = |value: f64, node: &Node| value.max(node.lower).min(node.upper);
    let value = nodes.iter().fold(mean(nodes).max(low).min(high), within);
    for node in nodes {
        rates[node.parameter] = if node.is_slip { 1.0 - value } else { value };
    }
}

/// Solves for `nodes`, sorted by parameter, whose values are known to lie between two limits.
///
/// The thresholds are first the bounds between those, and then each part's mean.
fn split(nodes: &[Node], orders: &[Order], limits @ (low, high): (f64, f64), rates: &mut [f64]) {
    if nodes.len() <= 1 {
        return pool(nodes, limits, rates);
    }
    let find = |parameter| {
        nodes
            .binary_search_by_key(&parameter, |node| node.parameter)
            .ok()
    };
    let (orders, edges): (Vec<Order>, Vec<_>) = (orders.iter())
        .filter_map(|&order| Some((order, (find(order.low)?, find(order.high)?))))
        .unzip();
    let bound = (nodes
        .iter()
        .flat_map(|node| [node.lower - TINY, node.upper]))
    .find(|&bound| low < bound && bound < high - TINY / 2.0);
    let threshold = bound.unwrap_or_else(|| mean(nodes));
    let pulls = nodes
        .iter()
        .map(|node| node.pull(threshold, bound.is_some()));
    let above = best_upper_set(pulls.collect(), &edges);
    if bound.is_none() && above.iter().all(|&side| side == above[0]) {
        return pool(nodes, limits, rates);
    }
    let middle = threshold.max(low).min(high);
    for (side, limits) in [(false, (low, middle)), (true, (middle, high))] {
        let part: Vec<Node> = (nodes.iter().zip(&above))
            .filter_map(|(node, &is_above)| (is_above == side).then_some(*node))
            .collect();
        split(&part, &orders, limits, rates);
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

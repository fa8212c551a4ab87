//! A data set that is made ready once, for any number of structures.

use std::sync::{Arc, Mutex};

use hashbrown::HashMap;
use rayon::prelude::*;

use super::Patterns;
use super::patterns::Counter;
use crate::products::Products;

pub struct Prepared {
    /// Sorted.
    pub patterns: Patterns,
    /// Empty if all students are one group.
    groups: Vec<Prepared>,
    /// By their number, which is all that a structure changes about them.
    shards: Mutex<HashMap<usize, Arc<[Products]>>>,
}

impl Prepared {
    pub fn new(patterns: &Patterns) -> Self {
        Self {
            patterns: patterns.sorted(),
            groups: Vec::new(),
            shards: Mutex::default(),
        }
    }

    pub fn in_groups(groups: &[Patterns]) -> Self {
        if let [only] = groups {
            return Self::new(only);
        }
        let mut all = Counter::new(groups[0].items());
        groups.iter().for_each(|group| all.add_all(group));
        Self {
            groups: groups.iter().map(Self::new).collect(),
            ..Self::new(&all.finish())
        }
    }

    pub fn groups(&self) -> &[Self] {
        if self.groups.is_empty() {
            std::slice::from_ref(self)
        } else {
            &self.groups
        }
    }

    /// Each group's share of the students.
    pub fn shares(&self) -> Vec<f64> {
        let sizes = self
            .groups()
            .iter()
            .map(|group| group.patterns.weights.iter().sum::<f64>());
        let total: f64 = sizes.clone().sum();
        sizes.map(|size| size / total).collect()
    }

    pub(crate) fn shards(&self, states: usize) -> Arc<[Products]> {
        let spans = self.patterns.shards(states);
        let cache = || self.shards.lock().expect("nothing panics while it is held");
        if let Some(known) = cache().get(&spans.len()) {
            return known.clone();
        }
        let made: Vec<_> = spans
            .into_par_iter()
            .map(|span| self.patterns.products(span))
            .collect();
        cache().entry(made.len()).or_insert(made.into()).clone()
    }
}

//! A data set that is made ready once, for any number of structures.

use std::sync::{Arc, Mutex};

use hashbrown::HashMap;
use rayon::prelude::*;

use super::Patterns;
use crate::products::Products;

pub struct Prepared {
    /// Sorted.
    pub patterns: Patterns,
    /// By their number, which is all that a structure changes about them.
    shards: Mutex<HashMap<usize, Arc<[Products]>>>,
}

impl Prepared {
    pub fn new(patterns: &Patterns) -> Self {
        Self {
            patterns: patterns.sorted(),
            shards: Mutex::default(),
        }
    }

    pub(super) fn shards(&self, states: usize) -> Arc<[Products]> {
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

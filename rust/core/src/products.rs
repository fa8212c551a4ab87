//! Shares the work of long products.
//!
//! In both models a student's likelihood is a product with one term per answer. The same short
//! runs of terms recur across students. So each distinct run is multiplied out once per pass, as a
//! *factor* made of its two halves, and a student costs one step per factor.

use std::hash::Hash;
use std::ops::Range;

use hashbrown::HashMap;

/// Names a term; each model packs its own meaning into it.
pub type Symbol = u64;

#[derive(Clone, Copy)]
pub enum Factor<Half = u32> {
    Single(Symbol),
    /// The first half and the second; in a dictionary, both are earlier.
    Pair(Half, Half),
}

/// A run of one term or more.
pub trait Terms: Copy + Hash + Eq {
    fn halves(self) -> Factor<Self>;
}

impl Terms for &[Symbol] {
    fn halves(self) -> Factor<Self> {
        match self.split_at(self.len().div_ceil(2)) {
            (&[symbol], []) => Factor::Single(symbol),
            (first, second) => Factor::Pair(first, second),
        }
    }
}

/// Weighted lists of factors over one dictionary.
pub struct Products {
    pub dictionary: Vec<Factor>,
    pub weights: Vec<f64>,
    /// The most factors in a product.
    pub longest: usize,
    factors: Vec<u32>,
    bounds: Vec<u32>,
    /// Where the runs of equally long products with the same last factor start and end.
    runs: Vec<usize>,
}

/// Neighbouring products of one length and with one ending.
pub struct Run<'a> {
    pub products: Range<usize>,
    pub ending: &'a [u32],
    length: usize,
    factors: &'a [u32],
}

impl Run<'_> {
    /// Visits each product's number, its factors but the ending, and its entry of `values`.
    #[inline(always)]
    pub fn each<T>(
        &self,
        values: impl Iterator<Item = T>,
        mut visit: impl FnMut(usize, &[u32], T),
    ) {
        macro_rules! of_length {
            ($length:expr) => {
                for ((product, factors), value) in (self
                    .products
                    .clone()
                    .zip(self.factors.chunks_exact($length)))
                .zip(values)
                {
                    visit(product, &factors[..$length - 1], value);
                }
            };
        }
        // Loops of a known length are unrolled.
        match self.length {
            0 => (self.products.clone().zip(values))
                .for_each(|(product, value)| visit(product, &[], value)),
            2 => of_length!(2),
            3 => of_length!(3),
            4 => of_length!(4),
            5 => of_length!(5),
            length => of_length!(length),
        }
    }
}

impl Products {
    pub fn new(products: impl Iterator<Item = (impl Iterator<Item = impl Terms>, f64)>) -> Self {
        let mut all = Self {
            dictionary: Vec::new(),
            weights: Vec::new(),
            longest: 0,
            factors: Vec::new(),
            bounds: vec![0],
            runs: Vec::new(),
        };
        let mut known = HashMap::with_capacity(128);
        for (factors, weight) in products {
            for terms in factors {
                let factor = known
                    .get(&terms)
                    .copied()
                    .unwrap_or_else(|| all.look_up(terms, &mut known));
                all.factors.push(factor);
            }
            all.bounds.push(all.factors.len() as u32);
            all.weights.push(weight);
        }
        all.longest = all.iter().map(<[u32]>::len).max().unwrap_or(0);
        let kind = |at: usize| (all.get(at).len(), all.get(at).last());
        let starts_run =
            |&at: &usize| at == 0 || at == all.weights.len() || kind(at) != kind(at - 1);
        all.runs = (0..=all.weights.len()).filter(starts_run).collect();
        all
    }

    #[inline(always)]
    fn get(&self, product: usize) -> &[u32] {
        &self.factors[self.bounds[product] as usize..self.bounds[product + 1] as usize]
    }

    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        self.runs.windows(2).map(|span| {
            let first = self.get(span[0]);
            Run {
                products: span[0]..span[1],
                ending: &first[first.len().saturating_sub(1)..],
                length: first.len(),
                factors: &self.factors
                    [self.bounds[span[0]] as usize..self.bounds[span[1]] as usize],
            }
        })
    }

    fn look_up<T: Terms>(&mut self, terms: T, known: &mut HashMap<T, u32>) -> u32 {
        if let Some(&factor) = known.get(&terms) {
            return factor;
        }
        let factor = match terms.halves() {
            Factor::Single(symbol) => Factor::Single(symbol),
            Factor::Pair(first, second) => {
                Factor::Pair(self.look_up(first, known), self.look_up(second, known))
            }
        };
        let index = self.dictionary.len() as u32;
        self.dictionary.push(factor);
        known.insert(terms, index);
        index
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (self.bounds.windows(2)).map(|span| &self.factors[span[0] as usize..span[1] as usize])
    }
}

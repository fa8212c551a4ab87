//! Shares the work of long products.
//!
//! In both models a student's likelihood is a product with one term per answer. The same short
//! runs of terms recur across students. So each distinct run is multiplied out once per pass, as a
//! *factor* made of its two halves, and a student costs one step per factor.

use std::ops::Range;

use hashbrown::HashMap;

/// Names a term; each model packs its own meaning into it.
pub type Symbol = u64;

#[derive(Clone, Copy)]
pub enum Factor {
    Single(Symbol),
    /// The first half and the second, both earlier in the dictionary.
    Pair(u32, u32),
}

/// Weighted lists of factors over one dictionary.
pub struct Products {
    pub dictionary: Vec<Factor>,
    pub weights: Vec<f64>,
    /// The most factors in a product.
    pub longest: usize,
    factors: Vec<u32>,
    bounds: Vec<u32>,
    /// Where the runs of products with the same last factor start and end.
    runs: Vec<usize>,
}

impl Products {
    pub fn new<'a, W>(products: impl Iterator<Item = (W, f64)>) -> Self
    where
        W: Iterator<Item = &'a [Symbol]>,
    {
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
            for symbols in factors {
                let factor = all.look_up(symbols, &mut known);
                all.factors.push(factor);
            }
            all.bounds.push(all.factors.len() as u32);
            all.weights.push(weight);
        }
        all.longest = all.iter().map(<[u32]>::len).max().unwrap_or(0);
        let starts_run = |&at: &usize| {
            at == 0 || at == all.weights.len() || all.get(at).last() != all.get(at - 1).last()
        };
        all.runs = (0..=all.weights.len()).filter(starts_run).collect();
        all
    }

    #[inline(always)]
    fn get(&self, product: usize) -> &[u32] {
        &self.factors[self.bounds[product] as usize..self.bounds[product + 1] as usize]
    }

    /// Runs of neighbouring products: the ending that they share, and where they are.
    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = (&[u32], Range<usize>)> {
        self.runs.windows(2).map(|span| {
            let factors = self.get(span[0]);
            (
                &factors[factors.len().saturating_sub(1)..],
                span[0]..span[1],
            )
        })
    }

    /// Each product of a run, without the shared ending.
    #[inline(always)]
    pub fn beginnings(&self, run: Range<usize>) -> impl Iterator<Item = &[u32]> {
        (self.bounds[run.start..=run.end].windows(2))
            .map(|span| &self.factors[span[0] as usize..(span[1].max(span[0] + 1) - 1) as usize])
    }

    fn look_up<'a>(
        &mut self,
        symbols: &'a [Symbol],
        known: &mut HashMap<&'a [Symbol], u32>,
    ) -> u32 {
        if let Some(&factor) = known.get(symbols) {
            return factor;
        }
        let factor = if let [symbol] = symbols {
            Factor::Single(*symbol)
        } else {
            let (first, second) = symbols.split_at(symbols.len().div_ceil(2));
            Factor::Pair(self.look_up(first, known), self.look_up(second, known))
        };
        let index = self.dictionary.len() as u32;
        self.dictionary.push(factor);
        known.insert(symbols, index);
        index
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (self.bounds.windows(2)).map(|span| &self.factors[span[0] as usize..span[1] as usize])
    }
}

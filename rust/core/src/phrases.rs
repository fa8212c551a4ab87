//! Shares the work of long products.
//!
//! In both models a student's likelihood is a product with one factor per answer. Cut into short
//! words, the same runs of factors recur across students. So each distinct word is multiplied out
//! once per pass, as the product of its two halves, and a student costs one step per word.

use std::ops::Range;

use hashbrown::HashMap;

/// Names a factor; each model packs its own meaning into it.
pub type Symbol = u64;

#[derive(Clone, Copy)]
pub enum Word {
    Single(Symbol),
    /// The first half and the second, both earlier in the dictionary.
    Pair(u32, u32),
}

/// Weighted lists of words over one dictionary.
pub struct Phrases {
    pub dictionary: Vec<Word>,
    pub weights: Vec<f64>,
    /// The most words in a phrase.
    pub longest: usize,
    words: Vec<u32>,
    bounds: Vec<u32>,
    /// Where the runs of phrases with the same last word start and end.
    runs: Vec<usize>,
}

impl Phrases {
    pub fn new<'a, W>(phrases: impl Iterator<Item = (W, f64)>) -> Self
    where
        W: Iterator<Item = &'a [Symbol]>,
    {
        let mut all = Self {
            dictionary: Vec::new(),
            weights: Vec::new(),
            longest: 0,
            words: Vec::new(),
            bounds: vec![0],
            runs: Vec::new(),
        };
        let mut known = HashMap::with_capacity(128);
        for (words, weight) in phrases {
            for symbols in words {
                let word = all.look_up(symbols, &mut known);
                all.words.push(word);
            }
            all.bounds.push(all.words.len() as u32);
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
    fn get(&self, phrase: usize) -> &[u32] {
        &self.words[self.bounds[phrase] as usize..self.bounds[phrase + 1] as usize]
    }

    /// Runs of neighbouring phrases: the ending that they share, and where they are.
    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = (&[u32], Range<usize>)> {
        self.runs.windows(2).map(|span| {
            let words = self.get(span[0]);
            (&words[words.len().saturating_sub(1)..], span[0]..span[1])
        })
    }

    /// Each phrase of a run, without the shared ending.
    #[inline(always)]
    pub fn beginnings(&self, run: Range<usize>) -> impl Iterator<Item = &[u32]> {
        (self.bounds[run.start..=run.end].windows(2))
            .map(|span| &self.words[span[0] as usize..(span[1].max(span[0] + 1) - 1) as usize])
    }

    fn look_up<'a>(
        &mut self,
        symbols: &'a [Symbol],
        known: &mut HashMap<&'a [Symbol], u32>,
    ) -> u32 {
        if let Some(&word) = known.get(symbols) {
            return word;
        }
        let word = if let [symbol] = symbols {
            Word::Single(*symbol)
        } else {
            let (first, second) = symbols.split_at(symbols.len().div_ceil(2));
            Word::Pair(self.look_up(first, known), self.look_up(second, known))
        };
        let index = self.dictionary.len() as u32;
        self.dictionary.push(word);
        known.insert(symbols, index);
        index
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (self.bounds.windows(2)).map(|span| &self.words[span[0] as usize..span[1] as usize])
    }
}

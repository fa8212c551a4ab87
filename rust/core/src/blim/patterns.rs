//! Distinct response patterns with their weights.

use std::ops::Range;

use crate::products::{Factor, Products, Symbol, Terms};
use crate::sets::{Distinct, Set, Sets, has, same, size, words_for};
use crate::{Answer, NO_ANSWER};

/// Each pattern is the set of items answered, followed by the set answered rightly.
pub struct Patterns {
    items: usize,
    sets: Sets,
    pub weights: Vec<f64>,
}

/// Gathers patterns one at a time.
pub(super) struct Counter {
    items: usize,
    distinct: Distinct,
    weights: Vec<f64>,
}

impl Counter {
    pub fn new(items: usize) -> Self {
        Self {
            items,
            distinct: Distinct::new(2 * 64 * words_for(items)),
            weights: Vec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, pattern: &Set, weight: f64) -> usize {
        let index = self.distinct.insert(pattern);
        match self.weights.get_mut(index) {
            Some(total) => *total += weight,
            None => self.weights.push(weight),
        }
        index
    }

    pub fn add_all(&mut self, patterns: &Patterns) {
        for (pattern, &weight) in patterns.sets.iter().zip(&patterns.weights) {
            self.add(pattern, weight);
        }
    }

    pub fn finish(self) -> Patterns {
        Patterns {
            items: self.items,
            sets: self.distinct.sets,
            weights: self.weights,
        }
    }
}

impl Patterns {
    /// The patterns in order of first appearance, and each row's pattern.
    pub fn of_rows(answers: &[Answer], items: usize, weights: &[f64]) -> (Self, Vec<usize>) {
        let mut counter = Counter::new(items);
        let width = words_for(items);
        let mut pattern = vec![0; 2 * width];
        let pack = |answers: &[Answer], test: fn(Answer) -> bool| {
            (answers.iter().rev()).fold(0, |word, &answer| word << 1 | u64::from(test(answer)))
        };
        let rows = (answers.chunks_exact(items).zip(weights)).map(|(row, &weight)| {
            for (word, answers) in row.chunks(64).enumerate() {
                pattern[word] = pack(answers, |answer| answer != NO_ANSWER);
                pattern[width + word] = pack(answers, |answer| answer == 1);
            }
            counter.add(&pattern, weight)
        });
        let rows = rows.collect();
        (counter.finish(), rows)
    }

    /// The patterns that count, in an order that depends on nothing but the patterns, in which
    /// those with the same answered items are neighbours.
    pub fn sorted(&self) -> Self {
        // The last items lead, as neighbours with the same last factor share it.
        let key = |index: usize| {
            let (seen, right) = self.get(index);
            (
                u128::from(seen[0]) << 64 | u128::from(right[right.len() - 1]),
                index,
            )
        };
        let mut keys: Vec<_> = (0..self.len())
            .filter(|&at| self.weights[at] > 0.0)
            .map(key)
            .collect();
        if self.items <= 64 {
            keys.sort_unstable_by_key(|(key, _)| *key);
        } else {
            keys.sort_unstable_by_key(|&(key, index)| (self.get(index).0, key, self.get(index).1));
        }
        let order: Vec<usize> = keys.into_iter().map(|(_, index)| index).collect();
        Self {
            items: self.items,
            weights: order.iter().map(|&index| self.weights[index]).collect(),
            sets: self.sets.select(order),
        }
    }

    pub fn items(&self) -> usize {
        self.items
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// The items answered, and those answered rightly.
    #[inline]
    pub fn get(&self, index: usize) -> (&Set, &Set) {
        self.sets.get(index).split_at(words_for(self.items))
    }

    pub fn to_rows(&self) -> Vec<Answer> {
        (0..self.len())
            .flat_map(|index| row_of(self.sets.get(index), self.items))
            .collect()
    }

    /// Runs of patterns with the same answered items, and the students in each.
    pub fn booklets(&self) -> impl Iterator<Item = (Range<usize>, f64)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let first = next;
            next = (first..self.len())
                .find(|&index| !same(self.get(index).0, self.get(first).0))
                .unwrap_or(self.len());
            (first < next).then(|| (first..next, self.weights[first..next].iter().sum()))
        })
    }

    /// Runs of patterns, each worth a thread's time against so many states.
    pub(super) fn shards(&self, states: usize) -> Vec<Range<usize>> {
        let most = ((1 << 20) / states).clamp(1024, 2048);
        let count = self.len().div_ceil(most).max(1);
        let edge = |shard| shard * self.len() / count;
        (0..count)
            .map(|shard| edge(shard)..edge(shard + 1))
            .collect()
    }

    /// Cuts each pattern into factors of neighbouring items; see [`unpack`] for the symbols.
    pub(super) fn products(&self, shard: Range<usize>) -> Products {
        let answered: usize = shard.clone().map(|index| size(self.get(index).0)).sum();
        let span = self.factor_span(shard.len(), answered);
        let of_pattern = |index: usize| {
            let (seen, right) = self.get(index);
            let stretches = (0..self.items).step_by(span).filter_map(move |first| {
                Stretch::new(first, bits(seen, first, span), bits(right, first, span))
            });
            (stretches, self.weights[index])
        };
        Products::new(shard.map(of_pattern))
    }

    /// The items per factor that should cost least: longer ones mean fewer steps per pattern, but
    /// a larger dictionary to multiply out and to keep in the cache.
    fn factor_span(&self, patterns: usize, answered: usize) -> usize {
        let patterns = patterns as f64;
        let seen = answered as f64 / (patterns * self.items as f64);
        // The effective number of values that one answer takes: 2 to 3, or fewer if mostly missing.
        let variety = 1.0 / ((seen / 2.0).powf(seen) * (1.0 - seen).powf(1.0 - seen));
        let cost = |span: &usize| {
            let factors = self.items.div_ceil(*span) as f64;
            let steps = patterns * factors * (1.0 - (1.0 - seen).powi(*span as i32));
            let entries = factors * variety.powi(*span as i32).min(patterns);
            let cache_misses = (1.0 - 128.0 / entries).max(0.0);
            steps * (1.0 + 0.5 * cache_misses) + 3.0 * entries
        };
        (1..=12)
            .min_by(|a, b| cost(a).total_cmp(&cost(b)))
            .unwrap_or(1)
    }
}

/// So many bits of a set, from `first` on.
fn bits(set: &Set, first: usize, count: usize) -> u64 {
    let words = u128::from(set[first / 64])
        | u128::from(set.get(first / 64 + 1).copied().unwrap_or(0)) << 64;
    (words >> (first % 64)) as u64 & ((1 << count) - 1)
}

/// Answers to neighbouring items: the first that is answered, then 16 bits each for those that are
/// answered from there on, and for those that are right.
#[derive(Clone, Copy, Hash, PartialEq, Eq)]
struct Stretch(u64);

impl Stretch {
    fn new(first: usize, seen: u64, right: u64) -> Option<Self> {
        let skipped = seen.trailing_zeros();
        (seen != 0).then(|| {
            Self(
                (first as u64 + u64::from(skipped)) << 32
                    | seen >> skipped << 16
                    | right >> skipped,
            )
        })
    }
}

impl Terms for Stretch {
    fn halves(self) -> Factor<Self> {
        let (first, seen, right) = (self.0 >> 32, self.0 >> 16 & 0xFFFF, self.0 & 0xFFFF);
        let low = (1 << (seen.ilog2() + 1).div_ceil(2)) - 1;
        match [low, !low].map(|mask| Self::new(first as usize, seen & mask, right & mask)) {
            [Some(first), Some(second)] => Factor::Pair(first, second),
            _ => Factor::Single(2 * first + right),
        }
    }
}

/// A symbol's item, and whether the answer was right.
#[inline(always)]
pub(super) fn unpack(symbol: Symbol) -> (usize, bool) {
    (symbol as usize / 2, symbol % 2 == 1)
}

fn row_of(pattern: &Set, items: usize) -> impl Iterator<Item = Answer> {
    let (seen, right) = pattern.split_at(words_for(items));
    (0..items).map(|item| {
        if has(seen, item) {
            has(right, item).into()
        } else {
            NO_ANSWER
        }
    })
}

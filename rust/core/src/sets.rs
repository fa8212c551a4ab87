//! Families of equally wide bit sets in one flat array.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};

pub type Set = [u64];

pub fn words_for(members: usize) -> usize {
    members.div_ceil(64).max(1)
}

#[inline]
pub fn has(set: &Set, member: usize) -> bool {
    set[member / 64] >> (member % 64) & 1 == 1
}

#[inline]
pub fn toggle(set: &mut Set, member: usize) {
    set[member / 64] ^= 1 << (member % 64);
}

#[inline]
pub fn size(set: &Set) -> usize {
    set.iter().map(|word| word.count_ones() as usize).sum()
}

#[inline]
pub fn is_subset(inner: &Set, outer: &Set) -> bool {
    inner.iter().zip(outer).all(|(a, b)| a & !b == 0)
}

#[inline]
pub fn combine(into: &mut Set, other: &Set, with: impl Fn(u64, u64) -> u64) {
    for (a, &b) in into.iter_mut().zip(other) {
        *a = with(*a, b);
    }
}

#[inline]
pub fn unite(into: &mut Set, other: &Set) {
    combine(into, other, |a, b| a | b);
}

#[inline]
pub fn members(set: &Set) -> impl Iterator<Item = usize> {
    set.iter().enumerate().flat_map(|(index, &word)| {
        let mut rest = word;
        std::iter::from_fn(move || {
            let bit = (rest != 0).then(|| index * 64 + rest.trailing_zeros() as usize);
            rest &= rest.wrapping_sub(1);
            bit
        })
    })
}

pub fn set_of(universe: usize, members: impl IntoIterator<Item = usize>) -> Vec<u64> {
    let mut set = vec![0; words_for(universe)];
    for member in members {
        set[member / 64] |= 1 << (member % 64);
    }
    set
}

/// Each node's group of linked nodes, numbered in order of their first.
pub fn components(nodes: usize, links: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    let mut parent: Vec<usize> = (0..nodes).collect();
    let root = |parent: &mut [usize], mut node: usize| {
        while parent[node] != node {
            parent[node] = parent[parent[node]];
            node = parent[node];
        }
        node
    };
    for (a, b) in links {
        let (a, b) = (root(&mut parent, a), root(&mut parent, b));
        parent[a.max(b)] = a.min(b);
    }
    // A parent comes before its child, and so already holds its group's number.
    let mut groups = 0..;
    for node in 0..nodes {
        parent[node] = if parent[node] == node {
            groups.next().unwrap_or_default()
        } else {
            parent[parent[node]]
        };
    }
    parent
}

/// A list of subsets of `0..universe`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sets {
    pub universe: usize,
    pub words: Vec<u64>,
}

impl Sets {
    pub fn new(universe: usize) -> Self {
        Self::empties(universe, 0)
    }

    pub fn empties(universe: usize, count: usize) -> Self {
        let words = vec![0; count * words_for(universe)];
        Self { universe, words }
    }

    #[inline]
    pub fn width(&self) -> usize {
        words_for(self.universe)
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.width()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &Set {
        &self.words[index * self.width()..][..self.width()]
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut Set {
        let width = self.width();
        &mut self.words[index * width..][..width]
    }

    pub fn push(&mut self, set: &Set) {
        self.words.extend_from_slice(set);
    }

    pub fn iter(&self) -> std::slice::ChunksExact<'_, u64> {
        self.words.chunks_exact(self.width())
    }

    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut chosen = Self::new(self.universe);
        for index in indices {
            chosen.push(self.get(index));
        }
        chosen
    }

    /// Indices from small sets to large; among equals, the set with the earliest member first.
    pub fn order_by_size(&self) -> Vec<usize> {
        let rank = |word: &u64| !word.reverse_bits();
        let mut keys: Vec<_> = (self.iter().enumerate())
            .map(|(index, set)| (size(set) as u32, rank(&set[0]), index))
            .collect();
        let rest = |index| self.get(index)[1..].iter().map(rank);
        keys.sort_unstable_by(|a, b| {
            ((a.0, a.1).cmp(&(b.0, b.1))).then_with(|| rest(a.2).cmp(rest(b.2)))
        });
        keys.into_iter().map(|key| key.2).collect()
    }
}

/// Sets without repeats, in order of arrival, with lookup in constant time.
pub struct Distinct {
    pub sets: Sets,
    table: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

#[inline]
fn hash(hasher: &DefaultHashBuilder, set: &Set) -> u64 {
    set.iter()
        .fold(0, |so_far, word| hasher.hash_one(so_far ^ word))
}

/// Faster than `==`, which calls `memcmp` even for one word.
#[inline]
pub fn same(a: &Set, b: &Set) -> bool {
    a.iter().zip(b).all(|(a, b)| a == b)
}

impl Distinct {
    pub fn new(universe: usize) -> Self {
        Self {
            sets: Sets::new(universe),
            table: HashTable::with_capacity(256),
            hasher: DefaultHashBuilder::default(),
        }
    }

    pub fn of(sets: &Sets) -> Self {
        let mut distinct = Self::new(sets.universe);
        for set in sets.iter() {
            distinct.insert(set);
        }
        distinct
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.table.len()
    }

    /// The set's index, which is new if the set is.
    #[inline]
    pub fn insert(&mut self, set: &Set) -> usize {
        let (next, sets) = (self.count(), &self.sets);
        let entry = self.table.entry(
            hash(&self.hasher, set),
            |&index| same(sets.get(index as usize), set),
            |&index| hash(&self.hasher, sets.get(index as usize)),
        );
        match entry {
            Entry::Occupied(known) => *known.get() as usize,
            Entry::Vacant(place) => {
                place.insert(next as u32);
                self.sets.push(set);
                next
            }
        }
    }

    #[inline]
    pub fn find(&self, set: &Set) -> Option<usize> {
        let is_it = |&index: &u32| same(self.sets.get(index as usize), set);
        let found = self.table.find(hash(&self.hasher, set), is_it);
        found.map(|&index| index as usize)
    }
}

//! The candidate relations of inductive item tree analysis (Schrepp 1999).

use crate::sets::{Sets, has, is_subset, members, toggle};
use crate::{Result, Watch};

/// Calls `visit` with each of a growing series of quasi-orders, as each item's prerequisites.
///
/// `against[before * items + after]` measures the evidence against `before` being a prerequisite
/// of `after`. Level by level, all pairs with no more evidence against them are added, except
/// those that would break transitivity.
pub fn item_trees(
    against: &[f64],
    items: usize,
    watch: &Watch,
    mut visit: impl FnMut(&Sets),
) -> Result<()> {
    let mut pairs: Vec<(usize, usize)> = (0..items * items)
        .filter(|&at| at / items != at % items && against[at].is_finite())
        .map(|at| (at / items, at % items))
        .collect();
    let evidence = |&(before, after): &(usize, usize)| against[before * items + after];
    pairs.sort_by(|a, b| evidence(a).total_cmp(&evidence(b)));

    let mut needs = Sets::empties(items, items);
    (0..items).for_each(|item| toggle(needs.get_mut(item), item));
    let mut waiting = Vec::new();
    for level in pairs.chunk_by(|a, b| evidence(a) == evidence(b)) {
        watch.check()?;
        let mut added = std::mem::take(&mut waiting);
        added.extend(level);
        added
            .iter()
            .for_each(|&(before, after)| toggle(needs.get_mut(after), before));
        loop {
            let mut enables = Sets::empties(items, items);
            for (after, needed) in needs.iter().enumerate() {
                members(needed).for_each(|before| toggle(enables.get_mut(before), after));
            }
            let breaks = |&mut (before, after): &mut (usize, usize)| {
                !is_subset(needs.get(before), needs.get(after))
                    || !is_subset(enables.get(after), enables.get(before))
            };
            let withdrawn: Vec<_> = added.extract_if(.., breaks).collect();
            if withdrawn.is_empty() {
                break;
            }
            for &(before, after) in &withdrawn {
                debug_assert!(has(needs.get(after), before));
                toggle(needs.get_mut(after), before);
            }
            waiting.extend(withdrawn);
        }
        if !added.is_empty() {
            visit(&needs);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::structure::transitive_closure;

    #[test]
    fn the_relations_are_growing_quasi_orders() {
        for seed in 0..10 {
            let random = &mut crate::replicates::stream(seed, 0);
            let against: Vec<f64> = (0..49).map(|_| random.random_range(0..12).into()).collect();
            let mut last = Sets::empties(7, 7);
            let check = |needs: &Sets| {
                assert_eq!(*needs, transitive_closure(needs.clone()));
                assert!(is_subset(&last.words, &needs.words) && last != *needs);
                last = needs.clone();
            };
            item_trees(&against, 7, &Watch::default(), check).unwrap();
            assert_eq!(last.words, [127; 7]);
        }
    }
}

from itertools import pairwise, permutations, product

import knowstate as ks
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import sets_of, states_of, subsets

ITEMS = tuple("abcde")
SKILLS = tuple("uvwx")
a_set = st.frozensets(st.sampled_from(ITEMS))
families = st.sets(a_set, min_size=1, max_size=12)


def structure_of(family):
    return ks.Structure(
        pd.DataFrame(
            [[item in state for item in ITEMS] for state in sorted(family, key=sorted)],
            columns=ITEMS,
        )
    )


def unions(family):
    return {
        state
        for state in subsets(ITEMS)
        if state == frozenset().union(*(part for part in family if part <= state))
    }


@given(st.lists(st.tuples(*[st.sampled_from(ITEMS)] * 2), max_size=6))
def test_prerequisites_give_the_sets_that_respect_them(pairs):
    built = ks.Structure.from_prerequisites(pairs, ITEMS)
    assert states_of(built) == {
        state for state in subsets(ITEMS) if all(a in state for a, b in pairs if b in state)
    }
    assert ks.Structure.from_prerequisites(built.prerequisites(direct=True), ITEMS) == built


@given(st.dictionaries(st.sampled_from(ITEMS), st.lists(a_set, min_size=1, max_size=3)))
def test_clauses_give_the_sets_in_which_each_item_has_one(clauses):
    built = ks.Structure.from_clauses(clauses, ITEMS)
    expected = {
        state
        for state in subsets(ITEMS)
        if all(any(clause <= state for clause in clauses[item]) for item in state & clauses.keys())
    }
    assert (states_of(built), len(built)) == (expected, len(expected))


@given(
    st.lists(
        st.tuples(st.sampled_from(ITEMS), st.frozensets(st.sampled_from(SKILLS))),
        min_size=1,
        max_size=8,
    ),
    st.permutations(SKILLS),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=3),
)
def test_skills_give_the_states_of_all_sets_of_skills(ways, order, places):
    pairs = [(order[a], order[b]) for a, b in places if a < b]
    table = pd.DataFrame(
        [{"item": item, **{skill: skill in needs for skill in SKILLS}} for item, needs in ways]
    )
    built, expected = ks.Structure.from_skills(table, pairs), {}
    for held in subsets(SKILLS):
        if all(a in held for a, b in pairs if b in held):
            expected.setdefault(
                frozenset(item for item, needs in ways if needs <= held), []
            ).append(held)
    states = sets_of(built.to_frame())
    seen = ks.blim.Model(built, slip=0, guess=0).diagnose(
        ks.read_responses(built.to_frame().to_numpy())
    )
    certain, possible = sets_of(seen.skills), sets_of(seen.skills + seen.skills_undecided)
    remembered = ks.Structure.from_skills(built.skill_table(), built.skill_prerequisites())
    assert remembered == built
    assert (set(states), len(states)) == (set(expected), len(expected))
    assert certain == [frozenset.intersection(*expected[state]) for state in states]
    assert possible == [frozenset.union(*expected[state]) for state in states]


@given(families, st.booleans())
def test_properties_follow_their_definitions(family, close):
    family = unions(family) if close else family
    built = structure_of(family)
    states = sets_of(built.to_frame())
    assert (
        states_of(built.closure())
        == states_of(ks.Structure.from_basis(list(family), ITEMS))
        == unions(family)
    )
    assert set(sets_of(built.basis())) == {
        state for state in family if state not in unions(family - {state})
    }
    assert built.is_space == (family == unions(family) and frozenset(ITEMS) in family)

    def joined(start, end):
        return start == end or any(
            start ^ {item} in family and joined(start ^ {item}, end) for item in start ^ end
        )

    assert built.is_well_graded == all(joined(a, b) for a, b in product(family, repeat=2))
    assert sets_of(built.inner_fringe()) == [
        {item for item in state if state - {item} in family} for state in states
    ]
    assert sets_of(built.outer_fringe()) == [
        {item for item in set(ITEMS) - state if state | {item} in family} for state in states
    ]
    assert built.forward_graded() == [
        item for item in ITEMS if all(state | {item} in family for state in family)
    ]
    assert built.backward_graded() == [
        item for item in ITEMS if all(state - {item} in family for state in family)
    ]
    for state, step in zip(
        states, sets_of(pd.DataFrame(built.next_steps.unpack(), columns=ITEMS)), strict=True
    ):
        above = {other for other in family if other > state}
        assert (
            step
            == frozenset().union(
                *(other for other in above if not any(lower < other for lower in above))
            )
            - state
        )
    implied = {
        (a, b)
        for a, b in permutations(ITEMS, 2)
        if all(a in state for state in family if b in state)
    }
    assert set(built.prerequisites()) == implied
    assert {pair for group in built.equivalent_items() for pair in permutations(group, 2)} == {
        (a, b) for a, b in implied if (b, a) in implied
    }
    assert states_of(built.project("db")) == {state & set("db") for state in family}


@given(families, families)
def test_discrepancy_is_the_mean_distance_to_the_nearest_state(ours, theirs):
    distances = [min(len(state ^ other) for other in theirs) for state in ours]
    found = structure_of(ours).discrepancy(structure_of(theirs).project(ITEMS[::-1]))
    assert found == pytest.approx((np.mean(distances), np.std(distances)))


def test_random_structures_are_as_far_apart_as_in_the_paper():
    first, second = (ks.Structure.random(20, 200, seed=seed) for seed in (1, 2))
    assert len(first) == 200
    assert first.discrepancy(second) == pytest.approx((4.0, 0.9), abs=0.2)


@pytest.mark.parametrize("length", [26, 64, 65, 300])
def test_a_chain_has_one_state_more_than_items(length):
    chain = ks.Structure.from_prerequisites(pairwise(range(length)))
    assert (len(chain), chain.is_learning_space) == (length + 1, True)
    assert (
        ks.Structure.from_clauses({after: [[before]] for before, after in pairwise(range(length))})
        == chain
    )
    assert ks.Structure.from_skills(np.eye(length), pairwise(range(length))) == chain


def test_too_many_states_are_refused_with_the_way_out():
    with pytest.raises(ks.InputError, match=r"limit of 1,000,000; add prerequisites"):
        ks.Structure.from_skills(np.eye(40, 70))
    assert len(ks.Structure.from_skills(np.ones((40, 1)))) == 2
    assert len(ks.Structure.from_skills(np.repeat(np.eye(7), 10, axis=1))) == 2**7


def test_many_ways_to_few_items_stay_cheap():
    ways = pd.DataFrame(np.eye(60, dtype=int)).add_prefix("s").assign(item=np.arange(60) % 6)
    assert len(ks.Structure.from_skills(ways)) == 2**6
    one_long_way = np.vstack([np.arange(42) < 21, np.tile(np.eye(21), 2)])
    assert len(ks.Structure.from_skills(pd.DataFrame(one_long_way, ["x"] + ["y"] * 21))) == 4


def test_prerequisites_among_skills_count_in_every_statistic():
    table = pd.DataFrame({"item": list("abc"), "s1": [1, 0, 1], "s2": [0, 1, 1]})
    built = ks.Structure.from_skills(table, [("s1", "s2")])
    fit = ks.blim.fit(ks.blim.Model(built, slip=0.1, guess=0.1).simulate(200), built)
    assert (len(built), len(fit.states), fit.parameters) == (3, 3, 6 + 2)
    with pytest.raises(ks.InputError, match="need each other"):
        ks.Structure.from_skills(table, [("s1", "s2"), ("s2", "s1")])


def test_who_fails_a_and_b_fails_c():
    assert states_of(ks.Structure.from_clauses({"c": [["a"], ["b"]]})) == set(subsets("abc")) - {
        frozenset("c")
    }


def test_skills_that_always_appear_together_are_named():
    table = pd.DataFrame({"item": ["a", "b"], "x": [1, 0], "y": [1, 0], "z": [0, 1]})
    assert ks.Structure.from_skills(table).indistinguishable_skills() == [("x", "y")]


FORMS = ("table", "pairs", "matrix", "kst", "structure", "space", "basis", "relation")


@given(families, st.sampled_from(FORMS), st.booleans())
def test_a_written_structure_reads_back_or_is_refused(tmp_path_factory, family, form, close):
    built, path = (
        structure_of(unions(family | {frozenset(ITEMS)}) if close else family),
        tmp_path_factory.mktemp("forms") / "out.csv",
    )
    is_ordinal = built == ks.Structure.from_prerequisites(built.prerequisites(), ITEMS)
    if {
        "space": built.is_space,
        "basis": built.is_space,
        "pairs": is_ordinal,
        "relation": is_ordinal,
    }.get(form, True):
        built.write(path, form)
        assert ks.read_structure(path) == built
    else:
        with pytest.raises(ks.InputError, match=form):
            built.write(path, form)

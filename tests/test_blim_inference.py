import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.stats import chi2


@pytest.mark.parametrize("seed", range(40))
def test_rank_and_unidentified_parameters_equal_the_full_jacobian(seed):
    random = np.random.default_rng(seed)
    items = int(random.integers(2, 7))
    structure = ks.Structure.random(
        items, int(random.integers(2, min(2**items, 14) + 1)), seed=seed
    )
    structure = structure.closure() if seed % 3 == 0 else structure
    booklets = random.random((3, items)) < (0.7 if seed % 2 else 1)
    booklets[0, 0] = True
    options = {"ties": {"guess": [[0, 1]]}, "fixed": {"slip": {0: 0.1}}} if seed % 5 < 2 else {}
    fit = ks.blim.fit(np.where(booklets, 1, np.nan), structure, starts=1, **options)
    slots = np.arange(2 * items).reshape(2, items)
    if options:
        slots[1, 1:] -= 1
    rank, rates, states = reference.jacobian_null_space(
        structure.to_frame().to_numpy(), booklets, slots, slots.ravel()[1 if options else 0 :]
    )
    assert fit.rank == rank
    found = [np.flatnonzero(is_open).tolist() for is_open in (*rates, states)]
    assert fit.unidentified == dict(zip(["slip", "guess", "probability"], found, strict=True))


def test_unidentified_rates_get_no_interval():
    chain = ks.Structure.from_prerequisites([("a", "b"), ("b", "c"), ("c", "d")])
    fit = ks.blim.fit(ks.blim.Model(chain, slip=0.1, guess=0.1).simulate(500), chain)
    assert (fit.unidentified["guess"], fit.unidentified["slip"]) == (["a"], ["d"])
    assert "the guess of 'a'" in " ".join(fit.summary().split())
    items = fit.bootstrap(50).items
    assert items["guess_low"].isna().tolist() == [True, False, False, False]
    assert "slip unidentified" in items.loc["d", "flags"]


def test_chi_square_is_given_only_where_it_is_valid(true_test):
    dense, sparse = (
        ks.blim.fit(true_test.simulate(students), true_test.structure) for students in (20_000, 100)
    )
    assert dense.degrees_of_freedom == 63 - 16
    assert dense.p_value == pytest.approx(chi2.sf(dense.g2, 47))
    assert dense.bic == pytest.approx(16 * np.log(20_000) - 2 * dense.log_likelihood)
    assert sparse.p_value is None
    assert (
        ks.blim.fit(dense.responses, dense.structure, max_slip=0.15).chi_square_objection
        == "some rates are on a bound"
    )


def test_residuals_point_at_items_that_depend_on_each_other(true_test):
    answers = true_test.simulate(3000).to_frame()
    answers["e"] = answers["e"].where(answers.index % 3 > 0, answers["a"])
    fit = ks.blim.fit(answers, true_test.structure)
    assert fit.pair_residuals.index[0] == ("a", "e")
    assert fit.pair_residuals.loc[("a", "e"), "observed"] == (answers["a"] & answers["e"]).sum()
    patterns = fit.pattern_residuals
    assert 2 * (
        patterns["observed"] * np.log(patterns["observed"] / patterns["expected"])
    ).sum() == pytest.approx(fit.g2)


def test_a_replicate_is_a_refit_of_simulated_data_under_the_same_constraints(blim_fit):
    options = {"max_slip": 0.12, "ties": {"guess": [["a", "c"]]}}
    fit = ks.blim.fit(blim_fit.responses, blim_fit.structure, **options)
    boot = fit.bootstrap(5, seed=3)
    refits = [
        ks.blim.fit(fit.simulate(600, seed=3, replicate=number), fit.structure, **options)
        for number in range(5)
    ]
    assert_allclose(boot.g2, [each.g2 for each in refits], atol=1e-4)
    assert boot.p_value_g2 == (1 + (boot.g2 >= fit.g2).sum()) / 6


def test_the_bootstrap_keeps_missing_cells(blim_fit):
    answers = blim_fit.responses.to_frame()
    sparse = ks.blim.fit(
        answers.assign(c=answers["c"].where(answers.index < 60)), blim_fit.structure
    )
    boot = sparse.bootstrap(3)
    blanked = [
        sparse.simulate(600, replicate=number).to_frame().assign(c=lambda rows: rows["c"][540:])
        for number in range(3)
    ]
    assert_allclose(
        boot.g2, [ks.blim.fit(each, sparse.structure).g2 for each in blanked], atol=1e-3
    )


def test_replicates_that_do_not_converge_are_counted_and_kept(blim_fit):
    boot = ks.blim.fit(blim_fit.responses, blim_fit.structure, max_iterations=3).bootstrap(20)
    assert boot.not_converged == len(boot.g2) == 20


def test_compare_does_not_reward_size(blim_fit):
    every_set = ks.Structure.from_prerequisites([], list("fedcba"))
    candidates = {
        "all": every_set,
        "true": blim_fit.structure,
        "wrong": blim_fit.structure.renamed("acbdef"),
    }
    found = ks.blim.compare(blim_fit.responses, candidates, starts=4, bootstrap=10)
    assert (found.best, found.bounds_agree, len(found.table)) == ("true", True, 12)
    assert found.fit("all").g2 < found.fit("true").g2
    assert "BIC" in found.rule
    assert found.wins.loc[0.1].idxmax(axis=1)[["true", "wrong"]].tolist() == ["true", "wrong"]
    assert ks.blim.compare(blim_fit.responses, candidates, criterion="g2", starts=4).best == "all"


def test_a_small_study_recovers_the_true_structure():
    study = ks.blim.recovery_study(items=10, states=25, students=400, data_sets=6, seed=2)
    table = study.table.set_index(["true_bound", "fit_bound", "statistic"]).sort_index()
    assert len(table) == 32
    assert (table.loc[0.1, "p0"].xs("g2", level="statistic") == 1).all()
    assert table.loc[(0.1, 0.1, "g2"), "mean_true"] == pytest.approx(
        study.refits.g2[3, :, 3, 0].mean()
    )
    assert len(study.figures()) == 6


def test_candidates_lie_at_the_chosen_distances():
    study = ks.blim.recovery_study(
        distances=[2, 0.5], data_sets=2, true_bounds=[0.1], fit_bounds=[0.25]
    )
    assert_allclose(study.candidates["discrepancy"], [0.5, 2], atol=0.02)
    assert study.table["p0"][0] == 1
    with pytest.raises(ks.InputError, match="distance 9"):
        ks.blim.recovery_study(distances=[1, 9])


def test_item_tree_analysis_finds_the_prerequisites():
    truth = ks.Structure.from_prerequisites(
        [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("d", "e")]
    )
    proposal = ks.blim.propose(ks.blim.Model(truth, slip=0.05, guess=0.05).simulate(4000), count=4)
    assert proposal.held_out.students == 1000
    assert proposal.candidates[proposal.compare().best] == truth


def test_limits_are_checked_before_any_work(blim_fit):
    with pytest.raises(ks.InputError, match="1,000,000"):
        blim_fit.bootstrap(10**9)
    with pytest.raises(ks.InputError, match="limit of 100,000,000"):
        ks.blim.fit(pd.DataFrame({"a": [0, 1], "count": 1e12}), [[0], [1]]).bootstrap(10)


def test_compare_spares_fixed_rates_and_ignores_the_order_of_candidates(blim_fit):
    candidates = {
        "named": blim_fit.structure.project("fedcba"),
        "array": blim_fit.structure.to_frame().to_numpy(),
    }
    found = ks.blim.compare(
        blim_fit.responses, candidates, fixed={"guess": 0.25}, bounds=[0.1], bootstrap=4
    )
    assert found.fit("named").g2 == pytest.approx(found.fit("array").g2)
    assert (found.wins == 0.5).all(axis=None)


def test_minimum_discrepancy_is_not_bootstrapped(blim_fit):
    with pytest.raises(ks.InputError, match="method='ml'"):
        ks.blim.fit(blim_fit.responses, blim_fit.structure, method="md").bootstrap(10)


def test_compare_takes_the_search_options_of_fit(blim_fit):
    candidates = {"only": blim_fit.structure}
    assert not ks.blim.compare(blim_fit.responses, candidates, max_iterations=2).fit().converged

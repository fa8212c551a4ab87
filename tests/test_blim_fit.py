import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize


def random_case(seed, items, states=21, students=40, missing=0.0):
    random = np.random.default_rng(seed)
    structure = ks.Structure.random(items, min(states, 2**items), seed=seed)
    slip, guess = random.uniform(0.02, 0.4, (2, items))
    answers = (
        ks.blim.Model(structure, slip=slip, guess=guess)
        .simulate(students, seed=seed)
        .answers.astype(float)
    )
    answers[1:][random.random((students - 1, items)) < missing] = np.nan
    return answers, structure


def check_one_em_step(answers, structure):
    start, stepped = (
        ks.blim.fit(answers, structure, starts=1, monotone=False, max_iterations=steps)
        for steps in (1, 2)
    )
    for fit in (start, stepped):
        assert fit.log_likelihood == pytest.approx(
            reference.blim_log_likelihood(answers, fit), rel=1e-11
        )
    assert_allclose(
        stepped.point,
        np.concatenate(reference.blim_em_step(answers, *reference.parts(start))),
        atol=1e-9,
    )


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize("missing", [0, 0.3, 0.85])
@pytest.mark.parametrize("items", [1, 2, 7, 64, 65, 300])
def test_one_em_step_equals_brute_force(items, missing):
    check_one_em_step(*random_case(items, items, missing=missing))


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize(
    ("items", "students"), [(3000, 12), (14, 9000)], ids=["underflow", "shards"]
)
def test_long_tests_and_many_patterns_equal_brute_force(items, students):
    check_one_em_step(*random_case(0, items, students=students, missing=0.1))


@pytest.mark.parametrize("seed", range(4))
def test_no_step_lowers_the_likelihood(seed):
    answers, structure = random_case(seed, 8, students=200, missing=0.1)
    options = {"max_guess": 0.3, "ties": {"slip": [[0, 1]]}} if seed % 2 else {}
    climb = [
        ks.blim.fit(answers, structure, starts=1, max_iterations=steps, **options)
        for steps in range(1, 40)
    ]
    assert (np.diff([fit.log_likelihood for fit in climb]) >= -1e-10).all()
    assert (climb[2].converged, climb[2].stop_reason) == (False, "iteration limit")


@pytest.mark.parametrize("seed", range(4))
def test_plain_em_finds_nothing_more_after_convergence(seed):
    answers, structure = random_case(seed, 9, states=60, students=150)
    fit = ks.blim.fit(answers, structure, starts=1, monotone=False)
    states, *point = reference.parts(fit)
    for _ in range(400):
        point = reference.blim_em_step(answers, states, *point)
    later = ks.blim.Model(structure, slip=point[0], guess=point[1], probability=point[2])
    assert fit.converged
    assert reference.blim_log_likelihood(answers, later) - fit.log_likelihood < 1e-4


def test_parameters_are_recovered(true_test):
    fit = ks.blim.fit(true_test.simulate(200_000), true_test.structure)
    assert_allclose(fit.point, true_test.point, atol=0.01)
    assert (fit.items["flags"] == "").all()


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")
@pytest.mark.parametrize("seed", range(12))
def test_a_general_optimiser_cannot_improve_the_constrained_maximum(seed):
    """Ties couple the monotone pairs, and inverted items make the constraint bind."""
    random = np.random.default_rng(seed)
    states = np.array([[0] * 6, [1] * 6])
    right = np.array([random.uniform(0.2, 0.8, 6), random.uniform(0.2, 0.8, 6)])
    right[:, 0] = 0.02, 0.98
    answers = (random.random((400, 6)) < right[random.integers(2, size=400)]).astype(float)
    ties = {"guess": [[1, 2], [3, 4]], "slip": [[2, 3], [4, 5]] + [[1, 5]] * (seed % 2)}
    prior, cap = (2.0, 5.0), random.uniform(0.4, 0.9)
    fit = ks.blim.fit(
        answers,
        states,
        ties=ties,
        max_guess=cap,
        priors={"slip": prior},
        fixed={"slip": {0: 0.02}},
        tolerance=1e-10,
    )
    slots = np.array(
        [[0, 1, 2, 2, 3, 3] if seed % 2 == 0 else [0, 1, 2, 2, 1, 1], [0, 1, 1, 2, 2, 3]]
    )
    slots[1] += slots[0].max() + 1
    table = np.array([(0.02, 0.02)] + [(0, 1)] * slots[0].max() + [(0, cap)] * 4)

    def loss(point):
        slips = point[np.unique(slots[0, 1:])]
        joint = reference.log_joint(answers, states, *point[slots], [point[-1], 1 - point[-1]])
        return (
            -np.logaddexp.reduce(joint, axis=1).sum()
            - (prior[0] * np.log(slips) + prior[1] * np.log1p(-slips)).sum()
        )

    ours = np.append(np.empty(len(table)), fit.probability[0])
    ours[slots] = reference.slips_and_guesses(fit)
    monotone = {"type": "ineq", "fun": lambda point: 1 - point[slots].sum(axis=0)}
    theirs = minimize(
        loss,
        0.9 * ours + 0.02,
        bounds=[*table.clip(1e-9, 1 - 1e-9), (0.01, 0.99)],
        constraints=monotone,
        tol=1e-12,
    )
    assert (reference.slips_and_guesses(fit).sum(axis=0) <= 1 + 1e-12).all()
    assert reference.slips_and_guesses(fit)[1].max() <= cap
    assert loss(ours) <= theirs.fun + 1e-4


@pytest.mark.parametrize("cap", [1, 0.25, 0.12])
def test_the_barrier_agrees_with_the_exact_step(blim_fit, cap):
    exact, barrier = (
        ks.blim.fit(
            blim_fit.responses, blim_fit.structure, max_slip=cap, max_guess=cap, solver=solver
        )
        for solver in ("exact", "barrier")
    )
    assert barrier.log_likelihood == pytest.approx(exact.log_likelihood, abs=1e-4)
    assert_allclose(
        reference.slips_and_guesses(barrier), reference.slips_and_guesses(exact), atol=1e-3
    )
    assert (reference.slips_and_guesses(barrier) < cap).all()


def test_a_binding_cap_is_flagged(theory):
    responses = ks.blim.Model(theory, slip=0.1, guess=[0.45, 0.1, 0.1, 0.1, 0.1, 0.1]).simulate(
        5000
    )
    items = ks.blim.fit(responses, theory, max_guess={"a": 0.3}).items
    assert items.loc["a", "guess"] == 0.3
    assert items["flags"].tolist() == ["guess on its upper bound", "", "", "", "", ""]


def test_g2_and_x2_count_students_by_the_items_they_answered():
    answers, structure = random_case(3, 4, students=300, missing=0.2)
    fit = ks.blim.fit(answers, structure)
    frame = pd.DataFrame(answers).fillna(-1)
    counts = frame.value_counts()
    patterns = counts.index.to_frame().replace(-1, np.nan).to_numpy()
    students = counts.groupby([str(row) for row in np.isnan(patterns)]).transform("sum").to_numpy()
    expected = students * np.exp(reference.log_joint(patterns, *reference.parts(fit))).sum(axis=1)
    assert fit.g2 == pytest.approx(2 * (counts * np.log(counts / expected)).sum())
    assert fit.x2 == pytest.approx((counts**2 / expected).sum() - len(answers))


def test_any_memory_layout_gives_the_same_numbers():
    answers, structure = random_case(1, 6)
    frozen = answers.copy()
    frozen.flags.writeable = False
    forms = [
        np.asfortranarray(answers),
        np.repeat(answers, 2, axis=1)[:, ::2],
        frozen,
        answers[::-1],
        answers.astype(bool),
        answers.astype(">i2"),
        answers.tolist(),
    ]
    expected = ks.blim.fit(answers, structure).point
    for form in forms:
        assert_array_equal(
            ks.blim.fit(form, np.asfortranarray(structure.to_frame().to_numpy())).point, expected
        )


def test_an_18_item_chain_has_the_likelihood_of_brute_force():
    chain = np.tri(19, 18, -1)
    answers = ks.blim.Model(chain, slip=0.1, guess=0.1).simulate(500).answers
    fit = ks.blim.fit(answers, chain)
    assert fit.log_likelihood == pytest.approx(reference.blim_log_likelihood(answers, fit))


@pytest.mark.parametrize("method", ["ml", "md", "mdml"])
def test_data_without_noise_give_finite_flagged_rates(method):
    states = pd.DataFrame([[0, 0], [1, 0], [1, 1]], columns=["a", "b"])
    fit = ks.blim.fit(states.assign(count=5), states, method=method)
    assert fit.log_likelihood == pytest.approx(15 * np.log(1 / 3), abs=1e-4)
    assert "slip on its lower bound" in fit.items.loc["a", "flags"]
    assert "guess on its lower bound" in fit.items.loc["b", "flags"]


def test_minimum_discrepancy_shares_patterns_among_their_nearest_states():
    answers, structure = random_case(2, 7, students=200, missing=0.2)
    md, mdml = (
        ks.blim.fit(answers, structure, method=method, monotone=False, tolerance=1e-12)
        for method in ("md", "mdml")
    )
    states = structure.to_frame().to_numpy()
    distances = np.nansum(np.abs(answers[:, None] - states), axis=2)
    nearest = distances == distances.min(axis=1, keepdims=True)
    for fit, shares in (
        (md, nearest),
        (mdml, nearest * reference.posterior(answers, *reference.parts(mdml))),
    ):
        step = reference.blim_em_step(
            answers, *reference.parts(fit), shares / shares.sum(axis=1, keepdims=True)
        )
        assert_allclose(fit.point, np.concatenate(step), atol=1e-6)
    assert_array_equal(md.discrepancies["students"], np.bincount(distances.min(axis=1).astype(int)))


def test_booklets_count_only_what_was_answered():
    answers = pd.DataFrame({"a": [0, 1, None, None] * 10, "b": 1, "c": [None, None, 0, 1] * 10})
    fit = ks.blim.fit(answers, ks.Structure.from_prerequisites([("a", "b"), ("b", "c")]))
    assert fit.log_likelihood == pytest.approx(40 * np.log(0.5), abs=1e-4)
    assert np.isfinite([*fit.point, fit.g2, fit.x2, fit.aic, fit.bic]).all()


def test_items_are_matched_by_name():
    answers, structure = random_case(4, 3, states=4, students=200)
    frame, named = pd.DataFrame(answers, columns=[10, 2, 1]), structure.renamed(["10", "2", "1"])
    shuffled = ks.blim.fit(frame[[1, 10, 2]], named)
    assert_array_equal(shuffled.point, ks.blim.fit(answers, structure).point)
    assert shuffled.items.index.tolist() == ["10", "2", "1"]


def test_fractional_counts_are_used_as_given(blim_fit):
    halved = ks.blim.fit(blim_fit.responses.to_frame().assign(count=0.5), blim_fit.structure)
    assert halved.log_likelihood == pytest.approx(blim_fit.log_likelihood / 2)
    with pytest.raises(ks.InputError, match=r"0\.5 is no whole number"):
        halved.bootstrap(5)


def test_rates_that_are_tied_and_fixed_are_counted_once(blim_fit):
    ties = {"slip": [["a", "b"], ["b", "c"]], "guess": "all"}
    fit = ks.blim.fit(blim_fit.responses, blim_fit.structure, ties=ties, fixed={"slip": {"a": 0.1}})
    assert fit.items["slip"].tolist()[:3] == [0.1] * 3
    assert fit.items["guess"].nunique() == 1
    assert fit.parameters == fit.rank == 3 + 1 + 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_slip": 1.5}, "max_slip must be a number from 0 to 1"),
        ({"max_guess": {"q": 0.2}}, "names the item 'q'"),
        ({"max_guess": 0.1, "fixed": {"guess": 0.2}}, "at least 0.2 and at most 0.1"),
        ({"fixed": {"guess": 0.7, "slip": 0.7}}, "exceed 1"),
        ({"fixed": {"guess": 0, "slip": 0}}, "impossible"),
        ({"priors": {"luck": (1, 2)}}, "'luck'"),
        ({"ties": {"slip": ["a", "b"]}}, "list of lists"),
        ({"method": "em"}, "'em'"),
        ({"starts": 0}, "starts"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused_with_the_cause(blim_fit, options, cause):
    with pytest.raises(ks.InputError, match=cause):
        ks.blim.fit(blim_fit.responses, blim_fit.structure, **options)


@pytest.mark.parametrize(
    ("responses", "cause"),
    [
        ({"a": [0, 2], "b": [0, 1]}, "row 1.*'a' holds '2'"),
        ({"a": [0, 1], "b": ["x", 1]}, "row 0.*'b' holds 'x'"),
        ({"a": [0, 1], "c": [0, 1]}, "only the responses have 'c' and only the structure has 'b'"),
        ({"a": [], "b": []}, "no students"),
        ({"a": [None], "b": [None]}, "no answers"),
        (np.ones((2, 3)), "3 items"),
    ],
)
def test_bad_responses_are_refused_with_the_cause(responses, cause):
    with pytest.raises(ks.InputError, match=cause):
        ks.blim.fit(responses, ks.Structure.from_prerequisites([("a", "b")]))


def test_a_fit_cannot_be_changed(blim_fit):
    items = blim_fit.items
    items["slip"] = 9.0
    assert (blim_fit.items["slip"] < 1).all()
    with pytest.raises(AttributeError):
        blim_fit.g2 = 0
    with pytest.raises(ValueError, match="read-only"):
        blim_fit.point[0] = 0


@pytest.mark.parametrize("seed", range(5))
def test_no_state_that_the_search_left_out_would_gain_by_coming_back(seed):
    truth = ks.blim.Model(ks.Structure.random(10, 30, seed=seed), slip=0.2, guess=0.2)
    answers = truth.simulate(150).answers.astype(float)
    fit = ks.blim.fit(answers, ks.Structure.random(10, 400, seed=99), starts=1)
    shares = reference.posterior(answers, *reference.parts(fit)).mean(axis=0)
    is_left_out = fit.probability < 1e-10
    assert is_left_out.mean() > 0.5
    assert (shares / fit.probability)[is_left_out].max() <= 1
    assert fit.log_likelihood == pytest.approx(reference.blim_log_likelihood(answers, fit))

"""What the product says about structures, against simulations whose truth is known."""

import calibration
import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from calibration import Design
from numpy.testing import assert_allclose


def verdict(result):
    return " ".join(result.describe().verdict)


@pytest.mark.parametrize(
    "design",
    [
        Design("chain", 4, 0, 1000, 0.2),
        Design("skills", 12, 4, 300, 0.2, booklets=True, weighted=True),
        Design("skills", 14, 5, 100, 0.2, options=calibration.CAPS),
        Design("skills", 9, 3, 300, 0.2, options={"priors": {"guess": (5, 15)}}),
        Design("correlated skills", 16, 6, 60, 0.2),
    ],
    ids=["dense", "booklets and weights", "caps", "priors", "more states than students fill"],
)
def test_the_test_holds_its_level_and_intervals_cover(design):
    found = calibration.level_and_coverage(design, 120, 20)
    # At a true 5%, a share outside these limits has a chance under 1%.
    assert 0.005 < found["rejected"] < 0.11
    assert 0.92 <= found["covered"] < 0.995
    assert found["least width"] > 0.01


def test_two_wrong_rows_are_found_and_named():
    found = calibration.power(12)
    assert found["rejected"] >= 0.9
    assert found["worst item is wrong"] >= 0.6


def test_what_no_margin_shows_is_caught_where_patterns_are_common():
    """The third item is the parity of the first two, so all pairs are independent."""
    answers = np.tile([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]], (50, 1))
    assert ks.blim.fit(answers, [[0, 0, 0]]).bootstrap(99).p_value == 0.01


def test_the_pair_at_fault_is_named(true_test):
    answers = true_test.simulate(3000).to_frame()
    answers["e"] = answers["e"].where(answers.index % 3 > 0, answers["c"])
    boot = ks.blim.fit(answers, true_test.structure).bootstrap(99)
    assert boot.pair_misfit.index[0] == ("c", "e")
    assert "does not fit" in verdict(boot)
    assert "'c with e'" in verdict(boot)


def test_a_cap_that_is_too_low_is_blamed_with_the_structure(blim_fit):
    capped = ks.blim.fit(blim_fit.responses, blim_fit.structure, max_guess=0.02)
    assert "does not fit these answers under these caps" in verdict(capped.bootstrap(99))


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize("items", [2, 7, 70])
def test_pair_residuals_equal_their_definition(items):
    model = ks.blim.Model(ks.Structure.random(items, 4), slip=0.2, guess=0.3)
    answers = model.simulate(60).to_frame().mask(np.random.default_rng(0).random((60, items)) < 0.2)
    fit = ks.blim.fit(answers, model.structure, starts=1, max_iterations=3)
    states, slip, guess, probability = reference.parts(fit)
    right = np.where(states, 1 - slip, guess)
    for (first, second), row in fit.pair_residuals.head(40).iterrows():
        both = answers[[first, second]].dropna().to_numpy()
        chances, together = (
            probability @ right[:, [first, second]],
            probability @ (right[:, first] * right[:, second]),
        )
        excess = np.cov(both.T, bias=True)[0, 1] - (together - chances.prod())
        expected = [
            both.prod(axis=1).sum(),
            len(both) * together,
            excess * np.sqrt(len(both) / (chances * (1 - chances)).prod()),
        ]
        assert_allclose(row, expected, atol=1e-9)


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize("cap", [1, 0.25])
def test_intervals_are_those_of_the_posterior_on_a_grid(cap):
    """With the slips fixed and the guesses tied, the posterior has two dimensions."""
    states = np.array([[0] * 4, [1] * 4])
    answers = ks.blim.Model(states, slip=0.1, guess=0.25).simulate(300).answers.astype(float)
    fit = ks.blim.fit(answers, states, fixed={"slip": 0.1}, ties={"guess": "all"}, max_guess=cap)
    guesses, shares = np.linspace(0.1, min(cap, 0.4), 150), np.linspace(0.3, 0.7, 30)
    logs = np.array(
        [
            [
                np.logaddexp.reduce(
                    reference.log_joint(answers, states, 0.1, guess, [share, 1 - share]), 1
                ).sum()
                for share in shares
            ]
            for guess in guesses
        ]
    )
    mass = np.exp(logs - logs.max()).sum(axis=1)
    low, high = np.interp([0.05, 0.95], (mass.cumsum() - mass / 2) / mass.sum(), guesses)
    row = pd.DataFrame(
        [fit.bootstrap(1, level=0.9, seed=seed).items.iloc[0, :8] for seed in range(10)]
    ).mean()
    assert_allclose(
        row[["guess_low", "guess_high"]].astype(float), [low, max(high, row["guess"])], atol=0.003
    )
    assert np.isnan(row["slip_low"])


@pytest.mark.parametrize("guess", [0.1, 0.6])
def test_compare_picks_the_generator_nested_or_not(guess):
    for row in calibration.choices(guess, 2000, 3):
        assert row["compare"] == 1, row


def test_a_cap_that_the_data_refute_has_no_vote(theory):
    responses = ks.blim.Model(theory, slip=0.3, guess=0.3).simulate(2000)
    candidates = {"true": theory, "all": ks.Structure.from_prerequisites([], theory.items)}
    for bounds in ([1, 0.5, 0.25, 0.1], [0.1]):
        found = ks.blim.compare(responses, candidates, bounds=bounds, starts=2)
        assert (found.best, found.winners[0.1], 0.1 in found.refuted) == ("true", "all", True)
        assert "The data refute a bound" in verdict(found)
        assert found.relax().fit.log_likelihood == pytest.approx(
            found.fit().log_likelihood, abs=0.01
        )


def test_a_cap_that_the_data_allow_keeps_a_wrong_structure_from_buying_its_fit():
    """With slips and guesses past .5, the reversed structure is the true one."""
    truth = ks.Structure.random(6, 8, seed=1)
    candidates = {"reversed": ks.Structure(1 - truth.to_frame()), "true": truth}
    responses = ks.blim.Model(truth, slip=0.08, guess=0.08).simulate(500)
    found = ks.blim.compare(responses, candidates, monotone=False)
    assert found.fit("reversed").bic == pytest.approx(found.fit("true").bic, abs=0.01)
    assert found.ranking.loc["reversed", "behind"] > 100


def test_relaxing_names_noisy_items_and_lifts_a_refuted_ceiling(theory):
    responses = ks.blim.Model(theory, slip=0.15, guess=[0.1] * 4 + [0.65, 0.1]).simulate(20_000)
    relaxed = ks.blim.fit(responses, theory, max_slip=0.1, max_guess=0.1).relax()
    assert relaxed.noisy_items == ["e"]
    assert relaxed.fit.items.loc["e", "guess"] == pytest.approx(0.65, abs=0.02)
    assert relaxed.steps["log_likelihood"].is_monotonic_increasing


@pytest.mark.parametrize("students", [1, 12])
def test_a_few_students_cannot_test_a_structure(true_test, students):
    fit = ks.blim.fit(true_test.simulate(students), true_test.structure)
    boot = fit.bootstrap(99)
    assert "cannot be tested" in verdict(fit)
    assert "cannot be tested" in verdict(boot)
    assert np.isnan(boot.p_value)


def test_a_skill_that_one_item_alone_needs_is_undetermined(theory):
    needs = pd.DataFrame({"x": [1, 1, 1, 0], "lone": [0, 0, 0, 1]}, list("abcd"))
    structure = ks.Structure.from_skills(needs)
    responses = ks.blim.Model(structure, slip=0.1, guess=0.2).simulate(500)
    diagnosis = ks.blim.fit(responses, structure).diagnose(responses)
    assert diagnosis.undetermined == (("d",), ("lone",))
    assert "('lone') is undetermined" in verdict(diagnosis)
    assert "skill lone" in diagnosis.to_frame()["undetermined"].iloc[0]
    settled = ks.blim.fit(responses, structure, fixed={"slip": {"d": 0.1}, "guess": {"d": 0.2}})
    assert settled.diagnose(responses).undetermined == ((), ())


def test_sampling_weights_are_no_students(blim_fit, tmp_path):
    answers = blim_fit.responses.to_frame().assign(w=lambda rows: 100.5 * (1 + rows.index % 3))
    as_counts = ks.blim.fit(ks.read_responses(answers, count="w"), blim_fit.structure)
    assert "weight=" in verdict(as_counts)
    assert "Run the bootstrap" not in verdict(as_counts)

    fit = ks.blim.fit(answers, blim_fit.structure, weight="w")
    assert fit.responses.students == 600
    assert fit.log_likelihood == pytest.approx(as_counts.log_likelihood / 201)
    fit.save(tmp_path / "fit.json")
    boot, again = fit.bootstrap(40), ks.load(tmp_path / "fit.json").bootstrap(40)
    assert boot.p_value == again.p_value
    assert boot.items["guess_se"].mean() > blim_fit.bootstrap(1).items["guess_se"].mean()

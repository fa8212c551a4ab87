"""Against results that other programs found on public data."""

import json

import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from click.testing import CliRunner
from knowstate.cli import main
from numpy.testing import assert_allclose


@pytest.mark.parametrize("method", ["ml", "md", "mdml"])
def test_the_reference_likelihoods_and_ranks(data, method):
    rows = pd.read_csv(data / "blim_reference.csv").query("method == @method")
    assert len(rows) >= 9
    for row in rows.itertuples():
        files = data / "tests" / row.responses, data / "tests" / row.structure
        fit = ks.blim.fit(
            *files,
            method=method,
            max_slip=row.bound,
            max_guess=row.bound,
            monotone="sim20_wrong" not in row.structure,
        )
        gain = fit.log_likelihood - row.log_likelihood
        assert gain > -0.005 if method == "ml" else abs(gain) < 0.02, row
        assert (fit.g2, len(fit.structure)) == (
            pytest.approx(row.g2 - 2 * gain, abs=0.001),
            row.states,
        )
        assert np.isnan(row.rank) or fit.rank == row.rank
        if method == "ml" and gain > 0.005:
            assert fit.log_likelihood == pytest.approx(
                reference.blim_log_likelihood(fit.responses.answers, fit)
            )
        if method == "ml" and row.responses.startswith(("df7", "probability", "fraction")):
            barrier = ks.blim.fit(*files, max_slip=row.bound, max_guess=row.bound, solver="barrier")
            assert barrier.log_likelihood == pytest.approx(fit.log_likelihood, abs=0.001)


def test_the_fraction_results_of_cdm(data):
    answers, skills = (
        pd.read_csv(data / "tests/fraction_responses.csv"),
        data / "tests/fraction_skills.csv",
    )
    expected = [[0.0298, 0.0164, 0, 0.2236], [0.0892, 0.0415, 0.1338, 0.1099]]
    assert_allclose(
        ks.blim.fit(answers, skills).items[["guess", "slip"]][:4].T, expected, atol=2e-4
    )
    blanked = answers.mask((np.indices(answers.shape).sum(axis=0) + 2) % 5 == 0)
    assert ks.blim.fit(blanked, skills).log_likelihood > -3614.9141 - 0.005


def test_the_unidentified_rates_of_df7(data):
    found = ks.blim.fit(
        data / "tests/df7_responses.csv", data / "tests/df7_structure.csv"
    ).unidentified
    assert (found["guess"], found["slip"]) == (["a", "b"], ["d", "e"])


@pytest.mark.parametrize("name", ["k1", "k2"])
def test_the_probability_skill_tables_give_their_structures(data, name):
    assert ks.read_structure(data / f"tests/probability_{name}_skills.csv") == ks.read_structure(
        data / f"tests/probability_{name}_structure.csv"
    )


@pytest.mark.parametrize(
    ("name", "monotone", "best"),
    [
        ("assistments09", False, -123670.1),
        ("assistments09", True, -123723.8),
        ("statics", False, -77950.6),
        ("statics", True, -78224.1),
    ],
)
def test_the_best_known_tracing_likelihoods(data, name, monotone, best):
    assert (
        ks.bkt.fit(data / f"logs/{name}_train.tsv", priors=None, monotone=monotone).log_likelihood
        > best - 5
    )


def test_learned_priors_predict_new_students_better(data):
    train, test = (
        ks.read_log(data / f"logs/assistments09_{part}.tsv") for part in ("train", "test")
    )
    learned, plain = ks.bkt.fit(train), ks.bkt.fit(train, priors=None)
    assert learned.evaluate(test).log_likelihood > plain.evaluate(test).log_likelihood
    assert (learned.skills["learn"] > 0.002).all()
    samples = [train.split(0.05, seed=seed)[1] for seed in range(10)]
    assert (
        np.mean(
            [
                ks.bkt.fit(few).evaluate(test).auc - ks.bkt.fit(few, priors=None).evaluate(test).auc
                for few in samples
            ]
        )
        >= 0.015
    )


@pytest.mark.parametrize(("name", "aim"), [("assistments09", 0.74), ("statics", 0.80)])
def test_rates_per_item_reach_their_aim(data, name, aim):
    assert (
        ks.bkt.fit(data / f"logs/{name}_train.tsv", guess_slip_by="item")
        .evaluate(data / f"logs/{name}_test.tsv")
        .auc
        > aim
    )


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        (
            "assistments2009_raw.csv",
            {"answers": 10791, "right": 8029, "students": 902, "skills": 2},
        ),
        (
            "kddcup2010.txt",
            {
                "answers": 7905,
                "right": 6253,
                "answer-skill pairs": 8024,
                "students": 6,
                "skills": 171,
                "dropped": {"no skill": 2095},
            },
        ),
        (
            "datashop_student_step.txt",
            {"answers": 951, "right": 660, "answer-skill pairs": 2853, "students": 7, "skills": 20},
        ),
        (
            "datashop_student_step_tiny.txt",
            {"answers": 18, "right": 9, "answer-skill pairs": 19, "students": 2, "skills": 4},
        ),
        ("datashop_transactions.txt", {"answers": 1012, "right": 703, "students": 7}),
    ],
)
def test_each_export_is_read_and_fitted_by_the_command(data, name, counts):
    found = json.loads(
        CliRunner().invoke(main, ["bkt", "fit", str(data / "exports" / name), "--json"]).stdout
    )
    assert found["converged"]
    assert {key: found["log"][key] for key in counts} == counts


def test_ecpe_is_rejected_under_dina_and_prefers_its_hierarchy(data):
    responses, skills = data / "tests/ecpe_responses.csv", data / "tests/ecpe_skills.csv"
    order = [("lexical", "cohesive"), ("cohesive", "morphosyntactic")]
    found = ks.blim.compare(
        responses, {"none": skills, "hierarchy": ks.Structure.from_skills(skills, order)}
    )
    assert (found.best, found.bound) == ("hierarchy", 1)
    assert found.ranking["bic"].tolist() == pytest.approx([86176.3, 86185.7], abs=0.1)
    assert found.fit("none").bootstrap(199).p_value == 1 / 200


def test_no_real_skill_is_believed_whose_mastery_makes_no_sense(data):
    for name, forgetting in (("assistments09", False), ("statics", True)):
        fit = ks.bkt.fit(data / f"logs/{name}_train.tsv", forgetting=forgetting)
        sound = fit.skills.query("flags == ''")
        wrong, right = (
            fit.mastery({"student": 0, "skill": sound.index.repeat(run), "correct": answer})[
                "mastery"
            ]
            for answer, run in ((0, 6), (1, 300))
        )
        assert wrong.max() < 0.95 <= right.min()
        assert sound["initial"].max() < 0.95


def test_the_criteria_of_skill_models_are_comparable(data):
    default, single = (
        ks.bkt.fit(ks.read_log(data / "exports/datashop_student_step.txt", kc_model=name)).bic
        for name in ("Default", "Single-KC")
    )
    assert (default, single) == pytest.approx((1600, 1152), rel=0.02)

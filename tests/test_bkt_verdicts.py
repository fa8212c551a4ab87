"""What the product says about skills, against simulations whose truth is known."""

import pickle

import calibration_tracing
import findings
import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from conftest import CASES
from harness import random_tracing
from numpy.testing import assert_allclose
from reference import log_of, tracing_model

FOUR = ["initial", "learn", "guess", "slip"]


def flags_of(log, **options):
    return ks.bkt.fit(log, **options).skills["flags"].iloc[0]


def log_with_curve(chances, students=400):
    right = np.random.default_rng(0).random((students, len(chances))) < chances
    return log_of(*right.astype(int))


@pytest.mark.parametrize(
    ("skills", "students", "practices"), [(20, 100, 10), (200, 30, 6), (5, 2000, 20)]
)
def test_noise_is_not_believed(skills, students, practices):
    fit = ks.bkt.fit(calibration_tracing.noise(skills, students, practices))
    assert fit.skills["flags"].str.contains("no better than a constant rate").mean() >= 0.95


@pytest.mark.parametrize("options", [{}, {"priors": None}, {"fixed": {"slip": 0.1}}])
def test_sound_skills_are_believed(options):
    truth = ks.bkt.Model(random_tracing(60).skills.assign(slip=0.1))
    fit = ks.bkt.fit(truth.simulate(students=300), **options)
    assert (fit.skills["flags"] == "").mean() >= 0.9


def test_two_answers_each_cannot_determine_four_rates():
    log = tracing_model().simulate(students=20_000, practices=2)
    assert "undetermined" in flags_of(log)
    assert flags_of(log, fixed={"slip": 0.1}) == ""


def test_a_tie_lends_a_skill_what_another_knows():
    short, long = (tracing_model().simulate(students=20_000, practices=length) for length in (2, 6))
    log = pd.concat([short.assign(skill="a"), long.assign(skill="b")])
    assert "undetermined" in flags_of(log)
    assert flags_of(log, ties={"slip": "all"}) == ""


def test_a_class_is_flagged_where_a_rate_is_left_wide_open():
    truth = ks.bkt.Model(random_tracing(40).skills.assign(guess=0.3, slip=0.2))
    skills = ks.bkt.fit(truth.simulate(students=25, practices=6)).bootstrap().skills
    widest = np.max([skills[f"{rate}_high"] - skills[f"{rate}_low"] for rate in FOUR], axis=0)
    assert (widest > 0.4).sum() > 10
    assert skills["flags"][widest > 0.4].str.contains("undetermined").all()


@pytest.mark.parametrize("length", [5, 30])
def test_a_curve_that_falls_and_climbs_again_does_not_fit(length):
    log = log_with_curve(np.tile(np.linspace(0.3, 0.9, length), 2))
    assert "curve does not fit" in flags_of(log)


def test_stopping_students_who_do_well_is_no_misfit():
    log = tracing_model().simulate(students=5000, practices=15)
    streak = log.groupby("student")["correct"].transform(
        lambda row: row.rolling(3).sum().shift().cummax()
    )
    assert flags_of(log[~(streak == 3)]) == ""


@pytest.mark.parametrize(
    ("rates", "flag"),
    [
        ({"learn": 0.4, "guess": 0.3, "slip": 0.4}, "mastered by wrong answers"),
        ({"initial": 0.96}, "mastered before any answer"),
        ({"forget": 0.1}, "mastery out of reach"),
    ],
)
def test_mastery_that_makes_no_sense_is_flagged(rates, flag):
    truth = tracing_model(**rates)
    assert (
        flags_of(
            truth.simulate(students=500), forgetting=True, fixed=truth.skills.iloc[0].to_dict()
        )
        == flag
    )


def test_the_summary_gives_one_reason_per_skill():
    fit = ks.bkt.fit(calibration_tracing.noise(12, 20, 4))
    summary = fit.describe()
    assert fit.skills["flags"].str.contains(";").all()
    assert not summary.tables["Skills"]["doubt"].str.contains(";").any()
    assert sum(int(line.split()[0]) for line in summary.verdict[1:] if line[0].isdigit()) == 12


def test_standard_errors_are_those_of_the_fisher_information():
    log = tracing_model(forget=0.05).simulate(students=40, practices=12)
    fit = ks.bkt.fit(log, forgetting=True)
    rates = fit.skills.iloc[0, :5].to_numpy(float)

    def predicted(rates):
        return tracing_model(*rates).predict(log)["p_correct"].to_numpy()

    slopes = np.array(
        [(predicted(rates + step) - predicted(rates - step)) / 2e-6 for step in 1e-6 * np.eye(5)]
    )
    information = slopes / (predicted(rates) * (1 - predicted(rates))) @ slopes.T + np.eye(5)
    assert_allclose(
        fit.checks.standard_errors[0], np.sqrt(np.linalg.inv(information).diagonal()), rtol=1e-5
    )
    assert fit.checks.log_likelihood[0] == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize(
    "design",
    [
        {"skills": 100, "students": 25, "practices": 6},
        {"skills": 100, "students": 100, "practices": 8, "priors": None},
        {"skills": 40, "students": 100, "practices": 10, "guess_slip_by": "item"},
    ],
)
def test_intervals_cover(design):
    found = calibration_tracing.coverage(**design)
    assert 0.92 <= found["covered"] <= 0.985
    assert found["least width"] > 0.01


@pytest.mark.usefixtures("every_vector_width")
def test_intervals_are_those_of_the_posterior_on_a_grid():
    """So little data that guess + slip = 1 and the cap both cut the posterior."""
    histories = ["0101", "1001", "0011", "1110", "0100"]
    fit = ks.bkt.fit(
        log_of(*histories),
        priors={"slip": (2, 3)},
        fixed={"initial": 0.4, "learn": 0.1},
        max_guess=0.6,
    )
    guesses, slips = np.linspace(0.01, 0.59, 30), np.linspace(0.0125, 0.9875, 40)

    def density(guess, slip):
        logs = sum(reference.trace(list(row), 0.4, 0.1, guess, slip, 0)[0] for row in histories)
        return np.exp(logs) * slip * (1 - slip) ** 2 * (guess + slip <= 1)

    mass = np.array([[density(guess, slip) for slip in slips] for guess in guesses])
    found = fit.bootstrap(20_000, level=0.8).skills.iloc[0]
    for rate, values, own in (
        ("guess", guesses + 0.01, mass.sum(1)),
        ("slip", slips + 0.0125, mass.sum(0)),
    ):
        expected = np.interp([0.1, 0.9], own.cumsum() / own.sum(), values)
        assert_allclose(found[[f"{rate}_low", f"{rate}_high"]].astype(float), expected, atol=0.012)


def test_practice_to_mastery_has_no_interval_without_evidence_on_learning():
    boot = ks.bkt.fit(tracing_model().simulate(students=200, practices=1), priors=None).bootstrap()
    assert boot.practice_to_mastery()[["low", "high"]].isna().all(axis=None)


def test_the_summary_and_report_show_the_intervals_of_classes(practice, tmp_path):
    boot = ks.bkt.fit(practice, guess_slip_by="item").bootstrap()
    boot.report(tmp_path / "page.html")
    assert "guess_low" in boot.summary()
    assert "guess_low" in (tmp_path / "page.html").read_text("utf-8")


def test_learned_priors_follow_size_on_the_shape_of_beck_and_changs_data():
    truth, train, _, frequency = findings.reading_tutor()
    fit = ks.bkt.fit(train)
    assert fit.practice_to_mastery().median() == pytest.approx(
        truth.practice_to_mastery().median(), rel=1 / 3
    )
    assert fit.regress_initial(frequency).slope == pytest.approx(
        truth.regress_initial(frequency).slope, rel=1 / 3
    )


def test_learned_priors_follow_a_covariate_and_serve_other_skills(write):
    ease = pd.Series(np.linspace(-2, 2, 200))
    truth = ks.bkt.Model(random_tracing(200).skills.assign(initial=1 / (1 + np.exp(-ease))))
    log = truth.simulate(students=6, practices=6)
    plain, informed = ks.bkt.fit(log), ks.bkt.fit(log, covariates=ease)
    errors = [
        (each.skills["initial"] - truth.skills["initial"]).std() for each in (plain, informed)
    ]
    assert errors[1] < 0.5 * errors[0]
    table = write(ease.rename("ease").rename_axis("skill").to_csv())
    assert_allclose(
        ks.bkt.fit(log, covariates=table).skills[FOUR], informed.skills[FOUR], atol=0.01
    )

    other = pd.DataFrame({"student": 0, "skill": [0, 199, 500], "correct": 1})
    low, high, new = ks.bkt.fit(other, priors=informed.priors).skills["initial"]
    assert low + 0.1 < new < high - 0.1
    for options, cause in [
        ({"covariates": ease[1:]}, "lacks the skill '0'"),
        ({"covariates": ease, "priors": None}, "only inform learned"),
    ]:
        with pytest.raises(ks.InputError, match=cause):
            ks.bkt.fit(log, **options)


def test_criteria_score_an_answer_on_several_skills_once(practice):
    fit = ks.bkt.fit(practice.assign(skill=practice["skill"] + "~~arithmetic"))
    evaluation = fit.evaluate(fit.log)
    assert evaluation.answers == len(practice)
    assert (fit.aic, fit.bic) == pytest.approx((evaluation.aic, evaluation.bic))


def test_a_tracker_holds_no_log_and_keeps_its_model(practice):
    fit = ks.bkt.fit(practice.assign(student="secret " + practice["student"].astype(str)))
    assert b"secret" in pickle.dumps(fit)
    assert b"secret" not in pickle.dumps(fit.tracker())
    with pytest.raises(AttributeError):
        fit.tracker().model = tracing_model()


def test_a_log_with_no_known_skill_is_never_predicted():
    model, log = ks.bkt.from_pybkt(CASES / "pybkt_params.csv"), CASES / "pybkt_assistments_log.csv"
    for use in (model.predict, model.mastery, model.evaluate, model.tracker):
        with pytest.raises(ks.InputError, match=r"none of the log's skills.*skill=.*'skill_name'"):
            use(log)
    assert model.predict(ks.read_log(log, skill="skill_name"))["known_before"][::2].tolist() == [
        0.9,
        0.1,
    ]


def test_imported_rates_of_0_and_1_are_moved_in(tmp_path):
    ks.bkt.from_pybkt(CASES / "pybkt_params_certain.csv").save(tmp_path / "model.json")
    model = ks.load(tmp_path / "model.json")
    assert -20 < model.evaluate(CASES / "pybkt_certain_log.csv").log_likelihood < 0
    assert "moved in" in model.summary()
    assert model.skills.loc["s", "forget"] == 0


def test_tiny_rates_are_exact_or_refused():
    log = tracing_model().simulate(students=200)
    fit = ks.bkt.fit(log, fixed={"slip": 1e-17, "guess": 1e-17})
    assert fit.evaluate(log).log_likelihood == pytest.approx(fit.log_likelihood, rel=1e-10)
    with pytest.raises(ks.InputError, match="below 1e-20"):
        ks.bkt.fit(log, fixed={"slip": 1e-100})


def test_folds_with_different_means_do_not_drag_the_auc_below_chance():
    random = np.random.default_rng(0)
    right = random.random((7, 400)) < np.linspace(0.3, 0.9, 7)[:, None]
    log = log_of(*right.astype(int))
    constant = {"initial": 0, "learn": 0, "slip": 0}
    found = ks.bkt.cross_validate(log, fixed=constant)
    assert (found.auc, found.skills.loc["s", "auc"]) == pytest.approx((0.5, 0.5))

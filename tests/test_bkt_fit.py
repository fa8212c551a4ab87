import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import log_of, tracing_model
from scipy.optimize import minimize

FOUR = ["initial", "learn", "guess", "slip"]
VARIANTS = {"forgetting": True, "guess_slip_by": "item", "learn_by": "hint", "initial_by": "group"}


def random_log(seed, rows=120, students=6):
    random = np.random.default_rng(seed)
    student = random.integers(students, size=rows)
    columns = {
        name: random.integers(size, size=rows)
        for name, size in {"skill": 2, "item": 3, "hint": 2}.items()
    }
    return pd.DataFrame(
        {
            "student": student,
            "group": student % 2,
            "correct": random.choice([0, 1, np.nan], rows, p=[0.4, 0.5, 0.1]),
            **columns,
        }
    )


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize("combination", range(16))
def test_every_combination_of_variants_equals_brute_force(combination):
    options = dict(pair for bit, pair in enumerate(VARIANTS.items()) if combination >> bit & 1)
    log = random_log(combination)
    fit = ks.bkt.fit(log, **options)
    likelihood, before, smoothed = reference.trace_log(fit, log)
    predicted = fit.predict(log, smoothed=True)
    assert fit.log_likelihood == pytest.approx(likelihood, rel=1e-11)
    assert_allclose(predicted["known_before"], before, atol=1e-11)
    assert_allclose(predicted["known_smoothed"], smoothed, atol=1e-11)


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize(("students", "length"), [(300, 3), (300, 30), (2, 1500)])
def test_one_em_step_equals_brute_force(students, length):
    log = tracing_model(forget=0.05).simulate(students=students, practices=length)
    start, stepped = (
        ks.bkt.fit(log, priors=None, starts=1, max_iterations=steps).skills.loc["s"]
        for steps in (1, 2)
    )
    answers = log["correct"].to_numpy().reshape(students, length)
    known = np.array([reference.trace(row, *start[[*FOUR, "forget"]])[2] for row in answers])
    expected = [
        known[:, 0].mean(),
        np.diff(known).sum() / (1 - known[:, :-1]).sum(),
        np.average(answers, weights=1 - known),
        np.average(1 - answers, weights=known),
    ]
    assert_allclose(stepped[FOUR].astype(float), expected, rtol=1e-7)


@pytest.mark.parametrize(("seed", "priors"), [(0, None), (1, ks.bkt.BECK_CHANG), (2, ks.bkt.WEAK)])
def test_the_maximum_is_that_of_a_general_optimiser(seed, priors):
    log = tracing_model(guess=0.45, forget=0.05).simulate(students=25, practices=6, seed=seed)
    fit = ks.bkt.fit(log, priors=priors, max_guess=0.3, forgetting=True, tolerance=1e-10)
    counts = np.array([(priors or {}).get(rate, (0, 0)) for rate in [*FOUR, "forget"]])

    def loss(rates):
        likelihood = sum(
            reference.trace(row, *rates)[0] for row in log["correct"].to_numpy().reshape(25, 6)
        )
        return -likelihood - counts[:, 0] @ np.log(rates) - counts[:, 1] @ np.log1p(-rates)

    ours = reference.rates_of(fit)[0]
    theirs = minimize(
        loss,
        0.9 * ours + 0.02,
        bounds=[(1e-10, most) for most in (0.999, 0.999, 0.3, 0.7, 0.999)],
        tol=1e-12,
    )
    assert loss(ours) == pytest.approx(theirs.fun, abs=1e-5)


def test_no_step_lowers_the_likelihood():
    log = random_log(0, 600, 40)
    climb = [
        ks.bkt.fit(log, priors=None, forgetting=True, starts=1, max_iterations=steps).log_likelihood
        for steps in range(1, 40)
    ]
    assert (np.diff(climb) >= 0).all()
    assert climb[-1] > climb[0]


@pytest.mark.parametrize("priors", [None, "learned"])
def test_parameters_are_recovered(true_tutor, priors):
    fit = ks.bkt.fit(true_tutor.simulate(students=20_000, practices=10), priors=priors)
    assert_allclose(
        fit.skills.loc[true_tutor.skills.index, FOUR], true_tutor.skills[FOUR], atol=0.02
    )
    assert fit.converged
    assert (fit.skills["flags"] == "").all()


def test_variants_recover_their_truth_also_after_saving(tmp_path):
    def by(column, **rates):
        return pd.DataFrame({"skill": "s", column: ["x", "y"], **rates})

    truth = ks.bkt.Model(
        tracing_model().skills,
        by_item=by("item", guess=[0.1, 0.5], slip=[0.15, 0.05]),
        by_resource=by("hint", learn=[0.05, 0.4], forget=[0.1, 0.02]),
        by_group=by("group", initial=[0.1, 0.6]),
    )
    random, student = np.random.default_rng(0), np.arange(200_000) // 10
    design = pd.DataFrame(
        {"student": student, "skill": "s", "correct": 1, "group": np.where(student % 2, "x", "y")}
    )
    log = truth.simulate(
        design.assign(
            item=random.choice(["x", "y"], len(design)), hint=random.choice(["x", "y"], len(design))
        )
    )
    ks.bkt.fit(log, **VARIANTS).save(tmp_path / "fit.json")
    fit = ks.load(tmp_path / "fit.json")
    for table in ("by_item", "by_resource", "by_group"):
        assert_allclose(getattr(fit, table).drop(columns="flags"), getattr(truth, table), atol=0.02)
    first = log.iloc[0]
    known = fit.tracker().update(
        0, "s", first["correct"], item=first["item"], resource=first["hint"], group=first["group"]
    )
    assert known == fit.predict(log[:1])["known_next"][0]


def test_rare_classes_shrink_towards_their_skill():
    log = tracing_model().simulate(students=300, practices=8)
    log = log.assign(
        item=np.where(log.index == 0, "rare", "common"),
        correct=log["correct"].where(log.index > 0, 1),
    )
    shrunk, free = (
        ks.bkt.fit(log, guess_slip_by="item", priors=priors).by_item["guess"]
        for priors in ("learned", None)
    )
    assert (
        abs(shrunk["s", "rare"] - shrunk["s", "common"])
        < 0.15
        < abs(free["s", "rare"] - free["s", "common"])
    )


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize("rates", [{}, {"forget": 0.01}, {"learn": 0}, {"slip": 0}, {"initial": 1}])
def test_long_runs_do_not_erase_the_other_state(rates):
    """After 2,000 right answers, not knowing has a chance of 1e-1500, and still turns out true."""
    histories = [
        "1" * 2000 + "0" * 2500 * (rates != {"slip": 0}) + "0",
        "0" * 2000 + "1" * 2000,
        "10" * 2000,
    ]
    model, log = tracing_model(**rates), log_of(*histories)
    likelihood, before, smoothed = reference.trace_log(model, log)
    fit = ks.bkt.fit(log, forgetting=True, fixed=model.skills.loc["s"].to_dict())
    predicted = model.predict(log, smoothed=True)
    assert fit.log_likelihood == pytest.approx(likelihood, rel=1e-10)
    assert fit.evidence[3, 0] == pytest.approx(smoothed.sum(), abs=1e-4)
    assert_allclose(predicted["known_before"], before, atol=1e-8)
    assert_allclose(predicted["known_smoothed"], smoothed, atol=1e-8)


def test_100_000_answers_in_a_row_equal_the_log_space_reference():
    log = tracing_model(learn=0.0001).simulate(students=1, practices=100_000)
    fit = ks.bkt.fit(log, priors=None)
    assert fit.log_likelihood == pytest.approx(
        reference.trace(log["correct"], *reference.rates_of(fit)[0])[0], rel=1e-10
    )


def test_one_huge_skill_is_summed_over_all_its_shards():
    log = tracing_model().simulate(students=9000, practices=40)
    fit = ks.bkt.fit(log, priors=None)
    assert fit.log_likelihood == pytest.approx(fit.evaluate(log).log_likelihood, rel=1e-11)


@pytest.mark.parametrize("priors", [None, "learned"])
def test_falling_performance_never_inverts_the_model(priors):
    fit = ks.bkt.fit(log_of(*["111000"] * 20, *["110000"] * 20), priors=priors)
    right, wrong = fit.predict(log_of("1", "0"))["known_after"]
    assert right >= wrong - 1e-12
    assert fit.skills.loc["s", "flags"]


@pytest.mark.parametrize("priors", [None, "learned"])
def test_a_skill_with_only_wrong_answers_is_finite_and_flagged(priors, practice):
    fit = ks.bkt.fit(
        pd.concat([log_of("000", "00", skill="a"), practice.astype({"student": str})]),
        priors=priors,
    )
    assert np.isfinite(reference.rates_of(fit)).all()
    assert "all answers alike" in fit.skills.loc["a", "flags"]
    assert "'a'" in fit.summary()
    assert fit.skills.loc["add", "flags"] == ""


def test_one_student_gives_the_same_bits_twice_and_is_flagged():
    first, second = (ks.bkt.fit(log_of("01011101")) for _ in range(2))
    assert_array_equal(reference.rates_of(first), reference.rates_of(second))
    assert "too little data" in first.skills.loc["s", "flags"]
    assert "mostly prior" in first.skills.loc["s", "flags"]


def test_a_binding_cap_is_flagged():
    skill = ks.bkt.fit(tracing_model(guess=0.45).simulate(students=3000), max_guess=0.3).skills.loc[
        "s"
    ]
    assert (skill["guess"], skill["flags"]) == (0.3, "guess on its upper bound")


@pytest.fixture(scope="module")
def many_skills():
    random = np.random.default_rng(0)
    rates = {"initial": (4, 4), "learn": (2, 10), "guess": (4, 12), "slip": (2, 18)}
    truth = ks.bkt.Model(
        pd.DataFrame({rate: random.beta(*shape, 200) for rate, shape in rates.items()})
    )
    return truth, truth.simulate(students=12, practices=6)


def test_learned_priors_beat_maximum_likelihood_on_small_skills_and_can_be_reused(many_skills):
    truth, log = many_skills
    learned, plain = ks.bkt.fit(log), ks.bkt.fit(log, priors=None)
    new = truth.simulate(students=50, practices=6, seed=1)
    assert learned.evaluate(new).log_likelihood > plain.evaluate(new).log_likelihood
    assert (learned.skills["learn"] > 0.002).all()
    assert plain.skills["flags"].str.contains("learns implausibly slowly").any()
    assert learned.priors["slip"].yes / sum(learned.priors["slip"]) == pytest.approx(0.1, abs=0.03)
    assert_allclose(
        reference.rates_of(ks.bkt.fit(log, priors=learned.priors)),
        reference.rates_of(learned),
        atol=0.01,
    )


def test_the_order_and_names_of_skills_and_students_do_not_matter(many_skills):
    _, log = many_skills
    shuffled = log.sort_values(["skill", "student"], ascending=False, kind="stable").assign(
        skill=lambda rows: 199 - rows["skill"]
    )
    assert_array_equal(
        reference.rates_of(ks.bkt.fit(shuffled))[::-1], reference.rates_of(ks.bkt.fit(log))
    )


def test_priors_by_skill_ties_fixed_values_and_warm_starts(practice):
    fit = ks.bkt.fit(
        practice,
        priors={"learn": {"add": ks.Prior.from_mean(0.5, 1e9)}},
        ties={"guess": [["add", "multiply"]]},
        fixed={"slip": 0.1},
    )
    skills = fit.skills
    assert skills.loc["add", "learn"] == pytest.approx(0.5, abs=1e-5)
    assert (
        skills.loc["add", "guess"]
        == skills.loc["multiply", "guess"]
        != skills.loc["subtract", "guess"]
    )
    assert ((skills["slip"] == 0.1).all(), fit.parameters) == (True, 8)
    assert fit.log_likelihood == pytest.approx(reference.trace_log(fit, practice)[0])
    earlier = ks.bkt.fit(practice)
    assert_allclose(
        reference.rates_of(ks.bkt.fit(practice, warm_start=earlier, starts=1, max_iterations=1)),
        reference.rates_of(earlier),
    )


def test_bootstrap_intervals_cover_the_truth(many_skills):
    truth, _ = many_skills
    skills = ks.bkt.fit(truth.simulate(students=100, practices=8)).bootstrap(100).skills
    covered = [
        (skills[f"{rate}_low"] <= truth.skills[rate])
        & (truth.skills[rate] <= skills[f"{rate}_high"])
        for rate in FOUR
    ]
    assert 0.9 <= np.mean(covered) <= 0.98


def test_little_data_gives_wide_intervals_whatever_the_prior():
    boot = ks.bkt.fit(log_of("1")).bootstrap(200)
    assert boot.skills.loc["s", "learn_se"] > 0.1
    assert np.isnan(ks.bkt.fit(log_of("1"), priors=None).bootstrap(20).skills.loc["s", "learn_se"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"fixed": {"guess": 0, "initial": 0}},
            r"row \d+ of the table: this answer .* is impossible",
        ),
        ({"bounds": {"learn": (0.5, 0.2)}}, "at least 0.5 and at most 0.2"),
        ({"fixed": {"forget": 0.1}}, "forgetting=True"),
        ({"priors": "flat"}, "'flat'"),
        ({"max_slip": {"divide": 0.1}}, "'divide'"),
        ({"guess_slip_by": "itme"}, "'itme' names no column"),
        ({"guess_slip_by": "item", "ties": {"guess": "all"}}, "both vary"),
    ],
)
def test_bad_options_are_refused_with_the_cause(practice, options, cause):
    with pytest.raises(ks.InputError, match=cause):
        ks.bkt.fit(practice, **options)


def test_a_given_prior_reaches_the_classes(practice):
    fit = ks.bkt.fit(practice, priors={"guess": ks.Prior.from_mean(0.5, 1e7)}, guess_slip_by="item")
    assert_allclose(fit.by_item["guess"], 0.5, atol=1e-3)


def test_a_class_without_evidence_is_flagged_and_gets_no_interval(practice):
    fit = ks.bkt.fit(
        practice.assign(hint=practice.index % 8 == 7),
        learn_by="hint",
        priors=None,
        fixed={"slip": 0.1},
    )
    last = fit.bootstrap(5).by_resource.loc["add", True]
    assert (last["flags"], np.isnan(last["learn_se"])) == ("learn: no evidence", True)
    assert "0 of 3 skills can be believed" in fit.summary()
    assert (fit.parameters, fit.aic) == (9, pytest.approx(fit.evaluate(fit.log).aic))

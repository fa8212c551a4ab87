import pickle

import calibration
import calibration_skills
import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.optimize import minimize

NEEDS = ["100", "010", "001", "100", "010", "001", "110", "011", "111"]
TABLE = pd.DataFrame([list(map(int, row)) for row in NEEDS], list("abcdefghi"), list("xyz"))
THEORY = ks.Structure.from_skills(TABLE)
PROFILES = reference.profiles_of(TABLE)
RULES = ["dina", "dino", "gdina", {"g": "dino", "i": "gdina"}]


def truth_under(rule):
    return ks.blim.Model(THEORY.with_rule(rule), slip=0.1, guess=0.15)


def answers_under(rule, students=800, missing=0.1):
    answers = truth_under(rule).simulate(students, seed=2).to_frame()
    return answers.mask(np.random.default_rng(0).random(answers.shape) < missing)


def weights_of(fit, probabilities):
    by_name = dict(zip(fit.structure.profile_names(), probabilities, strict=True))
    return np.array(
        [by_name.get("{" + ", ".join(TABLE.columns[own > 0]) + "}", 0) for own in PROFILES]
    )


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_each_rule_equals_brute_force(rule, every_vector_width):
    answers = answers_under(rule)
    fit = ks.blim.fit(answers, THEORY, rule=rule, starts=2)
    chances = reference.chances_by_profile(fit, TABLE)
    joint = reference.pattern_chances(answers, chances) * weights_of(fit, fit.probability)
    posterior = joint / joint.sum(axis=1, keepdims=True)
    assert fit.log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=1e-8)
    assert fit.accuracy == pytest.approx(posterior.max(axis=1).mean())
    assert_allclose(fit.diagnose(answers).skills, posterior @ PROFILES, atol=1e-10)
    assert_allclose(posterior.mean(axis=0), weights_of(fit, fit.probability), atol=1e-4)

    def entropy(chance):
        return -chance * np.log2(chance) - (1 - chance) * np.log2(1 - chance)

    test = fit.adaptive_test()
    test.answer("i", True)
    belief = weights_of(fit, fit.probability) * chances[:, -1]
    belief /= belief.sum()
    assert_allclose(
        test.information[:-1], (entropy(belief @ chances) - belief @ entropy(chances))[:-1]
    )


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_each_rule_is_recovered_and_chosen(rule):
    truth, answers = truth_under(rule), answers_under(rule, 30_000)
    fit = ks.blim.fit(answers, THEORY, rule=rule, starts=1)
    assert_allclose(fit.chances, truth.chances, atol=0.03)
    assert fit.rank == fit.parameters
    chosen = ks.blim.fit(answers, THEORY, rule="auto", starts=1).structure.rules
    assert chosen[-3:].equals(truth.structure.rules[-3:])


@pytest.mark.parametrize(
    "options", [{}, {"max_guess": 0.08, "max_slip": 0.05}, {"ties": {"slip": "all"}}], ids=str
)
def test_monotone_gdina_is_the_constrained_maximum(options):
    upside_down = ks.blim.Model(
        THEORY.with_rule("gdina"), slip=0.2, guess=0.2, partial=np.random.default_rng(1).random(10)
    )
    answers = upside_down.simulate(500).to_frame()
    fit = ks.blim.fit(answers, THEORY, rule="gdina", tolerance=1e-10, **options)
    chances = reference.chances_by_profile(fit, TABLE)
    joint = reference.pattern_chances(answers, chances) * weights_of(fit, fit.probability)
    posterior = joint / joint.sum(axis=1, keepdims=True)
    right, total = answers["i"].to_numpy() @ posterior, posterior.sum(axis=0)
    steps = np.array(
        [np.eye(8)[b] - np.eye(8)[a] for a in range(8) for b in range(8) if a != b and a & b == a]
    )
    assert (steps @ chances).min() > -1e-12
    assert np.isclose(steps @ chances[:, -1], 0).any()
    top = (
        (chances[-1, -1],) * 2
        if "ties" in options
        else (1 - options.get("max_slip", 0.999), 1 - 1e-9)
    )
    best = minimize(
        lambda p: -(right @ np.log(p) + (total - right) @ np.log1p(-p)) / 100,
        np.linspace(0.01, top[1] - 0.01, 8),
        bounds=[(1e-9, options.get("max_guess", 0.999)), *[(1e-9, 1 - 1e-9)] * 6, top],
        constraints={"type": "ineq", "fun": lambda p: steps @ p},
        tol=1e-13,
    )
    assert_allclose(chances[:, -1], best.x, atol=1e-4)


@pytest.mark.parametrize("hierarchy", [[], [("x", "z")]], ids=str)
@pytest.mark.parametrize("items", ["abcdefghi", "adghi"])
def test_the_higher_order_fit_is_a_maximum_of_brute_force(hierarchy, items):
    table, answers = TABLE.loc[list(items)], answers_under("dina")[list(items)]
    fit = ks.blim.fit(
        answers,
        ks.Structure.from_skills(table, hierarchy),
        distribution="higher-order",
        tolerance=1e-9,
    )
    given = reference.pattern_chances(answers, reference.chances_by_profile(fit, table))

    def weights(curves):
        return reference.higher_order(
            PROFILES, curves[::2], curves[1::2], [(0, 2)] * len(hierarchy)
        )

    [curves] = fit.population.curves
    best = minimize(
        lambda own: -np.log(given @ weights(own)).sum(), curves, bounds=[(0, 5), (-8, 8)] * 3
    )
    assert fit.log_likelihood == pytest.approx(np.log(given @ weights(curves)).sum(), abs=1e-8)
    assert -best.fun < fit.log_likelihood + 1e-3
    joint = given * weights(curves)
    assert_allclose(
        fit.diagnose(answers).skills, joint @ PROFILES / joint.sum(axis=1)[:, None], atol=1e-9
    )
    assert_allclose(fit.skills["share"], weights(curves) @ PROFILES)
    assert fit.parameters == 2 * len(items) + 6


@pytest.mark.parametrize("distribution", ["free", "higher-order"])
def test_groups_are_recovered_compared_and_saved(distribution, tmp_path):
    answers, shares = calibration_skills.two_groups(TABLE, 4000, 0.1, 1, seed=1, rule="gdina")
    answers["group"] = np.where(answers["group"], "later", "before")
    fit = ks.blim.fit(
        answers, THEORY, rule="gdina", group="group", distribution=distribution, starts=2
    )
    assert_allclose(fit.by_group["share"], shares.ravel(), atol=0.04)
    assert fit.differences["clear"].tolist() == [True, False, False]
    assert "higher in group 'later' than in 'before'" in " ".join(fit.describe().verdict)
    weights = np.array([weights_of(fit, own) for own in fit.population.probabilities])[
        (answers["group"] == "later") * 1
    ]
    joint = (
        reference.pattern_chances(answers[TABLE.index], reference.chances_by_profile(fit, TABLE))
        * weights
    )
    assert fit.log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=1e-7)
    assert fit.rank == fit.parameters == 28 + 2 * (7 if distribution == "free" else 6)
    assert fit.m2_p_value > 0.01
    fit.save(tmp_path / "fit.json")
    for copy in (ks.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(
            copy.diagnose(answers).skills, joint @ PROFILES / joint.sum(axis=1)[:, None], atol=1e-9
        )
        assert copy.m2 == pytest.approx(fit.m2)
    boot = copy.bootstrap(39)
    assert boot.p_value > 0.025
    assert ((boot.items["slip_low"] < 0.1) & (boot.items["slip_high"] > 0.1)).mean() > 0.75
    boot.report(tmp_path / "fit.html")


def test_occasions_may_repeat_students_in_wide_and_long_tables():
    answers = answers_under("dina", 100).assign(
        student=np.arange(100) % 50, week=np.arange(100) // 50
    )
    long = answers.melt(["student", "week"], var_name="item", value_name="correct")
    wide, tall = (ks.blim.fit(each, THEORY, group="week", starts=1) for each in (answers, long))
    assert wide.log_likelihood == tall.log_likelihood
    with pytest.raises(ks.InputError, match="have no 'week'"):
        ks.blim.fit(
            answers.assign(week=answers["week"].mask(answers.index == 3)), THEORY, group="week"
        )


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("hierarchy", [[], [("x", "y")]], ids=str)
def test_m2_and_srmsr_equal_brute_force(missing, hierarchy):
    answers = answers_under("gdina", missing=missing)
    fit = ks.blim.fit(answers, ks.Structure.from_skills(TABLE, hierarchy), starts=1)
    states = fit.structure.to_frame().to_numpy()

    def probabilities(patterns, point):
        chances = np.where(states, 1 - point[:9], point[9:18])
        return reference.pattern_chances(patterns, chances) @ np.append(
            point[18:], 1 - point[18:].sum()
        )

    statistic, freedom = reference.m2(answers.to_numpy(float), probabilities, fit.point[:-1])
    assert (fit.m2, fit.m2_degrees_of_freedom) == (pytest.approx(statistic, rel=1e-6), freedom)
    gaps = answers.corr() - fit.simulate(10**6).to_frame().corr()
    assert fit.srmsr == pytest.approx(np.sqrt((gaps**2).sum(axis=None) / 72), abs=1e-3)
    assert fit.rmsea_interval[0] <= fit.rmsea <= fit.rmsea_interval[1]


def test_m2_holds_its_level_or_has_no_p_value():
    sound = calibration_skills.m2_level(
        calibration.Design("skills", 12, 3, 600, 0.2, booklets=True, weighted=True), 150
    )
    assert sound["p shown"] == 1
    assert 0.01 < sound["rejected"] < 0.1
    assert max(sound["an item named"], sound["persons named"]) < 0.05
    assert (
        calibration_skills.m2_level(calibration.Design("skills", 20, 7, 200, 0.2), 3)["p shown"]
        == 0
    )
    power = calibration_skills.power(5)
    assert power["M2 rejects"] == power["a wrong row is named"] == 1
    assert power["coin-flipping students named"] > 5 * sound["persons named"]


def test_the_test_of_rules_holds_its_level():
    found = calibration_skills.rule_tests(1000, 0.15, 20)
    assert max(found["true dina rejected"], found["true dino rejected"]) < 0.1
    assert found["true gdina kept"] > 0.9


def test_the_test_of_rules_keeps_an_items_ways_and_serves_any_fit():
    theory = ks.Structure.from_skills(pd.concat([TABLE, TABLE.loc[["c"]].rename({"c": "g"})]))
    answers = ks.blim.Model(theory, slip=0.1, guess=0.15).simulate(3000)
    assert ks.blim.fit(answers, theory, starts=2).rule_tests["rule"].tolist() == ["dina"] * 3
    assert ks.blim.fit(answers, theory.with_rule("dino"), rule="dina", starts=1).structure == theory


def test_a_column_of_weights_is_never_taken_for_the_students():
    answers = answers_under("dina", 50).reset_index(drop=True).assign(w=np.linspace(0.5, 2, 50))
    assert (
        ks.blim.fit(answers, THEORY, weight="w")
        .diagnose(answers)
        .skills.index.equals(answers.index)
    )


def test_an_undecided_skill_is_named_and_its_interval_takes_in_the_doubt():
    fit = ks.blim.fit(
        answers_under("dina")[list("adghi")], ks.Structure.from_skills(TABLE.loc[list("adghi")])
    )
    assert "{y?, z?}" in fit.profiles["skills"].tolist()
    skill = fit.skills.loc["y"]
    assert skill["high"] - skill["low"] > skill["undecided"] > 0.1


def test_a_graded_structure_compares_projects_and_refuses_what_it_cannot_do(tmp_path):
    graded = THEORY.with_rule("GDINA")
    assert graded != THEORY
    assert graded.with_rule("dina") == THEORY
    assert graded.project(list("ihgfedcba")) == graded
    assert len(graded.project(["g"])) == 4
    assert (
        ks.blim.compare(
            answers_under("gdina", 3000), {"dina": THEORY, "gdina": graded}, starts=2
        ).best
        == "gdina"
    )
    for call, cause in [
        (lambda: graded.write(tmp_path / "states.csv"), "cannot hold"),
        (lambda: THEORY.with_rule({"nothing": "dino"}), "nothing"),
        (lambda: THEORY.with_rule("acdm"), "choose from"),
        (lambda: ks.Structure.random(3, 4).with_rule("dino"), "no skill table"),
        (lambda: ks.blim.fit(answers_under("dina"), graded, method="md"), "method='ml'"),
    ]:
        with pytest.raises(ks.InputError, match=cause):
            call()


@pytest.mark.parametrize(
    ("name", "options", "likelihood", "parameters", "indices"),
    [
        ("ecpe", {}, -42841.49, 63, (559.4, 343, 0.0147, 0.0334)),
        ("ecpe", {"rule": "dino"}, -42920.50, 63, None),
        ("ecpe", {"rule": "gdina", "monotone": False}, -42738.56, 81, (508.9, 325, 0.0139, 0.0316)),
        ("ecpe", {"rule": "gdina"}, -42739.76, 81, None),
        ("fraction", {"rule": "gdina", "monotone": False}, -4265.82, 445, None),
        ("fraction", {"distribution": "higher-order"}, -4425.07, 56, None),
    ],
    ids=str,
)
def test_the_figures_of_gdina(data, name, options, likelihood, parameters, indices):
    fit = ks.blim.fit(
        data / f"tests/{name}_responses.csv", data / f"tests/{name}_skills.csv", **options
    )
    assert fit.log_likelihood > likelihood - 0.05
    assert fit.parameters == parameters
    if indices:
        assert fit.m2 == pytest.approx(indices[0], abs=0.1)
        assert (fit.m2_degrees_of_freedom, round(fit.rmsea, 4), round(fit.srmsr, 4)) == indices[1:]
    if indices and options:
        assert round(fit.accuracy, 3) == 0.755
        assert fit.skills["share"].round(3).tolist() == [0.380, 0.560, 0.670]
        assert fit.skills["accuracy"].round(3).tolist() == [0.898, 0.857, 0.917]

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from click.testing import CliRunner
from knowstate.cli import main
from numpy.testing import assert_allclose, assert_array_equal

LOG, ABILITY, DIFFICULTY = reference.individual_tutor(500, 6, 10, 8, seed=1)
NEW = reference.individual_tutor(500, 6, 10, 8, seed=1)[0].query("student < 5")


def with_extras(log):
    """Times, a feature, blanks, and answers on two skills."""
    random = np.random.default_rng(0)
    log = log.assign(
        timestamp=1.7e9 + random.integers(1, 100, len(log)).cumsum() / 4,
        mood=np.where(random.random(len(log)) < 0.1, np.nan, random.normal(size=len(log))),
        correct=log["correct"].mask(random.random(len(log)) < 0.05),
    )
    skills = log["skill"].astype(str)
    return log.assign(skill=skills.mask(log["item"] % 7 == 0, skills + "~~extra"))


@pytest.fixture(scope="module")
def fit():
    return ks.bkt.fit_individual(LOG)


@pytest.fixture(scope="module")
def rich_fit():
    return ks.bkt.fit_individual(with_extras(LOG.query("student < 150")), features=["mood"])


def test_predictions_agree_with_brute_force(tmp_path, every_vector_width):
    fit = ks.bkt.fit_individual(
        LOG.query("student < 60"), drift=False, spacing=False, history=False
    )
    fit.save(tmp_path / "fit.json")
    saved = json.loads((tmp_path / "fit.json").read_text())["content"]
    for student in range(3):
        rows = LOG.query(f"student == {student} and skill < 2")[:7]
        places = [
            (saved["skills"].index(row.skill), saved["items"].index(row.item), row.correct)
            for row in rows.itertuples()
        ]
        expected = np.log(reference.individual_likelihood(saved["logits"], places))
        assert fit.evaluate(rows).log_likelihood == pytest.approx(expected, abs=1e-4)


def test_abilities_difficulties_and_effects_are_recovered(fit):
    abilities, items = fit.abilities().sort_index(), fit.items.sort_index()
    assert fit.converged
    assert np.corrcoef(abilities["ability"], ABILITY)[0, 1] > 0.8
    assert 0.91 < abilities.eval("low <= @ABILITY <= high").mean() < 0.985
    assert np.corrcoef(items["difficulty"], DIFFICULTY)[0, 1] > 0.9
    assert items.eval("low <= @DIFFICULTY <= high").mean() > 0.85
    assert_allclose(
        fit.effects.loc["ability", ["initial", "learn", "guess"]], [1, 0.7, 0.5], atol=0.3
    )
    assert fit.drift < 0.01


def test_a_feature_that_matters_is_found():
    random = np.random.default_rng(2)
    helped = random.random(len(LOG)) < 0.3
    log = LOG.assign(
        helped=helped, correct=LOG["correct"] | (helped & (random.random(len(LOG)) < 0.4))
    )
    assert ks.bkt.fit_individual(log, features="helped").effects.loc["helped", "guess"] > 0.3


@pytest.mark.parametrize(
    "leak", ["1 - correct", "(1 - correct) * (item % 5 == 0) * item", "correct * item"]
)
def test_a_feature_that_gives_its_row_away_is_refused(leak):
    log = LOG.assign(hints=LOG.eval(leak, engine="python"))
    with pytest.raises(ks.InputError, match="'hints' gives away its own row"):
        ks.bkt.fit_individual(log, features=["hints"])
    earlier = log.assign(hints=log.groupby("student")["hints"].shift())
    assert "hints" in ks.bkt.fit_individual(earlier, features=["hints"]).effects.index


def test_no_answer_changes_a_prediction_at_or_before_itself(rich_fit):
    log = with_extras(NEW.query("student == 0"))[:30].reset_index(drop=True)
    before = rich_fit.predict(log)[["known_before", "p_correct"]]
    for row in range(len(log) - 1):
        changed = log.copy()
        changed.loc[row, "correct"] = float(log.loc[row, "correct"] != 1)
        after = rich_fit.predict(changed)[["known_before", "p_correct"]]
        assert_array_equal(after.loc[:row], before.loc[:row])
        assert not after.equals(before)


@pytest.mark.parametrize("without", [[], ["item"], ["timestamp"]])
def test_an_answer_repeated_for_each_skill_does_not_give_itself_away(without):
    coins = np.random.default_rng(0).integers(2, size=2000)
    once = LOG.query("student < 50")[:2000].assign(correct=coins, timestamp=1.7e9 + np.arange(2000))
    log = (
        pd.concat([once, once.assign(skill=once["skill"] + 10)])
        .sort_index(kind="stable")
        .drop(columns=without)
    )
    assert ks.bkt.cross_validate(log, individual=True, folds=2, items=False).auc < 0.55
    fit = ks.bkt.fit_individual(log)
    assert (fit.answers, fit.evaluate(log).log_likelihood) == (
        2000,
        pytest.approx(fit.log_likelihood),
    )


def test_items_that_are_numbered_within_skills_are_separate_answers():
    log = LOG.assign(item=LOG["item"] % 2)
    fit = ks.bkt.fit_individual(log)
    assert (fit.answers, fit.evaluate(log).log_likelihood) == (
        len(log),
        pytest.approx(fit.log_likelihood),
    )


def test_an_order_within_each_skill_does_not_order_the_skills(fit):
    log = NEW.sample(frac=1, random_state=0)
    counted = log.assign(order=log.groupby(["student", "skill"]).cumcount())
    assert_array_equal(fit.predict(counted), fit.predict(log))
    with pytest.raises(ks.InputError, match="within each skill only"):
        fit.predict(counted[::-1])


def test_features_may_be_truths_with_blanks_and_have_any_name():
    truths = (NEW["item"] % 2 == 0).astype("boolean").mask(NEW["item"] % 5 == 0)
    first, *others = (
        ks.bkt.fit_individual(NEW.assign(ability=form), features=["ability"])
        for form in (truths.astype("float32"), truths, truths.astype("string").str.upper())
    )
    assert all(first.log_likelihood == other.log_likelihood for other in others)
    assert len(first.simulate(NEW.assign(ability=1))) == len(NEW)
    with pytest.raises(ks.InputError, match="gives away"):
        ks.bkt.fit_individual(NEW[:40].assign(copy=NEW["correct"]), features=["copy"])


def test_rates_stay_believable_even_if_the_data_pull_the_other_way():
    backwards = LOG[::-1].assign(correct=1 - LOG["correct"] * (LOG["skill"] % 2))
    fit = ks.bkt.fit_individual(backwards, max_slip=0.2, max_guess=0.3)
    assert (fit.effects.loc["ability"] * [1, 1, 1, -1, -1] >= 0).all()
    for rates in (fit.skills, fit.items):
        assert rates["slip"].max() <= 0.2 + 1e-6
        assert rates["guess"].max() <= 0.3 + 1e-6
    free = ks.bkt.fit_individual(backwards).items
    assert (free["guess"] + free["slip"]).max() <= 1


def test_mastery_means_success_and_noise_is_not_believed(fit):
    assert LOG["correct"][fit.predict(LOG)["known_before"] >= 0.95].mean() > 0.85
    coins = np.random.default_rng(0).integers(2, size=len(LOG))
    mixed = ks.bkt.fit_individual(LOG.assign(correct=LOG["correct"].where(LOG["skill"] > 1, coins)))
    assert (mixed.skills["flags"][:2] != "").all()
    assert (fit.skills["flags"] == "").all()


def test_each_ingredient_can_be_switched_off():
    off = dict.fromkeys(["ability", "items", "spacing", "history", "forgetting"], False)
    bare = ks.bkt.fit_individual(LOG, **off)
    assert (bare.effects.index.tolist(), len(bare.items), bare.drift) == (["skills"], 0, 0)
    plain = ks.bkt.fit(LOG, priors=None)
    assert_allclose(reference.rates_of(bare), reference.rates_of(plain), atol=0.04)


def test_the_tracker_gives_what_predict_gives_and_survives_saving(rich_fit, tmp_path):
    log = with_extras(NEW).replace({"skill": {"5": "new"}, "item": {3: 999}}).reset_index(drop=True)
    predicted, tracker = rich_fit.predict(log), rich_fit.tracker(log[:100])
    assert predicted.attrs["unseen"].keys() == {"skill", "item"}
    for row in log[100:].itertuples():
        if row.Index == 150:
            tracker.save(tmp_path / "tracker.json")
            tracker = pickle.loads(pickle.dumps(ks.load(tmp_path / "tracker.json")))
        known = {"item": row.item, "time": row.timestamp, "features": {"mood": row.mood}}
        skills, own = row.skill.split("~~"), predicted.loc[[row.Index]]
        chances = [tracker.p_correct(row.student, skill, **known) for skill in skills]
        assert sorted(chances) == sorted(own["p_correct"])
        assert tracker.update(row.student, skills, row.correct, **known) == own["known_next"].min()
    assert tracker.unseen_skills == ["new"]
    assert len(tracker.to_frame()) == len(rich_fit.mastery(log))
    with pytest.raises(ks.InputError, match='map "mood"'):
        tracker.update("ana", "0", 1)


def test_times_mean_the_same_in_any_form(rich_fit, tmp_path):
    log = with_extras(NEW).assign(timestamp=lambda rows: (4 * rows["timestamp"] - 5e9).round())
    dates = pd.to_datetime(log["timestamp"], unit="s")
    forms = [
        log["timestamp"] * 1000,
        dates,
        dates.astype(str),
        dates.dt.strftime("%d %b %Y %H:%M:%S"),
    ]
    expected = rich_fit.predict(log)["p_correct"]
    for form in forms:
        log.assign(timestamp=form).sample(frac=1, random_state=0).to_csv(
            tmp_path / "log.csv", index=False
        )
        assert_array_equal(rich_fit.predict(log.assign(timestamp=form))["p_correct"], expected)
        assert_array_equal(
            np.sort(rich_fit.predict(tmp_path / "log.csv")["p_correct"], 0), np.sort(expected, 0)
        )
    assert "time" in rich_fit.predict(log.drop(columns="timestamp")).attrs["unseen"]


def test_a_saved_fit_is_whole(rich_fit, tmp_path):
    rich_fit.save(tmp_path / "first.json")
    for copy in (ks.load(tmp_path / "first.json"), pickle.loads(pickle.dumps(rich_fit))):
        copy.save(tmp_path / "second.json")
        assert (tmp_path / "second.json").read_bytes() == (tmp_path / "first.json").read_bytes()
        assert repr(copy) == repr(rich_fit)
        assert_array_equal(copy.predict(with_extras(NEW)), rich_fit.predict(with_extras(NEW)))


def test_threads_and_workers_give_the_same_bits(fit):
    assert_array_equal(ks.bkt.fit_individual(LOG, threads=3).items, fit.items)
    with ThreadPoolExecutor(2) as pool:
        found = [
            ks.bkt.cross_validate(LOG, individual=True, folds=2, executor=each)
            for each in (None, pool)
        ]
    assert_array_equal(found[0].p_correct, found[1].p_correct)
    assert found[0].auc > ks.bkt.cross_validate(LOG, folds=2).auc + 0.03


def test_simulated_students_behave_as_predicted(fit):
    simulated = fit.simulate(LOG, seed=3)
    evaluation = fit.evaluate(simulated)
    assert evaluation.calibration_error < 0.015
    assert evaluation.student_spread == 0
    assert simulated["known"].mean() == pytest.approx(
        fit.predict(simulated)["known_before"].mean(), abs=0.02
    )


def test_only_individual_tracing_is_calibrated_for_weak_students(fit):
    plain = ks.bkt.fit(LOG)
    gaps = [
        each.evaluate(LOG).calibration_by_student().eval("predicted - observed")
        for each in (plain, fit)
    ]
    assert gaps[0]["weakest"] > 0.05
    assert gaps[1].abs().max() < 0.025
    assert "Students differ" in plain.summary()
    assert "Students differ" not in ks.bkt.fit(plain.simulate(LOG)).summary()


@pytest.mark.parametrize(
    "rows",
    [
        [(1, "a", 1)],
        [(1, "a", 0)] * 5000,
        [(1, "a", 1)] * 5000 + [(1, "a", 0)],
        [(1, "a", None), (2, "b", 1)],
    ],
    ids=range(4),
)
def test_degenerate_logs_give_finite_results(rows, tmp_path):
    log = pd.DataFrame(rows, columns=["student", "skill", "correct"])
    fit = ks.bkt.fit_individual(log)
    fit.save(tmp_path / "fit.json")
    assert "0 of" in ks.load(tmp_path / "fit.json").summary()
    assert np.isfinite(fit.predict(log).iloc[:, :4]).all(axis=None)
    assert np.isfinite(fit.abilities()).all(axis=None)


def test_the_command_fits_reports_predicts_and_evaluates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_extras(LOG.query("student < 60")).to_csv("log.csv", index=False)

    def run(line):
        return CliRunner().invoke(main, ["bkt", *line.split()], catch_exceptions=False).output

    found = json.loads(
        run(
            "fit log.csv --individual --features mood --no-drift --out m.json --report r.html "
            "--json"
        )
    )
    assert (found["drift"], found["effects"][-1]["effect"]) == (0, "mood")
    assert "Items, hardest first" in (tmp_path / "r.html").read_text("utf-8")
    assert json.loads(run("evaluate log.csv m.json --json"))["log_likelihood"] == pytest.approx(
        found["log_likelihood"], abs=0.01
    )
    assert "Mastery" in run("predict log.csv m.json --mastery")
    assert "weakest" in run("evaluate log.csv --individual --folds 2")
    assert "--priors has no use in individual tracing" in run(
        "fit log.csv --individual --priors none"
    )
    assert "--features has no use in plain tracing" in run("fit log.csv --features mood")


def test_mastery_is_what_the_next_practice_would_start_from():
    fit = ks.bkt.fit_individual(LOG, items=False)
    rows = fit.predict(LOG.query("student == 0 and skill == 0"))
    assert_array_equal(rows["known_next"][:-1], rows["known_before"][1:])

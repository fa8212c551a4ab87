import json
import subprocess
import sys
from pathlib import Path

import knowstate as ks
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from knowstate.cli import main

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=["plain", "individual"])
def fitter(request):
    if request.param == "plain":
        return lambda log: ks.bkt.fit(log, guess_slip_by="item")
    return ks.bkt.fit_individual


@pytest.fixture(scope="module")
def fit(fitter, practice):
    return fitter(practice)


def test_a_state_goes_through_json_and_on_with_the_same_bits(fit, practice):
    log = practice[practice["student"] == 3].replace({"multiply": "new"})
    first, second, found = fit.tracker(), fit.tracker(), []
    for row in log.itertuples():
        found.append(first.update(3, row.skill, row.correct, item=row.item + 1))
        state = first.export("3")
        assert json.loads(json.dumps(state, allow_nan=False)) == state
        first.remove(3)
        assert first.export(3) == fit.tracker().export("nobody")
        second.update(3, "replaced", 1)
        second.restore(3, json.loads(json.dumps(state)))
        first, second = second, first
    assert found == fit.predict(log.assign(item=log["item"] + 1))["known_next"].tolist()
    assert first.unseen_skills == ["new"]


def test_a_bad_state_is_refused_and_changes_nothing(fit, practice):
    tracker = fit.tracker(practice)
    state = tracker.export(0)
    changes = [
        {"version": 2},
        {"kind": "other"},
        {"skills": {"add": [0.5, 0.1, 0]}},
        {"weights": [np.nan] * 8},
    ]
    for bad in [None, json.dumps(state), {}, *(state | change for change in changes)]:
        with pytest.raises(ks.InputError, match="export gave"):
            tracker.restore(0, bad)
    assert tracker.export(0) == state


@pytest.mark.parametrize("path", sorted(HERE.glob("states/*/*.json")), ids=str)
def test_released_states_are_restored(path):
    case = json.loads(path.read_text())
    tracker = ks.load(HERE / "saved" / case["model"]).tracker()
    tracker.restore("ana", case["state"])
    assert tracker.p_correct("ana", **case["question"]) == pytest.approx(
        case["p_correct"], abs=1e-6
    )


def test_a_switch_keeps_states_and_takes_the_new_rates(fit, fitter, practice):
    newer = fitter(practice[practice["skill"] != "add"].assign(item=lambda log: log["item"] + 1))
    tracker, fresh = fit.tracker(practice), newer.tracker()
    state = tracker.export(0)
    tracker.switch(newer)
    fresh.restore(0, state)
    assert tracker.export(0) == state
    assert tracker.unseen_skills == ["add"]
    for student in (0, "new"):
        assert tracker.update(student, "subtract", 0, item=2) == fresh.update(
            student, "subtract", 0, item=2
        )
    other = ks.bkt.fit_individual if isinstance(fit, ks.bkt.Fit) else ks.bkt.fit
    with pytest.raises(ks.InputError, match="cannot switch"):
        tracker.switch(other(practice))


def test_recommendations_respect_prerequisites_and_come_to_an_end(fit):
    tracker, order = fit.tracker(), [("add", "subtract"), ("subtract", "multiply")]
    seen = []
    while (step := tracker.recommend("ana", prerequisites=order, target=0.6)) and len(seen) < 100:
        chances = [tracker.p_correct("ana", step.skill, item=item) for item in range(3)]
        assert step.item == np.abs(np.array(chances) - 0.6).argmin()
        tracker.update("ana", step.skill, True, item=step.item)
        seen.append(step.skill)
    assert step is None
    assert list(dict.fromkeys(seen)) == ["add", "subtract", "multiply"]
    assert tracker.recommend("bo", {"new": ["x"]})[:2] == ("new", "x")
    assert (
        tracker.recommend("bo", prerequisites=ks.Structure.from_prerequisites(order)).skill == "add"
    )
    for faulty in ([*order, ("multiply", "add")], [("typo", "add"), *order], ("ab", "cd")):
        with pytest.raises(ks.InputError, match="prerequisites"):
            tracker.recommend("bo", prerequisites=faulty)


def test_a_skill_that_cannot_be_mastered_is_not_recommended_for_ever():
    rates = {"skill": ["a"], "initial": 0.2, "learn": 0.2, "guess": 0.2, "slip": 0.1, "forget": 0.2}
    tracker = ks.bkt.Model(rates).tracker()
    assert tracker.recommend("ana")[:2] == ("a", None)
    for _ in range(6):
        tracker.update("ana", "a", 1)
    assert tracker.recommend("ana") is None


def test_stateless_workers_equal_the_batch_result():
    run = subprocess.run(
        [sys.executable, HERE.parent / "examples/workers.py"], capture_output=True, text=True
    )
    assert run.stdout.count("300 answers equal the batch") == 2, run.stderr


def test_predictions_carry_their_labels_to_parquet_and_polars(fit, practice, tmp_path):
    log = practice.assign(skill=practice["skill"].mask(practice.index < 2))
    predicted = fit.predict(pl.from_pandas(log))
    assert pl.from_pandas(predicted).select("student", "skill", "row").rows() == [
        (row.student, row.skill, row.Index) for row in log[2:].itertuples()
    ]
    evaluation = fit.evaluate(log)
    for table in (
        predicted,
        fit.mastery(log),
        fit.skills,
        evaluation.performance(),
        fit.class_report(log).students,
    ):
        table.to_parquet(tmp_path / "table.parquet")
        labels = table.reset_index()[
            [name for name in ("student", "skill") if name in table.reset_index()]
        ]
        for frame in (
            pl.read_parquet(tmp_path / "table.parquet"),
            pl.from_pandas(table, include_index=True),
        ):
            assert frame[list(labels)].rows() == list(labels.itertuples(index=False, name=None))


def test_a_day_without_rows_gives_empty_tables(fit, practice, write, tmp_path):
    header = write("student,skill,correct,item\n")
    for day in (practice[:0], pl.from_pandas(practice[:0]), header):
        for verb in (fit.predict, fit.mastery):
            assert verb(day).empty
            assert list(verb(day)) == list(verb(practice))
        assert fit.tracker(day).to_frame().empty
        for verb in (fit.evaluate, ks.bkt.fit, ks.bkt.fit_individual):
            with pytest.raises(ks.InputError, match="no answers"):
                verb(ks.read_log(day, allow_empty=True))
    for name, day in (("empty", practice[:0]), ("full", practice)):
        fit.predict(day).to_parquet(tmp_path / f"{name}.parquet")
    assert len(pl.read_parquet(tmp_path / "*.parquet")) == len(practice)
    fit.save(model := tmp_path / "model.json")
    out = tmp_path / "out.csv"
    assert (
        CliRunner()
        .invoke(
            main,
            ["bkt", "predict", str(header), str(model), "--out", str(out)],
            catch_exceptions=False,
        )
        .exit_code
        == 0
    )
    assert pd.read_csv(out).empty

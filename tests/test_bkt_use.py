from concurrent.futures import ThreadPoolExecutor

import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import log_of, tracing_model


def test_one_answer_by_hand():
    assert_allclose(
        tracing_model().predict(log_of("1", "0")).iloc[:, :4],
        [[0.3, 0.41, 0.658537, 0.726829], [0.3, 0.41, 0.050847, 0.240678]],
        atol=1e-6,
    )


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int32, np.int64, np.uint64, float])
def test_tracker_and_batch_agree_for_any_type_of_answer(dtype):
    model, answers = tracing_model(0.3, 0.15, 0.1, 0.2), np.array([1, 1, 0, 0], dtype)
    tracker = model.tracker()
    live = [tracker.update("ana", "s", answer) for answer in answers][-1]
    assert (
        live
        == model.mastery(log_of("1100").assign(correct=answers))["mastery"][0]
        == pytest.approx(0.746384842)
    )
    assert (
        tracker.mastery("ana", "s"),
        tracker.mastered("ana", "s"),
        tracker.mastered("ana", "s", 0.7),
    ) == (live, False, True)


def test_the_tracker_equals_the_batch_for_every_variant_and_across_threads(variant_fit, practice):
    log = practice.assign(
        item=practice.index % 4,
        skill=practice["skill"].replace("add", "new"),
        correct=practice["correct"].where(practice.index % 7 > 0),
    )
    tracker = variant_fit.tracker()

    def play(rows):
        return [
            (
                tracker.p_correct(row.student, row.skill, item=row.item, group=row.group),
                tracker.update(
                    row.student,
                    row.skill,
                    row.correct,
                    item=row.item,
                    resource=row.hint,
                    group=row.group,
                ),
            )
            for row in rows.itertuples()
        ]

    with ThreadPoolExecutor(4) as threads:
        live = np.concatenate(list(threads.map(play, [rows for _, rows in log.groupby("student")])))
    assert_array_equal(live, variant_fit.predict(log)[["p_correct", "known_next"]])
    states = [
        each.to_frame().sort_values(["student", "skill"], ignore_index=True)
        for each in (tracker, variant_fit.tracker(log))
    ]
    pd.testing.assert_frame_equal(*states)


def test_a_refused_update_changes_nothing():
    tracker = tracing_model(initial=0, guess=0).tracker()
    for correct, cause in [(0.75, r"0\.75"), ("yes", "yes"), (1, "impossible")]:
        with pytest.raises(ks.InputError, match=cause):
            tracker.update("ana", "s", correct)
    with pytest.raises(ks.InputError, match="several skills"):
        tracker.update("ana", "s~~t", 0)
    assert tracker.to_frame().empty
    assert tracker.update("ana", "t", pd.NA) == 0.2
    assert tracker.unseen_skills == ["t"]


def test_new_skills_and_items_fall_back_and_are_counted(practice):
    fit = ks.bkt.fit(practice, guess_slip_by="item")
    new = pd.DataFrame({"student": 0, "skill": ["divide", "add"], "item": [0, 99], "correct": 1})
    predicted = fit.predict(new)
    expected = [
        rates["initial"] * (1 - rates["slip"]) + (1 - rates["initial"]) * rates["guess"]
        for rates in (fit.fallback, fit.skills.loc["add"])
    ]
    assert_allclose(predicted["p_correct"], expected)
    assert predicted.attrs["unseen"] == fit.evaluate(new).unseen == {"skill": 1, "item": 1}
    assert ks.bkt.cross_validate(pd.concat([practice, new]), guess_slip_by="item").unseen == {
        "skill": 1,
        "item": 1,
    }


def test_coin_flips_cannot_be_predicted():
    log = log_of(*map(str, np.random.default_rng(0).integers(2, size=1000)))
    assert ks.bkt.cross_validate(log).auc == pytest.approx(0.5, abs=0.05)
    assert "learn: no evidence" in ks.bkt.fit(log).skills.loc["s", "flags"]


def test_no_answer_changes_a_prediction_at_or_before_itself(variant_fit, practice):
    flipped = practice.assign(
        correct=practice["correct"].where(practice.index != 3, 1 - practice["correct"])
    )
    for predict in (
        lambda log: variant_fit.predict(log)["p_correct"].to_numpy(),
        lambda log: ks.bkt.cross_validate(log).p_correct,
    ):
        before, after = predict(practice), predict(flipped)
        assert_array_equal(before[:4], after[:4])
        assert before[4] != after[4]


def test_a_split_keeps_each_student_on_one_side(practice):
    train, test = ks.read_log(practice).split(0.2, seed=1)
    assert (len(train) + len(test), len(test.student.labels)) == (len(practice), 30)
    assert not set(train.student.labels) & set(test.student.labels)


def auc_of(chance, right):
    return (np.sign(chance[right][:, None] - chance[~right]).mean() + 1) / 2


def test_metrics_and_errors_equal_their_definitions(true_tutor, practice):
    first, second = (
        true_tutor.evaluate(practice),
        ks.bkt.Model(true_tutor.skills.assign(initial=0.5, learn=0.05, guess=0.4)).evaluate(
            practice
        ),
    )
    chance, right = first.p_correct, practice["correct"].to_numpy() == 1
    assert first.auc == pytest.approx(auc_of(chance, right))
    assert first.rmse == pytest.approx(np.sqrt(np.mean((chance - right) ** 2)))
    assert first.accuracy == np.mean((chance >= 0.5) == right)
    assert first.log_likelihood == pytest.approx(reference.trace_log(true_tutor, practice)[0])
    assert first.aic == pytest.approx(24 - 2 * first.log_likelihood)
    assert first.calibration()["answers"].sum() == len(practice)
    own = (practice["skill"] == "subtract").to_numpy()
    assert first.skills.loc["subtract", "auc"] == pytest.approx(auc_of(chance[own], right[own]))
    assert first.skills.loc["subtract", "auc_se"] == pytest.approx(
        true_tutor.evaluate(practice[own]).auc_se
    )

    resamples = (
        np.arange(len(practice))
        .reshape(150, -1)[np.random.default_rng(0).integers(150, size=(150, 150))]
        .reshape(150, -1)
    )
    aucs = np.array(
        [
            [auc_of(each.p_correct[rows], right[rows]) for each in (first, second)]
            for rows in resamples
        ]
    )
    assert first.auc_se == pytest.approx(aucs[:, 0].std(), rel=0.15)
    assert first.versus(second).table.loc["auc", "se"] == pytest.approx(
        np.diff(aucs).std(), rel=0.15
    )


def test_auc_is_undefined_for_answers_all_alike_and_says_why():
    evaluation = tracing_model().evaluate(log_of("11", "1"))
    assert evaluation.auc is None
    assert "all are right" in evaluation.summary()


def test_an_answer_with_two_skills_updates_both_and_is_scored_once(true_tutor):
    log = ks.read_log(
        pd.DataFrame(
            {"order": 7, "student": "u1", "skill": ["add", "multiply", "multiply"], "correct": 1}
        )
    )
    assert (len(log), log.dropped, len(true_tutor.mastery(log))) == (2, {"duplicate": 1}, 2)
    for same in (log, log.to_frame()):
        evaluation = true_tutor.evaluate(same)
        assert evaluation.answers == 1
        assert evaluation.log_likelihood == pytest.approx(
            np.log(true_tutor.predict(log)["p_correct"].mean())
        )


def test_rows_are_traced_in_their_order_and_returned_in_the_callers():
    log = log_of("1101").assign(order=["10", "9", "100", "9"]).set_axis(list("wxyz"))
    log["timestamp"] = log.pop("order")
    predicted = tracing_model().predict(log)
    assert predicted.index.tolist() == list("wxyz")
    assert_array_equal(
        predicted.loc[list("xzwy")].iloc[:, :4], tracing_model().predict(log_of("1110")).iloc[:, :4]
    )


def test_table_1_of_beck_and_chang():
    family = tracing_model(0.56, 0.1, 0, 0.05).identifiability("s")
    members = pd.DataFrame([family.member(guess) for guess in (0, 0.3, 0.527)])
    assert_allclose(members["initial"], [0.56, 0.36, 0.01], atol=0.005)
    assert members["practice_to_mastery"].tolist() == [21, 25, 29]
    assert_allclose(members["p_right_after_right"], [0.95, 0.74, 0.579], atol=0.003)


@pytest.mark.parametrize("forget", [0, 0.03])
def test_a_family_shares_one_curve_and_more_data_narrow_it(forget):
    truth = tracing_model(0.36, 0.1, 0.3, 0.05, forget)
    few, many = (
        truth.identifiability("s", truth.simulate(students=students), threshold=0.7)
        for students in (10, 5000)
    )
    curves = ks.bkt.Model(few.table).curves()["p_correct"].unstack()
    assert_allclose(curves - curves.iloc[0], 0, atol=1e-12)
    assert np.ptp(many.practice_range) < np.ptp(few.practice_range)
    assert few.table["log_likelihood"][7] == pytest.approx(
        reference.trace_log(tracing_model(*few.members[7]), truth.simulate(students=10))[0]
    )


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.8, 0.95])
def test_practice_to_mastery_is_where_the_curve_crosses(threshold):
    rates = np.random.default_rng(0).uniform(0.01, [1, 1, 0.3, 0.3, 0.3], (200, 5))
    model = ks.bkt.Model(pd.DataFrame(rates, columns=reference.RATES))
    reached = model.curves(practices=500)["known"].unstack().to_numpy() >= threshold
    assert_array_equal(
        model.practice_to_mastery(threshold),
        np.where(reached.any(axis=1), reached.argmax(axis=1), np.inf),
    )


def test_initial_is_regressed_on_a_covariate(true_tutor):
    line = true_tutor.regress_initial({"multiply": 3, "add": 1, "subtract": 2, "other": 9})
    assert (line.slope, line.intercept, line.r_squared, line.skills) == pytest.approx(
        (0.2, 0, 1, 3)
    )


def test_pybkt_parameters_are_taken_over(write):
    plain = "skill,param,class,value\ns,prior,default,0.3\n"
    plain += "s,learns,default,0.2\ns,forgets,default,0.0\n"
    model = ks.bkt.from_pybkt(write(plain + "s,guesses,default,0.2\ns,slips,default,0.1\n"))
    pd.testing.assert_frame_equal(model.skills, tracing_model().skills)
    classes = write(plain + "s,guesses,x,0.1\ns,guesses,y,0.5\ns,slips,x,0.1\ns,slips,y,0.2\n")
    assert ks.bkt.from_pybkt(classes, guess_slip_by="template").tracker().p_correct(
        "u", "s", item="y"
    ) == pytest.approx(0.59)
    with pytest.raises(ks.InputError, match="guess_slip_by="):
        ks.bkt.from_pybkt(classes)

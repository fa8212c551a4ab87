import knowstate as ks
import numpy as np
import pandas as pd
import pytest
from reference import log_of, tracing_model


def test_thresholds_equal_a_loop_over_histories(true_tutor):
    log = (
        true_tutor.simulate(students=60, practices=12, seed=2)
        .sample(frac=1, random_state=0)
        .sort_values("student", kind="stable")
    )
    declared, following, later = [], [], []
    for _, rows in (
        true_tutor.predict(log).assign(correct=log["correct"]).groupby(["student", "skill"])
    ):
        after = next((at + 1 for at, known in enumerate(rows["known_next"]) if known >= 0.9), 99)
        declared.append(after)
        following += rows["correct"].tolist()[after : after + 1]
        later += rows["correct"].tolist()[after:]
    declared = np.array(declared)
    expected = {
        "declared_after": np.quantile(declared, 0.5, method="inverted_cdf"),
        "next_right": np.mean(following),
        "later_right": np.mean(later),
        "practice_saved": len(later) / len(log),
        "over_practised": np.mean(declared < 12),
        "under_practised": np.mean(declared > 12),
        "stuck": np.mean(declared > 10),
    }
    assert true_tutor.evaluate(log).thresholds(0.9).loc[0.9].to_dict() == pytest.approx(expected)


def test_the_median_student_is_declared_long_before_the_curve_gets_there():
    model = ks.bkt.Model(
        {
            "skill": ["slow", "never"],
            "initial": 0.6,
            "learn": 0.03,
            "guess": 0.2,
            "slip": 0.1,
            "forget": [0, 0.3],
        }
    )
    found = model.practice_until_declared()
    log = model.simulate(students=3000, practices=20)
    left_early = log[log.index % 20 < 2 + log["student"] % 18]
    assert found["practice_to_mastery"]["slow"] > 60
    assert found["median_student"]["never"] == np.inf
    assert (
        abs(
            found["median_student"]["slow"]
            - model.evaluate(left_early).mastery_by_skill()["declared_after"]["slow"]
        )
        <= 1
    )


def test_every_kind_of_model_has_a_median_student(variant_fit, practice):
    individual = ks.bkt.fit_individual(practice, features=["hint"])
    many = pd.concat(
        [
            practice.assign(
                student=practice["student"] + 150 * copy, item=None, hint=None, group=None
            )
            for copy in range(10)
        ],
        ignore_index=True,
    )
    for fit in (variant_fit, individual):
        seen = fit.evaluate(fit.simulate(many)).mastery_by_skill(0.8)["declared_after"]
        assert (fit.practice_until_declared(0.8)["median_student"] - seen).abs().max() <= 1


def test_skill_models_are_compared_on_the_answers_that_they_share(practice):
    log = practice.assign(
        one="all", some=practice["skill"].mask(practice.index % 8 == 7), same=practice["skill"]
    )
    for source in (log, ks.read_log(log)):
        comparison = ks.bkt.compare(source, ["one", "some", "same"])
        assert comparison.table["clear"].to_dict() == {"some": False, "same": False, "one": True}
        assert {each.answers for each in comparison.evaluations.values()} == {len(log) * 7 // 8}
        assert "chance could explain its lead over 'same'" in comparison.describe().verdict[0]
    with pytest.raises(ks.InputError, match="models="):
        ks.bkt.compare(log)


def test_versus_pairs_the_common_answers(true_tutor, variant_fit, practice):
    first, second, both = practice[:2400], practice[1200:][::-1].sort_index(), practice[1200:2400]
    found = true_tutor.evaluate(first).versus(variant_fit.evaluate(second))
    assert found.answers == len(both)
    pd.testing.assert_frame_equal(
        found.table, true_tutor.evaluate(both).versus(variant_fit.evaluate(both)).table
    )
    with pytest.raises(ks.InputError, match="share answers"):
        true_tutor.evaluate(first).versus(true_tutor.evaluate(practice[2400:]))


def test_a_bent_curve_leads_the_review_and_a_faulty_item_is_named(true_tutor):
    log = true_tutor.simulate(students=400, practices=10, seed=3)
    log["item"] = np.random.default_rng(0).integers(20, size=len(log))
    sound = true_tutor.evaluate(log)
    assert sound.odd_items.empty
    assert sound.skills_to_review["gap"].max() < 0.02
    log.loc[(log["skill"] == "add") & (log["item"] == 7), "correct"] = 0
    log.loc[(log["skill"] == "multiply") & (log.index % 10 == 9), "correct"] = 0
    flawed = true_tutor.evaluate(log)
    assert flawed.odd_items.index[0] == ("add", 7)
    assert flawed.skills_to_review.index[0] == "multiply"


def test_a_class_report_says_who_is_stuck(tmp_path):
    log = log_of("1111", "0100100000", "01").assign(
        student=lambda log: log["student"].replace({"u1": "<b>"})
    )
    log.loc[len(log)] = {"student": "u0", "skill": "t", "correct": 0}
    report = tracing_model().class_report(log)
    assert report.to_frame()["s"].to_dict() == {"u0": "mastered", "<b>": "stuck", "u2": "learning"}
    assert report.students["next"].to_dict() == {"<b>": "t", "u0": "t", "u2": "s"}
    assert report.students["stuck_on"].iloc[0] == "s"
    report.report(tmp_path / "class.html")
    assert "&lt;b&gt;" in (tmp_path / "class.html").read_text("utf-8")


def test_wrong_answers_are_never_reported_as_mastery():
    model = ks.bkt.Model({"skill": ["s"], "initial": 0.99, "learn": 0.5, "guess": 0.4, "slip": 0.5})
    assert model.class_report(log_of("000000")).to_frame().iloc[0, 0] == "learning"


def test_a_diagnosis_has_a_class_report():
    chain = ks.Structure.from_prerequisites([("a", "b"), ("b", "c")])
    answers = pd.DataFrame([[1, 1, 0]] * 8 + [[0, 0, 0], [1, 1, 1]], columns=list("abc"))
    report = ks.blim.Model(chain, slip=0.02, guess=0.02).diagnose(answers).class_report()
    assert report.to_frame().loc[8].tolist() == ["stuck", "stuck", "not yet"]
    assert report.students["next"][[8, 0, 9]].tolist() == ["a", "c", ""]

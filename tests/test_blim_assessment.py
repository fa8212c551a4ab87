import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy


def random_model(seed, items, states):
    random = np.random.default_rng(seed)
    slip, guess = random.uniform(0.02, 0.4, (2, items))
    return ks.blim.Model(
        ks.Structure.random(items, states, seed=seed),
        slip=slip,
        guess=guess,
        probability=random.dirichlet(np.ones(states)),
    )


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize(("items", "states"), [(1, 2), (6, 40), (65, 17), (300, 33), (4000, 5)])
def test_diagnosis_equals_brute_force(items, states):
    model = random_model(items, items, states)
    answers = model.simulate(30).answers.astype(float)
    answers[np.random.default_rng(0).random(answers.shape) < np.linspace(0, 1, 30)[:, None]] = (
        np.nan
    )
    found, expected = model.diagnose(answers), reference.posterior(answers, *reference.parts(model))
    assert_allclose(found.mastery, expected @ model.structure.to_frame().to_numpy(), atol=1e-10)
    assert_allclose(found.ready, expected @ model.structure.next_steps.unpack(), atol=1e-10)
    assert_array_equal(found.state["state"], expected.argmax(axis=1))
    assert_allclose(found.state["probability"], expected.max(axis=1))


def test_skills_that_the_answers_cannot_show_are_undecided(theory):
    model = ks.blim.Model(theory, slip=0.001, guess=0.001)
    found = model.diagnose(
        pd.DataFrame([[1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 0, 0]], ["first", "second"], list("abcdef"))
    )
    assert_allclose(found.skills, [[1, 0, 0], [1, 1, 0]], atol=1e-4)
    assert_allclose(found.skills_undecided, [[0, 0, 1], [0, 0, 0]], atol=1e-4)
    assert found.state.loc["first", "items"] == "{a, b}"
    assert found.to_frame()["learn_next"].tolist() == ["c", "e"]


def test_a_student_who_knows_everything_has_nothing_to_learn_next(true_test):
    found = true_test.diagnose(dict.fromkeys("abcdef", 1))
    assert found.ready.max(axis=None) > 0.01
    assert found.to_frame()["learn_next"].tolist() == [""]


def test_some_items_or_one_student_are_enough(true_test):
    whole = true_test.diagnose(pd.DataFrame([dict.fromkeys("abcdef") | {"e": 1}]))
    assert_array_equal(true_test.diagnose({"e": 1}).mastery, whole.mastery)


@pytest.mark.usefixtures("every_vector_width")
@pytest.mark.parametrize("seed", range(3))
def test_the_next_item_lowers_entropy_most(seed):
    model = random_model(seed, 7, 37)
    test, answers = model.adaptive_test(confidence=1), np.full((1, 7), np.nan)
    while (item := test.next_item()) is not None:
        now, gains = reference.posterior(answers, *reference.parts(model))[0], np.zeros(7)
        for other in np.flatnonzero(np.isnan(answers[0])):
            right = np.where(
                reference.parts(model)[0][:, other],
                1 - reference.slips_and_guesses(model)[0, other],
                reference.slips_and_guesses(model)[1, other],
            )
            gains[other] = entropy(now, base=2) - sum(
                joint.sum() * entropy(joint, base=2) for joint in (now * right, now * (1 - right))
            )
        assert_allclose(test.information, gains, atol=1e-10)
        assert item == gains.argmax()
        answers[0, item] = item % 2
        test.answer(item, item % 2)
    assert len(test.answers) == 7
    assert test.state == model.diagnose(answers).state["state"][0]


def test_the_simulator_replays_the_test_that_a_user_would_run():
    true_test = random_model(0, 6, 9)
    responses = true_test.simulate(20).to_frame()
    replayed = true_test.simulate_adaptive(responses, confidence=0.8).students
    for student, answers in responses.iterrows():
        test = true_test.adaptive_test(confidence=0.8)
        while not test.finished:
            test.answer(test.next_item(), answers[test.next_item()])
        assert (len(test.answers), test.state) == tuple(
            replayed.loc[student, ["items_asked", "state"]]
        )
    assert_array_equal(replayed["full_test_state"], true_test.diagnose(responses).state["state"])


def test_simulated_tests_are_as_accurate_as_they_are_confident(true_test):
    found = true_test.simulate_adaptive(5000, confidence=0.8)
    assert found.accuracy == pytest.approx(found.students["probability"].mean(), abs=0.02)
    assert found.mean_length < 6


def test_a_refused_answer_changes_nothing(theory):
    test = ks.blim.Model(theory, slip=0, guess=0).adaptive_test()
    test.answer("a", True)
    for item, correct, cause in [
        ("a", 1, "already"),
        ("b", 0, "impossible"),
        ("c", 2, "is 2"),
        ("q", 1, "'q'"),
    ]:
        with pytest.raises(ks.InputError, match=cause):
            test.answer(item, correct)
    assert test.answers == {"a": True}

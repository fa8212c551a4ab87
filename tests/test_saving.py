import json
import os
import pickle
import unicodedata
from pathlib import Path

import knowstate as ks
import pandas as pd
import pytest
from conftest import SCALE
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from reference import log_of, tracing_model

SAVED = sorted((Path(__file__).parent / "saved").glob("*/*.json"))


@pytest.fixture(scope="module")
def things(theory, true_test, blim_fit, true_tutor, variant_fit, practice):
    test = blim_fit.adaptive_test()
    test.answer("c", True)
    return [
        theory,
        true_test,
        blim_fit,
        test,
        true_tutor,
        variant_fit,
        variant_fit.tracker(practice),
    ]


def test_everything_survives_saving_and_pickling(things, tmp_path):
    for thing in things:
        thing.save(tmp_path / "first.json")
        for copy in (ks.load(tmp_path / "first.json"), pickle.loads(pickle.dumps(thing))):
            copy.save(tmp_path / "second.json")
            assert (type(copy), repr(copy)) == (type(thing), repr(thing))
            assert (tmp_path / "second.json").read_bytes() == (tmp_path / "first.json").read_bytes()


def test_loaded_fits_go_on_with_the_same_bits(blim_fit, variant_fit, practice, tmp_path):
    def reloaded(thing):
        thing.save(tmp_path / "saved.json")
        return ks.load(tmp_path / "saved.json")

    assert_array_equal(reloaded(blim_fit).bootstrap(10).g2, blim_fit.bootstrap(10).g2)
    assert_array_equal(reloaded(variant_fit).predict(practice), variant_fit.predict(practice))
    assert_array_equal(
        reloaded(variant_fit).bootstrap(3, log=practice).by_item["guess_low"],
        variant_fit.bootstrap(3).by_item["guess_low"],
    )
    with pytest.raises(ks.InputError, match="pass log="):
        reloaded(variant_fit).bootstrap(3)
    tracker = reloaded(tracing_model().tracker(log_of("1" * 1000)))
    assert [tracker.update("u0", "s", 0) for _ in range(1200)] == tracing_model().predict(
        log_of("1" * 1000 + "0" * 1200)
    )["known_next"][1000:].tolist()


@given(
    st.lists(
        st.text(st.characters(categories=["L", "P", "S"]), min_size=1),
        min_size=1,
        max_size=4,
        unique_by=lambda text: unicodedata.normalize("NFC", text),
    )
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=4, unique=True),
    st.floats(0, 1),
)
def test_any_labels_and_rates_come_back_exactly(tmp_path_factory, skills, rate):
    model = ks.bkt.Model(pd.DataFrame(rate, skills, ["initial", "learn", "guess", "slip"]))
    model.save(path := tmp_path_factory.getbasetemp() / "model.json")
    pd.testing.assert_frame_equal(ks.load(path).skills, model.skills, check_exact=True)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_files_of_every_release_open_whole(path, tmp_path):
    ks.load(path).save(tmp_path / "again.json")
    assert (
        json.loads((tmp_path / "again.json").read_text("utf-8"))["content"]
        == json.loads(path.read_text("utf-8"))["content"]
    )


def test_files_of_version_1_keep_their_meaning():
    loaded = {path.stem: ks.load(path) for path in SAVED if path.parent.name == "1"}
    assert len(loaded) == 9
    assert loaded["bkt-model"].predict(log_of("1"))["known_next"][0] == pytest.approx(
        0.726829, abs=1e-6
    )
    assert loaded["tracker"].mastery("u0", "s") == pytest.approx(0.726829, abs=1e-6)
    assert loaded["blim-model"].items.loc["b"].tolist() == [0.1, 0.2]
    assert loaded["adaptive-test"].answers == {"a": True}
    fit = loaded["blim-fit"]
    assert fit.diagnose(fit.responses).log_probability @ fit.responses.counts == pytest.approx(
        fit.log_likelihood
    )


def test_a_failed_save_leaves_the_old_file_whole(true_tutor, tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    path.write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        true_tutor.save(path)
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "old")


def test_damaged_and_newer_files_get_a_clear_error(write):
    text = SAVED[0].read_text("utf-8")
    for damaged, cause in [
        (text[:-30], "damaged.*truncated"),
        ("{}", "damaged"),
        (text.replace('"version":1', '"version":99'), "newer knowstate"),
    ]:
        with pytest.raises(ks.InputError, match=cause):
            ks.load(write(damaged))


@settings(max_examples=600 * SCALE)
@given(st.data())
def test_any_edit_gives_a_usable_result_or_an_input_error(tmp_path_factory, data):
    node = whole = json.loads(data.draw(st.sampled_from(SAVED)).read_text("utf-8"))
    key = "content"
    while isinstance(node[key], list | dict) and node[key] and data.draw(st.integers(0, 7)):
        node = node[key]
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    if data.draw(st.booleans()):
        del node[key]
    else:
        node[key] = data.draw(
            st.sampled_from([None, -1, 0, 1, 0.5, 7, 1e300, "", "x", "11", [], {}, True])
        )
    path = tmp_path_factory.getbasetemp() / "edited.json"
    path.write_text(json.dumps(whole))
    try:
        told = repr(ks.load(path))
    except ks.InputError as error:
        told = str(error)
    assert told


@pytest.mark.parametrize(
    "folder", sorted({path.parent for path in SAVED}), ids=lambda path: path.name
)
def test_a_saved_fit_with_every_variant_predicts_as_its_release_did(folder):
    rows = pd.read_csv(folder / "predictions.csv")
    predicted = ks.load(folder / "bkt-variants.json").predict(rows.iloc[:, :6], smoothed=True)
    pd.testing.assert_frame_equal(predicted.iloc[:, :5], rows.iloc[:, 6:], rtol=1e-12, atol=0)


def test_version_1_keeps_items_apart_that_would_now_be_one():
    assert ks.load(SAVED[0].with_name("structure-spaced.json")).items == ("a", "a ")


def test_individual_tracing_of_version_2_keeps_its_meaning():
    tracker = ks.load(SAVED[-1].with_name("individual-tracker.json"))
    chance = tracker.p_correct(0, "0", item=1, time=1.7e9 + 500, features={"mood": 1})
    assert chance == pytest.approx(0.898749, abs=1e-6)


def test_rules_curves_groups_and_weights_of_version_2_keep_their_meaning():
    fit = ks.load(SAVED[-1].with_name("blim-skills.json"))
    logs = fit.diagnose(fit.responses).log_probability
    assert logs @ fit.responses.weighted_counts == pytest.approx(fit.log_likelihood)

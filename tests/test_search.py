from concurrent.futures import ThreadPoolExecutor

import knowstate as ks
import numpy as np
import pandas as pd
import pytest
import search
from calibration import skill_table
from click.testing import CliRunner
from knowstate.cli import main

QUICK = {"resamples": 4, "effort": 0.5}
CHAIN = [("a", "b"), ("b", "c"), ("a", "d"), ("d", "e"), ("c", "f"), ("e", "f")]
TABLE = skill_table(14, 3, np.random.default_rng(0))


def answers_to(structure, students=2000, guess=0.1):
    return ks.blim.Model(structure, slip=0.08, guess=guess).simulate(students, seed=3).to_frame()


@pytest.mark.parametrize(
    "design", [("prerequisites", 12, 30), ("skills", 14, 4), ("states", 14, 30)], ids=str
)
@pytest.mark.parametrize("missing", [0, 0.15])
def test_each_kind_of_structure_is_recovered(design, missing):
    truth = search.truth_of(*design, seed=5)
    answers, new = truth.simulate(3000).to_frame(), truth.simulate(3000, seed=1)
    answers = answers.mask(np.random.default_rng(0).random(answers.shape) < missing)
    proposal = ks.blim.propose(answers, **QUICK)
    found = proposal.candidates[proposal.best]
    assert proposal.best == design[0]
    assert len(found) < 1.5 * len(truth.structure)
    assert (
        search.per_student(answers, found, new)
        > search.per_student(answers, truth.structure, new) - 0.05
    )


def test_prerequisites_come_with_shares_a_diagram_and_a_comparison(tmp_path):
    truth = ks.Structure.from_prerequisites(CHAIN)
    proposal = ks.blim.propose(answers_to(truth), family="prerequisites", count=2)
    assert proposal.candidates[proposal.compare().best] == truth
    assert set(proposal.prerequisites.query("direct and share >= 0.8").index) == set(CHAIN)
    assert "It is firm" in proposal.summary()
    assert "100%" in [text.get_text() for text in proposal.plot_prerequisites().axes[0].texts]
    assert proposal.held_out.students == 500
    proposal.report(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("items", "students", "held_out"), [(6, 2000, 0.25), (14, 300, 0.25), (8, 500, 0), (3, 4, 0.25)]
)
def test_independent_items_give_no_prerequisite(items, students, held_out):
    proposal = ks.blim.propose(search.independent(items, students, 1), held_out=held_out, **QUICK)
    assert proposal.best == "no structure"
    assert proposal.candidates[proposal.best].prerequisites() == []
    assert "students to show it" in " ".join(proposal.describe().verdict)


def test_few_students_are_not_called_firm():
    answers = search.truth_of("prerequisites", 15, 80, seed=1).simulate(60)
    assert "It is firm" not in ks.blim.propose(answers).summary()


def test_a_cap_that_the_data_refute_is_lifted_unless_it_was_given():
    truth = ks.Structure.from_skills(TABLE)
    answers = answers_to(truth, 4000, guess=0.5)
    proposal = ks.blim.propose(answers, family="skills", **QUICK)
    assert (proposal.caps, proposal.structure) == ((1, 1), truth)
    assert ks.blim.propose(answers, family="skills", max_guess=0.2, **QUICK).caps[1] == 0.2


def test_the_result_does_not_depend_on_threads_or_workers():
    answers = answers_to(ks.Structure.from_skills(TABLE), 200)
    with ThreadPoolExecutor(3) as executor:
        found = [
            ks.blim.propose(answers, **QUICK, **how)
            for how in ({"threads": 1}, {"threads": 3}, {"executor": executor})
        ]
    assert len({each.summary() for each in found}) == 1


def test_an_experts_structure_changes_only_where_the_data_demand():
    truth = ks.Structure.from_prerequisites(CHAIN)
    answers = answers_to(truth)
    assert ks.blim.propose(answers, start=truth, **QUICK).best == "given"
    mended = ks.blim.propose(
        answers, start=ks.Structure.from_prerequisites([*CHAIN, ("b", "e")]), **QUICK
    )
    assert mended.changes.to_numpy().tolist() == [["e", "b", "dropped", 1]]
    free = ks.Structure.random(list("abcdefgh"), 12)
    mended = ks.blim.propose(answers_to(free), start=ks.Structure(free.to_frame()[:-1]), **QUICK)
    assert mended.changes[["state", "change"]].to_numpy().tolist() == [
        [free.state_names()[-1], "added"]
    ]


def test_flipped_entries_are_mended_and_a_right_table_is_left_alone():
    found = pd.DataFrame(
        [search.mended(seed, flipped) for seed in range(3) for flipped in (0.1, 0)]
    )
    assert found["mended"].mean() >= 0.95
    assert found["right ones changed"].max() == 0


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table,
        lambda table: table.astype(bool).reset_index(names="item"),
        pd.DataFrame.to_numpy,
    ],
)
def test_the_mended_table_is_shaped_like_the_given_one(form):
    wrong = TABLE.copy()
    wrong.iloc[0, 1] = 1
    check = ks.blim.check_skills(
        answers_to(ks.Structure.from_skills(TABLE)), form(wrong), resamples=4
    )
    pd.testing.assert_frame_equal(check.table, pd.DataFrame(form(TABLE)))
    [change] = check.changes.itertuples()
    assert (change.item, change.change, change.share) == ("q0", "dropped", 1)
    assert change.gain > 50


def test_the_commands_write_what_the_others_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = ks.Structure.from_skills(TABLE)
    ks.write_table(answers_to(truth), "answers.csv")
    for line in (
        "propose answers.csv --out found.csv --resamples 2 --json",
        "propose answers.csv --skills found.csv --resamples 0 --report report.html",
        "check-skills answers.csv --skills found.csv --out mended.csv --report check.html --json",
    ):
        result = CliRunner().invoke(main, ["blim", *line.split()], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert ks.read_structure("found.csv") == ks.read_structure("mended.csv") == truth


def test_items_that_go_together_are_named():
    truth = ks.Structure.from_prerequisites([("a", "b"), ("b", "a"), ("b", "c"), ("c", "d")])
    answers = ks.blim.Model(truth, slip=0.05, guess=0.05).simulate(800)
    proposal = ks.blim.propose(answers, family="prerequisites", resamples=0)
    assert "others: 'a = b'." in " ".join(str(proposal).split())


def test_lifting_the_caps_loses_nothing_that_was_found_under_them():
    truth = search.truth_of("prerequisites", 30, 800, seed=11)
    answers = truth.simulate(3000, seed=11)
    proposal = ks.blim.propose(answers, family="prerequisites", resamples=0, seed=11)
    assert proposal.caps == (1, 1)
    assert len(proposal.structure) > len(truth.structure) / 2

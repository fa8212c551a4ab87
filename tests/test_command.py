import json
import subprocess
import sys

import knowstate as ks
import pandas as pd
import pytest
from click.testing import CliRunner
from knowstate.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, blim_fit, practice):
    monkeypatch.chdir(tmp_path)
    ks.write_table(blim_fit.responses.to_frame(), "responses.csv")
    ks.write_table(practice, "log.csv")
    blim_fit.structure.write("true.csv")
    blim_fit.structure.renamed("acbdef").write("wrong.csv")

    def ran(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    return ran


def test_blim_fit_and_diagnose(run, blim_fit):
    found = run(
        "blim fit responses.csv --structure true.csv --bootstrap 30 --out fit.json --table "
        "items.csv --json"
    )
    assert found["log_likelihood"] == blim_fit.log_likelihood
    assert found["bootstrap"]["p_value"] == blim_fit.bootstrap(30).p_value
    assert pd.read_csv("items.csv")["item"].tolist() == list("abcdef")
    assert "on its upper bound" in run(
        "blim fit responses.csv --structure true.csv --max-slip 0.05"
    )
    assert "The class, by item" in run("blim diagnose responses.csv fit.json --out students.csv")
    students = run("blim diagnose responses.csv --structure true.csv --json")["students"]
    assert (
        [row["state"] for row in students]
        == pd.read_csv("students.csv")["state"].tolist()
        == blim_fit.diagnose(blim_fit.responses).state["state"].tolist()
    )


def test_blim_compare_and_study(run, tmp_path):
    found = run(
        "blim compare responses.csv wrong.csv true.csv --bounds 1,0.1 --bootstrap 3 --relax --json"
    )
    assert (found["best"], len(found["table"]), found["relaxation"]["noisy_items"]) == (
        "true",
        4,
        [],
    )
    assert "p0" in run(
        "blim study --items 6 --states 8 --data-sets 2 --true-bounds 0.1 --figures figures"
    )
    assert len(list(tmp_path.glob("figures/*.png"))) == 3


def test_bkt_fit_predict_and_evaluate(run, practice):
    fit = ks.bkt.fit(practice, guess_slip_by="item")
    assert (
        run("bkt fit log.csv --guess-slip-by item --out model.json --bootstrap 3 --json")[
            "log_likelihood"
        ]
        == fit.log_likelihood
    )
    assert "maximum likelihood" in run("bkt fit log.csv --priors none --table plain.csv")
    run("bkt predict log.csv model.json --out rows.parquet")
    assert (
        pd.read_parquet("rows.parquet")["p_correct"].tolist()
        == fit.predict(practice)["p_correct"].tolist()
    )
    assert len(run("bkt predict log.csv plain.csv --mastery --json")["rows"]) == 450
    found = run("bkt evaluate log.csv model.json --versus plain.csv --json")
    assert found["auc"] == found["difference"]["table"][0]["first"] == fit.evaluate(practice).auc
    assert "Cross-validation" in run("bkt evaluate log.csv --folds 3")


def test_structures_are_built_described_and_converted(run, write):
    write("item,a,b,c\nc,1,0,0\nc,0,1,0\n", "clauses.csv")
    run("structure build clauses.csv --kind clauses --out built.csv")
    run("structure convert built.csv --form basis --out basis.txt")
    found = run("structure describe basis.txt --json")
    assert (found["states"], found["is_learning_space"], found["backward_graded"]) == (
        7,
        True,
        ["c"],
    )
    assert "a = b" in run("structure describe true.csv --project a,b,c --plot-states states.svg")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bkt fit responses.csv", "name it with --skill from"),
        ("bkt fit log.csv --correct item", "set --threshold"),
        ("bkt fit log.csv --out log.csv", "would be overwritten"),
        ("bkt predict log.csv true.txt", "does not exist"),
        ("bkt evaluate log.csv true.csv --forgetting", "--forgetting has no use"),
        ("bkt fit log.csv --table skills.xlsx", "must end in .csv"),
        ("blim fit responses.csv", "either --structure"),
        ("blim fit responses.csv --structure true.csv --max-guess 2", "from 0 to 1"),
        ("blim diagnose responses.csv true.csv", "no file that knowstate saved"),
        ("blim fit responses.csv --structure true.csv --out nowhere/fit.json", "no folder"),
    ],
)
def test_bad_input_ends_with_a_short_message(run, line, cause):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code
    assert cause in result.stderr


def test_help_needs_no_heavy_import():
    script = (
        "import sys, knowstate.cli; sys.exit('pandas' in sys.modules or 'numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_options_without_effect_are_refused(practice, true_tutor, write):
    with pytest.raises(ks.InputError, match="needs guess_slip_by="):
        ks.bkt.fit(practice, shrinkage=3)
    with pytest.raises(ks.InputError, match="its own students"):
        true_tutor.simulate(practice, students=5)
    file = str(write("a,b\n0,0\n1,0\n1,1\n"))
    result = CliRunner().invoke(
        main, ["blim", "fit", file, "--structure", file, "--scheduler", "x"]
    )
    assert "--scheduler has no use without --bootstrap" in result.output

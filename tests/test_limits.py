"""Large inputs inside the limits give results, and those past them are refused."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, pairwise

import knowstate as ks
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from knowstate.cli import main


def two_chains(length):
    return [*pairwise(range(length)), *pairwise(range(length, 2 * length))]


def test_a_fit_of_2000_items_has_a_summary():
    model = ks.blim.Model(ks.Structure.random(2000, 10), slip=0.1, guess=0.1)
    assert "over 1e15" in ks.blim.fit(model.simulate(50), model.structure, starts=1).summary()


def test_long_chains_are_built_or_refused():
    assert len(ks.Structure.from_prerequisites(two_chains(300))) == 301**2
    with pytest.raises(ks.InputError, match="limit of 1,000,000"):
        ks.Structure.from_prerequisites(two_chains(2500))


def test_a_space_with_a_large_basis_is_inspected():
    space = ks.Structure.from_basis([set(each) for each in combinations(range(14), 5)])
    assert space.is_space
    assert len(space.basis()) == 2002
    assert not ks.Structure(space.to_frame().drop(5000)).is_space
    diagnosis = ks.blim.Model(space, slip=0.001, guess=0.001).diagnose(np.zeros((1, 14)))
    assert (diagnosis.ready > 0.99).all(axis=None)


def test_prerequisites_with_too_many_states_are_still_described(write):
    def described(items):
        rows = "".join(f"a{at},b{at}\n" for at in range(items // 2))
        path = str(write(f"before,after\n{rows}"))
        assert CliRunner().invoke(main, ["structure", "describe", path]).exit_code == 0
        return json.loads(
            CliRunner().invoke(main, ["structure", "describe", path, "--json"]).output
        )

    small, large = described(6), described(300)
    assert (small.pop("states"), large.pop("states")) == (27, None)
    assert len(large["direct_prerequisites"]) == len(large["forward_graded"]) == 150
    for name, value in small.items():
        assert value == (large[name][: len(value)] if isinstance(value, list) else large[name])


def test_too_much_practice_is_refused_before_it_is_simulated(true_tutor):
    with pytest.raises(ks.InputError, match="limit of 50,000,000"):
        true_tutor.simulate(students=3_000_000)


def test_a_higher_order_distribution_of_too_many_skills_is_refused():
    structure = ks.Structure.from_skills(np.eye(19, dtype=int))
    with pytest.raises(ks.InputError, match="18 unrelated skills"):
        ks.blim.fit(np.eye(19), structure, distribution="higher-order")


@pytest.mark.parametrize(
    "options", [{"learn_by": "hint"}, {"individual": True, "features": ["hint"]}], ids=str
)
def test_tasks_carry_no_source_file(practice, tmp_path, options):
    class Weighing(ThreadPoolExecutor):
        def submit(self, task):
            sizes.append(len(sent := pickle.dumps(task)))
            return super().submit(pickle.loads(sent))

    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(practice.index, "min")
    practice.assign(essay="x" * 1000, timestamp=times).to_csv(
        path := tmp_path / "log.csv", index=False
    )
    sizes = []
    with Weighing(2) as executor:
        found = ks.bkt.cross_validate(path, executor=executor, **options)
    assert found.log_loss == ks.bkt.cross_validate(path, **options).log_loss
    assert max(sizes) < path.stat().st_size / 10

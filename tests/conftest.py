import os
from pathlib import Path

import knowstate as ks
import pandas as pd
import pytest
from hypothesis import settings
from knowstate import _core

#: Multiplies the number of examples in every property test.
SCALE = int(os.environ.get("KNOWSTATE_EXAMPLES", "1"))
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150 * SCALE
)
settings.load_profile("seeded")

CASES = Path(__file__).parent / "cases"
DATA = Path(os.environ.get("KNOWSTATE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the public data are not in {DATA}; KNOWSTATE_DATA names their folder")
    return DATA


@pytest.fixture(params=_core.vector_levels())
def every_vector_width(request):
    _core.use_vector_level(request.param)
    yield
    _core.use_vector_level(_core.vector_levels()[0])


@pytest.fixture
def write(tmp_path):
    def written(content, name="file.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return written


@pytest.fixture(scope="session")
def theory():
    """Six items on three skills, with every parameter identified."""
    needs = [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0], [1, 1, 1], [1, 1, 1]]
    return ks.Structure.from_skills(pd.DataFrame(needs, list("abcdef"), ["x", "y", "z"]))


@pytest.fixture(scope="session")
def true_test(theory):
    return ks.blim.Model(
        theory, slip=[0.1, 0.15, 0.1, 0.2, 0.1, 0.15], guess=[0.2, 0.1, 0.15, 0.1, 0.2, 0.1]
    )


@pytest.fixture(scope="session")
def blim_fit(true_test):
    return ks.blim.fit(true_test.simulate(600, seed=1), true_test.structure)


@pytest.fixture(scope="session")
def true_tutor():
    rates = {"initial": [0.2, 0.4, 0.6], "learn": [0.1, 0.2, 0.3], "guess": 0.2, "slip": 0.1}
    return ks.bkt.Model(pd.DataFrame(rates, ["add", "subtract", "multiply"]))


@pytest.fixture(scope="session")
def practice(true_tutor):
    log = true_tutor.simulate(students=150, practices=8, seed=1).drop(columns="known")
    return log.assign(item=log.index % 3, hint=log.index % 2, group=log["student"] % 2)


@pytest.fixture(scope="session")
def variant_fit(practice):
    return ks.bkt.fit(
        practice, guess_slip_by="item", learn_by="hint", initial_by="group", forgetting=True
    )

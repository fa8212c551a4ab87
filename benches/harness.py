"""Timing, data and peers for the benchmarks."""

import json
import os
import subprocess
import sys
import time
import venv
from functools import cache
from pathlib import Path

import knowstate as ks
import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs" / "images"
DATA = Path(os.environ.get("KNOWSTATE_DATA", ROOT.parent / "shared" / "data"))


class NoDataError(Exception):
    pass


def data(name):
    if not (DATA / name).exists():
        raise NoDataError(
            f"{DATA / name} is absent; KNOWSTATE_DATA names the folder of public data"
        )
    return DATA / name


def timed(work, seconds=1.0, least=3):
    """The result and the least time of several runs, which is the one least disturbed."""
    times = []
    while len(times) < least or sum(times) < seconds:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def once(work):
    return timed(work, 0, 1)


def show(title, rows):
    frame = pd.DataFrame(rows)
    print(
        f"\n## {title}\n{frame.to_string(index=False, na_rep='', float_format=_number)}", flush=True
    )


def _number(value):
    return f"{value:.1f}" if abs(value) >= 100 else f"{value:.4g}"


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


@cache
def _pybkt_python():
    """pyBKT's wheel is pure Python, so it is built from source, in its own environment."""
    home = Path(os.environ.get("PYBKT_VENV", ROOT / ".venv-pybkt"))
    python = home / "bin" / "python"
    if not list(home.glob("lib/*/site-packages/pyBKT/fit/E_step*.so")):
        venv.create(home, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        needs = ["scikit-learn==1.5.2", "pandas<3", "numpy<2.3", "requests", "setuptools", "wheel"]
        subprocess.run([*install, *needs], check=True)
        from_source = ["--no-deps", "--no-build-isolation", "--no-binary", "pybkt"]
        subprocess.run([*install, *from_source, "pybkt==1.4.3"], check=True)
    return python


@cache
def pybkt(name, variant="plain"):
    """pyBKT's times and likelihoods on one of the public logs."""
    logs = [data(f"logs/{name}_{part}.tsv") for part in ("train", "test")]
    command = [_pybkt_python(), Path(__file__).with_name("pybkt_peer.py"), *logs, variant]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def first_release():
    """A folder that holds release 0.1.0, built from this repository's history."""
    home = Path(os.environ.get("KNOWSTATE_FIRST_RELEASE", ROOT / "target" / "first-release"))
    if not (home / "knowstate").exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", home]
        subprocess.run([*install, f"git+{ROOT.as_uri()}@a43dfc1"], check=True)
    return home


def skill_test(name):
    structure = ks.read_structure(data(f"tests/{name}_skills.csv"))
    return pd.read_csv(data(f"tests/{name}_responses.csv"))[list(structure.items)], structure


def log_frame(name, part="train"):
    return pd.read_csv(data(f"logs/{name}_{part}.tsv"), sep="\t")


def random_tracing(skills, seed=0):
    random = np.random.default_rng(seed)
    ranges = {
        "initial": (0.1, 0.7),
        "learn": (0.03, 0.3),
        "guess": (0.1, 0.35),
        "slip": (0.03, 0.2),
    }
    return ks.bkt.Model(
        pd.DataFrame({rate: random.uniform(*span, skills) for rate, span in ranges.items()})
    )


def simulated_log(answers, skills, mean_length=10, seed=0):
    """Histories of varied length, with the students' rows together as a tutor would export them."""
    random = np.random.default_rng(seed)
    lengths = random.geometric(1 / mean_length, int(1.2 * answers / mean_length) + 10)
    per_student = min(skills, 20)
    history = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)[:answers]
    skill = (history.astype(np.int64) * 7919 % skills).astype(np.int32)
    design = pd.DataFrame(
        {"student": history // per_student, "skill": skill, "correct": np.int8(1)}
    )
    return design.assign(
        correct=random_tracing(skills).simulate(design, seed=seed)["correct"].astype(np.int8)
    )


def random_blim(items, states, noise=0.2, seed=0):
    slip, guess = np.random.default_rng(seed).uniform(0, noise, (2, items))
    return ks.blim.Model(ks.Structure.random(items, states, seed=seed), slip=slip, guess=guess)


def command(*arguments):
    program = Path(sys.executable).with_name("knowstate")
    return subprocess.run([program, *map(str, arguments)], check=True, capture_output=True).stdout

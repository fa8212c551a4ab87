import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, ProcessPoolExecutor

import knowstate as ks
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from knowstate import _core
from knowstate.cli import main
from numpy.testing import assert_array_equal


@pytest.fixture(scope="module")
def work(blim_fit):
    """Everything that can be spread, as functions of where it runs."""
    large = ks.blim.Model(ks.Structure.random(16, 40), slip=0.2, guess=0.2)
    rates = np.random.default_rng(0).uniform(0.05, 0.4, (14, 4))
    tutor = ks.bkt.Model(
        {
            "skill": range(14),
            **dict(zip(["initial", "learn", "guess", "slip"], rates.T, strict=True)),
        }
    )
    log = tutor.simulate(students=30, practices=5).assign(item=lambda rows: rows.index % 3)
    rivals = {"a": blim_fit.structure, "b": blim_fit.structure.renamed("acbdef")}

    def compare(**where):
        found = ks.blim.compare(blim_fit.responses, rivals, bounds=[0.5], bootstrap=3, **where)
        return np.append(found.table["g2"], found.wins)

    return {
        "bootstrap": lambda **where: blim_fit.bootstrap(70, seed=1, **where).item_misfit,
        "intervals": lambda **where: blim_fit.bootstrap(3, **where).items["slip_low"],
        "compare": compare,
        "study": lambda **where: ks.blim.recovery_study(
            items=6, states=10, students=100, data_sets=3, **where
        ).table["mean_true"],
        "tracing": lambda **where: ks.bkt.fit(
            log, guess_slip_by="item", ties={"learn": [[0, 9]]}, **where
        ).predict(log),
        "tracing bootstrap": lambda **where: (
            ks.bkt.fit(log).bootstrap(5, **where).skills.drop(columns="flags")
        ),
        "cross-validation": lambda **where: ks.bkt.cross_validate(log, **where).p_correct,
        "sharded fit": lambda threads=None, executor=None: (
            ks.blim.fit(large.simulate(9000), large.structure, starts=2, threads=threads).states
        ),
    }


def assert_same_bits(work, **where):
    for name, run in work.items():
        assert_array_equal(run(**where), run(threads=1), err_msg=name)


@pytest.mark.parametrize("threads", [2, 5])
def test_any_number_of_threads_gives_the_same_bits(work, threads):
    assert_same_bits(work, threads=threads)


def _die_once(marker, task):
    if not marker.exists():
        marker.touch()
        os._exit(1)
    return task()


class KillsAWorker(Executor):
    """Passes tasks on; the third takes its worker down with it, the first time that it runs."""

    def __init__(self, executor, marker):
        self.executor, self.marker, self.submitted = executor, marker, 0

    def submit(self, task):
        self.submitted += 1
        return (
            self.executor.submit(_die_once, self.marker, task)
            if self.submitted == 3
            else self.executor.submit(task)
        )


def check_executor(work, executor, marker):
    assert_same_bits(work, executor=executor)
    assert_array_equal(
        work["bootstrap"](executor=KillsAWorker(executor, marker)), work["bootstrap"]()
    )
    assert marker.exists()


def test_a_process_pool_gives_the_same_bits_even_if_a_worker_dies(work, tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        check_executor(work, pool, tmp_path / "died")


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_dask_cluster_gives_the_same_bits_even_if_a_worker_dies(work, tmp_path):
    on_loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster,
        Client(cluster) as client,
    ):
        check_executor(work, client.get_executor(pure=False), tmp_path / "died")
        study = ["blim", "study", "--items=5", "--states=6", "--data-sets=2", "--json"]
        there, here = (
            CliRunner().invoke(main, study + where)
            for where in (["--scheduler", cluster.scheduler_address], [])
        )
        assert (there.exit_code, there.stdout) == (0, here.stdout)


SET_UP = """
import os, knowstate as ks
model = ks.blim.Model(ks.Structure.random(20, 200), slip=0.2, guess=0.2)
fit = ks.blim.fit(model.simulate(300), model.structure, starts=2)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_of_a_script_without_a_main_guard_can_fit():
    script = """
if child := os.fork():
    raise SystemExit(os.waitpid(child, 0)[1] != 0)
os._exit(ks.blim.fit(fit.responses, fit.structure, starts=2).g2 != fit.g2)
"""
    assert subprocess.run([sys.executable, "-c", SET_UP + script], timeout=60).returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_run_that_would_take_an_hour():
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    print(flush=True)
    fit.bootstrap(1_000_000)
except KeyboardInterrupt:
    print(len(fit.bootstrap(2).g2))
"""
    with subprocess.Popen([sys.executable, "-c", SET_UP + script], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0].strip() == b"2"
        finally:
            child.kill()


def test_threads_are_obeyed_by_what_a_result_computes_later(blim_fit, monkeypatch):
    fit, seen = ks.blim.fit(blim_fit.responses, blim_fit.structure, threads=3), []
    count = np.bincount
    monkeypatch.setattr(np, "bincount", lambda *data: seen.append(_core.threads()) or count(*data))
    assert len(fit.discrepancies)
    assert (seen, _core.threads()) == ([3], None)

"""Every feature through every interface, on shapes that nothing was tuned to."""

import ctypes
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import knowstate as ks
import numpy as np
import pandas as pd
import polars as pl
from calibration import skill_table
from harness import command, once, random_blim, show, simulated_log, timed
from knowstate import _core


def _milliseconds(**works):
    return {name.replace("_", " "): 1e3 * timed(work, 0.2, 1)[1] for name, work in works.items()}


def blim_shapes():
    def row(items, states, students, missing):
        model = random_blim(items, states)
        answers = model.simulate(students).answers.astype(np.float32)
        answers[np.random.default_rng(0).random(answers.shape) < missing] = np.nan
        frame = pd.DataFrame(answers).add_prefix("q")
        structure, arrow = model.structure.renamed(frame.columns), pl.from_pandas(frame)
        fit, time = timed(lambda: ks.blim.fit(answers, structure, starts=1), 0.2, 1)
        return {
            "items x states x students": f"{items} x {states} x {students}",
            "missing": missing,
            "passes": fit.iterations,
            "fit": 1e3 * time,
            **_milliseconds(
                read_array=lambda: ks.read_responses(answers),
                read_pandas=lambda: ks.read_responses(frame),
                read_polars=lambda: ks.read_responses(arrow),
                mdml=lambda: ks.blim.fit(answers, structure, method="mdml", max_iterations=5),
                summary=lambda: pickle.loads(pickle.dumps(fit)).summary(),
                diagnose=lambda: fit.diagnose(frame).to_frame(),
                residuals=lambda: pickle.loads(pickle.dumps(fit)).pair_residuals,
            ),
        }

    shapes = [
        (5, 8, 200, 0),
        (5, 8, 10**6, 0),
        (30, 500, 5000, 0),
        (30, 500, 5000, 0.85),
        (40, 10_000, 2000, 0),
        (300, 300, 2000, 0),
        (300, 300, 2000, 0.85),
    ]
    show("BLIM shapes, one start, in milliseconds", [row(*shape) for shape in shapes])
    return []


def skill_shapes():
    def row(items, skills, students):
        table = pd.DataFrame(skill_table(items, skills, np.random.default_rng(5)))
        structure = ks.Structure.from_skills(table)
        answers = ks.blim.Model(structure, slip=0.12, guess=0.18).simulate(students).answers
        frame = pd.DataFrame(answers, columns=structure.items)
        fit = ks.blim.fit(frame, structure)
        grouped = frame.assign(school=frame.index % 2)
        return {
            "items x skills x students": f"{items} x {skills} x {students}",
            **_milliseconds(
                dina=lambda: ks.blim.fit(frame, structure),
                gdina=lambda: ks.blim.fit(frame, structure, rule="gdina"),
                higher_order=lambda: ks.blim.fit(frame, structure, distribution="higher-order"),
                groups=lambda: ks.blim.fit(grouped, structure, group="school"),
                m2=lambda: pickle.loads(pickle.dumps(fit)).m2,
                shares=lambda: pickle.loads(pickle.dumps(fit)).skills,
                check_skills=lambda: ks.blim.check_skills(frame, table, resamples=0),
            ),
        }

    shapes = [(12, 3, 300), (30, 6, 3000), (24, 4, 30_000)]
    show("Skill diagnosis, default starts, in milliseconds", [row(*shape) for shape in shapes])
    return []


def tutor():
    log = simulated_log(10**5, 40).assign(item=lambda log: log["skill"] * 10 + log.index % 10)

    def row(fitter):
        fit = fitter(log)
        tracker = fit.tracker(log)
        state = tracker.export(0)
        return {
            "model": fitter.__name__,
            **_milliseconds(
                export=lambda: tracker.export(0),
                restore=lambda: tracker.restore(0, state),
                recommend=lambda: tracker.recommend(0),
                thresholds=lambda: fit.evaluate(log).thresholds(),
                class_report=lambda: fit.class_report(log).to_frame(),
            ),
        }

    rows = [row(ks.bkt.fit), row(ks.bkt.fit_individual)]
    show("A tutor with 100,000 answers on 40 skills, in milliseconds", rows)
    return []


def tracing_shapes():
    def row(answers, skills, length):
        log = simulated_log(answers, skills, length)
        log["item"] = log.index % 50
        named = log.astype({"student": str, "skill": str})
        arrow, array = pl.from_pandas(named), log.to_numpy()[:, :3]
        timed_log = log.assign(order=log.index).sample(frac=1, random_state=0)
        fit, time = timed(lambda: ks.bkt.fit(log), 0.2, 1)
        return {
            "answers, skills, mean length": f"{answers}, {skills}, {length}",
            "fit": 1e3 * time,
            **_milliseconds(
                text_ids=lambda: ks.bkt.fit(named),
                polars=lambda: ks.bkt.fit(arrow),
                array=lambda: ks.bkt.fit(array),
                shuffled=lambda: ks.bkt.fit(timed_log),
                forgetting=lambda: ks.bkt.fit(log, forgetting=True),
                by_item=lambda: ks.bkt.fit(log, guess_slip_by="item"),
                predict=lambda: fit.predict(log),
                mastery=lambda: fit.mastery(log),
                evaluate=lambda: fit.evaluate(log).summary(),
                summary=lambda: pickle.loads(pickle.dumps(fit)).summary(),
                replicate=lambda: fit.bootstrap(2),
            ),
        }

    shapes = [
        (200, 2, 10),
        (10**6, 1, 10),
        (10**6, 100, 10),
        (10**6, 20_000, 5),
        (10**6, 10, 10_000),
    ]
    show("Tracing shapes, default priors, in milliseconds", [row(*shape) for shape in shapes])
    return []


def kernels():
    """The cost of one pass, from runs of 2 passes and of 5. Longer ones would drop states."""
    model = random_blim(20, 208, noise=0.5)
    fit = partial(ks.blim.fit, model.simulate(1000), model.structure, starts=1, threads=1)

    def row(level):
        _core.use_vector_level(level)
        short, long = (timed(partial(fit, max_iterations=passes))[1] for passes in (2, 5))
        return {
            "instructions": level,
            "ns per pattern and state": 1e9 * (long - short) / 3 / 208_000,
        }

    show("One BLIM pass on one thread", list(map(row, reversed(_core.vector_levels()))))
    return []


def files():
    def row(answers, skills, folder):
        path = Path(folder) / "log.csv"
        log = simulated_log(answers, skills)
        log.assign(problem=log.index % 977, order_id=log.index + 10**7).to_csv(path, index=False)
        needed = ["student", "skill", "correct", "order_id"]
        _, bare = timed(lambda: pd.read_csv(path, usecols=needed), least=2)
        _, ours = timed(lambda: ks.read_log(path), least=2)
        _, whole = timed(lambda: command("bkt", "fit", path, "--json"), least=2)
        return {
            "rows": answers,
            "read_log s": ours,
            "pandas.read_csv s": bare,
            "times pandas": ours / bare,
            "command s": whole,
        }

    with tempfile.TemporaryDirectory() as folder:
        show(
            "From a file to a fitted model",
            [
                row(answers, skills, folder)
                for answers, skills in [(1000, 5), (220_000, 110), (10**7, 1000)]
            ],
        )

    def python(line):
        return lambda: subprocess.run([sys.executable, "-c", line], check=True)

    starts = _milliseconds(
        bare_python=python("pass"),
        import_knowstate=python("import knowstate"),
        help=lambda: command("--help"),
        import_pandas=python("import pandas"),
        import_both_models=python("import knowstate.bkt, knowstate.blim"),
    )
    show("Start-up, in milliseconds", [starts])
    return []


def _measured(work):
    """Seconds, and the peak of memory above what was in use before, in bytes. Needs Linux."""

    def status(key):
        lines = Path("/proc/self/status").read_text().splitlines()
        return 1024 * int(next(line for line in lines if line.startswith(key)).split()[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    return once(work)[1], status("VmHWM") - before


def scale():
    def tracing(answers):
        log = simulated_log(answers, 2000).astype(np.int64)
        _, memory = _measured(lambda: ks.bkt.fit(log))
        both, alone = (timed(partial(ks.bkt.fit, log, threads=threads))[1] for threads in (2, 1))
        return {
            "answers": answers,
            "seconds": both,
            "bytes per answer": memory / answers,
            "x one thread": alone / both,
        }

    def blim(students):
        model = random_blim(60, 10_000)
        answers = model.simulate(students).answers
        time, memory = _measured(
            lambda: ks.blim.fit(answers, model.structure, starts=1, max_iterations=2)
        )
        return {"students": students, "seconds": time, "MB": memory / 1e6}

    rows = [tracing(3 * 10**6), tracing(3 * 10**7)]
    show("Default tracing fit of 2,000 skills", rows)
    show("Two BLIM passes over 60 items x 10,000 states", [blim(10**5), blim(10**6)])
    return [("Two threads, 2,000 skills", "one thread", rows[1]["x one thread"], 1.9)]

"""Stateless workers in several processes, with each student's state in SQLite.

A worker holds the model and nothing else. For each answer it restores the student, updates, stores
the state and forgets it again. Any worker can take any student, as long as one student's answers
arrive in order.
"""

import json
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import knowstate as ks
import numpy as np


@cache
def set_up(folder: Path) -> tuple[Any, sqlite3.Connection]:
    """Once in each process."""
    database = sqlite3.connect(folder / "states.db", timeout=60, isolation_level=None)
    return ks.load(folder / "model.json").tracker(), database


def record(folder: Path, answer: dict[str, Any]) -> float:
    """Takes in one answer, and returns the student's mastery of its skill."""
    tracker, database = set_up(folder)
    student = str(answer["student"])
    with database:
        # Locking before the read keeps two workers from overwriting each other's update.
        database.execute("begin immediate")
        try:
            for (state,) in database.execute(
                "select state from states where student = ?", [student]
            ):
                tracker.restore(student, json.loads(state))
            mastery = tracker.update(
                student, answer["skill"], answer["correct"], item=answer["item"]
            )
            database.execute(
                "replace into states values (?, ?)", [student, json.dumps(tracker.export(student))]
            )
        finally:
            tracker.remove(student)
    return mastery


def main() -> None:
    rates = {"skill": ["add", "divide"], "initial": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}
    log = ks.bkt.Model(rates).simulate(students=30, practices=5)
    log["item"] = log.index % 3
    with (
        ProcessPoolExecutor(3, get_context("spawn")) as workers,
        TemporaryDirectory(ignore_cleanup_errors=True) as root,
    ):
        for name, fit in {
            "plain": ks.bkt.fit(log, guess_slip_by="item"),
            "individual": ks.bkt.fit_individual(log),
        }.items():
            (folder := Path(root, name)).mkdir()
            fit.save(folder / "model.json")
            with closing(sqlite3.connect(folder / "states.db")) as database:
                database.execute("pragma journal_mode = wal")
                database.execute("create table states (student text primary key, state text)")
            live = np.empty(len(log))
            for _, answers in log.groupby(log.groupby("student").cumcount()):
                live[answers.index] = list(
                    workers.map(partial(record, folder), answers.to_dict("records"))
                )
            same = np.array_equal(live, fit.predict(log)["known_next"])
            print(
                f"{name}: {len(live)} answers {'equal' if same else 'differ from'} the batch result"
            )


if __name__ == "__main__":
    main()

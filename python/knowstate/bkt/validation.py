"""Cross-validation by student."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from knowstate import limits, parallel
from knowstate.bkt.evaluation import Evaluation, evaluate
from knowstate.bkt.fitting import fit, fit_log, rules_for
from knowstate.errors import InputError, listing
from knowstate.files.logs import read_log
from knowstate.labels import Array
from knowstate.log import Log


def _predict_fold(
    log: Log, is_test: Array, options: Mapping[str, Any], threads: int | None
) -> tuple[Array, dict[str, int]]:
    fitted = fit_log(log.take(np.flatnonzero(~is_test)), options, threads, None, is_fold=True)
    applied = fitted.rates.apply(log.take(np.flatnonzero(is_test)))
    return applied.chances(), applied.unseen


def cross_validate(
    log: Any,
    *,
    folds: int = 5,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Evaluation:
    """Predict each student from a fit to the students of the other folds.

    `options` are those of `fit`. The same log and `seed` give the same folds, so two results can be
    compared with `versus`.
    """
    log = read_log(log)
    defaults = {
        name: value
        for name, value in (fit.__kwdefaults__ or {}).items()
        if name not in ("threads", "executor")
    }
    if unknown := options.keys() - defaults.keys():
        raise InputError(
            f"fit has no option {listing(unknown)}; it has {listing(defaults, most=30)}"
        )
    options = defaults | options | {"seed": seed}
    rules_for(log, options)  # A fold may lack a skill, so misspelt skills are caught here.
    folds = limits.whole("folds", folds, 2)
    if folds > len(log.student.labels):
        raise InputError(
            f"{folds} folds need as many students, but the log has {len(log.student.labels)}"
        )
    fold_of_row = log.shuffled_students(seed) % folds
    threads = parallel.threads_per_task(threads, executor)
    tasks = [
        partial(_predict_fold, log, fold_of_row == fold, options, threads) for fold in range(folds)
    ]
    chances, unseen = np.empty((len(log), 2)), Counter[str]()
    for fold, (own, fell_back) in enumerate(parallel.gather(tasks, executor)):
        chances[fold_of_row == fold] = own
        unseen.update(fell_back)
    return evaluate(log, chances, dict(unseen), None, fold_of_row)

"""Cross-validation by student."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from knowstate.base.errors import InputError
from knowstate.base.labels import Array
from knowstate.bkt.evaluation import Evaluation, evaluate
from knowstate.bkt.fitting import fit_log, rules_for
from knowstate.bkt.individual.fitting import fit_individual_log
from knowstate.bkt.prediction import Application, Forecasts
from knowstate.bkt.rates import PARTS
from knowstate.data.logs.log import Log
from knowstate.data.logs.reading import read_log
from knowstate.estimation import parallel
from knowstate.options.bkt import FitOptions, IndividualOptions, ValidationOptions
from knowstate.options.declare import takes
from knowstate.options.reading import Source


def _predict_fold(
    log: Log, is_test: Array, options: FitOptions | IndividualOptions
) -> tuple[Forecasts, dict[str, int]]:
    train, test = log.take(np.flatnonzero(~is_test)), log.take(np.flatnonzero(is_test))
    if isinstance(options, IndividualOptions):
        fitted = fit_individual_log(train, options)
        rows = fitted._apply(test, is_fold=True)
        return fitted._forecasts(rows), rows.unseen
    applied = Application.of(fit_log(train, options, is_fold=True).rates, test)
    return applied.forecasts(), applied.unseen


@takes(ValidationOptions)
def cross_validate(log: Source, options: ValidationOptions) -> Evaluation:
    """Predict each student from a fit to the students of the other folds.

    The same log and `seed` give the same folds, so two results can be compared with `versus`.
    """
    log, folds = read_log(log), options.folds
    fitting = replace(options, executor=None).for_model("folds", "seed")
    if isinstance(fitting, FitOptions):
        rules_for(log, fitting)  # A fold may lack a skill, so misspelt skills are caught here.
    if folds > len(log.student.labels):
        raise InputError(
            f"{folds} folds need as many students, but the log has {len(log.student.labels)}"
        )
    fold_of_row = log.shuffled_students(options.seed) % folds
    columns = {
        getattr(options, part.option): part.option
        for part in PARTS
        if getattr(options, part.option)
    }
    sent = (
        log.portable(columns | dict.fromkeys(options.features or (), "features"))
        if options.executor
        else log
    )
    tasks = [partial(_predict_fold, sent, fold_of_row == fold, fitting) for fold in range(folds)]
    forecasts = Forecasts(np.empty((len(log), 2)), *np.empty((2, len(log))))
    unseen = Counter[str]()
    for fold, (own, fell_back) in enumerate(parallel.gather(tasks, options)):
        for whole, part in zip(forecasts, own, strict=True):
            whole[fold_of_row == fold] = part
        unseen.update(fell_back)
    return evaluate(log, forecasts, dict(unseen), None, fold_of_row)

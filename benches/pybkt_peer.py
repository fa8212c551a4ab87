"""Runs in pyBKT's own environment: pybkt_peer.py TRAIN TEST VARIANT prints one line of JSON."""

import json
import sys
import time

import numpy as np
import pandas as pd
from pyBKT.fit import E_step
from pyBKT.models import Model

VARIANTS = {
    "plain": {},
    "forgetting": {"forgets": True},
    "guess_slip_by": {"multigs": "kind"},
    "learn_by": {"multilearn": "kind"},
    "initial_by": {"multiprior": True},
}


def read(path):
    frame = pd.read_csv(path, sep="\t")
    return frame.assign(
        skill_name=frame["skill_id"].astype(str),
        order_id=np.arange(len(frame)),
        kind=(frame["item_id"] % 4).astype(str),
    )


def fastest(work):
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        runs.append(time.perf_counter() - start)
    return result, min(runs)


def log_likelihood(predicted):
    chance = predicted["correct_predictions"].clip(1e-15, 1 - 1e-15)
    return float(np.log(np.where(predicted["correct"] == 1, chance, 1 - chance)).sum())


def main(train, test, variant):
    assert E_step.__file__.endswith(".so"), "pyBKT is not compiled"
    train, test = read(train), read(test)

    def fit():
        model = Model(seed=0, num_fits=5)
        model.fit(data=train.copy(), **VARIANTS[variant])
        return model

    model, fit_time = fastest(fit)
    predicted, predict_time = fastest(lambda: model.predict(data=train.copy()))
    found = {"fit": fit_time, "predict": predict_time, "log_likelihood": log_likelihood(predicted)}
    if variant == "plain":
        found["held_out"] = log_likelihood(model.predict(data=test))
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])

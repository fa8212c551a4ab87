"""knowstate beside its peers, in one run. Each function returns its headline ratios."""

import json
import os
import subprocess
import sys
import warnings
from copy import copy
from itertools import pairwise

import baseline
import knowledgespaces as kspaces
import knowstate as ks
import numpy as np
import pandas as pd
import workloads
from harness import (
    data,
    first_release,
    geometric_mean,
    log_frame,
    once,
    pybkt,
    random_blim,
    random_tracing,
    show,
    skill_test,
    timed,
)
from knowledgespaces.assessment import BLIM, BLIMParams, StatePosterior, select_item_eig
from knowledgespaces.estimation import ResponseMatrix, estimate_blim
from knowstate.base.limits import MOST
from mirt.models.cdm_advanced import fit_gdina
from threadpoolctl import threadpool_limits

LOGS = ("assistments09", "statics")


def _arrays(responses, structure):
    read = ks.read_responses(data(f"tests/{responses}_responses.csv"))
    states = ks.read_structure(data(f"tests/{structure}_structure.csv")).to_frame().to_numpy()
    return np.repeat(read.answers, read.counts.astype(int), axis=0), states


def _names(items):
    return [f"q{item:03}" for item in range(items)]


def _peer_structure(states):
    names = np.array(_names(states.shape[1]))
    return kspaces.KnowledgeStructure(
        names.tolist(), [names[state == 1].tolist() for state in states]
    )


def _likelihood_gaps(gaps):
    """Ours minus the baseline's. They differ where the two climb to different local maxima."""
    return {
        "fits": len(gaps),
        "higher": (gaps > 0.005).sum(),
        "lower": (gaps < -0.005).sum(),
        "mean gap": gaps.mean(),
    }


def blim_fit():
    def row(noise, kind):
        answers, states = _arrays(f"sim20_noise{noise}", f"sim20_{kind}")
        ours, time = timed(
            lambda: ks.blim.fit(answers, states, monotone=False, starts=1, threads=1)
        )
        plain, plain_time = timed(lambda: baseline.fit(answers, states), least=2)
        patterns, counts = np.unique(answers, axis=0, return_counts=True)
        matrix, structure = ResponseMatrix(_names(20), patterns, counts), _peer_structure(states)
        with warnings.catch_warnings(action="ignore"):
            peer, peer_time = once(lambda: estimate_blim(structure, matrix, max_iter=50_000))
        return {
            "data": f"noise {noise}, {kind}",
            "ms": 1e3 * time,
            "passes": ours.iterations,
            "baseline passes": plain.iterations,
            "x baseline": plain_time / time,
            "x knowledgespaces": peer_time / time,
            "log-likelihood": ours.log_likelihood,
            "above baseline": ours.log_likelihood - plain.log_likelihood,
            "above knowledgespaces": ours.log_likelihood - peer.log_likelihood,
        }

    with threadpool_limits(1):
        rows = [row(noise, kind) for noise in (10, 25, 50) for kind in ("true", "wrong")]
    show("BLIM fit: one start, one thread", rows)
    return [
        ("BLIM fit", "NumPy baseline", geometric_mean([row["x baseline"] for row in rows]), 100),
        (
            "BLIM fit",
            "knowledgespaces",
            geometric_mean([row["x knowledgespaces"] for row in rows]),
            150,
        ),
    ]


def bootstrap():
    def row(name, answers, states):
        fit = ks.blim.fit(answers, states)
        boot, time = timed(lambda: fit.bootstrap(4000, seed=1, threads=2), 2)
        _, alone = timed(lambda: fit.bootstrap(4000, seed=1, threads=1), 2)
        # The baseline gets the bootstrap's own first data sets, and is not charged for making them.
        sets = [
            fit.simulate(len(answers), seed=1, replicate=number).answers for number in range(300)
        ]
        plain, plain_time = timed(
            lambda: [baseline.fit(each, states).log_likelihood for each in sets], least=2
        )
        return {
            "data": name,
            "us per replicate": 1e6 * time / 4000,
            "x baseline": plain_time / len(sets) / (time / 4000),
            "x one thread": alone / time,
            **_likelihood_gaps(boot.refits.log_likelihood[: len(sets)] - plain),
        }

    model = random_blim(9, 18, seed=7)
    rows = [
        row("df7", *_arrays("df7", "df7")),
        row("probability", *_arrays("probability", "probability_k1")),
        row("9 x 18 x 500", model.simulate(500).answers, model.structure.to_frame().to_numpy()),
    ]
    show("Bootstrap: two threads", rows)
    return [
        *(
            (f"Bootstrap of {row['data']}", "NumPy baseline", row["x baseline"], 400)
            for row in rows
        ),
        (
            "Two threads, bootstrap",
            "one thread",
            geometric_mean([row["x one thread"] for row in rows]),
            1.9,
        ),
    ]


def gdina():
    def row(name):
        responses, structure = skill_test(name)
        answers = responses.to_numpy()
        table = pd.read_csv(data(f"tests/{name}_skills.csv"), index_col=0).to_numpy()
        options = {"rule": "gdina", "monotone": False, "starts": 1, "threads": 1}
        ours, time = timed(lambda: ks.blim.fit(responses, structure, **options))
        (peer, shares), peer_time = timed(lambda: fit_gdina(answers, table, max_iter=5000), least=2)
        chances = peer.probability(peer.attribute_patterns)
        likelihoods = np.where(answers[:, None], chances, 1 - chances).prod(axis=2) @ shares
        return {
            "data": name,
            "ms": 1e3 * time,
            "x mirt": peer_time / time,
            "above mirt": ours.log_likelihood - np.log(likelihoods).sum(),
        }

    with threadpool_limits(1):
        rows = [row("ecpe"), row("fraction")]
    show("G-DINA: one start, one thread", rows)
    return [(f"G-DINA of {row['data']}", "mirt", row["x mirt"], 200) for row in rows]


def release():
    def run(**environment):
        command = [sys.executable, workloads.__file__]
        return json.loads(subprocess.check_output(command, env=os.environ | environment))

    data("tests")
    now, first = run(), run(PYTHONPATH=str(first_release()))
    rows = [
        {
            "work": work,
            "ms": 1e3 * time,
            "x 0.1.0": first[work][0] / time,
            "above 0.1.0": likelihood and likelihood - first[work][1],
        }
        for work, (time, likelihood) in now.items()
    ]
    show("Beside the first release", rows)
    return [
        (row["work"], "knowstate 0.1.0", row["x 0.1.0"], goal)
        for row, goal in zip(rows, (8, 8, 3, 4), strict=True)
    ]


def study():
    found, time = once(lambda: ks.blim.recovery_study(seed=1, threads=2))
    plain_times, gaps = [], []
    for noise, generator in enumerate(found.generators):
        answers = generator.simulate(1000, seed=1, replicate=noise * MOST["replicates"]).answers
        for cap, bound in enumerate(found.fit_bounds):
            for number, structure in enumerate(found.structures):
                states = structure.to_frame().to_numpy()
                plain, plain_time = once(lambda: baseline.fit(answers, states, bound))  # noqa: B023
                plain_times.append(plain_time)
                gaps.append(
                    found.refits.log_likelihood[noise, 0, cap, number] - plain.log_likelihood
                )
    ratio = np.mean(plain_times) * found.refits.g2.size / time
    row = {
        "seconds": time,
        "x baseline": ratio,
        **_likelihood_gaps(np.array(gaps)),
    }
    show(
        "The 2009 study: 4,800 fits, two threads; the baseline on one data set per noise level",
        [row],
    )
    return [("The 2009 study", "NumPy baseline", ratio, 60)]


def tracing():
    def row(name):
        frame, peer = log_frame(name), pybkt(name)
        plain, plain_time = timed(lambda: ks.bkt.fit(frame, priors=None, threads=2), 2)
        _, alone = timed(lambda: ks.bkt.fit(frame, priors=None, threads=1), 2)
        fit, time = timed(lambda: ks.bkt.fit(frame, threads=2), 2)
        _, predict_time = timed(lambda: fit.predict(frame))
        _, evaluate_time = timed(lambda: fit.evaluate(frame).auc_se)
        return {
            "log": name,
            "pyBKT s": peer["fit"],
            "ML ms": 1e3 * plain_time,
            "ML x": peer["fit"] / plain_time,
            "x one thread": alone / plain_time,
            "default ms": 1e3 * time,
            "default x": peer["fit"] / time,
            "predict ms": 1e3 * predict_time,
            "predict x": peer["predict"] / predict_time,
            "evaluate / predict": evaluate_time / predict_time,
            "ML above pyBKT": plain.log_likelihood - peer["log_likelihood"],
            "unconstrained above": ks.bkt.fit(frame, priors=None, monotone=False).log_likelihood
            - peer["log_likelihood"],
            "default above, held out": fit.evaluate(log_frame(name, "test")).log_likelihood
            - peer["held_out"],
        }

    first, *_ = rows = list(map(row, LOGS))
    show("Tracing from a DataFrame: two threads", rows)
    return [
        ("Tracing fit, maximum likelihood", "pyBKT", first["ML x"], 200),
        ("Tracing fit, learned priors", "pyBKT", first["default x"], 30),
        ("Tracing predict", "pyBKT", first["predict x"], 100),
    ]


def variants():
    frame = log_frame("assistments09")
    frame = frame.assign(kind=frame["item_id"] % 4, group=frame["user_id"] % 2)

    def row(option, value):
        peer = pybkt("assistments09", option)
        plain, plain_time = timed(lambda: ks.bkt.fit(frame, priors=None, **{option: value}))
        _, time = timed(lambda: ks.bkt.fit(frame, **{option: value}))
        return {
            "variant": option,
            "pyBKT s": peer["fit"],
            "ML x": peer["fit"] / plain_time,
            "default x": peer["fit"] / time,
            "ML above pyBKT": plain.log_likelihood - peer["log_likelihood"],
        }

    options = {
        "forgetting": True,
        "guess_slip_by": "kind",
        "learn_by": "kind",
        "initial_by": "group",
    }
    show(
        "Tracing variants on assistments09, with four classes of item",
        [row(*each) for each in options.items()],
    )

    tracker = random_tracing(1000).tracker()
    random = np.random.default_rng(0)
    calls = [
        (f"s{student}", str(skill), bool(right))
        for student, skill, right in random.integers([2000, 50, 2], size=(200_000, 3))
    ]
    _, time = timed(lambda: [tracker.update(*call) for call in calls])
    show("Tracker", [{"microseconds per update": 1e6 * time / len(calls)}])
    return []


def assessment():
    def chains(*lengths):
        names = iter(_names(sum(lengths)))
        runs = [[next(names) for _ in range(length)] for length in lengths]
        return _names(sum(lengths)), [pair for run in runs for pair in pairwise(run)]

    def peer_start(structure):
        states = _peer_structure(structure.to_frame().to_numpy())
        return StatePosterior.uniform(BLIM(states, BLIMParams(0.1, 0.15)))

    # The peer lists all 2^items sets, so the space gets as few items as 100,000 states allow.
    items, pairs = chains(4, 4, 3, 3, *[1] * 8)
    space, build_time = timed(lambda: ks.Structure.from_prerequisites(pairs, items))
    with warnings.catch_warnings(action="ignore"):
        built, peer_build = once(lambda: kspaces.space_from_prerequisites(items, pairs))
    assert built.n_states == len(space)

    model = ks.blim.Model(ks.Structure.random(_names(20), 200), slip=0.1, guess=0.15)
    answers, start = model.simulate(100_000).answers, peer_start(model.structure)
    mastery, diagnose_time = timed(lambda: model.diagnose(answers).mastery)

    def peer_diagnose(student):
        posterior = start
        for item, answer in zip(_names(20), student, strict=True):
            posterior = posterior.update(item, bool(answer))
        return list(map(posterior.marginal_mastery().get, _names(20)))

    sample, peer_sample = once(lambda: list(map(peer_diagnose, answers[:1000])))
    np.testing.assert_allclose(mastery[:1000], sample, atol=1e-9)

    items, pairs = chains(9, 9, 9, 9)
    large = ks.blim.Model(ks.Structure.from_prerequisites(pairs, items), slip=0.1, guess=0.15)
    large_start, begun = peer_start(large.structure), large.adaptive_test()

    def step():
        test = copy(begun)
        test.answer(items[4], True)
        return test.information.max()

    bits, next_time = timed(step)
    peer_choice, peer_next = timed(
        lambda: select_item_eig(large_start.update(items[4], True), exclude={items[4]})
    )
    np.testing.assert_allclose(bits, peer_choice.score)
    times = {
        f"Build a space of {len(space):,} states": (build_time, peer_build),
        "Diagnose 100,000 students": (diagnose_time, 100 * peer_sample),
        "Next item among 10,000 states": (next_time, peer_next),
    }
    show(
        "Structures and assessment; the peer diagnoses 1,000 students, scaled up",
        [
            {"work": name, "ms": 1e3 * ours, "peer ms": 1e3 * theirs}
            for name, (ours, theirs) in times.items()
        ],
    )
    return [(name, "knowledgespaces", theirs / ours, 20) for name, (ours, theirs) in times.items()]

"""Plain, slow versions of what the core computes, written from the definitions."""

from itertools import combinations, product

import knowstate as ks
import numpy as np
import pandas as pd
from scipy.special import expit, logit, logsumexp


def log_of(*histories, skill="s"):
    """A log from one string of answers per student."""
    rows = [
        (f"u{student}", skill, int(answer))
        for student, answers in enumerate(histories)
        for answer in answers
    ]
    return pd.DataFrame(rows, columns=["student", "skill", "correct"])


def tracing_model(initial=0.3, learn=0.2, guess=0.2, slip=0.1, forget=0.0):
    return ks.bkt.Model(pd.DataFrame(locals(), ["s"]))


def log_joint(answers, states, slip, guess, probability):
    """Students x states; NaN is no answer."""
    right = np.where(states, 1 - slip, guess)
    with np.errstate(divide="ignore"):
        terms = np.where(answers[:, None] == 1, np.log(right), np.log1p(-right))
        return np.where(np.isnan(answers)[:, None], 0, terms).sum(axis=2) + np.log(probability)


def parts(model):
    return (
        model.structure.to_frame().to_numpy(),
        *slips_and_guesses(model),
        model.states["probability"].to_numpy(),
    )


def blim_log_likelihood(answers, model):
    return logsumexp(log_joint(np.asarray(answers, float), *parts(model)), axis=1).sum()


def posterior(answers, *parameters):
    joint = log_joint(np.asarray(answers, float), *parameters)
    return np.exp(joint - logsumexp(joint, axis=1, keepdims=True))


def blim_em_step(answers, states, slip, guess, probability, shares=None):
    shares = posterior(answers, states, slip, guess, probability) if shares is None else shares
    holding, seen = shares @ states, ~np.isnan(answers)

    def share(weights, event, otherwise):
        total = (weights * seen).sum(axis=0)
        return np.where(
            total > 0, (weights * event).sum(axis=0) / np.maximum(total, 1e-300), otherwise
        )

    return (
        share(holding, answers == 0, slip),
        share(shares @ (1 - states), answers == 1, guess),
        shares.mean(axis=0),
    )


def jacobian_null_space(states, booklets, slots=None, free=None):
    """By differentiating every pattern's probability at a random point."""
    from scipy.linalg import null_space

    count, items = states.shape
    random = np.random.default_rng(5)
    slots = np.arange(2 * items).reshape(2, items) if slots is None else slots
    point = np.concatenate(
        [random.uniform(0.05, 0.4, slots.max() + 1), random.uniform(0.5, 1, count)]
    )
    patterns = np.array(
        [
            pattern
            for seen in booklets
            for pattern in product(*[[0, 1] if each else [-1] for each in seen])
        ]
    )

    def probabilities(point):
        right = np.where(states, 1 - point[slots[0]], point[slots[1]])
        factors = np.where(
            patterns[:, None] == 1, right, np.where(patterns[:, None] == 0, 1 - right, 1)
        )
        return factors.prod(axis=2) @ point[-count:]

    columns = [at for at in range(len(point)) if free is None or at > slots.max() or at in free]
    jacobian = np.column_stack(
        [
            probabilities(point + 1e-20j * (np.arange(len(point)) == at)).imag * 1e20
            for at in columns
        ]
    )
    null = null_space(jacobian, 1e-9)
    moved = np.zeros(len(point), bool)
    moved[columns] = np.abs(null).max(axis=1, initial=0) > 1e-7
    return len(columns) - null.shape[1] - 1, moved[slots], moved[-count:]


def trace(answers, initial, learn, guess, slip, forget):
    """One history in log space. Each rate is a number or has one entry per answer.

    Returns the log-likelihood, P(known) before each answer and after the last practice, and
    P(known) given everything.
    """
    learn, guess, slip, forget = (
        np.broadcast_to(rate, len(answers)) for rate in (learn, guess, slip, forget)
    )
    answers = np.asarray(answers, float)[:, None]
    with np.errstate(divide="ignore"):
        chance = np.column_stack([guess, 1 - slip])
        emission = np.log(
            np.where(np.isnan(answers), 1, np.where(answers == 1, chance, 1 - chance))
        )
        moves = np.log(np.moveaxis([[1 - learn, learn], [forget, 1 - forget]], 2, 0))
        forward = [np.log([1 - initial, initial])]
    backward = [np.zeros(2)]
    for step in range(len(answers)):
        forward.append(
            np.logaddexp.reduce((forward[-1] + emission[step])[:, None] + moves[step], axis=0)
        )
    for step in reversed(range(len(answers))):
        backward.append(emission[step] + np.logaddexp.reduce(moves[step] + backward[-1], axis=1))

    def known(logs):
        return np.exp(logs[:, 1] - np.logaddexp.reduce(logs, axis=1))

    forward = np.array(forward)
    return np.logaddexp.reduce(forward[-1]), known(forward), known(forward + backward[::-1])[:-1]


def trace_log(model, log):
    """`trace` for every history of a DataFrame, with each row's rates looked up by hand."""
    rates = model.skills.loc[log["skill"], RATES].set_axis(log.index)
    for table in (model.by_group, model.by_item, model.by_resource):
        if table is not None:
            own = table.drop(columns="flags", errors="ignore").loc[
                list(log[table.index.names].itertuples(index=False))
            ]
            rates[own.columns] = own.to_numpy()
    total, before, smoothed = 0, pd.Series(np.nan, log.index), pd.Series(np.nan, log.index)
    for _, rows in log.groupby(["student", "skill"]):
        own = rates.loc[rows.index]
        likelihood, known, smoothed[rows.index] = trace(
            rows["correct"], own["initial"].iloc[0], *own.to_numpy().T[1:]
        )
        before[rows.index] = known[:-1]
        total += likelihood
    return total, before, smoothed


def subsets(items):
    return [frozenset(some) for size in range(len(items) + 1) for some in combinations(items, size)]


def sets_of(frame):
    return [frozenset(frame.columns[row == 1]) for row in frame.to_numpy()]


def states_of(structure):
    return set(sets_of(structure.to_frame()))


def histories(log):
    frame = log.to_frame().reset_index(drop=True)
    frame = frame.sort_values("order", kind="stable") if "order" in frame else frame
    return {
        key: "".join("." if np.isnan(answer) else str(int(answer)) for answer in rows)
        for key, rows in frame.groupby(["student", "skill"])["correct"]
    }


RATES = ["initial", "learn", "guess", "slip", "forget"]


def rates_of(model):
    return model.skills[RATES].to_numpy()


def slips_and_guesses(model):
    return model.items[["slip", "guess"]].to_numpy().T


def individual_tutor(students, skills, items, practices, seed, ability_slope=1.0):
    """A log with interleaved skills, and the abilities and difficulties behind it."""
    random = np.random.default_rng(seed)
    ability, easiness = random.normal(size=students), random.normal(0, 0.7, (skills, items))
    known, rows = np.zeros((students, skills), bool), []
    lift = ability_slope * ability

    def rates(ease, lift):
        guess = expit(-1.2 + ease + 0.5 * lift)
        return expit(-0.5 + ease + lift), guess, (1 - guess) * expit(-2 - 0.5 * ease - 0.5 * lift)

    for practice, skill in product(range(practices), range(skills)):
        item = random.integers(items, size=students)
        initial, guess, slip = rates(easiness[skill, item], lift)
        known[:, skill] |= random.random(students) < (
            expit(-1.5 + 0.7 * lift) if practice else initial
        )
        right = random.random(students) < np.where(known[:, skill], 1 - slip, guess)
        columns = {"student": range(students), "skill": skill, "item": skill * items + item}
        rows.append(pd.DataFrame(columns | {"correct": right.astype(int)}))
    initial, guess, slip = rates(np.append(easiness, 0), 0)
    first = logit(guess + initial * (1 - slip - guess))
    return pd.concat(rows, ignore_index=True), ability, first[-1] - first[:-1]


def individual_likelihood(logits, rows):
    """Of one student, without drift or features: a sum over abilities and all paths of knowing."""
    grid = (np.arange(8) - 3.5) * 0.7235
    weights, total = np.exp(-(grid**2) / 2) / np.exp(-(grid**2) / 2).sum(), 0
    for (ability, weight), path in product(
        zip(grid, weights, strict=True), product([0, 1], repeat=len(rows))
    ):
        chance, earlier = weight, {}
        for (skill, item, correct), known in zip(rows, path, strict=True):
            effects = [logits["overall"], logits["skills"][skill], logits["items"][item]]
            initial, learn, guess, slip, forget = expit(
                np.sum(effects, 0) + np.multiply(logits["ability"], ability)
            )
            knowing = {None: initial, 0: learn, 1: 1 - forget}[earlier.get(skill)]
            right = 1 - slip * (1 - guess) if known else guess
            chance *= (knowing if known else 1 - knowing) * (right if correct else 1 - right)
            earlier[skill] = known
        total += chance
    return total


def profiles_of(table):
    return np.array(list(product((0, 1), repeat=table.shape[1])))


def chances_by_profile(model, table):
    """Profiles x items, from the model's table of chances."""
    chances, rows = model.chances["p_correct"].to_dict(), []
    for profile in profiles_of(table):
        row = []
        for item, needs in table.iterrows():
            rule, held = model.structure.rules[item], needs.index[(needs * profile) > 0]
            if rule == "dino":
                name = "any" if len(held) else "none"
            elif len(held) == needs.sum():
                name = "all"
            else:
                name = "not all" if rule == "dina" else ", ".join(held) or "none"
            row.append(chances[item, name])
        rows.append(row)
    return np.array(rows)


def higher_order(profiles, slopes, intercepts, prerequisites=()):
    """Each profile's probability. Prerequisites are pairs of positions."""
    traits = np.linspace(-4, 4, 25)
    chances = np.tile(expit(np.outer(traits, slopes) + intercepts), (len(profiles), 1, 1))
    for before, after in prerequisites:
        chances[..., after] *= profiles[:, [before]]
    weights = np.exp(-(traits**2) / 2)
    return np.where(profiles[:, None], chances, 1 - chances).prod(axis=2) @ weights / weights.sum()


def pattern_chances(answers, chances):
    """Students x profiles; NaN is no answer."""
    answers = np.asarray(answers, float)[:, None]
    return np.where(np.isnan(answers), 1, np.where(answers == 1, chances, 1 - chances)).prod(axis=2)


def m2(answers, probabilities, point):
    """By listing every pattern. `probabilities` gives theirs from the free parameters."""
    from scipy.linalg import null_space

    seen, items = ~np.isnan(answers), answers.shape[1]
    patterns = np.array(list(product((0, 1), repeat=items)))
    margins = [
        (a, b) for a in range(items) for b in range(a, items) if (seen[:, a] & seen[:, b]).any()
    ]
    first, second = np.transpose(margins)
    terms, asked = (
        patterns[:, first] * patterns[:, second],
        (seen[:, first] & seen[:, second]) * 1.0,
    )
    chances = probabilities(patterns, point)
    means = chances @ terms
    covariance = (asked.T @ asked) * ((terms.T * chances) @ terms - np.outer(means, means))
    excess = np.nansum(answers[:, first] * answers[:, second], axis=0) - asked.sum(axis=0) * means
    steps = 1e-6 * np.eye(len(point))
    slopes = [
        (probabilities(patterns, point + step) - probabilities(patterns, point - step)) @ terms
        for step in steps
    ]
    rest = null_space(np.array(slopes) * asked.sum(axis=0), 1e-7)
    return excess @ rest @ np.linalg.solve(rest.T @ covariance @ rest, rest.T @ excess), rest.shape[
        1
    ]

"""What is said of a tracing fit."""

import pandas as pd

from knowstate.base.errors import counted
from knowstate.bkt.checks import KINDS
from knowstate.bkt.estimate import Estimate
from knowstate.bkt.rates import PARTS
from knowstate.estimation import flags
from knowstate.output.summary import Summary


def describe(fit: Estimate) -> Summary:
    skills, leading = fit.skills, flags.leading(fit._flags, KINDS)
    doubtful = int(flags.any_of(leading).sum())
    method = "given priors" if fit.setup.rules.prior_strength.any() else "maximum likelihood"
    if fit.setup.priors_are_learned:
        method = "learned priors"
    facts = {
        "skills": len(skills),
        "answers, by skill": int(fit.sizes.answers.sum()),
        "log-likelihood": fit.log_likelihood,
        "parameters": fit.parameters,
        "AIC": fit.aic,
        "BIC": fit.bic,
        "search": fit.stop_reason,
    }
    believed = (
        f"{len(skills) - doubtful:,} of {counted(len(skills), 'skill')} can be believed as fitted."
    )
    verdict = [
        f"{believed} The others' leading doubts follow." if doubtful else believed,
        *flags.explain(leading, skills.index, "skill", KINDS),
        "Before relying on its predictions, evaluate the model on students who were not used to "
        "fit it.",
        *fit.notes,
    ]
    shown = skills[[*fit.setup.rules.rates, "students", "answers"]]
    tables = {"Skills": shown.assign(doubt=flags.join(leading))}
    if priors := fit._shared_priors():
        counts = pd.DataFrame(priors.values(), pd.Index(priors, name="rate"))
        tables["Priors"] = counts.assign(
            mean=counts["yes"] / counts.sum(axis=1), strength=counts.sum(axis=1)
        )
    for number, part in enumerate(PARTS):
        if (classes := fit._class_table(number)) is not None:
            tables[f"By {part.keyword}"] = classes
    return Summary(f"Knowledge tracing, fitted with {method}", facts, verdict, tables)

"""What is said of a tracing fit."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from knowstate.base.errors import counted
from knowstate.bkt.checks import KINDS
from knowstate.bkt.estimate import Estimate
from knowstate.bkt.evaluation import Evaluation
from knowstate.bkt.parameters import Parameters
from knowstate.bkt.rates import PARTS
from knowstate.estimation import flags
from knowstate.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HOLD_OUT = (
    "Before relying on its predictions, evaluate the model on students who were not used to fit it."
)
#: From this `student_spread` on, individual tracing is advised.
NOTABLE_SPREAD = 0.03


def judge_skills(leading: flags.Flags, skills: pd.Index, kinds: Iterable[flags.Flag]) -> list[str]:
    doubtful = int(flags.any_of(leading).sum())
    believed = (
        f"{len(skills) - doubtful:,} of {counted(len(skills), 'skill')} can be believed as fitted."
    )
    return [
        f"{believed} The others' leading doubts follow." if doubtful else believed,
        *flags.explain(leading, skills, "skill", kinds),
    ]


def describe(fit: Estimate) -> Summary:
    skills, leading = fit.skills, flags.leading(fit._flags, KINDS)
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
    verdict = judge_skills(leading, skills.index, KINDS)
    if (fit.student_spread or 0) >= NOTABLE_SPREAD:
        verdict.append(
            f"Students differ: their chances of a right answer lie about {fit.student_spread:.2f} "
            "above or below the predicted ones. Individual tracing (fit_individual, --individual) "
            "allows for that."
        )
    verdict += [HOLD_OUT, *fit.notes]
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


def skill_figures(
    fit: Parameters, spread: "Figure", evaluation: Evaluation | None
) -> dict[str, "Figure"]:
    """For a fit's report. `evaluation` is on the fitted log."""
    busiest = fit.skills.query("answers > 0")["answers"].nlargest(6).index
    figures = {
        "The spread of each rate over the skills": spread,
        "Learning curves of the busiest skills": fit.plot_learning(busiest),
    }
    if evaluation:
        figures["Calibration on the fitted answers"] = evaluation.plot_calibration()
    return figures

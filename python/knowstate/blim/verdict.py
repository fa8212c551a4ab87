"""What is said of a fitted structure."""

from itertools import compress
from typing import Any

import numpy as np

from knowstate.base.errors import counted, listing
from knowstate.blim.estimate import Estimate
from knowstate.blim.findings import Findings
from knowstate.blim.parameters import RATES
from knowstate.estimation import flags
from knowstate.options.blim import METHODS
from knowstate.output.summary import Summary, reading_notes


def cannot_test(reason: str) -> str:
    return f"Whether the structure fits cannot be tested: {reason}."


def judge(fit: Estimate, p_value: float, test: str) -> str:
    evidence = f"({test} p = {p_value:.2g})"
    if p_value > 0.05:
        return f"The structure fits: the answers give no reason to reject it {evidence}."
    if (fit.binding & (fit.setup.rules.upper < 1)).any():
        return (
            f"The structure does not fit these answers under these caps {evidence}. Raise the caps "
            "that bind, to see whether they or the structure are at fault."
        )
    return f"The structure does not fit these answers {evidence}. Revise it, or compare others."


def facts(fit: Estimate) -> dict[str, Any]:
    students, freedom = fit.responses.students, fit.degrees_of_freedom
    return {
        "students": students if students % 1 else int(students),
        "items": len(fit.structure.items),
        "states": len(fit.structure),
        "log-likelihood": fit.log_likelihood,
        "G2": fit.g2,
        "X2": fit.x2,
        "parameters": f"{fit.rank:,} identified of {fit.parameters:,}",
        "degrees of freedom": freedom if freedom < 10**15 else "over 1e15",
        "AIC": fit.aic,
        "BIC": fit.bic,
        "search": f"{fit.stop_reason} after {counted(fit.iterations, 'step')}; "
        f"{fit.starts_agreeing} of {counted(fit.setup.search.starts, 'start')} got this far",
    }


def doubts(fit: Estimate) -> list[str]:
    """What is doubtful about the estimates, and what to do about it."""
    lines = []
    if fit.stop_reason == "iteration limit":
        lines.append("The search did not converge. Raise max_iterations.")
    if fit.stop_reason == "step failed":
        lines.append("The search did not converge: a step lowered the likelihood.")
    if fit.starts_agreeing == 1 < fit.setup.search.starts:
        lines.append(
            "Only one start reached this likelihood, so a higher one may exist. Try more starts."
        )
    lines += flags.explain(fit._flags, fit.structure.items, "item", flags.OF_RATES)
    if flags.any_of(flags.of_kind(fit._flags, flags.ABOVE_HALF)).any():
        lines.append(
            "High rates can make a wrong structure fit. Use compare to try rival structures under "
            "falling caps."
        )
    if (curves := fit.population.curves) is not None and (
        is_held := np.any(np.abs(curves[:, ::2] - 2.5) > 2.499, axis=0)
    ).any():
        lines.append(
            f"The slope of {listing(compress(fit.structure._skills().names, is_held))} is on a "
            "limit (0 or 5): such a skill follows the trait not at all, or all but perfectly."
        )
    open_ones = fit.unidentified
    names = [f"the {rate} of {listing(open_ones[rate])}" for rate in RATES if open_ones[rate]]
    if states := len(open_ones["probability"]):
        names.append(f"the probability of {counted(states, 'state')}")
    if names:
        lines.append(
            f"Unidentified: {'; '.join(names)}. Other values fit as well, however many students "
            "there are. Fix or tie such rates to settle them."
        )
    if not fit.identification.exact:
        lines.append("The model is too large to work out its rank exactly, so that may be lower.")
    lines += reading_notes(fit.responses.notes, fit.responses.dropped)
    return lines + reading_notes(fit.structure.notes)


def _indices(fit: Findings) -> dict[str, Any]:
    if not fit._m2_is_quick:
        return {}
    found: dict[str, Any] = {}
    if fit.m2_degrees_of_freedom:
        p_value = "" if fit.m2_p_value is None else f", p = {fit.m2_p_value:.2g}"
        found["M2"] = f"{fit.m2:.1f} on {fit.m2_degrees_of_freedom:,} degrees of freedom{p_value}"
        found["RMSEA"] = fit.rmsea
        if ends := fit.rmsea_interval:
            found["RMSEA"] = f"{fit.rmsea:.4f} (90%: {ends[0]:.4f} to {ends[1]:.4f})"
    return found | {"SRMSR": fit.srmsr} if fit.srmsr >= 0 else found


def _of_groups(fit: Findings) -> list[str]:
    if not fit.population.groups:
        return []
    clear = fit.differences.query("clear").sort_values("p_value")
    lines = [
        f"The share with {listing([skill])} is {abs(row.difference):.2f} "
        f"{'higher' if row.difference > 0 else 'lower'} "
        f"in {fit.population.column} {listing([group])} than in {listing([other])}."
        for (group, other, skill), row in clear.head(5).iterrows()
    ]
    if len(clear) > 5:
        lines.append(
            f"{counted(len(clear) - 5, 'further difference')} can also be told from chance."
        )
    return lines or [
        "No difference between the groups can be told from chance; the intervals say how large "
        "one could be."
    ]


def describe(fit: Findings) -> Summary:
    is_quick, skills = fit._m2_is_quick, fit.structure.skills
    if fit.untestable:
        verdict = cannot_test(fit.untestable)
    elif fit.p_value is not None:
        verdict = judge(fit, fit.p_value, "chi-square")
    elif is_quick and fit.m2_p_value is not None:
        verdict = judge(fit, fit.m2_p_value, "M2")
    else:
        nor_m2 = (
            f"; nor does M2's, as {fit.m2_objection}"
            if is_quick and fit.m2_objection != fit.chi_square_objection
            else ""
        )
        verdict = (
            "Whether the structure fits is untested: chi-square does not apply, as "
            f"{fit.chi_square_objection}{nor_m2}. Run the bootstrap to find out."
        )
    title = f"Knowledge structure, fitted by {METHODS[fit.setup.method]}"
    states, shown, tables = fit.likeliest_states(), facts(fit) | _indices(fit), {}
    if skills:
        states, tables["Skills"] = states.drop(columns="items"), fit._skill_estimates
        shown["accuracy of the likeliest state"] = fit.accuracy
    if fit.population.groups:
        tables["Differences between groups, with 95% intervals"] = fit.differences
    tables |= {"Items": fit.items, "Likeliest states": states}
    return Summary(title, shown, [verdict, *_of_groups(fit), *doubts(fit)], tables)

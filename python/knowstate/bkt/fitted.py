"""A fitted tracing model, with a verdict on each skill."""

from collections.abc import Mapping
from concurrent.futures import Executor
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import flags
from knowstate.bkt.model import Model
from knowstate.bkt.problem import Problem, Solution
from knowstate.bkt.rates import GUESS, LEARN, PARTS, RATES, SLIP, Rates
from knowstate.errors import counted
from knowstate.labels import Array
from knowstate.log import Log
from knowstate.responses import reading_notes
from knowstate.results import Reportable, Summary, frozen, immutable, table
from knowstate.rules import LOWER, UPPER, YES, Prior, Rules
from knowstate.search import DISAGREEMENT, ITERATIONS, LOG_LIKELIHOOD, STOP, STOP_REASONS, Search

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from knowstate.bkt.bootstrap import Bootstrap

FEW_STUDENTS, FEW_ANSWERS = 10, 30
SLOW_LEARNING = 0.002
#: Starts disagree if one that is nearly as likely as the best differs by this much in a rate.
WIDE_GAP = 0.1

MEANINGS = {
    "did not converge": "the search did not converge; raise max_iterations",
    "too little data": "too little data; collect more, or merge skills",
    "all answers alike": "the answers are all right or all wrong, so learning cannot be seen",
    "mostly prior": "for some rate, the prior weighs more than the skill's own data",
    "starts disagree": "very different rates are about as likely; see identifiability(skill)",
    "learns implausibly slowly": f"learn is at most {SLOW_LEARNING}, so mastery would take "
    "hundreds of practices",
    **flags.MEANINGS,
}


class Setup(NamedTuple):
    """Everything but the data that decides a fit."""

    rules: Rules
    search: Search
    #: Per rate, how many answers' worth of pull a class has towards its skill.
    strengths: Array
    priors_are_learned: bool
    options: tuple[tuple[str, str], ...]


@immutable
class Fit(Model, Reportable):
    """A fitted model, as `knowstate.bkt.fit` returns it."""

    setup: Setup
    #: Of the data alone, without the prior.
    log_likelihood: float

    #: Rates x skills: the expected number of trials behind each rate.
    evidence: Array
    #: The same per part that varies, as cells x its rates.
    class_evidence: tuple[Array | None, ...]
    #: Per skill: students, answers and right answers.
    sizes: Array
    #: Per skill: iterations, the reason for stopping, and how far the starts disagree.
    climbs: Array
    #: How the log was read.
    notes: tuple[str, ...]
    #: The log itself; a saved fit leaves it out.
    log: Log | None = None

    @classmethod
    def of(
        cls, rates: Rates, setup: Setup, log: Log, problem: Problem, solution: Solution
    ) -> "Fit":
        rules, trials = setup.rules, solution.counts.sum(axis=1)

        histories = log.histories() if problem.executor else problem.prepared[0]
        return cls(
            rates,
            setup,
            log_likelihood=float(np.sort(solution.climbs[:, LOG_LIKELIHOOD]).sum()),
            class_evidence=tuple(
                problem.of_cells(part, trials) if classes else None
                for part, classes in zip(PARTS, problem.classes, strict=True)
            ),
            evidence=np.array(
                [problem.per_skill(rate, trials) for rate in range(len(rules.rates))]
            ),
            sizes=histories.sizes(log.correct),
            climbs=solution.climbs[problem.layout.unit_of_skill][
                :, [ITERATIONS, STOP, DISAGREEMENT]
            ],
            notes=tuple(reading_notes(log.notes, log.dropped)),
            log=log,
        )

    def _log(self, log: Any) -> Any:
        return self.log if log is None else super()._log(log)

    def _bounds(self, place: int) -> Array:
        bounds = super()._bounds(place)
        bounds[:, : len(self.setup.rules.rates)] = self.setup.rules.table[
            :, place, [LOWER, UPPER]
        ].T
        return bounds

    def _parameters_per_skill(self) -> Array:
        """Skills that share a tied rate share its count."""
        rules = self.setup.rules
        counts = (self.evidence > 0) / np.array(
            [np.bincount(leaders)[leaders] for leaders in rules.leaders]
        )
        for part, variant, evidence in zip(
            PARTS, self.rates.variants, self.class_evidence, strict=True
        ):
            if variant and evidence is not None:
                for rate, trials in zip(part.rates, evidence.T, strict=True):
                    counts[rate : rate + 1] = np.bincount(
                        variant.classes.skills, trials > 0, counts.shape[1]
                    )
        return (counts * ~rules.fixed).sum(axis=0)

    @property
    def parameters(self) -> int:
        """The number of free parameters that have any evidence."""
        return round(self._parameters_per_skill().sum())

    @property
    def converged(self) -> bool:
        return not self.climbs[:, 1].any()

    @property
    def stop_reason(self) -> str:
        return STOP_REASONS[int(self.climbs[:, 1].max())]

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return float(np.log(self.sizes[:, 1].sum())) * self.parameters - 2 * self.log_likelihood

    @property
    def priors(self) -> dict[str, Any] | None:
        """The priors that were used or learned, in the form that `fit(priors=...)` takes."""
        rules = self.setup.rules
        found = {
            rate: Prior(*counts[0].tolist())
            if (counts == counts[0]).all()
            else {
                skill: Prior(*own)
                for skill, own in zip(self.rates.skills, counts.tolist(), strict=True)
            }
            for rate, counts in zip(rules.rates, rules.table[..., YES:], strict=True)
            if counts.any()
        }
        return found or None

    @property
    def shrinkage(self) -> dict[str, float]:
        """Per rate that varies by class: the pull towards the skill, in answers."""
        varying = [
            rate
            for part, variant in zip(PARTS, self.rates.variants, strict=True)
            if variant
            for rate in part.rates
        ]
        return {
            RATES[rate]: float(strength)
            for rate, strength in enumerate(self.setup.strengths)
            if rate in varying
        }

    @cached_property
    def flags(self) -> Mapping[str, Array]:
        """From each flag to whether each skill has it."""
        rules = self.setup.rules
        values, (students, answers, right) = self.rates.values.T[: len(rules.rates)], self.sizes.T
        found = {
            "did not converge": self.climbs[:, 1] > 0,
            "too little data": (students < FEW_STUDENTS) | (answers < FEW_ANSWERS),
            "all answers alike": (right == 0) | (right == answers),
            "starts disagree": self.climbs[:, 2] > WIDE_GAP,
            "learns implausibly slowly": (values[LEARN] <= SLOW_LEARNING) & ~rules.fixed[LEARN],
            **flags.rate_flags(values, self.evidence, rules),
        }
        outweighed = (
            (rules.table[..., YES:].sum(axis=-1) > self.evidence)
            & (self.evidence >= flags.NO_EVIDENCE)
            & ~rules.fixed
        )
        return frozen(
            found
            | {
                f"{rate} mostly prior": row
                for rate, row in zip(rules.rates, outweighed, strict=True)
            }
        )

    @table
    def skills(self) -> pd.DataFrame:
        """Indexed by skill: the rates, the size of its data, and flags that give doubts."""
        return self._rate_table().assign(
            students=self.sizes[:, 0], answers=self.sizes[:, 1], flags=flags.join_flags(self.flags)
        )

    def _class_table(self, number: int) -> pd.DataFrame | None:
        frame, variant = super()._class_table(number), self.rates.variants[number]
        if frame is None or variant is None:
            return None
        # Each class is judged by its skill's rules and, for the other rates, its skill's values.
        rules, skills, rates = self.setup.rules, variant.classes.skills, PARTS[number].rates
        values = self.rates.values[skills]
        values[:, rates] = variant.values
        evidence = np.ones_like(values)
        evidence[:, rates] = self.class_evidence[number]
        fitted = slice(len(rules.rates))
        found = flags.rate_flags(
            values.T[fitted], evidence.T[fitted], rules._replace(table=rules.table[:, skills])
        )
        own = (*frame.columns, *["uninformative"] * (rates == [GUESS, SLIP]))
        return frame.assign(
            flags=flags.join_flags(
                {name: row for name, row in found.items() if name.startswith(own)}
            )
        )

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        log: Any = None,
        seed: int = 0,
        level: float = 0.95,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> "Bootstrap":
        """Standard errors and intervals: simulate the log from this fit and refit, many times.

        A fit that was loaded from a file needs the `log` that it was fitted to.
        """
        from knowstate.bkt.bootstrap import bootstrap

        return bootstrap(self, self._log(log), replicates, seed, level, threads, executor, progress)

    def plot_parameters(self) -> "Figure":
        """The spread of each rate over the skills, with its prior."""
        from knowstate.plots.bkt import plot_parameters

        return plot_parameters(self.skills[list(self.setup.rules.rates)], self._shared_priors())

    def _shared_priors(self) -> dict[str, Prior]:
        return {
            rate: prior for rate, prior in (self.priors or {}).items() if isinstance(prior, Prior)
        }

    def describe(self) -> Summary:
        skills = self.skills
        by_class = {
            part.keyword: frame
            for number, part in enumerate(PARTS)
            if (frame := self._class_table(number)) is not None
        }
        flagged = {name: frame.index[frame["flags"] != ""] for name, frame in by_class.items()}
        doubtful = len(
            set(skills.index[skills["flags"] != ""]).union(
                *(cells.get_level_values(0) for cells in flagged.values())
            )
        )
        method = (
            "learned priors"
            if self.setup.priors_are_learned
            else "given priors"
            if self.priors
            else "maximum likelihood"
        )
        facts = {
            "skills": len(skills),
            "answers, by skill": int(self.sizes[:, 1].sum()),
            "log-likelihood": self.log_likelihood,
            "parameters": self.parameters,
            "AIC": self.aic,
            "BIC": self.bic,
            "search": self.stop_reason,
        }
        verdict = [
            f"{len(skills) - doubtful:,} of {counted(len(skills), 'skill')} can be believed as "
            "fitted."
        ]
        if doubtful:
            verdict[0] += " The others have flags."
        verdict += flags.explain_flags(self.flags, skills.index, "skill", MEANINGS)
        verdict += [
            f"Flags are on {counted(len(cells), name)} too; see the table by {name}."
            for name, cells in flagged.items()
            if len(cells)
        ]
        verdict.append(
            "Before relying on its predictions, evaluate the model on students who were not "
            "used to fit it."
        )
        tables = {
            "Skills": skills.drop(columns=[] if "forget" in self.setup.rules.rates else "forget")
        }
        if shared := self._shared_priors():
            counts = pd.DataFrame(shared.values(), pd.Index(shared, name="rate"))
            tables["Priors"] = counts.assign(
                mean=counts["yes"] / counts.sum(axis=1), strength=counts.sum(axis=1)
            )
        tables |= {f"By {name}": frame for name, frame in by_class.items()}
        return Summary(
            f"Knowledge tracing, fitted with {method}", facts, [*verdict, *self.notes], tables
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        names = (
            "log_likelihood converged stop_reason parameters aic bic priors shrinkage skills "
            "by_item by_resource by_group"
        )
        read = self.log and {**self.log.counts(), "dropped": self.log.dropped}
        return {
            **{name: getattr(self, name) for name in names.split()},
            "log": read,
            "verdict": self.describe().verdict,
        }

    def _figures(self) -> dict[str, "Figure"]:
        busiest = self.skills.query("answers > 0")["answers"].nlargest(6).index
        figures = {
            "The spread of each rate over the skills": self.plot_parameters(),
            "Learning curves of the busiest skills": self.plot_learning(busiest),
        }
        if self.log is not None:
            evaluation = self.evaluate(self.log)
            figures["Observed and fitted performance"] = evaluation.plot_performance(busiest)
            figures["Calibration on the fitted answers"] = evaluation.plot_calibration()
        return figures

    def _settings(self) -> Mapping[str, str]:
        return dict(self.setup.options)

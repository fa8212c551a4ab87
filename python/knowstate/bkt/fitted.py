"""A fitted tracing model, with a verdict on each skill."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from knowstate import flags
from knowstate.bkt.evaluation import evaluate
from knowstate.bkt.model import Model
from knowstate.bkt.problem import Problem, Solution
from knowstate.bkt.rates import PARTS, RATES, SLIP, Rates, Variant
from knowstate.bkt.verdict import MEANINGS, WIDE_GAP, Checks, evidence_flags, mastery_flags
from knowstate.errors import counted
from knowstate.labels import Array
from knowstate.log import Log
from knowstate.responses import reading_notes
from knowstate.results import Reportable, Summary, frozen, immutable, table
from knowstate.rules import LOWER, UPPER, YES, LearnedPrior, Prior, Rules
from knowstate.search import DISAGREEMENT, ITERATIONS, LOG_LIKELIHOOD, STOP, STOP_REASONS, Search

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from knowstate.bkt.bootstrap import Bootstrap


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
    #: None in a fit that was saved in format version 1.
    checks: Checks | None
    #: The log-likelihood and the number of answers, with an answer on several skills scored once.
    scored: tuple[float, int]
    #: The log itself; a saved fit leaves it out.
    log: Log | None = None

    @classmethod
    def of(
        cls, rates: Rates, setup: Setup, log: Log, problem: Problem, solution: Solution
    ) -> "Fit":
        rules, trials = setup.rules, solution.counts.sum(axis=1)

        histories, applied = problem.prepared[0], rates.apply(log)
        parameters = np.full((len(rates.skills), len(RATES)), -1)
        parameters[:, : len(rules.rates)] = np.where(
            rules.fixed, -1, rules.parameters()[0].astype(int)
        ).T
        sizes = histories.sizes(log.correct)
        log_likelihood = float(np.sort(solution.climbs[:, LOG_LIKELIHOOD]).sum())
        scored = log_likelihood, int(sizes[:, 1].sum())
        if log.answer_number is not None:
            evaluation = evaluate(log, applied.chances(), {}, None)
            scored = evaluation.log_likelihood, evaluation.answers
        return cls(
            rates,
            tuple(reading_notes(log.notes, log.dropped)),
            setup,
            log_likelihood,
            checks=Checks(
                **histories.check((log.correct, applied.cells), applied.tables, parameters)
            ),
            scored=scored,
            class_evidence=tuple(
                problem.of_cells(part, trials) if classes else None
                for part, classes in zip(PARTS, problem.classes, strict=True)
            ),
            evidence=np.array(
                [problem.per_skill(rate, trials) for rate in range(len(rules.rates))]
            ),
            sizes=sizes,
            climbs=solution.climbs[problem.layout.unit_of_skill][
                :, [ITERATIONS, STOP, DISAGREEMENT]
            ],
            log=log,
        )

    def _log(self, log: Any) -> Any:
        return self.log if log is None else super()._log(log)

    def _without_log(self) -> "Fit":
        return replace(self, log=None)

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
        """Scores an answer on several skills once, as does `bic`, so skill models compare."""
        return 2 * self.parameters - 2 * self.scored[0]

    @property
    def bic(self) -> float:
        return float(np.log(self.scored[1])) * self.parameters - 2 * self.scored[0]

    @property
    def priors(self) -> dict[str, Any] | None:
        """The priors that were used or learned, in the form that `fit(priors=...)` takes."""
        rules = self.setup.rules
        found: dict[str, Any] = {}
        for rate, counts in zip(rules.rates, rules.table[..., YES:], strict=True):
            if (counts != counts[0]).any():
                found[rate] = by_skill = dict(
                    zip(self.rates.skills, map(Prior._make, counts.tolist()), strict=True)
                )
                if self.setup.priors_are_learned:
                    found[rate] = LearnedPrior(*counts.mean(axis=0).tolist())
                    found[rate].by_skill = by_skill
            elif counts.any():
                found[rate] = Prior(*counts[0].tolist())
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
        found = {
            "did not converge": self.climbs[:, 1] > 0,
            **evidence_flags(self.checks, self.sizes),
            **mastery_flags(self.rates.values, rules),
            **flags.rate_flags(self.rates.values.T[: len(rules.rates)], self.evidence, rules),
            "starts disagree": self.climbs[:, 2] > WIDE_GAP,
            "classes have flags": np.zeros(len(self.sizes), bool),
        }
        for number, variant in enumerate(self.rates.variants):
            if variant:
                flagged = np.any(list(self._class_flags(number, variant).values()), axis=0)
                found["classes have flags"][variant.classes.skills[flagged]] = True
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
        return frame.assign(flags=flags.join_flags(self._class_flags(number, variant)))

    def _class_flags(self, number: int, variant: Variant) -> dict[str, Array]:
        """A class is judged by its skill's rules and, for the other rates, its skill's values."""
        rules, skills, rates = self.setup.rules, variant.classes.skills, PARTS[number].rates
        values = self.rates.values[skills]
        values[:, rates] = variant.values
        evidence = np.ones_like(values)
        evidence[:, rates] = self.class_evidence[number]
        fitted = slice(len(rules.rates))
        found = flags.rate_flags(
            values.T[fitted], evidence.T[fitted], rules._replace(table=rules.table[:, skills])
        )
        own = tuple(RATES[rate] for rate in rates) + (("uninformative",) if SLIP in rates else ())
        return {name: row for name, row in found.items() if name.startswith(own)}

    def bootstrap(
        self,
        replicates: int = 400,
        *,
        log: Any = None,
        seed: int = 0,
        level: float = 0.95,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> "Bootstrap":
        """Standard errors and intervals, from `replicates` draws of the posterior (400 or more).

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
        leading = flags.leading_flags(self.flags, MEANINGS)
        doubtful = int((skills["flags"] != "").sum())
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
            verdict[0] += " The others' leading doubts follow."
        verdict += flags.explain_flags(leading, skills.index, "skill", MEANINGS)
        verdict.append(
            "Before relying on its predictions, evaluate the model on students who were not "
            "used to fit it."
        )
        shown = skills[[*self.setup.rules.rates, "students", "answers"]]
        tables = {"Skills": shown.assign(doubt=flags.join_flags(leading))}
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

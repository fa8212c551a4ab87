"""The saved format, as docs/saving.md describes it.

Files that were saved by a release must open in every later one. So never change what a field
means; a new field needs a default and a new version, and anything else a migration too.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

VERSION = 2
#: Of one student's exported state, which is a stored format too.
STATE_VERSION = 1

Label = str | int | float | bool
Chance = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0, lt=2**53)]
LogLikelihood = Annotated[float, Meta(le=1e-6)]
Exponent = Annotated[int, Meta(gt=-(2**30), lt=2**30)]
Seconds = Annotated[float, Meta(gt=-1e300, lt=1e300)]


class Part(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Saved(Part, tag_field="kind"):
    pass


class Envelope(Struct):
    """What every version starts with."""

    format: Literal["knowstate"]
    version: int


class Rules(Part):
    #: Per rate, per item or skill: lower, upper, prior yes, prior no.
    table: dict[str, list[tuple[Chance, Chance, Amount, Amount]]]
    #: Per rate, per item or skill: the position of the first that it is tied to.
    ties: dict[str, list[Count]]
    monotone: bool
    starts: int
    seed: int
    tolerance: float
    max_iterations: int
    options: list[tuple[str, str]]


class SkillTable(Part):
    #: The sets of skills that solve an item, and that item's position.
    ways: list[str]
    owners: list[Count]
    #: Per skill: itself and all that it needs.
    needs: list[str]
    #: Per item; if there are none, all are "dina".
    rules: list[Literal["dina", "dino", "gdina"]] = []


class Skills(Part):
    names: list[Label]
    certain: list[str]
    possible: list[str]
    table: SkillTable | None = None


class Structure(Saved, tag="structure"):
    items: list[Label]
    named: bool
    states: list[str]
    skills: Skills | None
    notes: list[str]


class Population(Part):
    column: str | None
    groups: list[Label]
    #: Per group; a curve is each skill's slope and intercept in turn.
    probabilities: list[list[Chance]]
    curves: list[list[Annotated[float, Meta(ge=-8, le=8)]]] | None


class BlimModel(Saved, tag="blim model"):
    structure: Structure
    slip: list[Chance]
    guess: list[Chance]
    probability: list[Chance]
    #: By item, then by the set of its skills as a binary number.
    partial: list[Chance] = []
    population: Population | None = None


class BlimFit(Saved, tag="blim fit"):
    model: BlimModel
    rules: Rules
    method: Literal["ml", "md", "mdml"]
    solver: Literal["exact", "barrier"]
    patterns: list[str]
    counts: list[Amount]
    notes: list[str]
    dropped: dict[str, Count]
    evidence: dict[str, list[Amount]]
    log_likelihood: LogLikelihood
    g2: Amount
    x2: Amount
    iterations: Count
    stop_reason: Literal["converged", "iteration limit", "step failed"]
    starts_agreeing: Count
    #: Per pattern, which may then be repeated.
    weights: list[Amount] | None = None
    groups: list[Count] | None = None


class AdaptiveTest(Saved, tag="adaptive test"):
    model: BlimModel | BlimFit
    confidence: Chance
    max_items: Count
    answers: list[tuple[Label, bool]]


class Variant(Part):
    column: str
    #: Per stratum: its skill's position, its class, and its rates.
    skills: list[Count]
    classes: list[Label | None]
    rates: dict[str, list[Chance]]


class BktModel(Saved, tag="bkt model"):
    skills: list[Label]
    rates: dict[str, list[Chance]]
    fallback: dict[str, Chance]
    by_group: Variant | None
    by_item: Variant | None
    by_resource: Variant | None
    notes: tuple[str, ...] = ()


class Checks(Part):
    log_likelihood: list[LogLikelihood]
    standard_errors: list[tuple[Chance, Chance, Chance, Chance, Chance]]
    curve_chi_square: list[Amount]
    curve_stretches: list[Count]
    curve_gap: list[Chance]


class BktFit(Saved, tag="bkt fit"):
    model: BktModel
    rules: Rules
    priors_are_learned: bool
    shrinkage: dict[str, Amount]
    log_likelihood: LogLikelihood
    evidence: dict[str, list[Amount]]
    #: For the rates that vary: per stratum.
    class_evidence: dict[str, list[Amount]]
    #: Per skill: students, answers, right answers.
    sizes: list[tuple[Count, Count, Count]]
    #: Per skill: iterations, whether it converged, how far the starts disagree.
    climbs: list[tuple[Count, bool, Chance]]
    notes: list[str]
    checks: Checks | None = None
    #: Log-likelihood and answers, where scoring each answer once changes them.
    scored: tuple[LogLikelihood, Count] | None = None
    #: Whether some skill stopped for that, and not at the iteration limit.
    step_failed: bool = False
    #: How much students differ beyond what the model allows.
    student_spread: Amount | None = None


class Tracker(Saved, tag="tracker"):
    model: BktModel | BktFit
    #: Student, skill, known, unknown, and the exponent of the smaller.
    beliefs: list[tuple[str, str, Chance, Chance, Exponent]]


class State(Part, tag_field="kind"):
    """One student's."""

    version: Literal[1]


class TracingState(State, tag="tracing"):
    #: Known, unknown, and the exponent of the smaller.
    skills: dict[str, tuple[Chance, Chance, Exponent]]

    def __post_init__(self) -> None:
        if any(abs(known + unknown - 1) > 1e-6 for known, unknown, _ in self.skills.values()):
            raise ValueError("a belief's two chances must sum to 1")


Number = Annotated[float, Meta(gt=-1e6, lt=1e6)]
Effects = tuple[Number, Number, Number, Number, Number]
Small = Annotated[int, Meta(ge=0, lt=2**32)]
PerAbility = Annotated[
    list[Annotated[float, Meta(ge=0, le=1.001)]], Meta(min_length=8, max_length=8)
]


class Logits(Part):
    """Effects are on initial, learn, guess, slip and forget."""

    overall: Effects
    ability: Effects
    features: list[Effects]
    skills: list[Effects]
    items: list[Effects]
    #: Per feature: mean and SD.
    scales: list[tuple[float, Annotated[float, Meta(gt=0)]]]
    drift: Chance
    max_guess: Annotated[float, Meta(ge=1e-3, le=1)]
    max_slip: Annotated[float, Meta(ge=1e-3, le=1)]


class IndividualFit(Saved, tag="individual fit"):
    skills: list[Label]
    items: list[Label]
    #: The built-in ones, then the user's.
    features: list[str]
    logits: Logits
    spreads: tuple[Effects, Effects]
    difficulty_errors: list[Amount]
    log_likelihood: LogLikelihood
    answers: Annotated[int, Meta(ge=1, lt=2**53)]
    parameters: Amount
    iterations: Count
    stop_reason: Literal["converged", "iteration limit", "step failed"]
    sizes: list[tuple[Count, Count, Count]]
    checks: Checks
    #: Per skill: the answers given after mastery, and the right ones among them.
    after_mastery: list[tuple[Count, Count]]
    #: Each skill and item that occurred together, by position.
    pairs: list[tuple[Count, Count]]
    joins_twins: bool
    options: list[tuple[str, str]]
    notes: list[str]


class SkillState(Part):
    unknown: PerAbility
    #: Wrong and right answers.
    counts: tuple[Small, Small]
    #: When it was last practised.
    answers: Small
    seconds: Seconds | None


class IndividualState(State, tag="individual"):
    weights: PerAbility
    answers: Small
    seconds: Seconds | None
    last: Number
    form: Number
    hasty_errors: Number
    skills: dict[str, SkillState]
    items: dict[str, tuple[Small, Small]]

    def __post_init__(self) -> None:
        if abs(sum(self.weights) - 1) > 1e-3:
            raise ValueError("the weights must sum to 1")


class IndividualTracker(Saved, tag="individual tracker"):
    model: IndividualFit
    students: dict[str, IndividualState]


class File(Part):
    format: Literal["knowstate"]
    version: int
    written_by: str
    content: (
        Structure
        | BlimModel
        | BlimFit
        | AdaptiveTest
        | BktModel
        | BktFit
        | Tracker
        | IndividualFit
        | IndividualTracker
    )

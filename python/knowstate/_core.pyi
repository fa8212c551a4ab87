"""The Rust core. It is private: the package checks every argument before calling it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias, TypedDict, final, type_check_only

from numpy.typing import NDArray
from typing_extensions import disjoint_base

from knowstate.base.bitsets import BitSets
from knowstate.bkt.individual.logits import Logits, Plan
from knowstate.bkt.individual.rows import Rows as IndividualRows
from knowstate.bkt.prediction import Rows
from knowstate.bkt.problem import Layout, Task
from knowstate.bkt.scores import Predictions
from knowstate.blim.candidate import Candidate
from knowstate.blim.candidate import Layout as ItemLayout
from knowstate.blim.replicates import Experiment
from knowstate.blim.search.jobs import Job
from knowstate.data.structures.skills import Recipe
from knowstate.estimation.parallel import Replicates

_Array: TypeAlias = NDArray[Any]
_Progress: TypeAlias = Callable[[int], object] | None
_Beliefs: TypeAlias = dict[str, tuple[float, float, int]]

__all__ = [
    "FEATURES",
    "VERSION",
    "Blim",
    "Histories",
    "Individual",
    "IndividualTracker",
    "Prepared",
    "Tracing",
    "Tracker",
    "basis",
    "canonical",
    "closure",
    "distinct_states",
    "find_delimiter",
    "fit_individual",
    "fringes",
    "from_clauses",
    "from_order",
    "from_skills",
    "is_space",
    "is_well_graded",
    "mastery_after_runs",
    "next_steps",
    "precedence",
    "read_cells",
    "read_head",
    "read_sheets",
    "refit",
    "score",
    "search",
    "set_threads",
    "skills_in_states",
    "threads",
    "ticks_per_second",
    "transitive_closure",
    "use_vector_level",
    "vector_levels",
]

VERSION: str
FEATURES: list[str]

def threads() -> int | None: ...
def set_threads(count: int | None) -> None: ...
def vector_levels() -> list[str]: ...
def use_vector_level(name: str) -> None: ...

@type_check_only
class Cells(TypedDict):
    columns: list[_Array | tuple[_Array, list[str]]]
    offsets: _Array
    too_long: tuple[int, int] | None
    too_short: tuple[int, int] | None
    swallowing: int | None
    empty_rows: int

def canonical(labels: list[str]) -> list[str]: ...
def find_delimiter(text: bytes) -> str: ...
def read_sheets(workbook: bytes) -> list[tuple[str, bytes]]: ...
def read_head(text: bytes, delimiter: int, quoted: bool, rows: int) -> list[list[str]]: ...
def read_cells(
    text: bytes,
    delimiter: int,
    quoted: bool,
    header: tuple[int, int],
    wanted: list[tuple[int, bool]],
) -> Cells: ...
def distinct_states(states: BitSets) -> _Array: ...
def closure(generators: BitSets, limit: int) -> _Array: ...
def from_order(needs: BitSets, limit: int) -> _Array: ...
def transitive_closure(needs: BitSets) -> _Array: ...
def from_clauses(clauses: BitSets, owners: _Array, limit: int) -> _Array: ...
def from_skills(
    ways: BitSets, owners: _Array, items: int, needs: BitSets, limit: int
) -> list[_Array]: ...
def basis(states: BitSets) -> _Array: ...
def fringes(states: BitSets) -> _Array: ...
def next_steps(states: BitSets) -> _Array: ...
def precedence(states: BitSets) -> _Array: ...
def is_space(states: BitSets) -> bool: ...
def is_well_graded(states: BitSets) -> bool: ...
def search(
    answers: _Array, jobs: list[Job], progress: _Progress = None
) -> list[dict[str, Any]]: ...

@type_check_only
class Fit(TypedDict):
    point: _Array
    probabilities: _Array
    curves: _Array | None
    evidence: _Array
    log_likelihood: float
    g2: float
    x2: float
    iterations: int
    starts_agreeing: int
    stop_reason: str

@type_check_only
class Identification(TypedDict):
    rank: int
    drift: _Array
    exact: bool

@type_check_only
class Diagnosis(TypedDict):
    pattern: _Array
    log_probability: _Array
    state: _Array
    probability: _Array
    features: _Array

@type_check_only
class Standing(TypedDict):
    state: int
    probability: float
    next_item: int | None
    information: _Array

@type_check_only
class Assessed(TypedDict):
    items_asked: _Array
    state: _Array
    probability: _Array
    full_test_state: _Array
    true_state: _Array | None

@type_check_only
class Margins(TypedDict):
    students: _Array
    observed: _Array
    expected: _Array
    residuals: _Array
    correlations: _Array
    item_misfits: _Array
    misfit: float
    worst_pair: float
    worst_item: float

@type_check_only
class Draws(TypedDict):
    values: _Array
    independent: _Array

@type_check_only
class Scores(TypedDict):
    values: _Array
    errors: _Array
    influence: _Array

def score(predictions: Predictions, groups: _Array | None) -> Scores: ...

@final
class Blim:
    def __new__(cls, layout: ItemLayout, point: _Array) -> Self: ...
    def simulate(self, students: int, seed: int, replicate: int) -> _Array: ...
    def diagnose(self, answers: _Array, features: BitSets | _Array) -> Diagnosis: ...
    def person_fit(self, answers: _Array, states: _Array) -> _Array: ...
    def margins(self, data: Prepared) -> Margins: ...
    def assess(self, answers: list[tuple[int, bool]], confidence: float) -> Standing | None: ...
    def simulate_assessments(
        self, answers: _Array | None, stopping: tuple[float, int], students: int, seed: int
    ) -> Assessed: ...

@final
class Prepared:
    def __new__(cls, answers: _Array, weights: _Array) -> Self: ...
    def booklets(self) -> dict[str, _Array]: ...
    def fit(self, candidate: Candidate) -> Fit: ...
    def identify(self, candidate: Candidate) -> Identification: ...
    def m2(self, candidate: Candidate, squares: Prepared) -> tuple[float, int]: ...
    def sample(
        self, candidate: Candidate, features: BitSets, watched: _Array, seed: int
    ) -> Draws: ...
    def sample_models(self, candidate: Candidate, seed: int) -> _Array: ...
    def distances(self, states: BitSets) -> _Array: ...

def skills_in_states(recipe: Recipe, curves: _Array | None) -> _Array: ...
def refit(
    experiment: Experiment, replicates: Replicates, progress: _Progress = None
) -> dict[str, _Array]: ...

@type_check_only
class Traced(TypedDict):
    impossible: int | None
    columns: list[str]
    values: _Array
    last_row: _Array
    practices: _Array
    known: _Array
    unknown: _Array
    exponent: _Array

@type_check_only
class Learned(TypedDict):
    yes: list[_Array]
    no: list[_Array]
    centres: list[_Array]
    starts: int
    strengths: list[float]
    warm: list[_Array] | None

@type_check_only
class Fitted(TypedDict):
    values: list[_Array]
    trials: list[_Array]
    pooled: list[_Array]
    evidence: list[_Array]
    log_likelihood: _Array
    iterations: _Array
    disagreement: _Array
    unconverged: _Array
    stops: dict[str, int]

@type_check_only
class RateDraws(Draws):
    strata: _Array

@type_check_only
class Moves(TypedDict):
    rises: int
    ties: int
    falls: int
    first_fall: int | None

@final
class Histories:
    def __new__(cls, student: _Array, skill: _Array, order: _Array | None, skills: int) -> Self: ...
    def sizes(self, answers: _Array) -> dict[str, _Array]: ...
    def moves(self, column: _Array) -> Moves: ...
    def check_predictions(self, answers: _Array, chances: _Array) -> dict[str, _Array]: ...
    def places(self) -> _Array: ...
    def trace(self, rows: Rows, rates: Sequence[_Array], wanted: str) -> Traced: ...
    def check(
        self, rows: Rows, rates: Sequence[_Array], parameters: _Array
    ) -> dict[str, _Array]: ...
    def simulate(self, rows: Rows, rates: Sequence[_Array], seed: int) -> tuple[_Array, _Array]: ...

@final
class Tracing:
    def __new__(cls, histories: Histories, rows: Rows, layout: Layout) -> Self: ...
    def units(self) -> _Array: ...
    def learn(
        self,
        histories: Histories,
        rows: Rows,
        task: Task,
        design: _Array | None,
        shrinkage: float | None,
        warm: list[_Array] | None,
    ) -> Learned: ...
    def fit(self, task: Task) -> Fitted: ...
    def log_likelihoods(self, points: _Array) -> _Array: ...
    def sample(self, task: Task, draws: int, progress: _Progress = None) -> list[RateDraws]: ...

def mastery_after_runs(rates: _Array, answers: int) -> tuple[_Array, _Array]: ...

@disjoint_base
class Tracker:
    def __new__(cls, skills: list[str], tables: Sequence[Any]) -> Self: ...
    def update(
        self,
        student: object,
        skill: object,
        correct: object,
        *,
        item: object = None,
        resource: object = None,
        group: object = None,
    ) -> float: ...
    def mastery(self, student: object, skill: object, *, group: object = None) -> float: ...
    def p_correct(
        self, student: object, skill: object, *, item: object = None, group: object = None
    ) -> float: ...
    def remove(self, student: object) -> None: ...
    def _switch(self, skills: list[str], tables: Sequence[Any]) -> None: ...
    def _students(self) -> list[str]: ...
    def _export(self, student: object) -> _Beliefs: ...
    def _restore(self, student: object, beliefs: _Beliefs) -> None: ...

@type_check_only
class FittedIndividual(TypedDict):
    logits: dict[str, Any]
    log_likelihood: float
    iterations: int
    stop_reason: str
    effective_parameters: float
    spreads: _Array
    skill_covariances: _Array
    item_covariances: _Array

@type_check_only
class Predicted(TypedDict):
    columns: list[str]
    values: _Array

def fit_individual(log: IndividualRows, plan: Plan) -> FittedIndividual: ...
def ticks_per_second(time: float) -> float: ...

@final
class Individual:
    def __new__(cls, logits: Logits) -> Self: ...
    def rates(self, skills: _Array, items: _Array) -> _Array: ...
    def predict(self, log: IndividualRows) -> Predicted: ...
    def abilities(self, log: IndividualRows) -> dict[str, _Array]: ...
    def simulate(self, log: IndividualRows, seed: int) -> dict[str, _Array]: ...

@disjoint_base
class IndividualTracker:
    def __new__(cls, model: Individual, labels: Sequence[list[str]]) -> Self: ...
    def update(
        self,
        student: object,
        skill: object,
        correct: object,
        *,
        item: object = None,
        time: object = None,
        features: Mapping[str, float | None] | None = None,
    ) -> float: ...
    def mastery(self, student: object, skill: object) -> float: ...
    def p_correct(
        self,
        student: object,
        skill: object,
        *,
        item: object = None,
        time: object = None,
        features: Mapping[str, float | None] | None = None,
    ) -> float: ...
    def remove(self, student: object) -> None: ...
    def _switch(self, model: Individual, labels: Sequence[list[str]]) -> None: ...
    def _start_after(self, log: IndividualRows, labels: Sequence[list[str]]) -> None: ...
    def _students(self) -> list[str]: ...
    def _export(self, student: object) -> dict[str, Any]: ...
    def _restore(self, student: object, state: object) -> None: ...

"""The Rust core. It is private: the package checks every argument before calling it."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, TypedDict, final, type_check_only

from numpy.typing import NDArray
from typing_extensions import disjoint_base

from knowstate.bitsets import BitSets
from knowstate.bkt.evaluation import Predictions
from knowstate.bkt.problem import Layout, Task
from knowstate.blim.replicates import Candidate, Experiment

_Array: TypeAlias = NDArray[Any]
_Answers: TypeAlias = tuple[_Array, _Array]
_Rows: TypeAlias = tuple[_Array, Sequence[_Array | None]]
_Progress: TypeAlias = Callable[[int], object] | None
_Entry: TypeAlias = tuple[str, str, float, float, int]

__all__ = [
    "VERSION",
    "Blim",
    "Histories",
    "Tracing",
    "Tracker",
    "basis",
    "blim_distances",
    "blim_fit",
    "blim_refit",
    "blim_sample",
    "blim_sample_models",
    "canonical",
    "closure",
    "distinct_patterns",
    "distinct_states",
    "find_delimiter",
    "fringes",
    "from_clauses",
    "from_skills",
    "is_space",
    "is_well_graded",
    "item_trees",
    "mastery_after_runs",
    "next_steps",
    "precedence",
    "read_cells",
    "read_head",
    "read_sheets",
    "score",
    "transitive_closure",
    "use_vector_level",
    "vector_levels",
]

VERSION: str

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
def item_trees(against: _Array) -> _Array: ...

@type_check_only
class Fit(TypedDict):
    point: _Array
    counts: _Array
    climb: list[float]
    statistics: list[float]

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
    def __new__(cls, states: BitSets, point: _Array) -> Self: ...
    def simulate(self, students: int, seed: int, replicate: int) -> _Array: ...
    def diagnose(self, answers: _Answers, features: BitSets, threads: int | None) -> Diagnosis: ...
    def margins(self, answers: _Answers) -> Margins: ...
    def assess(self, answers: list[tuple[int, bool]], confidence: float) -> Standing | None: ...
    def simulate_assessments(
        self,
        answers: _Array | None,
        stopping: tuple[float, int],
        students: int,
        seed: int,
        threads: int | None,
    ) -> Assessed: ...

def blim_fit(answers: _Answers, candidate: Candidate, threads: int | None) -> Fit: ...
def blim_refit(
    experiment: Experiment,
    replicates: tuple[int, int, int],
    threads: int | None,
    progress: _Progress,
) -> dict[str, _Array]: ...
def blim_sample(
    answers: _Answers, candidate: Candidate, watched: _Array, seed: int, threads: int | None
) -> Draws: ...
def blim_sample_models(
    answers: _Answers, candidate: Candidate, seed: int, threads: int | None
) -> _Array: ...
def blim_distances(answers: _Answers, states: BitSets) -> _Array: ...
def distinct_patterns(answers: _Answers) -> _Answers: ...

@type_check_only
class Traced(TypedDict):
    impossible: int | None
    last_row: _Array
    length: _Array
    beliefs: _Array

@type_check_only
class Moves(TypedDict):
    rises: int
    ties: int
    falls: int
    first_fall: int | None

@final
class Histories:
    def __new__(
        cls, student: _Array, skill: _Array, order: _Array | None, skills: int, threads: int | None
    ) -> Self: ...
    def sizes(self, answers: _Array) -> _Array: ...
    def moves(self, column: _Array) -> Moves: ...
    def places(self) -> _Array: ...
    def trace(self, rows: _Rows, rates: Sequence[_Array], out: _Array) -> Traced: ...
    def check(
        self, rows: _Rows, rates: Sequence[_Array], parameters: _Array
    ) -> dict[str, _Array]: ...
    def simulate(
        self, rows: _Rows, rates: Sequence[_Array], seed: int
    ) -> tuple[_Array, _Array]: ...

@final
class Tracing:
    def __new__(
        cls, histories: Histories, rows: _Rows, layout: Layout, threads: int | None
    ) -> Self: ...
    def fit(self, task: Task) -> tuple[_Array, _Array, _Array]: ...
    def log_likelihoods(self, unit: int, points: _Array) -> _Array: ...
    def learn_priors(self, task: Task, design: _Array) -> tuple[_Array, _Array]: ...
    def sample(self, task: Task, draws: int, progress: _Progress) -> Draws: ...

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
    def _entries(self) -> list[_Entry]: ...
    def _restore(self, entries: list[_Entry]) -> None: ...

"""Practice over time: Bayesian knowledge tracing."""

from knowstate.bkt.bootstrap import Bootstrap
from knowstate.bkt.comparison import Comparison, compare
from knowstate.bkt.evaluation import Evaluation
from knowstate.bkt.evaluation import explain_unseen as explain_unseen
from knowstate.bkt.family import Family
from knowstate.bkt.fitting import fit
from knowstate.bkt.individual.fitting import fit_individual
from knowstate.bkt.individual.model import IndividualFit
from knowstate.bkt.individual.tracker import IndividualTracker
from knowstate.bkt.live import Recommendation
from knowstate.bkt.model import Fit, Model
from knowstate.bkt.parameters import Regression
from knowstate.bkt.priors import BECK_CHANG, WEAK
from knowstate.bkt.pybkt import from_pybkt
from knowstate.bkt.scores import Difference
from knowstate.bkt.tracker import Tracker
from knowstate.bkt.validation import cross_validate

__all__ = [
    "BECK_CHANG",
    "WEAK",
    "Bootstrap",
    "Comparison",
    "Difference",
    "Evaluation",
    "Family",
    "Fit",
    "IndividualFit",
    "IndividualTracker",
    "Model",
    "Recommendation",
    "Regression",
    "Tracker",
    "compare",
    "cross_validate",
    "fit",
    "fit_individual",
    "from_pybkt",
]

"""One test, many items: the basic local independence model on a knowledge structure."""

from knowstate.blim.adaptive import AdaptiveSimulation, AdaptiveTest
from knowstate.blim.bootstrap import Bootstrap
from knowstate.blim.comparison import Comparison, compare
from knowstate.blim.diagnosis import Diagnosis
from knowstate.blim.fitted import Fit
from knowstate.blim.fitting import fit
from knowstate.blim.model import Model
from knowstate.blim.proposal import Proposal, propose
from knowstate.blim.relaxation import Relaxation
from knowstate.blim.study import Study, recovery_study

__all__ = [
    "AdaptiveSimulation",
    "AdaptiveTest",
    "Bootstrap",
    "Comparison",
    "Diagnosis",
    "Fit",
    "Model",
    "Proposal",
    "Relaxation",
    "Study",
    "compare",
    "fit",
    "propose",
    "recovery_study",
]

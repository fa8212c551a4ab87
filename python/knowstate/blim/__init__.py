"""One test, many items: the basic local independence model on a knowledge structure."""

from knowstate.blim.adaptive import AdaptiveSimulation, AdaptiveTest
from knowstate.blim.bootstrap import Bootstrap
from knowstate.blim.comparing import compare
from knowstate.blim.comparison import Comparison
from knowstate.blim.diagnosis import Diagnosis
from knowstate.blim.fitting import fit
from knowstate.blim.matching import responses_for as responses_for
from knowstate.blim.model import Fit, Model
from knowstate.blim.relaxation import Relaxation
from knowstate.blim.search.checking import SkillCheck, check_skills
from knowstate.blim.search.proposal import Proposal
from knowstate.blim.search.proposing import propose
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
    "SkillCheck",
    "Study",
    "check_skills",
    "compare",
    "fit",
    "propose",
    "recovery_study",
]

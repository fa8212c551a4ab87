"""Runs the named benchmarks, or all those of speed. Start it with ./dev bench."""

import platform
import sys
from importlib.metadata import version

import calibration
import calibration_decisions
import calibration_skills
import calibration_tracing
import findings
import individual
import pandas as pd
import peers
import search
import survey
from harness import IMAGES, NoDataError, show
from knowstate import _core
from matplotlib.figure import Figure

SPEED = [
    peers.blim_fit,
    peers.bootstrap,
    peers.gdina,
    peers.release,
    peers.study,
    peers.tracing,
    peers.variants,
    peers.assessment,
    individual.individual_speed,
]
SPEED += [survey.blim_shapes, survey.skill_shapes, survey.tracing_shapes, survey.tutor]
SPEED += [survey.kernels, survey.files, survey.scale]
FINDINGS = [findings.recovery, findings.worked_examples, findings.priors, individual.individual]
FINDINGS += [search.search_recovery, search.search_experts, search.search_study]
CALIBRATION = [calibration.structures, calibration.wrong_structures]
CALIBRATION += [calibration_tracing.tracing_verdicts, calibration_tracing.tracing_intervals]
CALIBRATION += [individual.individual_verdicts, calibration_decisions.advice]
CALIBRATION += [calibration_skills.limited_information, calibration_skills.skill_verdicts]


def draw(ratios):
    ratios = ratios[~ratios["against"].isin(["one thread", "knowstate 0.1.0"])][::-1]
    figure = Figure(figsize=(8, 5), layout="constrained")
    panel = figure.subplots()
    names = ratios["work"] + ", against " + ratios["against"]
    panel.bar_label(panel.barh(names, ratios["ratio"], color="#56B4E9"), fmt="{:,.0f}x", padding=3)
    panel.set(
        xscale="log",
        xlim=(1, 5 * ratios["ratio"].max()),
        xlabel="times as fast",
    )
    panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(IMAGES / "speed.png", dpi=90)


def main(names):
    known = {each.__name__: [each] for each in SPEED + FINDINGS + CALIBRATION}
    known |= {"findings": FINDINGS, "calibration": CALIBRATION}
    if unknown := set(names) - known.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    packages = (f"{name} {version(name)}" for name in ("numpy", "pandas", "knowledgespaces"))
    print(
        platform.machine(),
        _core.vector_levels()[0],
        f"Python {platform.python_version()}",
        *packages,
        sep=", ",
    )
    rows = []
    for benchmark in [each for name in names for each in known[name]] or SPEED:
        try:
            rows += benchmark()
        except NoDataError as reason:
            print(f"\nSkipped {benchmark.__name__}: {reason}")
    if rows:
        ratios = pd.DataFrame(rows, columns=["work", "against", "ratio", "goal"])
        show("Ratios", ratios.assign(met=ratios["ratio"] >= ratios["goal"]))
        if not names:
            draw(ratios)


if __name__ == "__main__":
    main(sys.argv[1:])

import base64
import io
import re
import shutil
import subprocess
import sys

import knowstate as ks
import pandas as pd
import pytest

HOSTILE = [
    "<script>document.title='x'</script>",
    r"$\nonsense$",
    "_hidden",
    "数学 & <b>",
    "{{ 7 * 7 }}",
    "f",
]


@pytest.fixture(scope="module")
def results(blim_fit, practice):
    fit = ks.blim.fit(blim_fit.responses.answers, blim_fit.structure.renamed(HOSTILE))
    comparison = ks.blim.compare(fit.responses, dict.fromkeys(HOSTILE[:3], fit.structure), starts=1)
    tracing = ks.bkt.fit(
        practice.replace(dict(zip(["add", "subtract", "multiply"], HOSTILE, strict=False))),
        guess_slip_by="item",
    )
    return {
        "fit": fit,
        "bootstrap": fit.bootstrap(30),
        "comparison": comparison,
        "tracing": tracing,
        "tracing bootstrap": tracing.bootstrap(5),
    }


@pytest.mark.parametrize("name", ["fit", "bootstrap", "comparison", "tracing", "tracing bootstrap"])
def test_a_report_is_self_contained_and_keeps_labels_as_text(results, name, tmp_path):
    results[name].report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    for html in (page, results[name]._repr_html_()):
        assert HOSTILE[0] not in html
        assert "&lt;script&gt;" in html
    assert (
        page.index('id="verdict"')
        < page.index("<img")
        < page.index("<table")
        < page.index(ks.__version__ + "</dd>")
    )
    assert not re.search(r'(src|href)="(?!data:)', page)
    pictures = "".join(
        base64.b64decode(image).decode() for image in re.findall('base64,([^"]+)', page)
    )
    assert r"$\nonsense$" in pictures
    assert "_hidden" in pictures
    assert "<script" not in pictures


def test_a_report_of_3000_skills_can_be_filtered_and_sorted_in_a_browser(tmp_path):
    browser = (
        shutil.which("chromium")
        or shutil.which("google-chrome")
        or pytest.skip("no Chromium is installed")
    )
    skills = [HOSTILE[0], *(f"word {number}" for number in range(2999))]
    model = ks.bkt.Model(
        pd.DataFrame({"initial": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}, skills)
    )
    ks.bkt.fit(model.simulate(students=3, practices=3)).report(path := tmp_path / "report.html")
    use = """<script>
      const table = document.querySelector(".table"), box = table.querySelector("input");
      box.value = "WORD 299"; box.dispatchEvent(new Event("input"));
      table.querySelector("th").click(); table.querySelector("th").click();
      const shown = [...table.querySelectorAll("tbody tr:not([hidden])")];
      const drawn = () => [...document.images].filter(image => image.naturalWidth).length;
      const curves = document.querySelector("#curves"), filter = curves.querySelector("input");
      filter.value = "word 123"; filter.dispatchEvent(new Event("input"));
      const cards = curves.querySelectorAll("figure:not([hidden])").length;
      const found = [document.title, shown.length, shown[0].cells[0].textContent, cards];
      onload = () => document.body.textContent = [...found, drawn()];
    </script>"""
    path.write_text(path.read_text("utf-8") + use, "utf-8")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [
        browser,
        "--headless",
        "--no-sandbox",
        *offline,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        path.as_uri(),
    ]
    assert (
        "learned priors,10,word 2998,11,3"
        in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    )


@pytest.mark.filterwarnings("ignore:Glyph")
def test_every_plot_draws_something(results, true_test, true_tutor):
    fit, tracing = results["fit"], results["tracing"]
    others = [
        fit.structure,
        true_test,
        fit.diagnose(fit.responses),
        tracing.evaluate(tracing.log),
        tracing.identifiability(HOSTILE[1]),
        true_tutor.identifiability("add"),
    ]
    for result in [*results.values(), *others]:
        assert result.summary()
        for name in (name for name in dir(result) if name.startswith("plot_")):
            figure = getattr(result, name)()
            figure.savefig(io.BytesIO(), format="png", dpi=30)
            assert figure.axes[0].has_data(), name
    assert "matplotlib.pyplot" not in sys.modules


def test_long_names_stay_distinct_and_inside_the_figure():
    skills = [f"{'Solve an equation ' * 3}{word}{' in one variable' * 3}" for word in "ABCDEFGH"]
    model = ks.bkt.Model({"skill": skills, "initial": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1})
    figure = model.plot_learning()
    figure.savefig(io.BytesIO(), format="png")
    box = figure.legends[0].get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert len({text.get_text() for text in figure.legends[0].texts}) == 8
    assert len({panel.get_title() for panel in model.plot_performance(model.simulate()).axes}) == 6


@pytest.mark.parametrize("seed", range(3))
def test_no_edge_of_a_diagram_passes_behind_a_node(seed):
    figure = ks.Structure.random(6, 20, seed=seed).plot_states()
    figure.savefig(io.BytesIO(), format="png")
    [panel] = figure.axes
    boxes = [text.get_bbox_patch().get_window_extent() for text in panel.texts]
    for edge in panel.collections[0].get_paths():
        path = edge.transformed(panel.transData)
        assert sum(path.intersects_bbox(box, filled=False) for box in boxes) == 2


def test_a_missing_extra_is_named_with_its_install_command(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[parquet\]"'):
        ks.read_log(write("PAR1", "log.parquet"))

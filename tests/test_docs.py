import inspect
import re
import runpy
from pathlib import Path

import knowstate as ks
import pytest
from click.testing import CliRunner
from knowstate.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED = sorted(ROOT.glob("tests/released/*.md"))


def text_of(page):
    return page.read_text("utf-8")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES + RELEASED if "```python" in text_of(page)],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", text_of(page), re.DOTALL):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        for line in re.findall(r"^knowstate (.*)", block, re.MULTILINE):
            result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
            assert result.exit_code == 0, result.output
    assert capsys.readouterr().out


def test_the_quick_start_fits_both_models(capsys):
    runpy.run_path(str(ROOT / "examples/quick_start.py"))
    assert re.search(
        "The structure fits.*2 of 2 skills can be believed", capsys.readouterr().out, re.DOTALL
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page)):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-")
                for title in re.findall("^#+ (.*)", text_of(linked), re.MULTILINE)
            ]


def test_the_reference_names_every_public_call_option_and_command():
    words = set(re.findall(r"[\w-]+", text_of(ROOT / "docs/reference.md")))
    for module in (ks, ks.blim, ks.bkt):
        for name in set(module.__all__) - {"__version__"}:
            public = getattr(module, name)
            options = (
                set(inspect.signature(public).parameters) if inspect.isfunction(public) else set()
            )
            assert {name, *options} <= words
    assert {name for group in main.commands.values() for name in group.commands} <= words

"""Code examples, API and command listings, and links in README.md and docs/."""

import re
import shutil

import pytest
from matplotlib import pyplot

import sepfit
import sepreplay
from tests.commands import PROGRAMS, run_command
from tests.paths import ROOT

PAGE_PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_examples(page_path):
    code_blocks = re.findall(
        r"^```(python|sh)\n(.*?)^```", page_path.read_text(), re.MULTILINE | re.DOTALL
    )
    return [
        (language, source)
        for language, source in code_blocks
        if language == "python" or extract_commands(source)
    ]


def extract_commands(source):
    return [line for line in source.splitlines() if line.split(" ")[0] in PROGRAMS]


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    run_command(f"sepfit generate --items 16 --periods 60 --out '{directory}/sales.csv'")
    run_command(f"sepfit fit '{directory}/sales.csv' --out '{directory}/shop.sepfit'")
    (directory / "promotions.csv").write_text("brand,promotion\nArc,1\n")
    return directory


@pytest.mark.parametrize(
    "page_path", list(filter(extract_examples, PAGE_PATHS)), ids=lambda page_path: page_path.name
)
def test_documented_examples_run_on_generated_sales(
    page_path, example_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "work"))
    namespace = {}
    for language, source in extract_examples(page_path):
        if language == "python":
            exec(source, namespace)
        for line in extract_commands(source) if language == "sh" else []:
            run_command(line)
    pyplot.close("all")


@pytest.mark.parametrize("package", [sepfit, sepreplay], ids=lambda package: package.__name__)
def test_every_public_name_and_command_is_documented(package):
    api_reference, command_reference = (
        (ROOT / "docs" / name).read_text() for name in ("api.md", "commands.md")
    )
    assert [name for name in package.__all__ if not re.search(f"`{name}\\b", api_reference)] == []
    for command in PROGRAMS[package.__name__].registered_commands:
        assert f"`{package.__name__} {command.callback.__name__}" in command_reference


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda page_path: page_path.name)
def test_relative_links_and_anchors_resolve(page_path):
    for link_path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page_path.read_text()):
        target_path = page_path.parent / link_path if link_path else page_path
        assert target_path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]

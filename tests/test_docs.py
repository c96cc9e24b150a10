"""Every page of the manual runs from top to bottom, and prints what it shows.

| Block | What is done with it |
|---|---|
| `sh` | Each line is run. It must exit with 0, or as its comment says: `# exits with 1` |
| `python` | It is run. A comment on a `print`, or on the line after one, must be printed |
| `output` | The block before it must have printed this |
| `json`, `text` | A sample of a file or a program, which may hold no command |
"""

import io
import json
import re
import shlex
import shutil
import tomllib
from contextlib import redirect_stdout
from pathlib import Path

import pytest
import typer
from terminal import Terminal

from scenelogic import ask, see
from scenelogic.cli import app
from scenelogic.language import get_query_language
from scenelogic.scene import tabletop

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MAKEFILE = (ROOT / "Makefile").read_text()
ALL_PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# The benchmarks need data sets that the project may not hold.
PAGES = {name: page.read_text() for name, page in ALL_PAGES.items() if name != "benchmarks.md"}
# From these headings on, a page trains, downloads or serves. `make test` stops there, and `make test-docs` goes on.
SLOW_FROM = {
    "README.md": "## Try it all in a browser",
    "check.md": "## GenEval",
    "dynamics.md": "## Measuring",
    "generators.md": "## PixEdit",
    "learned-parser.md": "# The learned parser",
    "many-pictures.md": "## Many machines",
    "models.md": "## Downloads",
    "operators.md": "## Measuring",
    "planning.md": "## Measuring",
    "repair.md": "## Measuring",
    "tabletop.md": "## Training",
    "tree-diffusion.md": "## The searches",
}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\s*(\$ |\w+=\S+ )?(scenelogic|python|pip|make|hf) ", re.MULTILINE)


@pytest.fixture(autouse=True)
def use_example_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run_page(page, run_shell_line):
    """`run_shell_line` runs a shell line, and returns its exit status and output."""
    output = ""
    for language, block in BLOCK.findall(page):
        if language == "sh":
            output = "".join(run_line(line, run_shell_line) for line in block.replace("\\\n", "").splitlines() if line)
        elif language == "python":
            with redirect_stdout(io.StringIO()) as stream:
                exec(block, {})
            output = stream.getvalue()
            for expected in re.findall(r"^ *print\(.*\)\s+# (.*)$", block, re.MULTILINE):
                assert expected in output
        elif language == "output":
            assert block.strip() in output


def run_line(line, run_shell_line):
    # These two would change the environment that the tests run in.
    if line.startswith("pip install") and "--target" not in line:
        return ""
    status, output = run_shell_line(re.sub("^make ", f"make --dry-run -C {shlex.quote(str(ROOT))} ", line))
    expected = re.search(r"# exits with (\d)", line)
    assert status == (int(expected[1]) if expected else 0), f"{line}\n{output}"
    return output


@pytest.mark.parametrize("name", PAGES)
def test_page_runs_until_slow_section(name, run):
    def run_shell_line(line):
        """Plain commands run in this process, which loads torch only once."""
        if not re.fullmatch(r"scenelogic (?!serve)[^$|&<>*]*", line):
            return terminal.run(line)
        result = run(*shlex.split(line, comments=True)[1:])
        return result.exit_code, result.stdout + result.stderr

    page = PAGES[name]
    with Terminal() as terminal:
        run_page(page[: page.index(SLOW_FROM[name])] if name in SLOW_FROM else page, run_shell_line)


@pytest.mark.slow
@pytest.mark.parametrize("name", SLOW_FROM)
def test_slow_page_runs_in_shell(name):
    with Terminal() as terminal:
        run_page(PAGES[name], terminal.run)


@pytest.mark.parametrize("name", PAGES)
def test_commands_appear_only_in_executed_blocks(name):
    for language, block in BLOCK.findall(PAGES[name]):
        assert language in ("sh", "python", "output", "json", "text"), block
        assert language in ("sh", "python") or not COMMAND.search(block), block
        if language == "json":
            json.loads("[" + block.replace("}\n{", "},{") + "]")
    prose = BLOCK.sub("", PAGES[name])
    assert not re.search(r"```|~~~|`(scenelogic|python|hf) ", prose)


@pytest.mark.parametrize("name", PAGES)
def test_documented_options_extras_and_targets_exist(name):
    def list_options(command):
        own = {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
        return own.union(*map(list_options, getattr(command, "commands", {}).values()))

    spans = " | ".join(re.findall(r"`([^`]*)`", BLOCK.sub("", PAGES[name])))
    # `--ar` is quoted from a prompt.
    assert set(re.findall(r"--[a-z][\w-]*", spans)) <= list_options(typer.main.get_command(app)) | {"--help", "--ar"}
    assert set(re.findall(r"\bmake ([\w-]+)", spans)) <= set(re.findall(r"^([\w-]+):", MAKEFILE, re.MULTILINE))
    for project, extras in re.findall(r"pip install '(.*?)\[(.*?)\]'", PAGES[name]):
        assert project == "." and set(extras.split(",")) <= set(PROJECT["optional-dependencies"])


def test_version_matches_pyproject(run):
    assert run("--version").stdout == f"scenelogic {PROJECT['version']}\n"


@pytest.mark.parametrize("page", ALL_PAGES.values(), ids=ALL_PAGES)
def test_link_targets_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor


def test_example_questions_return_documented_answers():
    scene = see("examples/tabletop.png")
    text = PAGES["english.md"].split("## Several")[0]
    rows = dict(re.findall(r"^\| (.*\?) \| (.*) \|$", text, re.MULTILINE))
    assert len(rows) > 10
    assert {question: ask(scene, question).answer for question in rows} == rows


def test_all_operators_are_documented():
    described = set(re.findall(r"`(\w+)[(`]", PAGES["language.md"]))
    names = {
        re.sub("_(size|color|material|shape)$", "_A", name) for name in get_query_language(tabletop.VOCABULARY).by_name
    }
    assert names <= described

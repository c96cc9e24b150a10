"""Each kind of file that the command line writes can be uploaded, and reaches a page that uses it."""

import html
import json
import re
from pathlib import Path

import pytest
import safetensors.numpy
from web_client import PageClient

from scenelogic import InputError, Options
from scenelogic.evaluation.pixedit import WORDS
from scenelogic.evaluation.tiny_pixart import write_tiny_pixart
from scenelogic.web.context import JobContext
from scenelogic.web.messages import MessageTranslator
from scenelogic.web.pages import check

STORED, EXAMPLES = Path(__file__).parents[1] / "stored", Path(__file__).parents[2] / "examples"


def open_file(address, path):
    client = PageClient(address, "open")
    client.upload_files("file", {path.name: path.read_bytes()})
    return client, html.unescape(client.wait_until_idle()["jobs"][0]["html"])


@pytest.mark.parametrize(
    ("path", "expected_target"),
    [
        (EXAMPLES / "key.png", "draw/image"),
        (EXAMPLES / "delivery/signature.pddl", "plan/model"),
        (EXAMPLES / "delivery/problem.pddl", "plan/task"),
        (STORED / "scene-v1.json", "build/scene"),
        (STORED / "concepts-v2.json", "build/library"),
        (STORED / "check-rows-v1.jsonl", "batch/rows"),
        (STORED / "episodes-v1.h5", "predict/test_episodes"),
        (STORED / "dynamics-rules-v1/dynamics.safetensors", "predict/model"),
        (STORED / "taught-v1.safetensors", "ask/concepts"),
        (STORED / "tabletop-v1.safetensors", "ask/weights"),
        (STORED / "parser-v1.safetensors", "ask/parser"),
        (STORED / "invert-v1.safetensors", "draw/weights"),
        (STORED / "pixedit.safetensors", "check/editor"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_opened_file_is_accepted_by_its_page(address, path, expected_target):
    client, result = open_file(address, path)
    page, field = expected_target.split("/")
    assert f'data-target-page="{page}" data-target-field="{field}"' in result
    client.send_request("POST", "uploads/file/transfers", params={"page": page, "field": field})
    client.send_request("DELETE", "state")
    target = PageClient(address, page, client.http.cookies)
    state = target.wait_until_idle()
    assert state["values"][field]["summary"].startswith(path.name) and "headline error" not in str(state["jobs"])
    assert target.http.get(state["values"][field]["url"]).is_success


def test_comparison_table_and_rows_are_shown_as_text(address, run, tmp_path):
    rows = [
        {"status": "ok", "prompt": f"<b>cat {index}</b> --ar 16:9", "verdict": "pass", "probability": 0.75, "score": 1}
        for index in range(120)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run("compare", tmp_path / "rows.jsonl", "--csv", tmp_path / "tables.csv")
    for name in ("tables.csv", "rows.jsonl"):
        client, result = open_file(address, tmp_path / name)
        assert "<td><b>cat 0</b> --ar 16:9</td>" in result and "<td>0.75</td>" in result and "1 to 100 of" in result
    client.send_request("POST", "actions/show_file", params={"argument": "100"})
    source = client.wait_until_idle()["jobs"][0]["html"]
    assert len(re.findall("&lt;b&gt;cat", source)) == 20 and "<b>" not in source


def make_editor(path, checkpoint):
    """Write the stored editor to `path`, as if it had been trained from `checkpoint`."""
    with safetensors.safe_open(STORED / "pixedit.safetensors", "np") as file:
        metadata = file.metadata()
    metadata["settings"] = json.dumps(json.loads(metadata["settings"]) | {"checkpoint": str(checkpoint)})
    safetensors.numpy.save_file(safetensors.numpy.load_file(STORED / "pixedit.safetensors"), path, metadata)
    return path


def test_repair_uses_an_uploaded_editor_with_a_trusted_checkpoint(tmp_path, demo):
    uploads = tmp_path / "uploads"
    context = JobContext(Options(), uploads / "job", MessageTranslator(), uploads)
    write_tiny_pixart(checkpoint := tmp_path / "checkpoint", WORDS)
    editor = make_editor(tmp_path / "editor.safetensors", checkpoint)
    view = check.repair_image(context, demo, "a red cylinder", editor=editor, budget=1)
    # The built-in editor would succeed, whereas these weights are untrained.
    assert view.severity == "fail" and len(view.blocks[1].rows) == 1
    for name in (checkpoint.rename(uploads / "checkpoint"), "someone/other-model"):
        with pytest.raises(InputError, match="neither on this server nor"):
            check.repair_image(context, demo, "a red cylinder", editor=make_editor(editor, name))

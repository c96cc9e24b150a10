"""`eval sweep`, on its cheapest feature that has a web page."""

import json
import os

import pytest

from scenelogic import write_scene
from scenelogic.errors import ModelError
from scenelogic.evaluation.cold_start import measure_batch, measure_command

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the sweep needs wait4")


def test_sweep_measures_each_interface_at_two_sizes(run, monkeypatch):
    monkeypatch.setattr("scenelogic.evaluation.sweep._MAX_RUN_COUNT", 1)
    result = json.loads(run("eval", "sweep", "--only", "pick-and-place", "--json").stdout)
    assert list(result) == ["status", "reason", "pick-and-place: 10 blocks"]
    row = result["pick-and-place: 10 blocks"]
    assert list(row) == ["floor", "command", "python", "MiB", "web"]
    assert all(len(values) == 2 and min(values) > 0 for values in row.values())
    # This process is larger, and its children must not inherit its peak.
    assert max(row["MiB"]) < 200


@pytest.mark.parametrize(("name", "cause"), [("ask-photo", "needs --data"), ("asks", "ask")])
def test_unavailable_feature_is_rejected(run, name, cause):
    result = run("eval", "sweep", "--only", name)
    assert result.exit_code == 2 and cause in result.stderr


def test_failed_command_is_not_timed(tmp_path):
    with pytest.raises(ModelError, match=r"`see` failed.*missing\.json"):
        measure_command(["see", tmp_path / "missing.json"], {})


def test_batch_is_timed_only_if_every_line_succeeds(scene, tmp_path):
    write_scene(scene, tmp_path / "scene.json")
    line = {"image": tmp_path / "scene.json", "question": "How many cubes are there?"}
    assert measure_batch("ask", [line] * 3, tmp_path) > 0
    with pytest.raises(ModelError, match="exit status 2"):
        measure_batch("ask", [line, line | {"image": "missing.json"}], tmp_path)

import json
import re
import shutil
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pytest

from scenelogic.backends import training_loop
from scenelogic.errors import InputError
from scenelogic.formats.pictures import write_picture
from scenelogic.inversion.diffusion.edit_path import EditPath
from scenelogic.inversion.diffusion.encoding import ProgramEncoding
from scenelogic.inversion.diffusion.mutations import MAX_SHAPES, mutate_program
from scenelogic.inversion.diffusion.network import NetworkSize
from scenelogic.inversion.diffusion.policy import load_policy
from scenelogic.inversion.diffusion.rules import get_rules
from scenelogic.inversion.diffusion.searches import run_beam_search, run_hill_climbing, run_rollouts
from scenelogic.inversion.languages import NAMES, find_language, load_language
from scenelogic.inversion.search import SearchBudget, get_history, run_search
from scenelogic.language import Operator
from scenelogic.training.invert import TrainingConfig, train_policy

ROOT = Path(__file__).parents[2]
STICKS = load_language(str(ROOT / "examples" / "sticks.py"))
LANGUAGES = [*(find_language(name) for name in NAMES if name != "csg2d-sketch"), STICKS]
for_all_languages = pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.name)


@for_all_languages
def test_mutations_are_small_and_well_typed(language):
    rules, rng = get_rules(language), np.random.default_rng(0)
    program, counts = rules.sample_goal(rng), set()
    for _ in range(200):
        mutant = mutate_program(rules, program, rng)
        language.grammar.check(mutant)
        assert mutant != program and rules.allows(mutant)
        assert abs(rules.count_shapes(mutant) - rules.count_shapes(program)) <= MAX_SHAPES
        program = mutant
        counts.add(rules.count_shapes(program))
    assert len(counts) > 2


@for_all_languages
def test_edit_path_reaches_goal_with_encodable_edits(language):
    rules, rng = get_rules(language), np.random.default_rng(1)
    encoding = ProgramEncoding(rules)
    for _ in range(12):
        start, path = rules.sample_goal(rng), EditPath(rules, rules.sample_goal(rng))
        programs = list(path.walk(start, rng))
        assert programs[-1] == path.goal
        assert all(path.length(before) > path.length(after) for before, after in pairwise(programs))
        for program in programs:
            language.grammar.check(program)
            for edit in path.list_next_edits(program, rng):
                rule = rules.by_name[dict(rules.parts(program))[edit.path].name]
                choices = encoding.encode_template(edit.template, encoding.tops[rule.kind])
                assert len(choices) <= encoding.longest_edit
                assert encoding.decode_template(iter(choices)) == edit.template
                assert np.array(encoding.mask_choices(rule))[choices].all()


def test_edit_path_adds_or_removes_deep_shape_in_one_edit():
    language, rng = find_language("csg2d"), np.random.default_rng(0)
    short = language.read("(- (+ (Circle 1 1 1) (Circle 2 2 2)) (Circle 3 3 3))")
    long = language.read("(- (+ (- (Circle 1 1 1) (Quad 4 4 4 4 G)) (Circle 2 2 2)) (Circle 3 3 3))")
    assert list(EditPath(get_rules(language), long).walk(short, rng)) == [short, long]
    assert list(EditPath(get_rules(language), short).walk(long, rng)) == [long, short]


@pytest.mark.parametrize(
    ("operator", "message"),
    [(Operator("Of", ("figure",), "place"), "hold each other"), (Operator("Ink", ("hue",), "figure"), "type hue")],
)
def test_get_rules_rejects_invalid_grammar(operator, message):
    grammar = replace(STICKS.grammar, operators=(*STICKS.grammar.operators, operator))
    with pytest.raises(InputError, match=message):
        get_rules(replace(STICKS, grammar=grammar))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("csg2d", "(- (Circle 6 8 8) (Quad 8 6 4 4 G))"),
        ("tinysvg", "(Rectangle 6 3 red none 0)"),
        ("tinysvg-offset", "(Rectangle 6 3 red none 0 +2 -3)"),
        ("blocks", "(+ (+ (Block 4 2 2) (Block 2 0 3)) (Block 3 2 3))"),
    ],
)
def test_shipped_policy_outperforms_hill_climbing(name, text):
    language = find_language(name)
    target = language.render(language.read(text))
    state = run_search(partial(run_beam_search, policy=load_policy(language)), language, target, [0], SearchBudget(600))
    assert state.best.solved
    assert language.compare(language.render(state.best.program), target).solved
    assert [step.move for step in get_history(state.best)[:2]] == ["start", "policy"]
    assert not run_search(run_hill_climbing, language, target, [0], SearchBudget(state.nodes)).best.solved


def test_sketch_policy_recovers_outlined_shape():
    language = find_language("csg2d-sketch")
    disc = language.read("(Circle 5 7 8)")
    sketch = language.imitate(disc, np.random.default_rng(0))
    state = run_search(partial(run_beam_search, policy=load_policy(language)), language, sketch, [0], SearchBudget(150))
    found = language.render(state.best.program)
    assert find_language("csg2d").compare(found, language.render(disc)).score > 0.75


@pytest.mark.parametrize("search", [run_hill_climbing, run_rollouts, run_beam_search])
def test_search_respects_budget_and_seed(search):
    language = find_language("blocks")
    search = search if search is run_hill_climbing else partial(search, policy=load_policy(language))
    impossible = np.zeros((language.size, language.size), np.uint8)
    first, again = (run_search(search, language, impossible, [0], SearchBudget(37)) for _ in range(2))
    assert (first.nodes, first.best.solved, first.best.program) == (37, False, again.best.program)
    assert run_search(search, language, impossible, [0], SearchBudget(1)).nodes == 1


def test_custom_language_trains_and_inverts(run, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    language_option = "--language", "examples/sticks.py"
    trained = run(
        "train",
        "invert",
        *language_option,
        "--steps",
        10,
        "--batch",
        12,
        "--width",
        32,
        "--patches",
        2,
        "--work",
        "work",
    )
    assert trained.exit_code == 0 and not list(Path("work").iterdir())
    assert run("draw", "(Stick (At 1 2) down 4)", *language_option, "-o", "sticks.png").exit_code == 0
    result = run(
        "invert", "sticks.png", *language_option, "--weights", "invert-sticks.safetensors", "--seconds", 0.1, "--json"
    )
    STICKS.read(json.loads(result.stdout)["program"])

    weights = Path("invert-sticks.safetensors")
    with pytest.raises(InputError, match="a policy for sticks, not for blocks"):
        load_policy(find_language("blocks"), weights)
    with pytest.raises(InputError, match="has changed since"):
        load_policy(replace(STICKS, most_shapes=5), weights)
    with pytest.raises(InputError, match="no policy ships"):
        load_policy(STICKS)


def test_stored_policy_loads_and_proposes_well_typed_edits():
    policy, rng = load_policy(STICKS, ROOT / "tests" / "stored" / "invert-v1.safetensors"), np.random.default_rng(0)
    programs = [policy.rules.sample_goal(rng) for _ in range(8)]
    proposals = policy.propose_programs(policy.estimate_values(programs, STICKS.render(programs[0])), 20, rng)
    assert all(proposals)
    for edited in chain(*proposals):
        STICKS.grammar.check(edited)


def test_training_resumes_and_loss_decreases(tmp_path, monkeypatch):
    monkeypatch.setattr(training_loop, "_CHECKPOINT_INTERVAL", 0)
    train = partial(
        train_policy,
        STICKS,
        tmp_path / "out",
        TrainingConfig(40, 12, NetworkSize(32, 1, 2)),
        work=tmp_path,
        device="cpu",
    )
    messages = []

    def interrupt(message):
        messages.append(message)
        if "step 10 " in message:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(progress=interrupt)
    assert not (tmp_path / "out").exists()
    train(progress=messages.append)
    reports = re.findall(r"step (\d+) of 40, loss (\S+)", "\n".join(messages))
    assert [int(step) for step, _ in reports] == list(range(1, 41))
    losses = [float(loss) for _, loss in reports]
    assert np.mean(losses[-8:]) < 0.8 * np.mean(losses[:8])
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_eval_invert(run, tmp_path):
    arguments = "eval", "invert", "--language", "blocks", "--limit", 4, "--nodes", 200, "--seconds", 0, "--json"
    metrics = json.loads(run(*arguments, "--plot", tmp_path / "curves.svg").stdout)
    solved = {name: metrics[name]["solved in 200 nodes"]["right"] for name in ("random", "rollouts", "beam")}
    assert solved["beam"] == solved["rollouts"] == 4 > solved["random"]
    assert "<svg" in (tmp_path / "curves.svg").read_text()
    assert "no .png images" in run(*arguments, "--data", tmp_path).stdout
    assert run(*arguments, "--plot", tmp_path / "curves.doc").exit_code == 2


def test_eval_silhouettes(run, tmp_path):
    language = find_language("blocks")
    (tmp_path / "png").mkdir()
    stimuli, relations = ["stimulus_set,silhouette,grid"], ["stimulus_set,silhouette,block_a,block_b,relation"]
    rows = [
        ("(+ (+ (Block 4 2 2) (Block 2 0 3)) (Block 3 2 3))", "....../....../..444./.23.../223.../..3...", "left"),
        (
            "(+ (+ (Block 4 1 1) (Block 2 0 2)) (Block 3 3 2))",
            "....../.444../.2.3../22.3../...3../......",
            "not_connected",
        ),
        # This file is wrong about the relation, and the metrics must show it.
        ("(+ (+ (Block 4 1 1) (Block 2 0 4)) (Block 3 2 2))", "....../.444../..3.../..3.../.23.../22....", "above"),
    ]
    for index, (text, grid, relation) in enumerate(rows, 1):
        write_picture(language.render(language.read(text)), tmp_path / "png" / f"set1_{index:02}.png")
        stimuli.append(f"1,{index},{grid}")
        relations.append(f"1,{index},2,3,{relation}")
    (tmp_path / "stimuli.csv").write_text("\n".join(stimuli))
    (tmp_path / "relations.csv").write_text("\n".join(relations))
    times = tmp_path / "times.csv"
    times.write_bytes("\ufeffStimulus_Set;Silhouette;RT\r\n1;1;700\r\n1;1;720\r\n;;\r\n1;2;900\r\n1;3;650\r\n".encode())
    arguments = "eval", "silhouettes", "--data", tmp_path, "--runs", 2, "--nodes", 200, "--reaction-times", times
    metrics = json.loads(run(*arguments, "--json").stdout)
    assert [rate["right"] for rate in metrics["first run"].values()] == [3, 2]
    assert metrics["probe, not connected"]["200 nodes"]["accuracy"] == 1
    assert metrics["probe, connected"]["200 nodes"]["accuracy"] == 0.5
    assert metrics["nodes"]["silhouettes_with_times"] == 3
    times.write_text("stimulus_set,silhouette,rt\n1,1,soon")
    assert "line 2: rt" in run(*arguments).stderr

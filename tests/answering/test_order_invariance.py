"""Results do not depend on the order of JSON keys, objects, files or batch lines, nor on earlier calls."""

import json
import random
from dataclasses import replace

import pytest

from scenelogic import Options, ask, check, find
from scenelogic.formats.scenes import scene_from_json, scene_to_json
from scenelogic.scene import Pose, Scene, SceneObject, tabletop

QUESTIONS = (
    "What color is the leftmost cube?",
    "How many red things are there?",
    "Which objects are metal?",
    "Which shape is most common?",
    "Is there a large sphere behind a cube?",
    "How many things are next to a cylinder?",
    "How many objects are hidden?",
    "Are there any identical objects?",
)
PROMPTS = ("a red cube left of a sphere", "two metal cubes and no blue cylinders", "a sphere next to two cubes")
SEEDS = range(6)


def sample_document(rng):
    """Return the JSON of a random scene with uncertain and tied values, and with stated relations."""

    def sample_distribution(attribute):
        probabilities = rng.choice([(1.0,), (0.9, 0.1), (0.5, 0.5), (0.6, 0.3, 0.1)][: 1 + len(attribute.values)])
        return dict(zip(rng.sample(list(attribute.values), len(probabilities)), probabilities, strict=True))

    objects = [
        SceneObject(
            id,
            {attribute.name: sample_distribution(attribute) for attribute in tabletop.VOCABULARY.attributes},
            pose=Pose((rng.uniform(-3, 3), rng.uniform(-3, 3), 0.5), (1, 1, 1), error=0.2),
            existence=rng.choice([1.0, 0.8]),
        )
        for id in range(8)
    ]
    hidden = [(id, id + 1, rng.random()) for id in range(5)]
    scene = Scene(objects, tabletop.VOCABULARY, tabletop.FRAME, relations={"hidden": hidden})
    return json.loads(json.dumps(scene_to_json(scene)))


def shuffle_keys(value, rng):
    if isinstance(value, dict):
        return {key: shuffle_keys(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffle_keys(item, rng) for item in value] if isinstance(value, list) else value


def shuffle_document(document, rng):
    shuffled = shuffle_keys(document, rng)
    rng.shuffle(shuffled["objects"])
    rng.shuffle(shuffled["relations"]["hidden"])
    return shuffled


def test_sorted_keys_keep_the_answer_after_another_scene(scene):
    reordered = scene_from_json(json.loads(json.dumps(scene_to_json(scene), sort_keys=True)))
    assert [ask(version, QUESTIONS[0]).answer for version in (scene, reordered, scene)] == ["red"] * 3


def test_vocabularies_that_differ_in_value_order_are_different_cache_keys():
    attribute = tabletop.VOCABULARY.attribute("color")
    assert replace(attribute, values=dict(attribute.values)) in {attribute}
    assert replace(attribute, values=dict(reversed(attribute.values.items()))) != attribute


@pytest.mark.parametrize("seed", SEEDS)
def test_ask_and_check_ignore_key_and_object_order(seed):
    def get_results(document):
        scene = scene_from_json(document)
        answers = [ask(scene, question).to_json() for question in QUESTIONS]
        return answers, [check(scene, prompt, Options(labeller="none")).to_json() for prompt in PROMPTS]

    rng = random.Random(seed)
    document = sample_document(rng)
    assert get_results(shuffle_document(document, rng)) == get_results(document)


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_find_ignores_file_key_and_object_order(seed, tmp_path):
    rng = random.Random(seed)
    documents = [sample_document(rng) for _ in range(8)]

    def search_directory(directory, versions):
        directory.mkdir()
        paths = [directory / f"{number}.json" for number in rng.sample(range(100), len(versions))]
        for path, document in zip(paths, versions, strict=True):
            path.write_text(json.dumps(document))
        results = [dict(find(text, directory).matches) for text in ("a metal cube", "a hidden red thing")]
        return [[matches.get(str(path)) for path in paths] for matches in results]

    expected = search_directory(tmp_path / "original", documents)
    assert any(expected[0])
    assert search_directory(tmp_path / "shuffled", [shuffle_document(item, rng) for item in documents]) == expected


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_batch_rows_ignore_line_order(seed, run, tmp_path):
    rng = random.Random(seed)
    document = sample_document(rng)
    for index, version in enumerate([document, shuffle_document(document, rng), sample_document(rng)]):
        (tmp_path / f"{index}.json").write_text(json.dumps(version))
    lines = [{"image": f"{index}.json", "question": question} for index in range(3) for question in QUESTIONS]

    def run_batch():
        (tmp_path / "batch.jsonl").write_text("\n".join(map(json.dumps, rng.sample(lines, len(lines)))))
        rows = map(json.loads, run("ask", "--batch", tmp_path / "batch.jsonl").stdout.splitlines())
        return {(row["image"], row["question"]): (row["answer"], row["confidence"]) for row in rows}

    expected = run_batch()
    assert len(expected) == len(lines)
    assert run_batch() == expected

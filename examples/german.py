"""Writes german/: random tabletop scenes, and questions about them in German for `scenelogic train parser`."""

import json
from pathlib import Path

import numpy as np

import scenelogic
from scenelogic.worlds.tabletop import Layout, sample_scene

SHAPES = {"Würfel": "cube", "Kugeln": "sphere", "Zylinder": "cylinder"}
QUALITIES = {
    "rote": ("color", "red"),
    "blaue": ("color", "blue"),
    "grüne": ("color", "green"),
    "gelbe": ("color", "yellow"),
    "große": ("size", "large"),
    "kleine": ("size", "small"),
}
FORMS = {"Wie viele {} gibt es?": "count", "Zähle {}!": "count", "Gibt es {}?": "exist"}
SCENES, QUESTIONS, WITH_PROGRAMS = 30, 400, 30

rng = np.random.default_rng(0)
folder = Path("german")
folder.mkdir(exist_ok=True)
scenes = [sample_scene(rng, Layout(fewest=7, least_pixels=0)) for _ in range(SCENES)]
for number, scene in enumerate(scenes):
    scenelogic.write_scene(scene, folder / f"{number}.json")

with (folder / "questions.jsonl").open("w", encoding="utf-8") as file:
    for line in range(QUESTIONS):
        phrase = rng.choice(list(SHAPES))
        objects = f"filter_shape(scene, {SHAPES[phrase]})"
        if rng.random() < 0.8:
            word = rng.choice(list(QUALITIES))
            attribute, value = QUALITIES[word]
            phrase, objects = f"{word} {phrase}", f"filter_{attribute}({objects}, {value})"
        form, number = rng.choice(list(FORMS)), rng.integers(SCENES)
        program = f"{FORMS[form]}({objects})"
        row = {
            "image": f"{number}.json",
            "question": form.format(phrase),
            "answer": scenelogic.ask(scenes[number], program=program).answer,
        }
        print(json.dumps(row | {"program": program} if line < WITH_PROGRAMS else row, ensure_ascii=False), file=file)

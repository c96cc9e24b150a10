"""Kitchen: turn a burner's knob, and push the kettle onto that burner."""

import math
from collections.abc import Iterator
from typing import ClassVar

from PIL import Image, ImageDraw

from scenelogic.formats.demonstrations import Skill
from scenelogic.formats.symbols import Atom
from scenelogic.scene import Box
from scenelogic.worlds.cooking.world import View, World

# Metres and radians. The kettle stops short of the push target.
_BURNERS = {1: (0.7, 0.45), 2: (0.3, 0.45), 3: (0.7, 0.78), 4: (0.3, 0.78)}
_BACK_LEFT, _BACK_RIGHT = 4, 3
_LIT_ANGLE, _PUSH_UNDERSHOOT, _CENTER_TOLERANCE = -0.5, 0.08, 0.05
_PIXELS_PER_METER = 280
_RADII = {"burner": 0.13, "knob": 0.055, "kettle": 0.085, "gripper": 0.03}
_COLORS = {"burner": (52, 52, 58), "knob": (232, 232, 228), "kettle": (120, 160, 200), "gripper": (232, 132, 44)}


class Kitchen(World):
    """Demonstrations use the back left burner, and tests the back right one."""

    demonstration_count = 3
    skills: ClassVar = {
        "move_and_turn_on_knob": (("gripper", "knob"), 1),
        "push_kettle_onto_burner": (("gripper", "kettle", "burner"), 2),
    }

    def _create_task(self, test: bool, number: int) -> None:
        uniform = self.np_random.uniform
        self.target = _BACK_RIGHT if test else _BACK_LEFT
        for index, (x, y) in _BURNERS.items():
            self._add_object(f"burner{index}", "burner", x=x, y=y, z=0)
            self._add_object(f"knob{index}", "knob", x=1 - 0.2 * index, y=0.14, z=0.05, angle=uniform(-0.08, 0.08))
        x, y = _BURNERS[self.target - 2]
        self._add_object("kettle", "kettle", x=x + uniform(-0.05, 0.05), y=y + uniform(-0.05, 0.05), z=0.02)
        self._add_object("gripper", "gripper", x=uniform(0.2, 0.8), y=uniform(0.02, 0.3), z=uniform(0.3, 0.5))
        self.goal = frozenset([Atom("kettle_boiling", ("kettle", f"burner{self.target}", f"knob{self.target}"))])

    def _get_visible_atoms(self) -> set[Atom]:
        atoms = {Atom("linked", (f"knob{index}", f"burner{index}")) for index in _BURNERS}
        kettle = self.features["kettle"]
        for index, position in _BURNERS.items():
            is_lit = Atom("lit", (f"burner{index}",)) in self.hidden
            if is_lit and math.dist(position, (kettle["x"], kettle["y"])) < _CENTER_TOLERANCE:
                atoms.add(Atom("kettle_boiling", ("kettle", f"burner{index}", f"knob{index}")))
        return atoms

    def _apply_skill(self, skill: Skill) -> None:
        target = self.features[skill.arguments[-1]]
        if skill.name == "move_and_turn_on_knob":
            target["angle"] = min(max(target["angle"] + skill.values[0], -1.5), 0.1)
            self.features["gripper"].update(x=target["x"], y=target["y"] - 0.08, z=0.1)
        else:
            x, y = target["x"] + skill.values[0], target["y"] + skill.values[1] - _PUSH_UNDERSHOOT
            self.features["kettle"].update(x=x, y=y)
            self.features["gripper"].update(x=x, y=y - 0.12, z=0.1)
        lit = (index for index in _BURNERS if self.features[f"knob{index}"]["angle"] < _LIT_ANGLE)
        self.hidden = {Atom("lit", (f"burner{index}",)) for index in lit}

    def generate_solution(self) -> Iterator[Skill]:
        normal = self.np_random.normal
        yield Skill("move_and_turn_on_knob", ("gripper", f"knob{self.target}"), (normal(-1.0, 0.08),))
        offset = tuple(normal((0, _PUSH_UNDERSHOOT), 0.008).tolist())
        yield Skill("push_kettle_onto_burner", ("gripper", "kettle", f"burner{self.target}"), offset)

    def _draw_views(self) -> list[View]:
        image = Image.new("RGB", (_PIXELS_PER_METER, _PIXELS_PER_METER), self._jitter_color("stove", (176, 180, 186)))
        canvas, boxes = ImageDraw.Draw(image), {}
        for name, kind in self.objects.items():
            position, radius = self.features[name], _PIXELS_PER_METER * _RADII[kind]
            x, y = _PIXELS_PER_METER * position["x"], _PIXELS_PER_METER * (1 - position["y"])
            boxes[name] = Box(x - radius, y - radius, x + radius, y + radius)
            canvas.ellipse(boxes[name], self._jitter_color(name, _COLORS[kind]), (30, 30, 34))
            if Atom("lit", (name,)) in self.hidden:
                canvas.ellipse(boxes[name], outline=(236, 72, 36), width=9)
            if kind == "knob":
                tip = (x + radius * math.sin(position["angle"]), y - radius * math.cos(position["angle"]))
                canvas.line([(x, y), tip], (30, 30, 34), 4)
            if kind == "kettle":
                canvas.line((x - radius, y, x + radius + 6, y), (30, 30, 34), 5)
        return [(image, boxes)]

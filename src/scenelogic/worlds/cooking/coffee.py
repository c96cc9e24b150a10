"""Coffee: twist the jug if it is rotated, fill it in the machine, and pour. Coffee is visible only in images."""

import math
from collections.abc import Iterator
from typing import ClassVar

from PIL import Image, ImageDraw

from scenelogic.formats.demonstrations import Skill
from scenelogic.formats.symbols import Atom
from scenelogic.scene import Box
from scenelogic.worlds.cooking.world import View, World

# Metres and radians.
_MAX_GRIP_ANGLE, _SPOUT_OFFSET, _POUR_TOLERANCE = 0.35, 0.09, 0.03
_RAISED_Z, _CARRY_Z, _LID_Z = 0.45, 0.2, 0.16
_PIXELS_PER_METER = 280
_SIZES = {"machine": (0.2, 0.32), "cup": (0.09, 0.09), "jug": (0.13, _LID_Z), "robot": (0.06, 0.06)}
_COLORS = {"machine": (64, 68, 78), "cup": (240, 240, 236), "jug": (176, 208, 224), "robot": (232, 132, 44)}
_HELD, _TWISTING = Atom("holding", ("robot", "jug")), Atom("twisting", ("robot", "jug"))
_FILLED, _ON = Atom("jug_filled", ("jug",)), Atom("machine_on", ("machine",))
_DOCKED = Atom("jug_in_machine", ("jug", "machine"))


class Coffee(World):
    """Demonstrations fill one or two cups, and tests two or three. The cameras are above and in front."""

    demonstration_count = 5
    skills: ClassVar = {
        "move_to_twist_jug": (("robot", "jug"), 0),
        "twist_jug": (("robot", "jug"), 1),
        "pick_jug": (("robot", "jug"), 0),
        "place_jug_in_machine": (("robot", "jug", "machine"), 0),
        "turn_machine_on": (("robot", "machine"), 0),
        "pour": (("robot", "jug", "cup"), 2),
    }

    def _create_task(self, test: bool, number: int) -> None:
        uniform = self.np_random.uniform
        rotation = self.np_random.choice([-1, 1]) * uniform(0.7, 2.1) if number % 2 == 0 else uniform(-0.1, 0.1)
        self._add_object("robot", "robot", x=0.5, y=0.5, z=_RAISED_Z, fingers=1, tilt=0)
        self._add_object("machine", "machine", x=uniform(0.7, 0.85), y=uniform(0.75, 0.85), z=0)
        self._add_object("jug", "jug", x=uniform(0.6, 0.88), y=uniform(0.12, 0.35), z=0, rotation=rotation)
        count = 1 + test + number // 2 % 2
        self.cups = [f"cup{index + 1}" for index in range(count)]
        for index, lane in enumerate(self.np_random.permutation([0.2, 0.5, 0.8])[:count]):
            x, y = 0.18 + 0.13 * index + uniform(-0.02, 0.02), lane + uniform(-0.08, 0.08)
            self._add_object(self.cups[index], "cup", x=x, y=y, z=0)
        self.poured: set[Atom] = set()
        self.goal = frozenset(Atom("cup_filled", (cup,)) for cup in self.cups)

    def _get_visible_atoms(self) -> set[Atom]:
        return set(self.poured)

    def _apply_skill(self, skill: Skill) -> None:
        robot, jug, machine = (self.features[name] for name in ("robot", "jug", "machine"))
        held, twisting = _HELD in self.hidden, _TWISTING in self.hidden
        self.hidden.discard(_TWISTING)
        if skill.name == "move_to_twist_jug" and not held and _DOCKED not in self.hidden:
            robot.update(x=jug["x"], y=jug["y"], z=_LID_Z)
            self.hidden.add(_TWISTING)
        elif skill.name == "twist_jug" and twisting:
            jug["rotation"] = math.remainder(jug["rotation"] + skill.values[0], math.tau)
            robot["z"] = _RAISED_Z
        elif skill.name == "pick_jug" and not held and abs(jug["rotation"]) < _MAX_GRIP_ANGLE:
            self.hidden = self.hidden - {_DOCKED} | {_HELD}
            self._carry_jug(jug["x"], jug["y"] - 0.1 * (jug["y"] > 0.5), tilt=0.0)
        elif skill.name == "place_jug_in_machine" and held:
            self.hidden = self.hidden - {_HELD} | {_DOCKED}
            jug.update(x=machine["x"], y=machine["y"] - 0.1, z=0.0)
            robot.update(x=jug["x"], y=jug["y"] - 0.2, z=_RAISED_Z, fingers=1.0, tilt=0.0)
        elif skill.name == "turn_machine_on" and not held:
            self.hidden.add(_ON)
            robot.update(x=machine["x"] + 0.05, y=machine["y"] - 0.02, z=0.34)
        elif skill.name == "pour" and held:
            self._carry_jug(*skill.values, tilt=0.8)
            error = math.dist(skill.values, self._get_pour_position(skill.arguments[2]))
            if _FILLED in self.hidden and error < _POUR_TOLERANCE:
                self.poured.add(Atom("cup_filled", skill.arguments[2:]))
        if {_ON, _DOCKED} <= self.hidden:
            self.hidden.add(_FILLED)

    def _carry_jug(self, *position: float, tilt: float) -> None:
        self.features["jug"].update(x=position[0], y=position[1], z=_CARRY_Z)
        self.features["robot"].update(x=position[0], y=position[1] - 0.09, z=_CARRY_Z + 0.06, fingers=0.0, tilt=tilt)

    def _get_pour_position(self, cup: str) -> tuple[float, float]:
        return self.features[cup]["x"] - _SPOUT_OFFSET, self.features[cup]["y"]

    def generate_solution(self) -> Iterator[Skill]:
        normal, rotation = self.np_random.normal, self.features["jug"]["rotation"]
        if abs(rotation) >= _MAX_GRIP_ANGLE:
            yield Skill("move_to_twist_jug", ("robot", "jug"))
            yield Skill("twist_jug", ("robot", "jug"), (normal(-rotation, 0.04),))
        yield Skill("pick_jug", ("robot", "jug"))
        yield Skill("place_jug_in_machine", ("robot", "jug", "machine"))
        yield Skill("turn_machine_on", ("robot", "machine"))
        yield Skill("pick_jug", ("robot", "jug"))
        for cup in self.cups:
            yield Skill("pour", ("robot", "jug", cup), tuple(normal(self._get_pour_position(cup), 0.005).tolist()))

    def _draw_views(self) -> list[View]:
        return [self._draw_view(from_above=True), self._draw_view(from_above=False)]

    def _draw_view(self, from_above: bool) -> View:
        height = _PIXELS_PER_METER if from_above else 160
        image = Image.new("RGB", (_PIXELS_PER_METER, height), self._jitter_color("table", (206, 190, 162)))
        canvas, boxes = ImageDraw.Draw(image), {}
        farthest_first = sorted(self.objects, key=lambda name: -self.features[name]["y"])
        for name in sorted(farthest_first, key=lambda name: self.features[name]["z"]) if from_above else farthest_first:
            position, kind = self.features[name], self.objects[name]
            width, box_height = (_PIXELS_PER_METER * side for side in _SIZES[kind])
            left = _PIXELS_PER_METER * position["x"] - width / 2
            elevation = _PIXELS_PER_METER * position["y" if from_above else "z"]
            bottom = height - elevation + (width / 2 if from_above else -4)
            box = boxes[name] = Box(left, bottom - (width if from_above else box_height), left + width, bottom)
            draw_shape = canvas.ellipse if from_above and kind in ("cup", "jug") else canvas.rectangle
            if kind == "jug":
                angle = position["rotation"]
                center = (left + width / 2, (box.top + bottom) / 2)
                tip = (center[0] + 27 * math.sin(angle), center[1] + 27 * math.cos(angle) * from_above)
                canvas.line([center, tip], (60, 80, 100), 6)
            draw_shape(box, self._jitter_color(name, _COLORS[kind]), (50, 50, 56))
            if Atom(f"{kind}_filled", (name,)) in self.hidden | self.poured:
                draw_shape((box.left + 4, box.top + 5, box.right - 4, box.bottom - 4), (92, 56, 32))
            if kind == "machine":
                lamp = (90, 240, 110) if _ON in self.hidden else (120, 40, 40)
                canvas.ellipse((left + 6, box.top + 5, left + 22, box.top + 21), lamp)
        return image, boxes

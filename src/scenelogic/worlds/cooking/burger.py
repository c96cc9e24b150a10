"""Burger: a robot on a grid cooks, chops and stacks items. Cooked and chopped are visible only in the image."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from PIL import Image, ImageDraw

from scenelogic.formats.demonstrations import Skill
from scenelogic.formats.symbols import Atom
from scenelogic.scene import Box
from scenelogic.worlds.cooking.world import View, World

_SIDE = 5
_BORDER = [(row, col) for row in range(_SIDE) for col in range(_SIDE) if (row in (0, 4)) != (col in (0, 4))]
_ITEMS = ("patty", "lettuce", "cheese", "bottom_bun", "top_bun")
# Goals never name "cooked" or "chopped" alone, only together with a position.
_COMPOUNDS = {
    "cooked_above_bun": ("cooked", "bottom_bun", False),
    "chopped_above_bun": ("chopped", "bottom_bun", False),
    "chopped_above_patty": ("chopped", "patty", False),
    "cooked_on_board": ("cooked", "cutting_board", True),
    "cooked_on_patty": ("cooked", "patty", True),
    "cooked_on_grill": ("cooked", "grill", True),
}
_PREPARATION = {"cook": "cooked", "chop": "chopped"}

_CELL_SIZE, _LAYER_HEIGHT, _TOP_MARGIN = 72, 12, 24
_COLORS = {
    "robot": (110, 130, 170),
    "grill": (70, 70, 76),
    "cutting_board": (186, 140, 88),
    "patty": (214, 112, 116),
    "cooked": (112, 66, 40),
    "lettuce": (84, 168, 72),
    "cheese": (248, 204, 60),
    "bottom_bun": (228, 176, 104),
    "top_bun": (220, 156, 76),
}


class Burger(World):
    """The dynamics and the rendering. Subclasses define the tasks."""

    demonstration_count = 12
    types: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("robot", "item", "station"), "object"),
        **dict.fromkeys(_ITEMS, "item"),
        **dict.fromkeys(("grill", "cutting_board"), "station"),
    }
    skills: ClassVar = {
        "pick": (("robot", "item"), 0),
        "place": (("robot", "item", "object"), 0),
        "cook": (("robot", "patty", "grill"), 0),
        "chop": (("robot", "lettuce", "cutting_board"), 0),
    }
    compounds: ClassVar[tuple[str, ...]]

    def _place_objects(self, *names: str, held: str | None = None) -> None:
        self.held, self.hidden = held, set() if held else {Atom("hand_empty", ("robot",))}
        self._add_object("robot", "robot", row=2, col=2, z=0, fingers=held is not None, facing=3)
        for name, cell in zip(names, self.np_random.permutation(_BORDER), strict=False):
            self._add_object(name, name.rstrip("0123456789"), row=cell[0], col=cell[1], z=0)
        if held:
            self._add_object(held, "patty", row=2, col=2, z=1)

    def _set_goal(self, *atoms: str) -> None:
        """Set the goal to `atoms`, in building order. Each puts its first object on its second."""
        self.ordered_goal = [Atom(name, tuple(arguments)) for name, *arguments in map(str.split, atoms)]
        self.goal = frozenset(self.ordered_goal)

    def _get_cell(self, name: str) -> tuple[float, float]:
        return self.features[name]["row"], self.features[name]["col"]

    def _get_objects_below(self, name: str) -> list[str]:
        """Return the objects under `name`, nearest first."""
        height = self.features[name]["z"]
        pile = [other for other in self.objects if other != "robot" and self._get_cell(other) == self._get_cell(name)]
        lower = [other for other in pile if self.features[other]["z"] < height]
        return sorted(lower, key=lambda other: -self.features[other]["z"])

    def _is_clear(self, name: str) -> bool:
        above = (self._get_cell(name), self.features[name]["z"] + 1)
        covered = any((self._get_cell(other), self.features[other]["z"]) == above for other in self.objects)
        return name not in ("robot", self.held) and not covered

    def _get_visible_atoms(self) -> set[Atom]:
        atoms = {Atom("holding", ("robot", self.held))} if self.held else set()
        for name in self.objects.keys() - {"robot", self.held}:
            below = self._get_objects_below(name)
            atoms.add(Atom("on", (name, below[0])) if below else Atom("on_ground", (name,)))
            if self._is_clear(name):
                atoms.add(Atom("clear", (name,)))
            for compound in self.compounds:
                prepared, kind, directly = _COMPOUNDS[compound]
                if Atom(prepared, (name,)) in self.hidden:
                    bases = below[:1] if directly else below
                    atoms |= {Atom(compound, (name, base)) for base in bases if self.objects[base] == kind}
        return atoms

    def solved(self) -> bool:
        """Return whether the goal holds with each object directly on its base, which the learner's goal omits."""
        return self.goal | {Atom("on", atom.arguments) for atom in self.goal} <= self._get_visible_atoms()

    def _apply_skill(self, skill: Skill) -> None:
        item, target = skill.arguments[1], skill.arguments[-1]
        if target not in ("robot", self.held):
            self._walk_to(target)
        if skill.name == "pick" and self.held is None and self._is_clear(item):
            self.held = item
        elif skill.name == "place" and self.held == item and self._is_clear(target):
            self.features[item] = {**self.features[target], "z": self.features[target]["z"] + 1}
            self.held = None
        elif skill.name in _PREPARATION and self._get_objects_below(item)[:1] == [target]:
            self.hidden.add(Atom(_PREPARATION[skill.name], (item,)))
        self.features["robot"]["fingers"] = float(self.held is not None)
        (self.hidden.discard if self.held else self.hidden.add)(Atom("hand_empty", ("robot",)))
        if self.held:
            row, col = self._get_cell("robot")
            self.features[self.held] = {"row": row, "col": col, "z": 1.0}

    def _walk_to(self, name: str) -> None:
        row, col = self._get_cell(name)
        facing = (row == 0, col == 0, row == _SIDE - 1, True).index(True)
        self.features["robot"].update(row=min(max(row, 1.0), 3.0), col=min(max(col, 1.0), 3.0), facing=float(facing))

    def generate_solution(self) -> Iterator[Skill]:
        for atom in self.ordered_goal:
            item, base = atom.arguments
            if atom.predicate in _COMPOUNDS:
                yield from self._prepare_item(item)
            yield from self._move_item(item, base)

    def _prepare_item(self, item: str) -> Iterator[Skill]:
        skill, station = ("cook", "grill") if self.objects[item] == "patty" else ("chop", "cutting_board")
        if Atom(_PREPARATION[skill], (item,)) not in self.hidden:
            yield from self._move_item(item, station)
            yield Skill(skill, ("robot", item, station))

    def _move_item(self, item: str, base: str) -> Iterator[Skill]:
        if self._get_objects_below(item)[:1] != [base]:
            if self.held != item:
                yield Skill("pick", ("robot", item))
            yield Skill("place", ("robot", item, base))

    def _draw_views(self) -> list[View]:
        width = _SIDE * _CELL_SIZE
        image = Image.new("RGB", (width, width + _TOP_MARGIN), self._jitter_color("floor", (226, 222, 210)))
        canvas, boxes = ImageDraw.Draw(image), {}
        for offset in range(0, width, _CELL_SIZE):
            canvas.line([(offset, 0), (offset, image.height)], (196, 192, 182))
            canvas.line([(0, offset + _TOP_MARGIN), (width, offset + _TOP_MARGIN)], (196, 192, 182))
        for name in sorted(self.objects, key=lambda name: self.features[name]["z"]):
            row, col = self._get_cell(name)
            center_x = (col + 0.5) * _CELL_SIZE + int(self.appearance_rng.integers(-3, 4))
            bottom = (row + 1) * _CELL_SIZE + _TOP_MARGIN - 4 - _LAYER_HEIGHT * self.features[name]["z"]
            half_width, height = (20, 58) if name == "robot" else (24, 16) if self.objects[name] in _ITEMS else (30, 14)
            boxes[name] = Box(center_x - half_width, bottom - height, center_x + half_width, bottom)
            self._draw_object(canvas, name, boxes[name])
        return [(image, boxes)]

    def _draw_object(self, canvas: ImageDraw.ImageDraw, name: str, box: Box) -> None:
        kind, (left, top, right, bottom) = self.objects[name], box
        cooked = Atom("cooked", (name,)) in self.hidden
        color = self._jitter_color(name, _COLORS["cooked" if cooked else kind])
        if Atom("chopped", (name,)) in self.hidden:
            for start in range(0, 48, 8):
                offset = int(self.appearance_rng.integers(0, 5))
                canvas.rectangle((left + start, top + offset, left + start + 5, bottom), color, (196, 232, 160))
        elif kind == "lettuce":
            canvas.ellipse(box, color, (48, 120, 48))
        elif kind == "top_bun":
            canvas.pieslice((left, top, right, 2 * bottom - top), 180, 360, color, (150, 100, 50))
        else:
            canvas.rounded_rectangle(box, 2 if kind in ("cheese", "grill") else 7, color, (90, 70, 60))
        if cooked or kind == "grill":
            for start in range(8, int(right - left) - 6, 9):
                canvas.line((left + start, top + 3, left + start + 3, bottom - 3), (36, 26, 22), 2)
        if kind == "robot":
            eye_offset = 4 * (self.features[name]["facing"] % 2) * (self.features[name]["facing"] - 2)
            for eye in (left + 8 + eye_offset, right - 16 + eye_offset):
                canvas.ellipse((eye, top + 8, eye + 8, top + 16), "white")


_BASE_OBJECTS = ("grill", "cutting_board", "patty1", "lettuce1", "top_bun1", "bottom_bun1")
_PLAIN_BURGER = ("cooked_above_bun patty1 bottom_bun1", "on top_bun1 patty1")


def _starts_holding(test: bool, number: int) -> bool:
    return test and number % 10 < 5


class BiggerBurger(Burger):
    """Demonstrations: one-patty burgers and stacks of two patties. Test: a burger with two patties."""

    compounds = ("cooked_above_bun", "cooked_on_board", "cooked_on_patty", "cooked_on_grill")

    def _create_task(self, test: bool, number: int) -> None:
        double = (_PLAIN_BURGER[0], "cooked_on_patty patty2 patty1", "on top_bun1 patty2")
        if _starts_holding(test, number):
            self._place_objects(*_BASE_OBJECTS, "patty2", "bottom_bun2", held="patty3")
            self._set_goal("cooked_above_bun patty3 bottom_bun2", *double)
            return
        on_board = ("cooked_on_board patty1 cutting_board", "cooked_on_patty patty2 patty1")
        on_grill = ("cooked_on_grill patty2 grill", "cooked_on_patty patty1 patty2")
        goal = double if test else (_PLAIN_BURGER, on_board, on_grill)[number % 3]
        self._place_objects(*_BASE_OBJECTS, "cheese1", *["patty2"] * (goal != _PLAIN_BURGER))
        self._set_goal(*goal)

    def generate_solution(self) -> Iterator[Skill]:
        if self.ordered_goal[0].predicate == "cooked_on_grill":
            # The upper patty is cooked first, and waits on the board.
            yield from self._prepare_item("patty1")
            yield from self._move_item("patty1", "cutting_board")
        yield from super().generate_solution()


class MoreBurgers(Burger):
    """Demonstrations: one or two burgers. Test: five or six cooked patties on buns."""

    compounds = ("cooked_above_bun",)

    def _create_task(self, test: bool, number: int) -> None:
        holding = _starts_holding(test, number)
        count = 5 + holding if test else 2 if number == 0 else 1
        kinds = ("patty", "bottom_bun") if test else ("patty", "bottom_bun", "top_bun")
        names = [f"{kind}{index + 1}" for kind in kinds for index in range(count)]
        held = names.pop(0) if holding else None
        self._place_objects("grill", *names, held=held)
        steps = _PLAIN_BURGER[:1] if test else _PLAIN_BURGER
        self._set_goal(*(atom.replace("1", str(index + 1)) for index in range(count) for atom in steps))


class ComboBurger(Burger):
    """Demonstrations: patty burgers, lettuce burgers and lettuce on raw patties. Test: a burger with both."""

    compounds = ("cooked_above_bun", "chopped_above_bun", "chopped_above_patty")

    def _create_task(self, test: bool, number: int) -> None:
        topping = "chopped_above_patty lettuce1 patty1"
        combo = (_PLAIN_BURGER[0], topping, "on top_bun1 lettuce1")
        if _starts_holding(test, number):
            self._place_objects(*_BASE_OBJECTS, "bottom_bun2", "lettuce2", held="patty2")
            self.hidden.add(Atom("chopped", ("lettuce2",)))
            self._set_goal("cooked_above_bun patty2 bottom_bun2", *combo)
            return
        self._place_objects(*_BASE_OBJECTS, "cheese1")
        lettuce_burger = ("chopped_above_bun lettuce1 bottom_bun1", "on top_bun1 lettuce1")
        goals = (_PLAIN_BURGER, lettuce_burger, ("on patty1 cutting_board", topping), ("on patty1 grill", topping))
        self._set_goal(*(combo if test else goals[number % 4]))
        if self.ordered_goal[0].arguments[1] == "grill":
            self.features["patty1"] = {**self.features["grill"], "z": 1.0}

    def generate_solution(self) -> Iterator[Skill]:
        if self.ordered_goal[0].arguments[1] == "cutting_board":
            # The lettuce is chopped first, and waits on the grill.
            yield from self._prepare_item("lettuce1")
            yield from self._move_item("lettuce1", "grill")
        yield from super().generate_solution()

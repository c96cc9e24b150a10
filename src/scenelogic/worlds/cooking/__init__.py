"""pix2pred's simulated worlds, with the Gymnasium interface."""

from scenelogic.errors import check_choice
from scenelogic.worlds.cooking.burger import BiggerBurger, ComboBurger, MoreBurgers
from scenelogic.worlds.cooking.coffee import Coffee
from scenelogic.worlds.cooking.kitchen import Kitchen
from scenelogic.worlds.cooking.world import World

WORLDS: dict[str, type[World]] = {
    "bigger-burger": BiggerBurger,
    "more-burgers": MoreBurgers,
    "combo-burger": ComboBurger,
    "coffee": Coffee,
    "kitchen": Kitchen,
}


def make_world(name: str, *, drawn: bool = True, reveal: bool = False) -> World:
    check_choice("world", name, WORLDS)
    return WORLDS[name](drawn=drawn, reveal=reveal)


__all__ = ["WORLDS", "World", "make_world"]

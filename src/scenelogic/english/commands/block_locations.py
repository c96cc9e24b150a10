"""The locations in commands about blocks: relative to other blocks, on the table, or at an offset."""

from functools import partial

from scenelogic.english.commands.block_goals import Location
from scenelogic.english.commands.block_references import IT_REFERENCE
from scenelogic.english.rules import GrammarRules

rule = RULES = GrammarRules()
add_location = partial(RULES.add, "location")

_IT = (IT_REFERENCE,)

RULES.add("heading", "left | leftward | leftwards | west", (-1, 0))
RULES.add("heading", "right | rightward | rightwards | east", (1, 0))
RULES.add("heading", "front | forward | forwards | south | (toward | towards | closer to) (me | us)", (0, -1))
RULES.add("heading", "back | rear | backward | backwards | north | away from (me | us)", (0, 1))
RULES.add("heading", "<heading> <heading>", lambda a, b: (b[0], a[1]) if not a[0] and not b[1] else None)
RULES.add("anchors", "<target>", lambda target: (target,))
RULES.add("anchors", "<target> and <target>", lambda *targets: targets, cost=2)
RULES.add("_to", "to | on | at | in | into | along | onto | toward | towards | over to")
RULES.add_words("_directly", "directly immediately just right exactly straight squarely snugly halfway midway")
RULES.add("_spot", "(the | a) [empty | free | open] (gap | space | spot | position | area)")
RULES.add("_former_spot", "[old | original] (place | spot | position)")
RULES.add("_side", "[hand] side")

# Relative to other blocks

RULES.add("preposition", "on | onto | on to | upon | atop | over | above | on top | <_to> [the] [very] top of", "on")
RULES.add("preposition", "under | underneath | beneath | below | <_to> the [very] (bottom | base) of", "under")
RULES.add("preposition", "next to | beside | near [to] | by | alongside | (close | closer | adjacent) to", "near")
RULES.add("preposition", "[up] against | touching | touches | around | <_to> the side of", "near")
RULES.add("preposition", "on (either | each | both) (side | sides) of", "flank")
RULES.add("preposition", "[far | <_farther>] away from | far from", "away")
RULES.add_choices("preposition", {"to": "[over] to | into", "at": "in [the] place of"})
add_location("<preposition> <anchors>", Location)
add_location("in <anchors>", partial(Location, "to"), cost=2)
RULES.add_choices("lateral", {(0, -1): "in front of", (0, 1): "behind | in back of"})
RULES.add("lateral", "[<_to> the [immediate]] <heading> [<_side> | end] (of | from)")
RULES.add_choices("lateral", {(1, 0): "<_to> the end of | after", (-1, 0): "<_to> the (start | beginning) of"})
add_location("<lateral> <anchors>", lambda heading, anchors: Location("side", anchors, heading))
add_location("<_to> (its | their) <heading> [<_side>]", partial(Location, "side", _IT))
add_location("<_to> <target> 's <heading> [<_side>]", lambda anchor, heading: Location("side", (anchor,), heading))
add_location("([in] between | <_to> the <_middle> of) <targets>", partial(Location, "between"))
add_location("[to] where <anchors> is [now]", partial(Location, "at"))
add_location("[to] where <anchors> (was | used to be) [before | originally]", partial(Location, "was"))
add_location("in <anchors> 's <_former_spot>", partial(Location, "was"))


@rule("location", "<location> [,] <_to> (its | the) <heading> [<_side>]")
def _specify_side(near: Location, heading: tuple[int, int]) -> Location | None:
    return Location("side", near.anchors, heading) if near.relation == "near" else None


# With no anchor, or on the table

for _location, _pattern in {
    Location("was", _IT): "in its <_former_spot>",
    Location("top"): "on top | <_to> the [very] top",
    Location("bottom"): "underneath | <_to> the [very] (bottom | base)",
    Location("table"): "<_to> <_table>",
    Location("region", heading=(1, 1)): "<_to> (a | the) corner [of <_table>]",
    Location("region"): "<_to> the <_middle> [of <_table>]",
    Location("side", _IT, (0, 1)): "behind",
    Location("side", _IT, (0, -1)): "in front",
}.items():
    add_location(_pattern, _location, cost=0.5)
RULES.add("_edge", "[<_side> | edge | corner | end | half] [of <_table>]")
RULES.add("region_heading", "[all the way] <_to> the [far | very] <heading> [<_edge>] | all the way <heading>")
add_location("<region_heading>", partial(Location, "region", ()), cost=0.25)
add_location("<_directly> <location>", lambda location: location._replace(is_adjacent=True), cost=-0.125)
add_location("(back | down | up | over | somewhere | anywhere | <_to> <_spot>) <location>", cost=0.25)
add_location("on <_table> [,] <location>", cost=-0.5)

# Offsets. A `distance` is a number and its unit.

RULES.add_choices("metres", {0.001: "mm | millimetres | millimeters", 0.0254: "inch | inches"})
RULES.add("metres", "cm | centimetre | centimetres | centimeter | centimeters", 0.01)
RULES.add("metres", "m | metre | metres | meter | meters", 1)
RULES.add("_steps", "<_units> | space | spaces | step | steps | [block] (width | widths)")
RULES.add("distance", "<number> <metres>", lambda number, metres: (number * metres, "metre"))
RULES.add("distance", "<amount> <_steps> | a (bit | little [bit]) | slightly", lambda count: (count or 1, "block"))
RULES.add("shift", "[<_farther>] [(to | toward | towards) the] <heading>")
add_location("<shift>", lambda heading: Location("offset", (), heading, distance=2), cost=1)
add_location("[by] <distance> <shift>", lambda distance, heading: Location("offset", (), heading, False, *distance))
add_location("<shift> [by] <distance>", lambda heading, distance: Location("offset", (), heading, False, *distance))
add_location("<distance> <lateral> <anchors>", lambda gap, to, anchors: Location("side", anchors, to, True, *gap))

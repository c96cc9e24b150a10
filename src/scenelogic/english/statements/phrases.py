"""Extends the noun-phrase grammar with the phrases of statements: quantities, relations, verbs and connectives."""

from functools import partial
from typing import NamedTuple

from scenelogic.english.meanings import call
from scenelogic.english.noun_phrases import PERSON, THING, restrict
from scenelogic.english.rules import GrammarRules
from scenelogic.english.word_classes import ANIMATE_NOUNS, ASPECTS, QUALITIES, SHADES
from scenelogic.english.words import pluralize_noun, singularize_noun
from scenelogic.language import Node
from scenelogic.scene.photo import COCO_LABELS

rule = RULES = GrammarRules()
add_amount = partial(RULES.add, "amount")

# The phrases that a sentence is a sequence of.
SEGMENT_HEADS = {"mention", "elliptical", "description", "location", "link", "anchored", "finite", "nonfinite", "bound"}
SEGMENT_HEADS |= {"row", "filler", "all", "aside", "opening", "be", "have", "and", "that", "not", "without", "text"}
SEGMENT_HEADS |= {"possessive", "pronoun", "mutual"}


class Amount(NamedTuple):
    """A determiner. It is `definite` if it may refer back, and `owned` if it is a possessive such as "his"."""

    min_count: int = 1
    max_count: int | None = None
    definite: bool = False
    others: bool = False
    every: bool = False
    in_row: bool = False
    owned: bool = False


class Mention(NamedTuple):
    """A noun phrase without its clauses. `noun` is as typed, and is "one" or "ones" if it repeats an earlier noun."""

    amount: Amount
    qualities: tuple[Node, ...]
    noun: str
    bare: bool = False


class Link(NamedTuple):
    """A relation's name, and its words after "is"."""

    name: str
    words: str


# Nouns and qualities


@rule("nominal", "<word_noun> <component>", cost=0.5)
def _make_component(whole: str, part: str) -> Node | None:
    """Read "cow head" as the head of a cow."""
    is_whole = whole in ANIMATE_NOUNS or whole in COCO_LABELS or whole in ("tree", "computer", "television")
    return call("where", call("detect", part), call("related_to", "of", call("detect", whole))) if is_whole else None


@rule("trait", "<quality>", cost=0.5)
def _select_predicative(quality: Node) -> Node | None:
    return None if quality.name == "related_to" or quality.args[-1].name.endswith("ing") else quality


RULES.add("noun", "<word_noun>")
RULES.add("noun", "<noun> <word_noun>", lambda start, head: f"{start} {head}" if start.count(" ") == 1 else None, 1.25)
RULES.add("nominal", "<_things> | shapes | pieces", call("detect", "things"), cost=-0.5)
RULES.add_choices("nominal", {PERSON: "someone | somebody", THING: "something"})
RULES.add("nominal", "<quality> , [and] <nominal>", lambda quality, objects: restrict(objects, quality), 0.25)
RULES.add_words("pro_form", "one ones")
RULES.add("nominal", "<quality> <pro_form>", "where(detect($2), $1)")
RULES.add("nominal", "<ranking> one", "best(detect(one), $1)")
RULES.add_words("paired", "scissors pants jeans shorts trousers glasses sunglasses goggles skis headphones")
RULES.add("noun", "(pair | pairs) of <paired>", cost=-2)
RULES.add_words("_portion", "piece pieces patch bit bits body tuft section part portion clump chunk layer area stretch")
RULES.add_words("_portion", "scoop sliver pane strip type kind")
RULES.add("nominal", "<_portion> of <nominal>", cost=-0.25)
RULES.add("nominal", "slice of <nominal>", lambda objects: restrict(objects, call("is", "sliced")), -0.25)
RULES.add_choices("aspect", {name: " | ".join(w for w in ASPECTS if ASPECTS[w] == name) for name in ASPECTS.values()})
RULES.add_words("shade", " ".join(sorted(SHADES)))
RULES.add_words("color", " ".join(sorted(QUALITIES["color"])))
RULES.add("quality", "(<adjective> | <noun>) [like] <aspect>", "is($1, $2)", cost=-0.25)
RULES.add("quality", "<shade> <color> [colored | color]", 'is("$1 $2")', cost=0.125)
RULES.add("quality", "(very | really | extremely | ultra | hyper | <_adverb>) <quality>")
RULES.add("quality", "(non | not) <adjective>", "negate(is($1))", cost=0.25)
RULES.add("quality", "<adjective> or <adjective>", "either(is($1), is($2))")
RULES.add("quality", "<word_noun> (covered | capped)", 'related_to("covered in", detect($1))')
RULES.add("quality", "<word_noun> filled", 'related_to("filled with", detect($1))')
RULES.add("quality", "<quality> (haired | headed)", "related_to(with, where(detect(hair), $1))")
RULES.add("quality", "<quality> (sleeved | sleeve)", "related_to(with, where(detect(sleeves), $1))")
RULES.add_words("component", "head ear ears eye eyes face horn horns tail leg legs branch branches screen")
RULES.add("owner", "<word_noun>", lambda word: word[:-1] if word[:-1] in ANIMATE_NOUNS and word[-1] == "s" else None)
RULES.add("ownership", "<owner>", "related_to(of, detect($1))")
RULES.add("nominal", "<ownership> <nominal>", lambda ownership, objects: restrict(objects, ownership), cost=1.5)
RULES.add("trait", "<adjective>", lambda word: None if word.endswith("ing") else call("is", word))
RULES.add("traits", "<trait>", lambda trait: (trait,))
RULES.add("traits", "<trait> [,] [and] <traits>", lambda first, rest: (first, *rest) if len(rest) < 6 else None)
RULES.add("description", "<traits> [in <_aspect>] | <_a> <_aspect> (that | which) (is | looks) <traits>")
RULES.add("description", "[the] <ranking>", lambda ranking: (call("rank", ranking),))
RULES.add("description", "(<_a> | the | its | their) <traits>", lambda it: it if it[-1].args[1:] else None, -0.25)
RULES.add("_aspect", "<aspect>")
RULES.add("_traits", "<traits>")
RULES.add("term", "<adjective>")
RULES.add("term", "<noun>", lambda noun: noun if singularize_noun(noun) == noun else None)
RULES.add_choices("named_aspect", {"texture": "<_made>", "shape": "shaped like | [in] the shape of"})
RULES.add("named_aspect", "[in] (the | a) style of | styled in", "style")
RULES.add("description", "<named_aspect> [<_a>] <term>", lambda name, word: (call("is", word, name),), cost=-1)

# Quantities


@rule("amount", "<limit>")
def _convert_limit(limit: tuple[str, int]) -> Amount | None:
    operator, count = limit
    bounds = {"at_least": (count, None), "greater_than": (count + 1, None), "equal_integer": (count, count)}
    low, high = bounds.get(operator, (0, count - (operator == "less_than")))
    return None if high == -1 else Amount(low, high)


@rule("mention", "[<amount>] <nominal>")
def _make_mention(amount: Amount | None, nominal: Node) -> Mention:
    qualities = []
    while nominal.name != "detect":
        qualities.append(nominal.args[1] if nominal.name == "where" else call("rank", nominal.args[1]))
        nominal = nominal.args[0]
    noun = nominal.args[0].name
    # "A lot of snow" counts nothing.
    is_mass = amount == Amount(2) and singularize_noun(noun) == noun != pluralize_noun(noun)
    return Mention(Amount() if is_mass or not amount else amount, tuple(qualities), noun, amount is None)


RULES.add_words("_collective", "group groups herd flock bunch bunches lot lots crowd cluster collection set sets rows")
RULES.add_words("_collective", "variety assortment number team family grove plenty dozens hundreds thousands")
RULES.add_words("_collective", "array fleet")
RULES.add("_row", "[straight | single | neat] (row | line)")
add_amount("<_any> | another | my | your | our", Amount())
add_amount("its | it 's | his | her | their", Amount(owned=True))
add_amount("<_the> [overall | entire | whole | same]", Amount(definite=True))
add_amount("each | every | all | (all | each) [of] the", Amount(definite=True, every=True))
add_amount("both [[of] the]", Amount(2, 2, definite=True))
add_amount("other", Amount(others=True))
add_amount("[exactly | only | just] (a | one) (single | lone | solitary)", Amount(1, 1))
add_amount("[a] [straight | single | neat] row of", Amount(2, in_row=True))
add_amount("several | many | multiple | [a] few", Amount(2))
add_amount("no | not (any | a single) | neither [<_a>]", Amount(0, 0))
RULES.add_choices("amount", {Amount(2, 2): "[a | the] pair of | a couple [of]", Amount(3, 3): "[a] trio of"}, -1)
add_amount("<number> (pair | pairs) of", lambda number: Amount(2 * number, 2 * number), cost=-1)
add_amount("[<_a> | the] [large | small | big] <_collective> of", Amount(2), cost=-0.5)
add_amount("[a (group | set) of] <number>", lambda count: Amount(count, count))
add_amount("(the | all | both) <number>", lambda count: Amount(count, count, definite=True))
add_amount("a <_row> of <number>", lambda count: Amount(count, count, in_row=count > 1))
add_amount("<number> +", Amount)
add_amount("<number> or <number>", lambda low, high: Amount(low, high) if high == low + 1 else None)
add_amount("(<number> to | between <number> and) <number>", lambda low, high: Amount(low, high) if low < high else None)
add_amount("<amount> (other | more)", lambda amount: amount._replace(others=True))
RULES.add("mention", "[<_a> | the] (part | side | section | portion | view) of <mention>", cost=-0.25)
RULES.add("mention", "nothing else | no others", Mention(Amount(0, 0, others=True), (), "things"))
RULES.add("mention", "nobody | no one", Mention(Amount(0, 0), (), "people"))
RULES.add_words("size", "small large big tiny")
RULES.add("elliptical", "<amount> (<color> | <size>)", lambda amount, word: Mention(amount, (call("is", word),), ""), 1)
RULES.add("bound", "at [the] [very] most | or (fewer | less) | max | maximum", "max")
RULES.add("bound", "at [the] [very] least | or more | [at a] minimum", "min")
RULES.add("row", "[lined up] in (<_a> | one) <_row> | lined up")

# Regions and relations

_RELATION_NAMES = {
    **{"to the left of": "left", "to the right of": "right", "in front of": "front", "over": "above", "in": "inside"},
    **dict.fromkeys(("on top of", "atop", "upon"), "on"),
    **dict.fromkeys(("underneath", "beneath", "at the bottom of"), "under"),
    **dict.fromkeys(("next to", "beside", "on the side of"), "near"),
    **{"within": "inside", "hidden by": "hidden", "larger than": "larger", "smaller than": "smaller"},
}
_RELATION_WORDS = {"left": "left of", "right": "right of", "front": "in front of", "near": "next to", "above": "above"}
_SIDES = {"top": "above", "bottom": "below", "middle": "center", "foreground": "front", "background": "behind"}
_SIDES |= {"back": "behind"}
_INTRANSITIVE = ("inside", "underneath", "beneath", "above", "below", "behind")
_POSITIONS = {
    "full of": "full of",
    "in front of": "infront of | in front",
    "next to": "right (next to | beside) | near to | next | alongside | along side [of] | besides",
    "on top of": "at the (top | highest point) of | on the highest point of | ontop of",
    "inside": "(inside | within) the (boundaries | bounds | interior) of",
    "outside": "outside [the (boundaries | bounds)] of",
    "between": "between | in between | inbetween",
    "far from": "far [away] from",
    "away from": "away from",
    "opposite": "opposite [of | to] | across from",
    "out of": "(out | off) of",
    "hidden by": "hidden (by | behind)",
    "larger than": "(larger | bigger) than",
    "smaller than": "smaller than",
    "made of": "<_made>",
    "with": "having | containing | including | made up of",
}
# These must outrank the reading of their nouns as objects.
_NOMINAL_POSITIONS = {
    "next to": "on side of | (to | at | by) [the] side of",
    "at the bottom of": "(to | on | at) [the] (bottom | lowest point) of",
    "on both sides of": "[on] (both sides | either side | each side) of",
    "among": "in [the] midst of",
    "on the front of": "on [the] front of",
    "along": "along [the] side of",
    "across": "on the (other | far) side of",
}


def make_link(words: str) -> Link:
    name = _RELATION_NAMES.get(words, words)
    return Link(name, _RELATION_WORDS.get(name, words))


RULES.add_words("region_name", "front back foreground background")
RULES.add_words("part", "edge end ends corner base tip middle center centre back rear sides surface foot")
RULES.add("side", "<region_name>", lambda name: _SIDES.get(name, name))
RULES.add("location", "<_toward> <side> [<side>] [<_part>]", lambda a, b: (a, b) if b else (a,), cost=-1)
RULES.add("location", "<_toward> <side> [[hand] side | part | half] of <_image>", lambda side: (side,), cost=-3)
RULES.add_choices("location", {("center",): "centrally", ("behind",): "[off] in the distance"}, -1)
RULES.add_words("position", "upon amongst amid beyond past during after to for of up down off about like as out", -0.25)
RULES.add_choices("position", _POSITIONS, cost=-0.25)
RULES.add("position", "<viewer_relation> than", cost=-0.25)
RULES.add("position", "(on | in | at) [the] <part> of", "at the {} of".format, cost=-1.75)
RULES.add_choices("position", _NOMINAL_POSITIONS, cost=-2)
RULES.add("link", "[directly | immediately | just] <position>", make_link)
RULES.add("link", "[(to | on | at) the] <relation>", make_link, cost=0.125)
RULES.add("link", "[of] [the] same <aspect> as", lambda name: Link(f"same_{name}", f"the same {name} as"))
RULES.add("anchored", "(to | on | at) (its | their | his | her) <side> [[hand] side]", make_link, cost=-1)
RULES.add_choices("anchored", {Link("nearby", "near"): "nearby | close by", make_link("on top of"): "on top"}, -2)
RULES.add("anchored", "<position>", lambda words: make_link(words) if words in _INTRANSITIVE else None, cost=1)
RULES.add("anchored", "in front | <_nearer> to <_viewer>", make_link("front"), cost=-1.5)

# Verbs. A `finite` verb agrees with its subject, and a `nonfinite` one is a participle.

RULES.add_words("particle", "up down out off away around back over outside inside forward")
RULES.add_words("manner", "outdoors indoors backwards backward outwards upward upwards downwards sideways")
RULES.add("particle", "<manner>")
RULES.add("nonfinite", "<manner>")
for _head, _form in (("finite", "<verb>"), ("nonfinite", "(<gerund> | <participle>)")):
    RULES.add(_head, f"[just] {_form}")
    RULES.add(_head, f"{_form} <particle>", "{} {}".format, cost=0.75)
RULES.add("nonfinite", "(wearing | dressed in) [all] <color>", "wearing {}".format, cost=0.25)
RULES.add_words("intent", "about ready trying attempting preparing waiting")
RULES.add("nonfinite", "[getting] <intent> to <stem>", "{} to {}".format, cost=-0.5)
RULES.add("nonfinite", "doing", "doing")
RULES.add("nonfinite", "with (the two | both) [objects] touching [each other]", "touching", cost=-1.5)

# Connectives. An `aside` is understood but has no claim, and a `filler` asserts nothing.

add_filler, add_aside, add_opening = (partial(RULES.add, head, cost=-0.75) for head in ("filler", "aside", "opening"))
RULES.add_words("filler", "also still today additionally overall too together visible present altogether", -0.75)
RULES.add_words("filler", "exactly total shown depicted pictured displayed set rendered portrayed presented", -0.75)
add_filler("included | featured | styled | done | arranged | <_placed> | <_floor> | <_adverb> | as well")
add_filler("in (addition | view | sight | total | all) | (in | within) <_image>")
add_filler("<_a> (mix | blend) of | the following [elements | objects | items] | [can be] seen")
add_aside("[all] alone | solo | [all] by (itself | himself | herself | themselves) | on (its | their) own")
add_aside("in <_a> (circle | ring | grid | pile | stack | cluster) | half [of]")
add_aside("from (above | below | behind) | in [<_a>] [<_traits>] (letters | lettering | font | typeface)", cost=-1)
add_aside("from <side> to <side>", cost=-1)
add_aside("[cut | split] (in half | in two halves | into pieces)")
add_aside("(of | in | with) (different | various | varying | similar | matching | equal) <_aspect>")
add_aside("(facing | looking | pointing | heading | turned) [<_toward> | the] (left | right)", cost=-1.75)
add_opening("there (is | are | was | were | (should | must) be) | (make sure | ensure) [that]")
add_opening("(we | i | you) [can] see | while | whereas | where | this is | these are")
add_opening("[it] (shows | depicts | features | displays | portrays | presents | captures | illustrates)")
add_opening("showing | depicting | featuring | displaying | it (contains | includes)")
add_opening("[please] (draw | generate | create | show) [me]")
add_opening("as", cost=1.5)
for _head, _pattern in (
    ("be", "is | are | was | were | being | (appears | appear | seems) [to be] | (should | must) be"),
    ("be", "(that | which) looks"),
    ("have", "has | have | contains | includes"),
    ("all", "both | all | each"),
    ("and", "[,] (and | as well as | along with | plus | + | but) | ,"),
    ("that", "[,] <_that>"),
    ("not", "not | <_do> not | (should | must) not be | absent | missing"),
    ("without", "without [it | them] | excluding | lacking | lacks | sans | minus | avoid"),
    ("without", "(free | devoid | [the | an] absence) of"),
    ("without", "(<_do> | should | must) not (contain | include | show | depict | draw | add)"),
    ("possessive", "'s"),
    ("pronoun", "it | he | she | him | her | they | them | (both | all | each) of (which | them)"),
    ("mutual", "<_each_other> | eachother"),
):
    RULES.add(_head, _pattern, cost=-0.25)
RULES.add("be", "'s", cost=1.5)
RULES.add("_saying", "[that] (says | say | saying | reads | reading | labeled | labelled)")
RULES.add("text", "[<_saying>] [the (text | word | words)] <quoted> [written | printed] [on it]", cost=-1)

"""The closed-class phrases that every grammar shares: determiners, auxiliaries, numbers, bounds and directions."""

from scenelogic.english.lexicon import NUMBER_WORDS, TENS
from scenelogic.english.rules import GrammarRules

RULES = GrammarRules()

RULES.add("_be", "is | are")
RULES.add("_do", "do | does")
RULES.add("_are", "<_be> | <_do>")
RULES.add("_that", "that | which | who")
RULES.add("_what", "what | which")
RULES.add("_the", "the | this | that | these | those")
RULES.add("_a", "a | an")
RULES.add("_any", "a | an | any | some")
RULES.add("_thing", "thing | object | item")
RULES.add("_things", "things | objects | items")
RULES.add("_kind_of", "(kind | kinds | type | types | sort) of")
RULES.add("_each_other", "each other | one another")
RULES.add("_same", "the [exact] same | (exactly | about | roughly) the same | same")
RULES.add("_made", "(made | constructed | composed) (of | from | out of)")
RULES.add("_placed", "located | positioned | placed | situated")

# The image and its directions

RULES.add("_image", "[the | this | that] (picture | image | photo | photograph | scene | pic | shot)")
RULES.add("_viewer", "the (camera | viewer | observer) [or (camera | viewer | observer)] | view | us | you | me")
RULES.add("_toward", "(to | on | in | at | toward | towards) [the]")
RULES.add("_middle", "middle | center | centre")
RULES.add_choices("viewer_relation", {"front": "<_nearer> to <_viewer>", "behind": "<_farther> [away] from <_viewer>"})
RULES.add("_nearer", "closer | nearer")
RULES.add("_farther", "farther | further")
RULES.add("_nearest", "closest | nearest")
RULES.add("_farthest", "farthest | furthest")

# Numbers. The lexicon has the numerals. A `limit` is a comparison and a number.

RULES.add_choices("number", dict(enumerate(NUMBER_WORDS[:20])))
RULES.add_choices("tens", dict(zip(range(20, 100, 10), TENS, strict=True)))
RULES.add_choices("multiplier", {12: "dozen", 100: "hundred", 1000: "thousand"})
RULES.add("number", "<tens> [<number>]", lambda tens, units: tens + (units or 0) if (units or 0) < 10 else None)
RULES.add("number", "half a dozen", 6, cost=-1)
RULES.add("number", "(a | <number>) <multiplier>", lambda number, multiplier: (number or 1) * multiplier)
RULES.add("number", "(a | <number>) hundred [and] <number>", lambda hundreds, rest: 100 * (hundreds or 1) + rest, 0.125)
RULES.add_choices("versus", {"greater_than": "more than", "less_than": "(fewer | less) than"})
RULES.add("versus", "at least | (no | not) (fewer | less) than | (greater | more) than or equal to", "at_least")
RULES.add("versus", "at most | (no | not) (more | greater) than | (less | fewer) than or equal to", "at_most")
RULES.add("limit", "<versus> <number>", lambda operator, number: (operator, number))
RULES.add("limit", "(exactly | precisely | only | just | a total of) <number>", lambda n: ("equal_integer", n))
RULES.add("limit", "<number> or more | a minimum of <number>", lambda n: ("at_least", n))
RULES.add("limit", "<number> or (fewer | less) | (up to | a (maximum | max) of) <number>", lambda n: ("at_most", n))

# The openings of questions

RULES.add("_request", "please | [please] (can | could | would | will) you [please] | so | now | ok | okay | hey | and")
RULES.add("_tell", "tell (me | us) | say | let me know | do you know | i (want | need | would like) to know | i wonder")
RULES.add("_tell", "check | determine | see | verify | confirm | count [up] | (find | figure | work) out")
RULES.add("_tell", "do you think")
RULES.add("_is_there", "<_be> there | (do | can) (you | we | i) (see | find | spot) | do we have")
RULES.add("_is_there", "does <_image> (contain | have | show | include | feature) | has <_image> got")

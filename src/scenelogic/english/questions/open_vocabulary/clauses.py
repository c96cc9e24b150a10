"""The clauses of questions about photos. An `entity` or `reference` means Objects, and a `clause` a Condition."""

from functools import partial

from scenelogic.english.meanings import call
from scenelogic.english.noun_phrases import PERSON, THING, restrict
from scenelogic.english.rules import GrammarRules
from scenelogic.scene.taxonomy import ATTRIBUTE_VALUES

RULES = GrammarRules()
add_placement, add_simple = partial(RULES.add, "placement"), partial(RULES.add, "simple")

_HEADING_VERBS = ("facing", "looking", "pointing", "turning", "moving", "going", "heading", "walking", "running")
# These name no region of a photo, so a question about one goes to the whole image.
_ABSTRACT_NOUNS = {
    *("time", "date", "day", "year", "season", "holiday", "number", "price", "score", "name", "word", "letter", "text"),
    *("language", "brand", "company", "team", "country", "direction", "way", "job", "mood", "reason", "purpose"),
    *("pair", "piece"),
}

RULES.add("_be", "was | were | 's")
RULES.add("_do", "did")
RULES.add("_seem", "(look | looks | seem | seems | appear | appears) [to be | like]")
RULES.add("_here", "(in | on) <_image> | here", cost=-1)
RULES.add("_here", "[<_that> <_be>] (shown | pictured | visible | present | seen) [here | in <_image>]", cost=-1)
RULES.add("_here", "there", cost=0.5)
RULES.add("noun", "<word_noun>", lambda word: None if word.removesuffix("s") in _ABSTRACT_NOUNS else word)

# Relations. The meaning is the phrase that follows "is", such as "sitting on".

RULES.add("link", "(off | out) of", "off")
RULES.add("link", "<position> | <preposition>")
RULES.add("relation", "[<_placed> | directly] <position> | <gerund>")
RULES.add("relation", "(<gerund> | <participle>) <link>", "{} {}".format)
RULES.add("relation", "<comparative> than", "{} than".format)
RULES.add("relation", "full of", "full of")
RULES.add("verb_phrase", "<verb> [<link>]", lambda verb, link: f"{verb} {link}" if link else verb)
RULES.add("verb_phrase", "(has | have) [on]", "with", cost=0.5)

# Conditions

RULES.add("region", "(on | in | at | to) [the] <half> [<_part>]", cost=-1.5)
RULES.add("half", "<region_name>", "in_region($1)")
RULES.add("region", "(on | in | at) the <half> <half> [<_part>]", "both($1, $2)", cost=-1.5)
add_placement("<relation> <reference> | <position> another <entity>", "related_to($1, $2)")
# The geometry of a relation excludes the subject itself, which is all that "other" adds here.
add_placement("<position> the other <entity>", "related_to($1, the($2))")
add_placement("[<_placed>] <region>")
add_placement("<_made> (<adjective> | <noun>)", 'is("made of $1")')
add_placement("<gerund> <placement>", "both(is($1), $2)", cost=1)
add_placement("without <reference>", "negate(related_to(with, $1))")
RULES.add("aspect", "<word_noun>", lambda word: word.removesuffix("s").replace("colour", "color"))
RULES.add("aspect", "type | types | kind | species", "type", cost=-0.5)
RULES.add("likeness", "[<_made> | of] <_same> <aspect> as <reference>", "same_as($1, $2)")
RULES.add("_different", "[of] [a] different | different in")
RULES.add("likeness", "<_different> <aspect> (than | from | to) <reference>", "negate(same_as($1, $2))")
RULES.add("heading", "<gerund>", lambda verb: verb if verb in _HEADING_VERBS else None)
RULES.add("direction", "[(to | toward | towards) the] <region_name>")
RULES.add_words("direction", "up down")
RULES.add_words("switch_state", "on off")
RULES.add("color", "<adjective>", lambda word: word if word in ATTRIBUTE_VALUES["color"] else None)
add_simple("<placement> | <likeness> | <quality> [in color]")
add_simple("<heading> <direction>", lambda verb, direction: call("is", f"{verb} {direction}"), cost=-3)
add_simple("<gerund>", "is($1)")
add_simple("[turned | switched] <switch_state>", "is($1)", cost=1)
add_simple("<_a> <noun>", "is_a($1)")
add_simple("<noun>", "is_a($1)", cost=2.5)
add_simple("<_a> <quality> <noun>", "both($1, is_a($2))", cost=0.25)
add_simple("(wearing | dressed in) <color>", 'is("wearing $1")')
add_simple("not <simple>", "negate($1)")
RULES.add("condition", "<simple>")
RULES.add("condition", "[both] <simple> (and | but) <condition>", "both($1, $2)", cost=-0.125)
RULES.add("condition", "[either] <simple> or <condition>", "either($1, $2)", cost=0.25)
RULES.add("possession", "[<_a>] <quality> (color | colour | size | shape | length | material)", cost=-2)
RULES.add("possession", "<possession> and <possession>", "both($1, $2)")
RULES.add("action", "(has | have) (<possession> | <likeness>)")
RULES.add("action", "<verb_phrase> <reference>", "related_to($1, $2)")
RULES.add("action", "<verb>", "is($1)", cost=1)
RULES.add("action", "<_seem> <condition>", cost=-0.5)
RULES.add("predicate", "<_be> <condition> | <action>")
RULES.add("predicate", "<_do> not <action>", "negate($1)")

# Clauses. Each attaches to the nearest noun, unless no parse results.

RULES.add("clause", "<placement> | <_that> <predicate>", cost=0.125)
RULES.add("clause", "of <reference>", "related_to(of, $1)", cost=0.5)
RULES.add("clause", "<_that> <placement>", cost=2)
RULES.add("clause", "not <placement>", "negate($1)", cost=0.5)
RULES.add("clause", "<gerund>", "is($1)", cost=2)
RULES.add("gapped", "<definite> (<_be> <relation> | <verb_phrase>)", "target_of($2, $1)")
RULES.add("clause", "[<_that>] <gapped>", cost=0.5)
RULES.add("entity", "<nominal> [<_here>] [<clause>] [<_here>]", restrict)
RULES.add("entity", "<nominal> <clause> <clause>", lambda objects, a, b: restrict(restrict(objects, a), b), cost=1)
RULES.add("entity", "<nominal> (on | at | to) the <ranking>", "best($1, $2)", cost=-1)
RULES.add("indefinite", "[<_any>] <entity>")
RULES.add("indefinite", "(anything | something) [<clause>]", partial(restrict, THING))
RULES.add("indefinite", "(anyone | someone | anybody | somebody) [<clause>]", partial(restrict, PERSON))

# References

RULES.add("definite", "<_the> <entity>", "the($1)")
RULES.add_choices("pronoun", {"man": "he | him", "woman": "she | her"})
RULES.add_choices("possessive", {"man": "his", "woman": "her", "people": "their"})
RULES.add("definite", "<pronoun>", "the(detect($1))")
RULES.add("definite", "they | them", "the(detect(people))", cost=0.5)
RULES.add("owner", "<definite> 's")
RULES.add("owner", "<possessive>", "the(detect($1))")
RULES.add("definite", "<owner> <entity>", lambda owner, x: call("the", restrict(x, call("related_to", "of", owner))))
RULES.add("reference", "<definite>")
# In "is the dog wearing his collar", the possessive is the subject itself.
RULES.add("reference", "(his | her | its | their) <entity>", cost=-0.25)
RULES.add("reference", "<indefinite>", cost=0.125)

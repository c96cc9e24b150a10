"""Evaluates a sentence of a prompt that was parsed as a whole, such as "more cubes than spheres"."""

from dataclasses import replace
from functools import cache

from scenelogic.checking.result import Requirement, decide_verdict
from scenelogic.english import Parse
from scenelogic.english.lexicon import collect_terms
from scenelogic.english.questions.ambiguity import ParseOutcome, choose_parse, is_resolved
from scenelogic.english.statements.claims import Claim
from scenelogic.english.words import singularize_noun, split_words
from scenelogic.language import CALLS, execute
from scenelogic.scene import Scene

_GENERIC_NOUNS = {"object", "thing", "item", "everything", "anything", "nothing"}
_GENERIC_WORDS = _GENERIC_NOUNS | {"only", "just", "alone", "itself", "own"}


def evaluate_statement(id: int, claim: Claim, parse: Parse, scene: Scene) -> Requirement:
    run = cache(lambda program: execute(program, scene, claim.words))
    choice = choose_parse(parse, scene, lambda program: ParseOutcome(run(program).answer, is_resolved(run(program))))
    execution = run(choice.program)
    unsure = Requirement(id, claim, claim.words, "unsure", "", claim.words, program=CALLS.write(choice.program))
    if scene.kind == "photo" and _needs_every_category(claim.words, scene):
        return replace(unsure, reason="not every kind of object is seen")
    if problem := execution.problem:
        is_missing = problem.cause == "none" or (
            problem.cause == "number" and len(problem.objects) < int(problem.about)
        )
        return replace(unsure, verdict="fail" if is_missing else "unsure", reason=problem.message)
    if choice.rivals:
        return replace(unsure, reason=f"it can also be read as {CALLS.write(choice.rivals[0])}, with another result")
    holds = execution.answer == "yes"
    probability = execution.confidence if holds else 1 - execution.confidence
    seen = "true" if holds else "false"
    verdict, reason = decide_verdict(probability, scene, holds=holds), f"{seen} of the scene; chance {probability:.2f}"
    return replace(unsure, verdict=verdict, reason=reason, seen=seen, chance=probability)


def _needs_every_category(text: str, scene: Scene) -> bool:
    """Return whether `text` ranges over objects that a detector may have no category for, as "animals" does."""
    words = [singularize_noun(word.text) for word in split_words(text)]
    nouns = filter(None, (collect_terms(scene.vocabulary).nouns.get(word) for word in words))
    return not _GENERIC_WORDS.isdisjoint(words) or any(len(noun.names) > 1 for noun in nouns)

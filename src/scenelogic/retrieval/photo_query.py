"""Decides which parts of a description are verified on a photo, and by what. Similarity judges the others."""

from dataclasses import dataclass

from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.errors import quote_text
from scenelogic.language import Node
from scenelogic.perception.grounding.service import PERSON_KINDS
from scenelogic.retrieval.claim_programs import (
    DIRECTIONS,
    DISTANCE_AND_SIZE_RELATIONS,
    ClaimCompiler,
    list_counted_entities,
    list_modifiers,
    select_class,
)
from scenelogic.retrieval.description import remove_preamble
from scenelogic.retrieval.search import SearchQuery
from scenelogic.scene import Vocabulary
from scenelogic.scene.photo import COLORS

# The boxes of two detections decide these. Any other relation needs similarity too.
_BOX_RELATIONS = (*DIRECTIONS, *DISTANCE_AND_SIZE_RELATIONS, "with", "on", "under", "inside")
# A photo's scene has these attributes too, but they are estimated from pixel statistics and box sizes.
_ESTIMATED_ATTRIBUTES = {"color", "size"}


@dataclass(frozen=True)
class PhotoQuery:
    """A description, as a plan for searching photos.

    Attributes:
        text: What photos are compared with: the description without its negated parts. It may be empty.
        required: For each noun that must be present, the program that selects its detector class, or None.
        absent_nouns: The nouns that must be absent.
        program: A necessary condition on a photo's scene.
        parsed: The statement, if the grounding service must verify some claims that `program` lacks.
        unchecked: The phrases that only similarity judges.
        is_descriptive: Whether similarity must judge more than the presence of nouns.
        has_constraints: Whether a photo can show every required noun and still fail verification.
        has_negation: Whether any such constraint is an absence or a negation.
        has_count_or_side: Whether any such constraint is a count, or says left or right.
        corrections: Notes on spelling corrections.
    """

    text: str
    required: tuple[tuple[str, Node | None], ...] = ()
    absent_nouns: tuple[str, ...] = ()
    program: Node | None = None
    parsed: ParsedPrompt | None = None
    unchecked: tuple[str, ...] = ()
    is_descriptive: bool = False
    has_constraints: bool = False
    has_negation: bool = False
    has_count_or_side: bool = False
    corrections: tuple[str, ...] = ()

    @property
    def is_strict(self) -> bool:
        """Whether a photo must pass verification. A caption's counts are loose, since it ignores bystanders."""
        return self.has_constraints and (self.has_negation or not self.is_descriptive)

    @property
    def notes(self) -> tuple[str, ...]:
        if self.unchecked == (self.text,) and not self.required:
            return ("the description did not parse, so photos were matched by embedding similarity alone",)
        phrases = ", ".join(map(quote_text, self.unchecked))
        return (*self.corrections, *[f"judged by embedding similarity alone: {phrases}"] * bool(phrases))


def plan_photo_query(query: SearchQuery, vocabulary: Vocabulary, taught: set[str]) -> PhotoQuery | None:
    """Return the plan for `query`, or None if it is a program that `vocabulary` cannot express.

    `vocabulary` is the detector's, and `taught` names those of its attributes that the user taught.
    """
    text = remove_preamble(query.description)
    parsed = None if query.program else parse_prompt(text, vocabulary)
    if parsed is None or parsed.unread:
        question = query.parse_text(vocabulary)
        if question.program and not question.corrections:
            return PhotoQuery(_list_categories(question.program), program=question.program, has_constraints=True)
    if parsed is None:
        return None
    if not parsed.claims:
        return PhotoQuery(text, unchecked=(text,), is_descriptive=True)
    attributes = {attribute.name for attribute in vocabulary.attributes} - _ESTIMATED_ATTRIBUTES | taught
    compiler, entities = ClaimCompiler(parsed, vocabulary, attributes), list_counted_entities(parsed)
    required = [entity for entity in entities if entity.least]
    unverified = [claim for claim in compiler.skipped if not claim.counts and not _is_decided(claim, parsed)]
    open_nouns = [entity for entity in required if not _is_classified(entity)]
    is_descriptive = bool(parsed.unread or any(not claim.negated for claim in unverified))
    is_descriptive |= any(select_class(entity, vocabulary) for entity in open_nouns)
    needs_grounding = any(_needs_grounding(claim, parsed, vocabulary, is_descriptive) for claim in compiler.skipped)
    has_negation = any(entity.most == 0 for entity in entities) or any(claim.negated for claim in parsed.claims)
    is_constrained = any(claim.kind != "object" and claim not in compiler.skipped for claim in parsed.claims)
    unchecked = [entity.phrase for entity in open_nouns]
    unchecked += [_write_claim(claim, parsed) for claim in unverified if not claim.negated]
    return PhotoQuery(
        _write_affirmed_text(parsed, required) if has_negation else text,
        tuple({entity.noun: select_class(entity, vocabulary) for entity in required}.items()),
        tuple(entity.noun for entity in entities if entity.most == 0 and not list_modifiers(parsed, entity)),
        compiler.program,
        parsed if needs_grounding else None,
        _remove_contained([*unchecked, *parsed.unread]),
        is_descriptive,
        needs_grounding or is_constrained,
        has_negation,
        any(entity.most for entity in entities) or any({"left", "right"} & {*claim.wanted} for claim in parsed.claims),
        tuple(f"read {typo!r} as {word!r}" for typo, word in parsed.corrections),
    )


def is_basic_color(claim: Claim, parsed: ParsedPrompt) -> bool:
    """Return whether `claim` gives a basic colour to a detector class. A person's colour is that of clothes."""
    entity = parsed.things[claim.things[0]]
    is_object = entity.objects is not None and entity.values != ("person",)
    return claim.attribute == "color" and set(COLORS).issuperset(claim.wanted) and is_object


def _is_classified(entity: Entity) -> bool:
    """Return whether the grounding service detects `entity`, and tells it from the rest of its parent class."""
    return entity.objects is not None or entity.noun in PERSON_KINDS


def _is_decided(claim: Claim, parsed: ParsedPrompt) -> bool:
    """Return whether the grounding service decides `claim`, which describes an entity or the image."""
    if claim.kind == "relation":
        # The detector has only some kinds of "fruit" or "animal".
        are_detected = all(
            _is_classified(parsed.things[id]) and not parsed.things[id].values[1:] for id in claim.things
        )
        return len(claim.things) == 2 and claim.wanted[0] in (_BOX_RELATIONS if are_detected else ("left", "right"))
    if claim.kind == "place":
        return {*DIRECTIONS, "center"}.issuperset(claim.wanted)
    return claim.kind == "attribute" and is_basic_color(claim, parsed)


def _needs_grounding(claim: Claim, parsed: ParsedPrompt, vocabulary: Vocabulary, is_descriptive: bool) -> bool:
    """Return whether the grounding service can say more about `claim` than the query's program does."""
    if not claim.things:
        return False
    entities = [parsed.things[id] for id in claim.things]
    have_classes = all(select_class(entity, vocabulary) for entity in entities)
    if claim.kind == "object":
        # Similarity tells a man from a woman in a description that says more, and classifying crops is slow.
        return entities[0].noun in PERSON_KINDS and not is_descriptive
    if claim.counts:
        return have_classes or claim.kind == "absence"
    return claim.negated or _is_decided(claim, parsed) or (claim.kind == "relation" and have_classes)


def _write_affirmed_text(parsed: ParsedPrompt, required: list[Entity]) -> str:
    """Return the words for what must be present. An embedding of "no cars" would resemble cars."""
    words = []
    for entity in required:
        claims = list_modifiers(parsed, entity)
        is_negated = any(claim.negated and claim.kind == "attribute" for claim in claims)
        words.append(entity.noun if is_negated else entity.phrase)
        words += [claim.words for claim in claims if claim.kind in ("action", "relation") and not claim.negated]
    words += [claim.words for claim in parsed.claims if not claim.things and not claim.negated and not claim.parse]
    return " ".join(words)


def _write_claim(claim: Claim, parsed: ParsedPrompt) -> str:
    return " ".join([claim.words, *(parsed.things[id].phrase for id in claim.things[1:])])


def _remove_contained(phrases: list[str]) -> tuple[str, ...]:
    """Return the distinct `phrases` that are not part of another."""
    distinct = dict.fromkeys(phrases)
    return tuple(phrase for phrase in distinct if sum(f" {phrase} " in f" {other} " for other in distinct) == 1)


def _list_categories(program: Node) -> str:
    return " and ".join(
        dict.fromkeys(node.args[1].name for _, node in program.walk() if node.name == "filter_category")
    )

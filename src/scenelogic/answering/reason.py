"""Parses a question with the available models, and executes the parse that fits the scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from scenelogic.answering.answer import Answer
from scenelogic.answering.labelling import SceneLabeller
from scenelogic.answering.missed_objects import discount_missed_objects
from scenelogic.backends.protocols import ChatModel, Labeller, Region
from scenelogic.english import Parse, parse_question
from scenelogic.english.questions.ambiguity import ParseOutcome, choose_parse, is_resolved
from scenelogic.english.questions.translation import translate_question
from scenelogic.english.questions.unknown_words import propose_vocabularies
from scenelogic.english.words import is_yes_or_no_question
from scenelogic.errors import BadReplyError, quote_text
from scenelogic.formats.pictures import ImageArray
from scenelogic.language import CALLS, Node, get_query_language
from scenelogic.scene import Scene, Vocabulary

_MIN_WHOLE_IMAGE_CONFIDENCE = 0.7


@dataclass(frozen=True)
class AnswerContext:
    """The models and inputs available besides the scene. `look` loads the image, which `labellers` need."""

    parser: Callable[[str, Vocabulary], Parse] = parse_question
    look: Callable[[], ImageArray] | None = None
    labellers: Sequence[Labeller] = ()
    chat: ChatModel | None = None


def answer_program(program: Node, scene: Scene, text: str | None = None, aids: AnswerContext | None = None) -> Answer:
    """Execute `program` on `scene`. `text` is the source that its spans index, if any."""
    get_query_language(scene.vocabulary).check(program)
    return _execute_program(program, scene, text, aids or AnswerContext())[0]


def answer_question(question: str, scene: Scene, aids: AnswerContext | None = None) -> Answer:
    """Answer `question` with the parser; failing that, with labellers for unknown words, then with the chat model."""
    aids = aids or AnswerContext()
    parse = aids.parser(question, scene.vocabulary)
    if parse.readings:
        return _answer_by_best_parse(question, parse, scene, aids)
    reason = parse.failure_reason
    if parse.unknown and scene.source:
        reason += f" (the scene's words come from {scene.source})"
    if aids.look and aids.labellers:
        for vocabulary in propose_vocabularies(question, parse.unknown, scene.vocabulary):
            if (extended := aids.parser(question, vocabulary)).readings:
                answer = _answer_by_best_parse(question, extended, replace(scene, vocabulary=vocabulary), aids)
                if answer.status == "ok":
                    return answer.add_note(f"a labeller judged {', '.join(map(quote_text, parse.unknown))}")
    if aids.chat:
        try:
            if program := translate_question(question, scene.vocabulary, aids.chat):
                answer = _execute_program(program, scene, None, aids)[0]
                return replace(answer, question=question).add_note(f"the chat model wrote the program ({reason})")
            reason += "; the chat model found no program for it"
        except BadReplyError as error:
            reason += f"; {error}"
    unanswered = Answer(question, "not_understood", reason, scene, notes=parse.correction_notes, look=aids.look)
    return _answer_from_whole_image(unanswered, aids) or unanswered


def _execute_program(program: Node, scene: Scene, text: str | None, aids: AnswerContext) -> tuple[Answer, bool]:
    """Return the answer, and whether every reference resolved."""
    labelling = SceneLabeller(scene, aids.look, aids.labellers)
    program = labelling.reorder_filters(program)
    execution = labelling.execute_program(program, text)
    problem, program_text = execution.problem, CALLS.write(program)
    answer = Answer(
        text or program_text,
        "cannot_tell" if problem else "ok",
        problem.message if problem else None,
        labelling.scene,
        execution.answer,
        execution.confidence,
        program_text,
        execution.steps,
        look=aids.look,
    )
    if program.name.startswith("query_") and not problem:
        answer = _reject_uncertain_value(answer, program.name.removeprefix("query_"))
    return discount_missed_objects(answer, program), is_resolved(execution)


def _reject_uncertain_value(answer: Answer, attribute: str) -> Answer:
    """Return `cannot_tell` if the most probable value of `attribute` has a probability under 0.5."""
    member = next(member for member in answer.scene.objects if member.id in answer.steps[-1].objects)
    top_values = sorted(member.attributes[attribute].items(), key=lambda item: -item[1])[:3]
    if top_values[0][1] >= 0.5:
        return answer
    reason = f"its {attribute} is unclear: " + ", ".join(f"{value} {p:.2f}" for value, p in top_values)
    return replace(answer, status="cannot_tell", reason=reason, answer=None, confidence=0.0)


def _answer_by_best_parse(question: str, parse: Parse, scene: Scene, aids: AnswerContext) -> Answer:
    """Answer by the most probable reading. Competing readings that disagree lower the confidence."""
    answers: dict[Node, Answer] = {}

    def run_reading(program: Node) -> ParseOutcome:
        answers[program], resolved = _execute_program(program, scene, question, aids)
        return ParseOutcome(answers[program].answer, resolved)

    choice = choose_parse(parse, scene, run_reading)
    chosen = answers[choice.program]
    rivals = (answers[program] for program in choice.rivals)
    notes = (f"the question can also be read as {rival.program}, which gives {rival.answer}" for rival in rivals)
    confidence = chosen.confidence * choice.probability
    return replace(chosen, confidence=confidence, notes=(*parse.correction_notes, *chosen.notes, *notes))


def _answer_from_whole_image(unanswered: Answer, aids: AnswerContext) -> Answer | None:
    if aids.look is None or not is_yes_or_no_question(unanswered.question):
        return None
    results = (labeller.yes_or_no(Region(aids.look()), unanswered.question) for labeller in aids.labellers)
    probability = next((result for result in results if result is not None), 0.5)
    confidence, text = max(probability, 1 - probability), "yes" if probability > 0.5 else "no"
    if confidence < _MIN_WHOLE_IMAGE_CONFIDENCE:
        return None
    answer = replace(unanswered, status="ok", reason=None, answer=text, confidence=confidence, method="whole_image")
    return answer.add_note(f"a labeller answered from the whole image, with no steps ({unanswered.reason})")

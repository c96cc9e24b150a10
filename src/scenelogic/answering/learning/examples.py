"""Training examples, and the scoring of programs and parsers against their answers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from scenelogic.english.learned import LearnedParser
from scenelogic.english.learned.words import split_words
from scenelogic.errors import InputError, quote_text, suggest_name
from scenelogic.language import Node, SceneTable, TableAnswers, get_query_language
from scenelogic.language.interpreter import Interpreter
from scenelogic.language.queries import BOOLEAN, NUMBER, OBJECT, OBJECTS
from scenelogic.language.scene_batch import SceneBatch, batch_most_probable
from scenelogic.scene import Scene, Vocabulary


@dataclass(frozen=True, eq=False)
class QuestionExample:
    """A question about `scene`. `answer` is spelled as `ask` returns it."""

    question: str
    scene: Scene
    answer: str
    program: Node | None = None


def merge_vocabularies(examples: Iterable[QuestionExample]) -> Vocabulary:
    """Return one vocabulary with the values of the scenes of all `examples`."""
    return SceneTable({example.scene.vocabulary: example.scene for example in examples}.values()).vocabulary


def check_example(example: QuestionExample, vocabulary: Vocabulary) -> None:
    """Raise InputError if `example` has an invalid question, program or answer for `vocabulary`."""
    split_words(example.question)
    language = get_query_language(vocabulary)
    if example.program and language.check(example.program) in (OBJECT, OBJECTS):
        raise InputError("the program must end in a number, a yes or no, or a value: put count or exist around it")
    answer = example.answer
    if answer not in ("yes", "no") and not re.fullmatch("0|-?[1-9][0-9]*", answer):
        values = [value for attribute in vocabulary.attributes for value in attribute.values]
        if answer not in values:
            expected = "the answer must be yes, no, a number or a value as the scenes spell it"
            raise InputError(f"{expected}, not {quote_text(answer)}{suggest_name(answer, values)}")


class AnswerEvaluator:
    """Computes only a program's answer, in the most probable interpretation of a scene."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.language = vocabulary, get_query_language(vocabulary)
        self._cases: dict[int, tuple[Scene, SceneBatch]] = {}

    def compute_answer(self, program: Node, scene: Scene) -> str | None:
        if id(scene) not in self._cases:
            self._cases[id(scene)] = scene, batch_most_probable([scene], self.vocabulary)
        interpreter = Interpreter(self._cases[id(scene)][1])
        kind = self.language.by_name[program.name].result if program.args else self.language.check(program)
        values = interpreter.run(program, kind)
        names = ("no", "yes") if kind == BOOLEAN else None if kind == NUMBER else self.language.literals[kind]
        return TableAnswers(values, ~interpreter.failed, names, interpreter.absent).as_text()[0]


@dataclass(frozen=True)
class AnswerCounts:
    """Question counts by outcome. A `declined` question had no parse, or none with an answer in its scene."""

    right: int
    wrong: int
    declined: int

    @property
    def total(self) -> int:
        return self.right + self.wrong + self.declined

    @property
    def accuracy(self) -> float | None:
        return self.right / self.total if self.total else None

    def to_json(self) -> dict[str, float | None]:
        return {"accuracy": self.accuracy, "total": self.total, **asdict(self)}

    def __str__(self) -> str:
        if not self.total:
            return "no questions"
        return f"{self.accuracy:.2%} of {self.total:,} ({self.wrong:,} wrong, {self.declined:,} declined)"


def score_parser(parser: LearnedParser, examples: Sequence[QuestionExample], vocabulary: Vocabulary) -> AnswerCounts:
    """Score `parser` on `examples`. As in `ask`, the answer comes from the most probable parse that has one."""
    evaluator, right, declined = AnswerEvaluator(vocabulary), 0, 0
    parses = parser.parse_all([example.question for example in examples], vocabulary)
    for example, parse in zip(examples, parses, strict=True):
        answers = (evaluator.compute_answer(program, example.scene) for _, program in parse.readings)
        answer = next((text for text in answers if text is not None), None)
        right += answer == example.answer
        declined += answer is None
    return AnswerCounts(right, len(examples) - right - declined, declined)

"""GraPE's planner: one reply from a vision chat model holds all four stages."""

import json
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from scenelogic.backends.editing import Edit, EditKind
from scenelogic.backends.protocols import ChatModel
from scenelogic.backends.reasoning import strip_reasoning
from scenelogic.checking.result import Check
from scenelogic.editing.plan import EditPlan, EditStep
from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.records import validate_json

_SYSTEM = """You compare a picture with the prompt that it was made for, and plan the fewest edits that make it fit.
Reply with one JSON object and nothing else. Fill in its keys in this order:
"asked": each object, attribute and relation that the prompt asks for, as a list of short phrases.
"seen": each object in the picture, with its attributes, as a list of short phrases.
"mistakes": each way in which the picture differs from the prompt, as a list of sentences.
"edits": a list with one {"kind": ..., "instruction": ...} for each fix. The instruction is one short command for an \
image editor. The kind is add, remove, replace, recolor, move, resize or other; or restart, if no edit would do.
Leave "mistakes" and "edits" empty only if the picture fits. For example:
{"asked": ["green kettle", "two mugs"], "seen": ["white kettle", "two mugs"], "mistakes": ["The kettle is white."], \
"edits": [{"kind": "recolor", "instruction": "Make the kettle green"}]}"""

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class _Edit(BaseModel):
    kind: EditKind
    instruction: _Text


class _Reply(BaseModel):
    asked: list[_Text] = Field(min_length=1, max_length=200)
    seen: list[_Text] = Field(max_length=200)
    mistakes: list[_Text] = Field(max_length=200)
    edits: list[_Edit] = Field(max_length=200)


class ChatPlanner:
    def __init__(self, chat: ChatModel) -> None:
        self.chat = chat

    def plan(self, image: ImageArray, check: Check, history: Sequence[EditStep] = ()) -> EditPlan:
        """Request a plan. An unreadable reply raises BadReplyError, and never counts as an empty plan."""
        failed = [step.instruction for step in history if step.outcome != "kept"]
        request = f"The prompt: {json.dumps(check.prompt, ensure_ascii=False)}"
        if failed:
            request += f"\nThese edits did not work, so find others: {json.dumps(failed, ensure_ascii=False)}"
        reply = self.chat.chat(request, _parse_reply, system=_SYSTEM, pictures=[image])
        batches = tuple((Edit(edit.kind, edit.instruction),) for edit in reply.edits if edit.instruction not in failed)
        return EditPlan(tuple(reply.asked), tuple(reply.seen), tuple(reply.mistakes), batches)


def _parse_reply(text: str) -> _Reply:
    text = strip_reasoning(text)
    try:
        content, _ = json.JSONDecoder().raw_decode(text, max(text.find("{"), 0))
    except json.JSONDecodeError, RecursionError:
        raise ValueError('reply with one JSON object that has "asked", "seen", "mistakes" and "edits"') from None
    reply = validate_json(_Reply, content, "the reply")
    if reply.mistakes and not reply.edits:
        raise ValueError("give an edit for each mistake")
    return reply

"""The lines of GenEval 2's `geneval2_data.jsonl`."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

MAX_QUESTIONS = 100

type _Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
# Pairs of a question and its expected answer, such as "Yes" or "four".
type VqaList = Annotated[list[tuple[_Text, _Text]], Field(min_length=1, max_length=MAX_QUESTIONS)]


class GenEval2Record(BaseModel):
    """A prompt and its questions. The lines also have `atom_count`, and `skills` with one entry for each question."""

    prompt: str
    vqa_list: VqaList

"""Questions about photos, parsed with an open vocabulary into the language of `scenelogic.language.open_queries`."""

from scenelogic.english.questions.open_vocabulary.parser import parse_open_question

__all__ = ["parse_open_question"]

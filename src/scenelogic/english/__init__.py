"""Parses English. `words` is the tokenizer, `rules` the notation of every grammar, and `chart` their parser.

Every grammar starts from `function_words`. Its nouns come from `noun_phrases`, which accepts any word through `tagger`,
or from `nouns` and `properties`, which use the attributes and relations of a Vocabulary to reject parses.
"""

from scenelogic.english.questions.parser import MAX_CHARACTERS, Parse, check_question, parse_question

__all__ = ["MAX_CHARACTERS", "Parse", "check_question", "parse_question"]

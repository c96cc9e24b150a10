"""NS-VQA's learned parser: a sequence model that generates a program, one typed step at a time.

It is language-independent. `words` tokenizes, `lexicon` maps words to values, `steps` converts programs to sequences,
`network` scores them and `search` finds the most probable. `answering.learning` trains it.
"""

from scenelogic.english.learned.parser import LearnedParser

__all__ = ["LearnedParser"]

"""The built-in editors and generator, which need no generative model."""

NEEDS_MODEL = "that needs a generative editor: name one with --editor"

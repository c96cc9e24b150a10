"""Removes the subtrees of a program that do not change its image."""

import numpy as np

from scenelogic.inversion.languages import DrawingLanguage
from scenelogic.language.tree import Node


def prune_program(program: Node, language: DrawingLanguage) -> Node:
    """Repeatedly replace an operator with one of its arguments, where that leaves every pixel unchanged."""
    image, operators = language.render(program), language.grammar.by_name
    for path, node in program.walk():
        for index, arg in enumerate(node.args):
            if operators[node.name].parameters[index] == operators[node.name].result:
                shorter = program.replace_subtree(path, arg)
                if language.allows(shorter) and np.array_equal(language.render(shorter), image):
                    return prune_program(shorter, language)
    return program

"""Runs NOLAM (Lamanna and Serafini, 2024), the baseline of `eval amlgym`, from its own package."""

import importlib
import importlib.util
import io
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from scenelogic.formats.pddl import parse_domain
from scenelogic.formats.pddl_writer import format_pddl_domain
from scenelogic.formats.symbols import Action, Atom, Domain, Trace, enumerate_atoms

# Takes a signature, traces and the true noise rate, which only NOLAM reads.
type Learner = Callable[[Domain, Sequence[Trace], float], Domain]


def get_learners() -> dict[str, Learner]:
    """If NOLAM is installed, return it with and without negative preconditions, which AMLGym's domains lack."""
    variants = {"NOLAM": True, "NOLAM, positive preconditions only": False} if importlib.util.find_spec("nolam") else {}
    return {name: partial(_learn_domain, negative=negative) for name, negative in variants.items()}


def _learn_domain(signature: Domain, traces: Sequence[Trace], noise: float, negative: bool) -> Domain:
    module = importlib.import_module("nolam.algorithm.Learner")
    with tempfile.TemporaryDirectory() as name:
        files = [Path(name) / str(index) for index in range(len(traces))]
        for file, trace in zip(files, traces, strict=True):
            file.write_text(_format_trace(trace, signature), encoding="utf-8")
        (domain_file := Path(name) / "domain.pddl").write_text(_format_signature(signature), encoding="utf-8")
        np.random.seed(0)  # NOLAM breaks ties with the global generator.
        with redirect_stdout(io.StringIO()), mock.patch.object(module.Configuration, "ALLOW_PREC_NEG", negative):
            text = str(module.Learner().learn(str(domain_file), list(map(str, files)), e=noise))
    # Only the actions are used, so that NOLAM's errors in printing types or constants do not count against it.
    header = format_pddl_domain(replace(signature, operators=())).rstrip().removesuffix(")")
    return parse_domain(header + text[text.index("(:action") :], "NOLAM's domain")


def _format_signature(signature: Domain) -> str:
    """Format `signature` with one type per line, as NOLAM's parser requires."""
    lines = format_pddl_domain(signature).splitlines()
    types = "".join(f"\n{kind} - {parent}" for kind, parent in signature.types.items())
    return "\n".join(f"(:types{types}\n)" if line.lstrip().startswith("(:types") else line for line in lines)


def _format_trace(trace: Trace, signature: Domain) -> str:
    """Format `trace` with explicit false atoms. NOLAM reads only the atoms over the objects of adjacent actions."""

    def list_atoms(actions: Iterable[Action]) -> list[Atom]:
        scopes = ({term: trace.objects[term] for term in action.arguments} for action in actions)
        return sorted(
            {atom for terms in scopes for atom in enumerate_atoms(signature.predicates, terms, signature.types)}
        )

    lines = ["(:observation"]
    for index, state in enumerate(trace.states):
        atoms = list_atoms(trace.actions[max(index - 1, 0) : index + 1])
        lines.append(f"(:state {' '.join(str(atom) if atom in state else f'(not {atom})' for atom in atoms)})")
        lines += [f"(:action {action})" for action in trace.actions[index : index + 1]]
    return "\n".join([*lines, ")"])

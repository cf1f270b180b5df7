"""From DOT to a picture, by the Graphviz that pygraphviz carries or, where that has no wheel, by the system's."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import graphviz

from bnlang.errors import BnError

# In a process of its own, a layout can be interrupted, is safe beside other threads, cannot take a notebook down
# with it, and keeps fontconfig's warnings to itself.
_PROGRAM = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=sys.argv[2]))
"""
_MOST_IN_LAYERS = 3_000  # nodes and edges: beyond it `dot` can take minutes, so the force layout `sfdp` is used
_UNASSIGNED = "\u0378\U0003fff0"  # in no font; the box for a missing glyph is wider past the basic plane


class NoGraphviz(BnError):
    """Neither pygraphviz nor the program `dot` is installed."""


def render(graph: graphviz.Digraph, kind: str) -> bytes:
    if len(graph.body) > _MOST_IN_LAYERS:
        graph.engine = "sfdp"
        graph.attr(overlap="scale", outputorder="edgesfirst")
    if find_spec("pygraphviz"):
        command = [sys.executable, "-P", "-c", _PROGRAM, kind, graph.engine]
    elif dot := shutil.which("dot"):
        command = [dot, f"-T{kind}", f"-K{graph.engine}"]
    else:
        mend = "install it (on Alpine, `apk add graphviz font-dejavu`; else see graphviz.org), or write a .dot file"
        raise NoGraphviz("on this platform, drawing needs Graphviz's program `dot` on the PATH", mend)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    done = subprocess.run(command, input=graph.source.encode(), capture_output=True, env=environment)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise BnError(f"Graphviz could not lay this out: {reason}", "write a .dot file, for another tool to draw")
    return done.stdout


def missing_glyphs(text: str, font: str) -> list[str]:
    """The letters that no font has. Graphviz does not say, but it measures their boxes as it does a non-letter's."""
    letters = sorted(filter(str.isalnum, set(text)))
    probe = graphviz.Digraph(node_attr={"shape": "plain", "fontname": font, "fontsize": "1000"})
    for index, letter in enumerate([*_UNASSIGNED, *letters]):
        probe.node(str(index), letter)
    lines = map(bytes.split, render(probe, "plain").splitlines())
    sizes = [line[4:6] for line in lines if line[0] == b"node"]
    return [letter for letter, size in zip(letters, sizes[len(_UNASSIGNED) :]) if size in sizes[: len(_UNASSIGNED)]]

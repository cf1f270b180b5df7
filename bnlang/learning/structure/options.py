"""What a user may ask of discovery."""

from __future__ import annotations

from numbers import Integral, Real
from typing import NamedTuple

from bnlang.errors import BnError, as_given, clipped, suggestion
from bnlang.system.reporting import notes

CLASSIFIERS = ("naive", "normal", "tan", "auto")
METHODS = ("naive", "normal", "tan", "tree", "greedy", "search", "pc", "auto")
SCORES = ("bic", "bdeu", "adaptive")

_DEFAULT_SCORES = {"tan": "likelihood", "tree": "likelihood", "greedy": "bic", "search": "adaptive"}
DEFAULT_LEVEL = 0.001


class Confidence(NamedTuple):
    """The shares of the resamples that found a link, and that found it pointing from `parent` to `child`."""

    parent: str
    child: str
    link: float
    direction: float


class Search(NamedTuple):
    target: str | None = None
    method: str | None = None  # `auto` with a target, and `search` without
    score: str | None = None  # by default, the method's own
    ignore: tuple[str, ...] = ()
    forbid: tuple[str | tuple[str, str], ...] = ()  # "a->b" or ("a", "b")
    max_parents: int | None = None
    level: float | None = None  # of the tests of `pc`
    bootstrap: int | None = None  # resamples

    def with_defaults(self) -> Search:
        """These options, checked, with the defaults filled in. A method that uses no score has None."""
        method = self.method if self.method is not None else "search" if self.target is None else "auto"
        _check_choice(method, METHODS, "method")
        if method in CLASSIFIERS and self.target is None:
            raise BnError(f"the method {method} builds a classifier, so it needs a target", "name one with --target")
        most, level = self.max_parents, self.level
        for name, count, least in (("max_parents", most, 0), ("bootstrap", self.bootstrap, 1)):
            is_whole = isinstance(count, Integral) and not isinstance(count, bool)
            if count is not None and not (is_whole and least <= count < 2**63):
                raise BnError(f"{name} must be a whole number, {least} or more, not {as_given(count)}")
        if self.bootstrap and method in ("naive", "normal", "auto"):
            cause = f"--bootstrap says how sure a search is of each edge, and the method {method} builds a classifier"
            raise BnError(cause, "add --method search, or judge the classifier with `evaluate --folds 10`")
        if level is not None and not (isinstance(level, Real) and 0 < level < 1):
            raise BnError(f"the level of a test lies between 0 and 1, and {as_given(level)} does not", "try 0.01")
        if level is not None and method != "pc":
            raise BnError(f"--level is that of the tests of pc, and the method {method} has none", "add --method pc")
        if most == 0 and method in CLASSIFIERS:
            cause = f"--max-parents 0 contradicts the method {method}, which makes the target a parent"
            raise BnError(cause, "allow at least 1")
        score = _DEFAULT_SCORES.get(method)
        if self.score is not None:
            _check_choice(self.score, SCORES, "score")
            if score is None:
                notes.warning(f"the method {method} uses no score, so --score {self.score} changes nothing")
            score = score and self.score
        return self._replace(method=method, score=score, level=(level or DEFAULT_LEVEL) if method == "pc" else None)


def _check_choice(given: object, choices: tuple[str, ...], what: str) -> None:
    if not (isinstance(given, str) and given in choices):
        name = given if isinstance(given, str) else as_given(given)
        raise BnError(f"there is no {what} {clipped(name)}", suggestion(name, choices, f"{what}s"))

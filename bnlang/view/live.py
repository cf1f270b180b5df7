"""The model behind a served page: read again when its file is saved, and asked what the page asks."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from bnlang.errors import BnError
from bnlang.inference import DEFAULT_POLICY
from bnlang.model import Model
from bnlang.system.files import FileVersion
from bnlang.view.answers import Fields, Scenario
from bnlang.view.outline import Outline, reason

MALFORMED = (TypeError, ValueError, OverflowError, RecursionError)

_MAX_TIME = "10s"  # for a click, unless the user has set a limit
_SETTLING = 0.05  # seconds: an editor may empty the file, or move it away, just before it writes the new one


class Request(NamedTuple):
    """What `static/served.js` sends."""

    ask: str
    version: int = 0  # of the model that the page shows
    constants: Sequence[tuple[str, float]] = ()
    steps: int | None = None
    findings: Sequence[tuple[str, str, bool]] = ()
    name: str = ""  # of the variable that is asked about

    @classmethod
    def read(cls, body: bytes) -> Request:
        """Raises one of `MALFORMED` for what the page would never send."""
        sent = cls(**json.loads(body))
        return sent._replace(
            constants=[(str(name), float(value)) for name, value in sent.constants],
            steps=None if sent.steps is None else int(sent.steps),
            findings=[(str(name), str(value), bool(is_imposed)) for name, value, is_imposed in sent.findings],
        )


class LiveModel:
    def __init__(self, model: Model, reload: Callable[[], Model] | None = None) -> None:
        self._lock = threading.Lock()  # one question at a time, so that the limit on memory holds for all together
        self._reload, self._version, self._problems = reload, 0, list[str]()
        self._file = model.version if reload and model.version and os.path.isfile(model.version.path) else None
        self._adopt(model)
        self._outline((), None).fields()  # so that a model which cannot be shown is refused at once

    def respond(self, request: Request) -> Fields:
        with self._lock:
            if request.ask == "version":
                self._look_for_changes()
                return {"version": self._version, "problems": self._problems}
            if request.version != self._version:
                return {"why": "the model has just changed"}
            try:
                return self._answer(request)
            except BnError as error:
                return {"why": reason(error)}

    def _answer(self, request: Request) -> Fields:
        known = self._model.network.constants  # the page keeps what an edit has removed, in case that is undone
        outline = self._outline(tuple(sorted(one for one in request.constants if one[0] in known)), request.steps)
        scenario = Scenario(outline.model, request.findings, outline.too_wide)
        match request.ask:
            case "outline":
                return outline.fields()
            case "tables":
                return {"tables": outline.tables(request.name)}
            case "answer":
                return scenario.answer()
            case "possible":
                return {"isPossible": scenario.is_possible()}
            case "ranking":
                return scenario.ranking(request.name)
        raise BnError("the page has no such question")

    def _adopt(self, model: Model) -> None:
        if model.policy.max_time == DEFAULT_POLICY.max_time:
            model = model.with_max_time(_MAX_TIME)

        @lru_cache(4)  # each keeps its plans
        def outline(constants: tuple[tuple[str, float], ...], steps: int | None) -> Outline:
            return Outline(model.set(**dict(constants)) if constants else model, steps)

        outline((), None)
        self._model, self._outline, self._problems = model, outline, []
        self._version = time.time_ns() // 1000

    def _look_for_changes(self) -> None:
        """The page calls this every so often. The file is known by its path, so a save by renaming is seen too."""
        if not (self._file and self._reload and self._file.has_changed):
            return
        seen = FileVersion(self._file.path)
        time.sleep(_SETTLING)
        if seen.has_changed:
            return
        self._file = seen
        try:
            self._adopt(self._reload())
        except BnError as error:
            self._problems = list(map(str, error.problems))

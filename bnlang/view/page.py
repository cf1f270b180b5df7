"""A model's page for Python: written to a file, or shown in a notebook."""

from __future__ import annotations

import threading
from contextlib import suppress
from html import escape

from bnlang.errors import BnError, Place
from bnlang.model import Model
from bnlang.system import files
from bnlang.view.assembly import document
from bnlang.view.outline import Outline
from bnlang.view.standalone import NeedsServer, standalone_fields

_FRAME = "width:100%;height:640px;border:1px solid #8884;border-radius:8px"


def write_page(model: Model, path: str) -> None:
    if files.extension(path) not in ("html", "htm"):
        raise BnError("the page is written as HTML", "end its name in .html; `draw` writes pictures", Place(path))
    content = document(standalone_fields(Outline(model))).encode()
    with files.writing(path) as file:
        file.write(content)


class Page:
    """It stands alone if it can, and so lasts in a saved notebook. Otherwise, or given a port, a thread serves it."""

    def __init__(self, model: Model, port: int | None = None) -> None:
        self.address: str | None = None
        if port is None:
            with suppress(NeedsServer):
                self._html = document(standalone_fields(Outline(model)))
                return
        from bnlang.view.live import LiveModel
        from bnlang.view.serving import PageServer

        self._server = PageServer(LiveModel(model), port)
        self.address = self._server.address
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def close(self) -> None:
        """Stop serving. That happens anyway when Python ends."""
        if self.address:
            self._server.shutdown()
            self._server.server_close()

    def __repr__(self) -> str:
        return f"<bnlang page at {self.address}>" if self.address else "<bnlang page: view('page.html') saves it>"

    def _repr_html_(self) -> str:
        source = f'src="{self.address}"' if self.address else f'srcdoc="{escape(self._html)}"'
        return f'<iframe title="bnlang" {source} style="{_FRAME}"></iframe>'

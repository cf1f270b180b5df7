"""The lark grammars, which are the one definition of each syntax, and the way from one of them to a parser."""

from __future__ import annotations

import os
import pkgutil
from typing import Any

from lark import Lark


def build_parser(grammar: str, **options: Any) -> Lark:
    """An LALR parser for `grammar/<grammar>.lark`. Building takes a while, so callers keep theirs."""
    source = pkgutil.get_data(__name__, f"{grammar}.lark") or b""
    return Lark(source.decode(), parser="lalr", cache=_cache_file(grammar), **options)


def _cache_file(grammar: str) -> str | bool:
    """Lark's default is a pickle in the shared temporary folder, where any user could plant one."""
    from platformdirs import user_cache_dir

    folder = user_cache_dir("bnlang")
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK) and os.path.join(folder, f"{grammar}.tables")

"""The results of a check and of a comparison."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

# Selects a report in a notebook, with the weight of an id, so that the notebook's own rules yield.
_SCOPE = ".seedprobe:not(#_)"
_RESET = ":where(h1, h2, h3, p, ul, li, pre, code, table, tbody, tr, th, td, img) { all: revert; }"


@dataclass(frozen=True)
class Site:
    """A line of source. In a notebook, its `file` is the cell, as in `<cell 3>`."""

    file: str
    line: int
    function: str
    text: str | None


@dataclass(frozen=True)
class Finding:
    """One diagnosis. `level` is `error`, `warning` or `note`, and `site` is the guilty line."""

    code: str
    level: str
    message: str
    site: Site | None
    proof: str | None
    help: str | None


def site_from(fields: dict[str, Any] | None) -> Site | None:
    return Site(*(fields[it] for it in ("file", "line", "function", "text"))) if fields else None


class Report:
    """What a command answered. It is true if that is a pass, and prints as the command's report."""

    def __init__(self, json: dict[str, Any], text: str, page: str) -> None:
        #: All that the command gives with `--json`.
        self.json = json
        self.passed: bool = json["exit_code"] == 0
        self.findings: list[Finding] = [
            Finding(
                it["code"],
                it["level"],
                it["message"],
                site_from(it["site"]),
                it["proof"],
                it["help"],
            )
            for it in json["findings"]
        ]
        self._text, self._page = text, page

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        """The HTML report as a part of a notebook's page, with styles that apply only to it."""
        style, body = (self._page.partition(f"<{it}>")[2] for it in ("style", "body"))
        style = re.sub(r"(:root|\bbody) {", "& {", style.partition("</style>")[0])
        body = body.rpartition("</body>")[0]
        return f'<div class="seedprobe"><style>{_SCOPE} {{ {_RESET} {style} }}</style>{body}</div>'


class Result(Report):
    """A verdict and its findings."""

    def __init__(self, json: dict[str, Any], text: str, page: str) -> None:
        super().__init__(json, text, page)
        self.verdict: str = json["verdict"]
        #: The seed's part, from 0 to 1, in what changing all the noise does. None if nothing does.
        self.seed_share: float | None = json["seed_share"]
        #: The unified diff of a fix that was proved. None without `patch=True`, or if none was.
        self.patch: str | None = None


class Comparison(Report):
    """Whether two renderers give the same frames, and what parts them if not."""

    def __init__(self, json: dict[str, Any], text: str, page: str) -> None:
        super().__init__(json, text, page)
        self.outcome: str = json["outcome"]
        #: None, `noise`, `arithmetic` or `unknown`.
        self.drift: str | None = json["drift"]

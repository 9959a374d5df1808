"""The `seedprobe` fixture. pytest loads this in every suite, so it imports nothing heavy."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest

from . import Result, diff, trace
from ._check import examine

_UPDATE = "--seedprobe-update"
# A longer name of a baseline is cut, so that it fits any file system.
_LONGEST_NAME = 120


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(_UPDATE, action="store_true", help="write the baselines of seedprobe.verify")


@pytest.fixture
def seedprobe(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Fixture:
    """Checks renderers, and fails the test with the report if one does not pass."""
    return Fixture(request, tmp_path_factory)


class Fixture:
    """Has the package's functions too, whose name it hides within a test."""

    trace, diff = staticmethod(trace), staticmethod(diff)

    def __init__(self, request: pytest.FixtureRequest, folders: pytest.TempPathFactory) -> None:
        self._request, self._folders = request, folders
        self._baselines = 0

    def check(self, renderer: Callable[..., object], /, **keywords: Any) -> Result:
        """As `seedprobe.check`."""
        __tracebackhide__ = True
        return self._require(["check"], renderer, keywords)

    __call__ = check

    def verify(self, renderer: Callable[..., object], /, **keywords: Any) -> Result:
        """As `check`, and the frames must also be those of this test's baseline."""
        __tracebackhide__ = True
        baseline = self._next_baseline()
        if self._request.config.getoption(_UPDATE):
            baseline.parent.mkdir(parents=True, exist_ok=True)
            command = ["verify", "--update"] if baseline.exists() else ["record"]
        elif baseline.exists():
            command = ["verify"]
        else:
            pytest.fail(f"there is no baseline {baseline}; `pytest {_UPDATE}` writes it", False)
        if (tolerance := keywords.pop("tolerance", None)) is not None and command != ["record"]:
            command.append(f"--tolerance={tolerance}")
        return self._require([*command, f"--baseline={baseline}"], renderer, keywords)

    def _require(
        self, command: list[str], renderer: Callable[..., object], keywords: dict[str, Any]
    ) -> Result:
        __tracebackhide__ = True
        result = examine(
            command, renderer, {"run_dir": self._folders.mktemp("seedprobe")} | keywords
        )
        if not result.passed:
            pytest.fail(str(result), pytrace=False)
        return result

    def _next_baseline(self) -> Path:
        """`baselines/MODULE/TEST.toml` beside the test's file, numbered from a test's second on."""
        self._baselines += 1
        test = self._request.node.nodeid.partition("::")[2].replace("::", ".")
        name = quote(test, safe="[]=,") + (f"@{self._baselines}" if self._baselines > 1 else "")
        if len(name) > _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        file = self._request.path
        return file.parent / "baselines" / file.stem / f"{name}.toml"

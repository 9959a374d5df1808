"""Makes the value of an `--arg` from its text, by what its parameter takes."""

from __future__ import annotations

import ast
import contextlib
import inspect
import json
import re
from typing import Any

from ..protocol import RefusalError

_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "off", "0"), False)
# The name of a parameter for a prompt, and not of one such as `num_images_per_prompt`.
_PROMPT = re.compile(r"(?<!per_)prompts?(_\d+)?$")


def parse(text: str, parameter: inspect.Parameter | None = None) -> Any:
    """The text itself if the parameter takes text, and otherwise JSON or a Python literal."""
    kinds, value = _kinds_of(parameter) if parameter else set(), _literal(text)
    is_none = value is None and "None" in kinds
    is_prompt = bool(parameter and _PROMPT.search(parameter.name))
    if "str" in kinds:
        is_list = isinstance(value, list) and bool(kinds & {"list", "List", "Sequence"})
        is_number = isinstance(value, (int, float)) and bool(kinds & {"int", "float", "bool"})
        return value if is_list or is_number or (is_none and not is_prompt) else text
    if not parameter or is_none:
        return value
    if kinds - {"None"} == {"bool"}:
        if text.lower() not in _TRUTHS:
            raise RefusalError(f"`{parameter.name}` is true or false, not `{text}`")
        return _TRUTHS[text.lower()]
    is_annotated = parameter.annotation is not parameter.empty
    if is_annotated and kinds <= {"int", "float", "None"} and isinstance(value, str):
        raise RefusalError(f"`{parameter.name}` is a number, not `{text}`")
    return value


def _kinds_of(parameter: inspect.Parameter) -> set[str]:
    """The names of the types that it takes, by its annotation, its default or else its name."""
    annotation, default = parameter.annotation, parameter.default
    kinds = set() if default is parameter.empty else {type(default).__name__}
    if annotation is not parameter.empty:
        written = inspect.formatannotation(annotation).replace("Optional", "None")
        # The `str` in `dict[str, int]` is no type that the parameter takes.
        written = re.sub(r"([dD]ict|Mapping|Callable)\[.*\]", r"\1", written)
        kinds |= set(re.findall(r"\w+", written)) - {"typing", "Union"}
    elif kinds <= {"NoneType", "str"} and _PROMPT.search(parameter.name):
        kinds |= {"str", "list"}
    return {it.replace("NoneType", "None") for it in kinds}


def _literal(text: str) -> Any:
    for read in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return read(text)
    return text

"""Reads a command line, and any shell script behind it, for programs that the agent is not in.

Whatever is not understood counts as such a program. That can cost a pass, and never gives one.
"""

from __future__ import annotations

import os
import re

_AGENT = os.path.dirname(os.path.dirname(__file__))
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_DEEPEST = 8

# Each of these is followed by another command.
_PREFIXES = "! { if then else elif do while until exec time nice nohup stdbuf timeout env command"
_RUNNERS = "uv poetry pdm pipenv pixi hatch conda mamba micromamba"
# These only move data about, or are the shell's own.
_HARMLESS = """
    } fi done esac for case [ [[ test true false : echo printf set shift exit return wait trap read
    cd pwd export unset local readonly declare ulimit umask function sleep which dirname basename
    readlink realpath mkdir rmdir rm cp mv ln ls touch cat tee mktemp uname nproc ldconfig git
    nvidia-smi ffprobe tar gzip zip unzip seq grep sed tr cut wc
"""
_NOISY_FILTERS = re.compile(r"noise|random|geq|life|cellauto|gradients|perlin|sierpinski")
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\((?!\()([^()]*)\)|`([^`]*)`")
_WORD_OR_END = re.compile(
    r"""\d*[<>]+&?\s*[^\s;&|()]+|#.*|[;&|()\n]|(?:"[^"]*"|'[^']*'|[^\s;&|()<>])+"""
)


class Survey:
    def __init__(self, env: dict[str, str], folder: str) -> None:
        self.unwatched: list[str] = []
        # Those that a harmless program is given, and may copy.
        self.files: list[str] = []
        self._env, self._folder, self._depth = env, folder, 0
        self._has_agent = "SEEDPROBE_PLAN" in env and _AGENT in env.get("PYTHONPATH", "")

    def command(self, words: list[str]) -> None:
        for word in words:
            is_replaced = word.startswith("PYTHONPATH=") and not re.search(r"\$\{?PYTHONPATH", word)
            self._has_agent &= not is_replaced and word != "PYTHONPATH"
        self._has_agent &= words[:2] != ["env", "-i"]
        while words and (words[0] in _PREFIXES.split() or _is_setting(words[0])):
            words = words[1:]
        if not words:
            return
        name, arguments = os.path.basename(words[0]), words[1:]
        if name in _SHELLS:
            self._shell(arguments)
        elif name in ("source", ".") and arguments:
            if not arguments[0].endswith("/activate"):
                self._script(arguments[0])
        elif name in _RUNNERS.split() and arguments[:1] == ["activate"]:
            pass
        elif name in _RUNNERS.split() and arguments[:1] == ["run"]:
            self.command(arguments[1:])
        elif name in _HARMLESS.split() or (
            name.startswith("ffmpeg") and not _NOISY_FILTERS.search(" ".join(arguments))
        ):
            paths = (os.path.join(self._folder, word) for word in arguments)
            self.files.extend(
                paths if name in ("cp", "ln", "cat") or name.startswith("ffmpeg") else ()
            )
        elif re.fullmatch(r"python[\d.]*|\$\{?PYTHON\w*(:-\w+)?\}?", name):
            self._python(arguments)
        else:
            self._program(words[0], name)

    def _python(self, arguments: list[str]) -> None:
        options = " ".join(
            arguments[: next((i for i, it in enumerate(arguments) if it[:1] != "-"), None)]
        )
        if re.search(r"(^| )-[a-zA-Z]*[IES]", options):
            self.unwatched.append("a Python that is started with -I, -E or -S")
        elif not self._has_agent:
            self.unwatched.append("a Python that is started without seedprobe's PYTHONPATH")

    def _program(self, word: str, name: str) -> None:
        folders = [self._folder] if "/" in word else self._env.get("PATH", "").split(os.pathsep)
        path = next(filter(os.path.isfile, (os.path.join(it, word) for it in folders)), "")
        first = self._text(path, 256).partition("\n")[0]
        interpreter = (
            first[2:].replace("/usr/bin/env", "").split() if first.startswith("#!") else [""]
        )
        if "python" in "".join(interpreter[:1]):
            self._python(interpreter[1:])
        elif os.path.basename("".join(interpreter[:1])) in _SHELLS:
            self._script(path)
        else:
            # A word that the shell would expand is not shown: it may hold a secret.
            is_plain = re.fullmatch(r"[\w.+-]{1,40}", name) and path
            self.unwatched.append(
                f"the program {name}" if is_plain else "a program in a shell script"
            )

    def _shell(self, arguments: list[str]) -> None:
        subject = next((it for it in arguments if not it.startswith("-") and it != "pipefail"), "")
        options = arguments[: arguments.index(subject)] if subject else []
        if any(re.fullmatch(r"-[a-z]*c[a-z]*", option) for option in options):
            self._lines(subject)
        else:
            self._script(subject)

    def _script(self, path: str) -> None:
        # A script may have changed folder before it started Python.
        folders = (self._folder, self._env.get("SEEDPROBE_FOLDER", "."))
        text = next(
            filter(None, (self._text(os.path.join(it, path), 1 << 20) for it in folders)), ""
        )
        if text and self._depth < _DEEPEST:
            self._depth += 1
            self._lines(text)
            self._depth -= 1
        else:
            self.unwatched.append("a shell script that cannot be read")

    def _lines(self, text: str) -> None:
        if "RANDOM" in text or "/dev/urandom" in text:
            self.unwatched.append("a shell's own random numbers")
        text = re.sub(r"(?m)^\s*#.*|\$\(\([^()]*\)\)", "0", text.replace("\\\n", " "))
        while inner := _SUBSTITUTION.search(text):
            self._lines(inner[1] or inner[2] or "")
            text = text.replace(inner[0], "$_")
        words: list[str] = []
        for word in [*_WORD_OR_END.findall(text), ";"]:
            if word in ";&|()\n":
                self.command(words)
                words = []
            elif not re.match(r"#|\d*[<>]", word):
                words.append(re.sub(r"""["']""", "", word))

    @staticmethod
    def _text(path: str, most: int) -> str:
        try:
            with open(path, errors="replace") as file:
                return file.read(most)
        except (OSError, ValueError):
            return ""


def _is_setting(word: str) -> bool:
    """An assignment, or an option or an amount that belongs to a prefix such as `timeout`."""
    return bool(_ASSIGNMENT.fullmatch(word) or re.fullmatch(r"-.*|[\d.]+[smh]?", word))

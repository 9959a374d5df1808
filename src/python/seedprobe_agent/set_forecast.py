"""Foresees which hash seeds give sets of strings another order, by asking a bare Python.

A new process is then started with a hash seed that is likely to change the order. Nothing rests
on the forecast: that process reports the order that it really has.
"""

from __future__ import annotations

import marshal
import os
import sys

from .protocol import EventLog

# The hash seeds that seedprobe chooses among.
_HASH_SEEDS = range(2, 14)
# The variables without which some Pythons cannot start.
_NEEDED_VARIABLES = ("PYTHONHOME", "LD_LIBRARY_PATH")
_SECONDS_TO_ANSWER = 5
# Prints 1 for each set whose order changes, and otherwise 0. Members that collide keep the order in
# which they were added, which is not known, so both directions are tried. It imports only built-in
# modules, which no file of the user's can shadow.
_PROGRAM = """
import marshal, sys
for members in marshal.loads(sys.stdin.buffer.read()):
    print(int(members not in (list(set(members)), list(set(reversed(members))))))
"""


def seeds_that_reorder(sets: list[list[str]], events: EventLog) -> list[list[int]]:
    """For each set, given in its present order, the hash seeds that change that. The search ends at
    the first that changes them all. If Python cannot be asked, there is no list at all."""
    # Where Python is embedded, the executable is the program that embeds it.
    if not os.path.basename(sys.executable or "").startswith("python"):
        return []
    found: list[list[int]] = [[] for _ in sets]
    for hash_seed in _HASH_SEEDS:
        if str(hash_seed) == os.environ.get("PYTHONHASHSEED"):
            continue
        try:
            answers = _ask(hash_seed, sets, events)
        except Exception:
            return []
        if len(answers) != len(sets):
            return []
        for seeds, is_reordered in zip(found, answers):
            if is_reordered:
                seeds.append(hash_seed)
        if all(answers):
            break
    return found


def _ask(hash_seed: int, sets: list[list[str]], events: EventLog) -> list[bool]:
    """Whether each set has another order under a hash seed. The members may be secrets, so they go
    through a pipe."""
    import subprocess

    variables = {name: os.environ[name] for name in _NEEDED_VARIABLES if name in os.environ}
    variables["PYTHONHASHSEED"] = str(hash_seed)
    command, pipe = [sys.executable, "-S", "-s", "-B", "-c", _PROGRAM], subprocess.PIPE
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        # Otherwise the tracer would count it as a program that cannot be watched.
        events.emit("process", pid=child.pid, program=os.path.realpath(sys.executable))
        try:
            output, _ = child.communicate(marshal.dumps(sets), _SECONDS_TO_ANSWER)
        except subprocess.TimeoutExpired:
            child.kill()
            raise
    return [word == b"1" for word in output.split()]

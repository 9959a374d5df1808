"""Starts seedprobe's agent in every Python of a trial, then runs the file that this one hides."""

import os
import sys

if "SEEDPROBE_PLAN" in os.environ:
    if sys.version_info[:2] >= (3, 9):  # noqa: UP036
        import seedprobe_agent

        seedprobe_agent.start()
    else:
        with open(os.path.dirname(os.environ["SEEDPROBE_PLAN"]) + "/events.jsonl", "a") as events:
            events.write('{"event": "unseen", "what": "a Python older than 3.9"}\n')

"""Begins a session in every Python of a trial, then runs the file that this one hides.

Only in a server does it end before the process. This file must parse in any release of Python.
"""

import os
import sys

if "SEEDPROBE_PLAN" in os.environ and sys.version_info[:2] < (3, 9):
    with open(os.path.dirname(os.environ["SEEDPROBE_PLAN"]) + "/events.jsonl", "a") as events:
        events.write('{"event": "unseen", "what": "a Python older than 3.9"}\n')
elif "SEEDPROBE_PLAN" in os.environ and "seedprobe_agent" not in sys.modules:
    from importlib import machinery, util

    from seedprobe_agent import Plan, begin, head_start

    session = begin(Plan.read(os.environ["SEEDPROBE_PLAN"]))
    if session.plan.server:
        from seedprobe_agent.server import ServerProcess

        ServerProcess(session)
    else:
        head_start.HeadStart(session)
    del session
    others = [it for it in sys.path if it != os.path.dirname(__file__)]
    hidden = machinery.PathFinder.find_spec("sitecustomize", others)
    if hidden and hidden.loader:
        sys.modules["sitecustomize"] = util.module_from_spec(hidden)
        hidden.loader.exec_module(sys.modules["sitecustomize"])

"""Checks every tiny pipeline that the tests of a diffusers checkout build. See docs/audit.md."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import Any


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/audit", description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of diffusers, with src and tests")
    parser.add_argument("results", type=Path, help="where answers are kept, and resumed from")
    parser.add_argument("--only", default="", help="a pattern that the test file must match")
    parser.add_argument("--time-limit", type=float, default=120, help="seconds for each case")
    arguments = parser.parse_args()
    for folder in ("src/diffusers", "tests/pipelines"):
        if not (arguments.checkout / folder).is_dir():
            parser.error(f"{arguments.checkout} has no {folder}; name a checkout of diffusers")
    return arguments


def describe(answer: dict[str, Any]) -> str:
    details = [answer["reason"]] if "reason" in answer else answer["findings"]
    return "\n    ".join([f"{answer['outcome']:17}{answer['case']}", *details])


def summary(answers: list[dict[str, Any]]) -> str:
    """Every answer but a clean pass, and then the counts."""
    lines = [describe(it) for it in answers if it["outcome"] != "seed-sensitive" or it["findings"]]
    lines.append(f"\n{'':26}cases  pipelines")
    plain = [it for it in answers if not it.get("variant")]
    groups = {"found": plain, "with a verdict": [it for it in plain if "findings" in it]}
    for answer in plain:
        groups.setdefault(answer["outcome"], []).append(answer)
    for answer in filter(lambda it: it.get("variant"), answers):
        groups.setdefault(f"variant: {answer['outcome']}", []).append(answer)
    for name, group in groups.items():
        pipelines = {it["pipeline"] for it in group if "pipeline" in it}
        lines.append(f"{name:26}{len(group):5}{len(pipelines):11}")
    return "\n".join(lines)


def main() -> None:
    arguments = parse_arguments()
    checkout, results = arguments.checkout.resolve(), arguments.results.resolve()
    # These are read on import. A fork cannot use the threads or the GPU of its parent.
    os.environ.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="", HF_HUB_OFFLINE="1")
    sys.path[1:1] = [str(checkout / "src"), str(checkout)]
    import stand_ins
    from answers import answer_for, digest_of, failure
    from cases import cases_in, test_modules

    stand_ins.install()
    answers, digest = [], digest_of(checkout)
    for module in filter(re.compile(arguments.only).search, test_modules(checkout)):
        try:
            cases = cases_in(module)
        except Exception as error:
            answers.append({"case": module, **failure("not-imported", error)})
            continue
        for case in cases:
            answers.append(answer_for(case, results / case.name, digest, arguments.time_limit))
            print(describe(answers[-1]), flush=True)
    if not answers:
        sys.exit(f"no test file of {checkout} that matches `{arguments.only}` builds a pipeline")
    text = summary(answers)
    results.mkdir(parents=True, exist_ok=True)
    (results / "summary.txt").write_text(f"{text}\n")
    print(f"\n{text}")


if __name__ == "__main__":
    main()

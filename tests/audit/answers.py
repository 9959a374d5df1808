"""Gets the answer for one case, in a fork, and keeps it in the case's folder."""

import contextlib
import hashlib
import json
import multiprocessing
import os
import shutil
import signal
import time
import traceback
from pathlib import Path
from typing import Any

import stand_ins
from cases import Case

import seedprobe

Answer = dict[str, Any]


def digest_of(checkout: Path) -> str:
    """Tells one state of diffusers from another, since its version is the same for months."""
    digest = hashlib.sha256()
    for file in sorted([*checkout.glob("src/**/*.py"), *checkout.glob("tests/**/*.py")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def answer_for(case: Case, folder: Path, digest: str, time_limit: float) -> Answer:
    """The verdict that an earlier run got from the same checkout, or else a new answer."""
    file = folder / "answer.json"
    with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
        kept = json.loads(file.read_text())
        if kept.get("digest") == digest and "findings" in kept:
            return kept
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    started = time.monotonic()
    answer = {"case": case.name, "pipeline": case.pipeline, "variant": case.variant}
    answer |= examine_in_fork(case, folder, time_limit)
    answer |= {"seconds": round(time.monotonic() - started, 1), "digest": digest}
    file.write_text(json.dumps(answer, indent=1))
    return answer


def examine_in_fork(case: Case, folder: Path, time_limit: float) -> Answer:
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        os.setpgid(0, 0)
        # The fork ends by itself if the audit is killed.
        signal.alarm(int(time_limit) + 5)
        with (folder / "log.txt").open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        sender.send(examine(case, folder) | {"stand_ins": sorted(stand_ins.used)})

    fork = multiprocessing.get_context("fork").Process(target=work)
    fork.start()
    sender.close()
    try:
        if receiver.poll(time_limit):
            return receiver.recv()
        return {"outcome": "timed-out", "reason": f"no answer in {time_limit:g} s"}
    except EOFError:
        fork.join()
        return {"outcome": "crashed", "reason": f"exit code {fork.exitcode}"}
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(fork.pid, signal.SIGKILL)
        fork.join()


def examine(case: Case, folder: Path) -> Answer:
    try:
        setup = case.build()
    except Exception as error:
        return failure("not-built", error)
    try:
        evidence = folder / "evidence"
        result = seedprobe.check(
            setup.renderer,
            device="cpu",
            run_dir=evidence,
            patch=folder / "fix.patch",
            **setup.inputs,
        )
    except Exception as error:
        return failure("refused" if isinstance(error, seedprobe.Error) else "raised", error)
    (folder / "report.txt").write_text(f"{result}\n")
    findings = [
        f"{it.level}[{it.code}]" + (f" {it.site.file}:{it.site.line}" if it.site else "")
        for it in result.findings
        if it.level != "note"
    ]
    patch = [f"patch: {result.json['patch']['summary']}"] if findings else []
    return {"outcome": result.verdict, "findings": findings + patch}


def failure(outcome: str, error: Exception) -> Answer:
    traceback.print_exception(error)
    first_line = str(error).strip().partition("\n")[0]
    return {"outcome": outcome, "reason": f"{type(error).__name__}: {first_line}"}

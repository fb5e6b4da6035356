"""Timing a whole process, start-up included. Peak memory needs Linux."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def measure(
    *command: object, env: dict[str, str] | None = None, keep_output: bool = False, code: int = 0
) -> dict[str, Any]:
    """A child's peak memory starts at its parent's, so call this from a small process."""
    start, words = time.perf_counter(), [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=os.environ | (env or {})) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) != code:
        sys.exit(f"Failed: {' '.join(words)}")
    costs = {
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / 1024,
    }
    return costs | ({"output": output} if keep_output else {})


def write_record(out: Path, record: dict[str, Any], *packages: str, device: str | None = None) -> None:
    """Add the command and the machine. This loads PyTorch, so it comes after the timings."""
    import datetime
    import shlex

    from rszoo import hardware
    from rszoo.outputs.files import write_json

    machine = {
        "command": shlex.join(["python", *sys.argv]),
        "hardware": hardware.describe_device(hardware.pick_device(device)),
        "versions": hardware.versions(*packages),
        "commit": hardware.commit(),
        "date": datetime.date.today().isoformat(),
    }
    write_json(out, record | machine)

"""A real psum over four ranks, beside a shell loop whose rank 0 runs JAX's own service."""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from common import JAXRUN, print_heading, print_ratio, reserved_port, rounds

STEPPING = [sys.executable, str(Path(__file__).with_name("stepping.py"))]
RANKS = 4
STEPS = 1000
ROUNDS = rounds(15)
TARGET = 1.0
PATIENCE_SECONDS = 120
SHELL_LOOP = f'for rank in {" ".join(map(str, range(RANKS)))}; do "$@" $rank & done; wait'


def time_job(command: list[str]) -> tuple[float, float]:
    """The seconds from start to end, and those of the slowest rank's steps."""
    began = time.perf_counter()
    job = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    elapsed = time.perf_counter() - began
    stepped = re.findall(rf"one of {RANKS} ranks stepped for (\S+) s", job.stdout)
    if job.returncode != 0 or len(stepped) != RANKS:
        raise RuntimeError(f"{command} failed:\n{job.stdout}{job.stderr}")
    return elapsed, max(map(float, stepped))


def under_jaxrun(steps: int) -> tuple[float, float]:
    return time_job([JAXRUN, "-n", str(RANKS), "--service", "native", "--", *STEPPING, str(steps)])


def in_shell_loop(steps: int) -> tuple[float, float]:
    with reserved_port() as port:
        place = [f"127.0.0.1:{port}", str(RANKS)]
        return time_job(["sh", "-c", SHELL_LOOP, "sh", *STEPPING, str(steps), *place])


def start_to_end(launch: Callable[[int], tuple[float, float]]) -> float:
    return launch(0)[0]


def step_ms(launch: Callable[[int], tuple[float, float]]) -> float:
    return launch(STEPS)[1] / STEPS * 1000


def run() -> bool:
    print_heading(f"psum, {RANKS} ranks", "jaxrun", "shell loop", "ratio", "quartiles", "target")
    under_jaxrun(0)  # so that neither side reads JAX from the disk
    met = []
    for label, measure, form in (
        ("start to end", start_to_end, "{:.2f} s"),
        ("a step", step_ms, "{:.2f} ms"),
    ):
        pairs = [(measure(under_jaxrun), measure(in_shell_loop)) for _ in range(ROUNDS)]
        met.append(print_ratio(label, pairs, form, TARGET))
    return all(met)

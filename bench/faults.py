"""From a fault to the end of the job's last process, and whether the right cause is named."""

import contextlib
import dataclasses
import json
import os
import re
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import common
from common import JAXRUN, MPICH, print_heading, print_row, verdict

FAULTY = [sys.executable, str(Path(__file__).with_name("faulty.py"))]
ROUNDS = common.rounds(20)
# For the worst run. On one host, a kill and an exception have a tighter one.
TARGET_SECONDS = 1.0
TIGHTER_TARGETS = {"exception": 0.25, "SIGKILL": 0.25}
HEARTBEAT_SECONDS = 2
# The peer waits for minutes after some faults.
PATIENCE_SECONDS = 10
NODES = ["node1", "node2", "node3"]
FAULTS = {
    "exception": ("exception", 1),
    "sys.exit": ("exit", 7),
    "SystemExit": ("exit", 7),
    "segfault": ("signal", 139),
    "SIGKILL": ("signal", 137),
}


@dataclasses.dataclass
class Result:
    seconds: float
    statuses: list[int]
    cause: dict[str, object]


Strike = Callable[[list[subprocess.Popen[str]]], object]


def _wait_for_all(handles: list[int]) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    return all(
        select.select([handle], [], [], max(0, deadline - time.monotonic()))[0]
        for handle in handles
    )


def _read_pids(launchers: list[subprocess.Popen[str]], ranks: int) -> set[int]:
    pids = {launcher.pid for launcher in launchers}
    for launcher in launchers:
        assert launcher.stdout is not None
        text = ""
        while len(found := re.findall(r"running as (\d+) under (\d+)\n", text)) < ranks // len(
            launchers
        ):
            if not (line := launcher.stdout.readline()):
                raise RuntimeError(f"the job did not start: {text}")
            text += line
        pids |= {int(pid) for pair in found for pid in pair}
    return pids


def measure(commands: list[list[str]], ranks: int, strike: Strike | None = None) -> Result:
    """Without `strike`, the fault is the program's own."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.mkfifo(Path(folder, "go"))
        go = stack.enter_context(Path(folder, "go").open("r+b", buffering=0))
        launchers = [
            subprocess.Popen(
                command,
                cwd=folder,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            for command in commands
        ]
        handles = [os.pidfd_open(pid) for pid in _read_pids(launchers, ranks)]
        go.write(bytes(ranks))
        struck_at = time.monotonic()
        if strike is not None:
            strike(launchers)
        ended_at = time.monotonic() if _wait_for_all(handles) else float("inf")
        for handle in handles:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)
        output = "".join(launcher.communicate()[0] for launcher in launchers)
        if strike is None:
            struck_at = float(re.findall(r"fault at ([\d.]+)", output)[0])
        report = Path(folder, "logs/report.json")
        cause = json.loads(report.read_text())["first_failure"] if report.exists() else {}
        return Result(ended_at - struck_at, [launcher.returncode for launcher in launchers], cause)


def _report(name: str, results: list[Result], right: int, limit: float, peer: str = "") -> bool:
    times = [result.seconds for result in results]
    is_met = right == len(results) and max(times) <= limit
    cells = (
        f"{statistics.median(times):.2f} s",
        f"{max(times):.2f} s",
        f"{right} of {len(results)}",
    )
    print_row(name, *cells, f"{verdict(is_met)}, {limit:g} s", peer)
    return is_met


def _count_right(results: list[Result], rank: int, fault: str) -> int:
    kind, status = FAULTS[fault]
    return sum(
        (result.cause.get("rank"), result.cause.get("kind"), set(result.statuses))
        == (rank, kind, {status})
        for result in results
    )


def _one_host_rows() -> Iterator[bool]:
    for fault in FAULTS:
        program = [*FAULTY, fault, "2"]
        ours = [JAXRUN, "-n", "4", "--log-dir", "logs", "--", *program]
        results = [measure([ours], 4) for _ in range(ROUNDS)]
        peer = measure(
            [[MPICH, "-n", "4", "-env", "COORDINATOR", "127.0.0.1:8476", *program]], 4
        ).seconds
        shown = f"{peer:.2f} s" if peer < PATIENCE_SECONDS else f"> {PATIENCE_SECONDS} s"
        limit = TIGHTER_TARGETS.get(fault, TARGET_SECONDS)
        yield _report(fault, results, _count_right(results, 2, fault), limit, shown)


def on_one_host() -> bool:
    print_heading("rank 2 of 4 fails in a psum", "median", "worst", "named", "target", "MPICH")
    met = list(_one_host_rows())
    return all(met)


def _tasks(fault: str, culprit: int) -> list[list[str]]:
    options = [
        "-N",
        "3",
        "--coordinator",
        NODES[0],
        "--heartbeat-timeout",
        str(HEARTBEAT_SECONDS),
        "--log-dir",
        "logs",
    ]
    return [
        ["on", host, JAXRUN, *options, "--node-rank", str(task), "--", *FAULTY, fault, str(culprit)]
        for task, host in enumerate(NODES)
    ]


def _killing(task: int) -> Strike:
    def strike(launchers: list[subprocess.Popen[str]]) -> None:
        guard = launchers[task].pid
        agent = int(Path(f"/proc/{guard}/task/{guard}/children").read_text())
        os.kill(guard, signal.SIGSTOP)
        os.kill(agent, signal.SIGKILL)
        os.kill(guard, signal.SIGKILL)

    return strike


def _cut(launchers: list[subprocess.Popen[str]]) -> None:
    subprocess.run(["link_cut", NODES[2]], check=True)


def _hosts_rows(rounds: range) -> Iterator[bool]:
    for fault in ("exception", "SIGKILL"):
        results = [measure(_tasks(fault, 2), 3) for _ in rounds]
        yield _report(
            f"{fault} in a remote rank", results, _count_right(results, 2, fault), TARGET_SECONDS
        )
    for name, task in [("the lead is killed", 0), ("another task is killed", 2)]:
        results = [measure(_tasks("none", -1), 3, _killing(task)) for _ in rounds]
        right = sum(
            result.statuses.count(125) == 2 and (task == 0 or result.cause.get("task") == task)
            for result in results
        )
        yield _report(name, results, right, TARGET_SECONDS)
    results = []
    for _ in rounds:
        results.append(measure(_tasks("none", -1), 3, _cut))
        subprocess.run(["link_restore", NODES[2]], check=True)
    right = sum(
        result.statuses == [125] * 3 and result.cause.get("task") == 2 for result in results
    )
    yield _report(
        f"a link is cut; heartbeat {HEARTBEAT_SECONDS} s",
        results,
        right,
        HEARTBEAT_SECONDS + TARGET_SECONDS,
    )


def across_hosts() -> bool:
    print_heading("3 hosts in a psum", "median", "worst", "named", "target")
    met = list(_hosts_rows(range(max(ROUNDS // 2, 1))))
    return all(met)

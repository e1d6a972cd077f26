"""What jaxrun holds, and how often it wakes, while its ranks have joined and say nothing."""

import contextlib
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from common import JAXRUN, print_heading, print_row, proc_number, verdict

RANKS_PER_TASK = 4
TARGET_MEGABYTES = 5
SETTLING_SECONDS = 1
# It ends before any rank's first heartbeat, which JAX sends 50 s after joining.
WATCHED_SECONDS = 15
# With the default timeout. A task wakes to send its own, and to read its peer's.
LINK_HEARTBEAT_SECONDS = 3
RANK = """
import jax, os, signal
jax.distributed.initialize()
jax.devices()
print("idle under", os.getppid())
signal.pause()
"""


@contextlib.contextmanager
def started(options: list[str]) -> Iterator[subprocess.Popen[str]]:
    command = [JAXRUN, "--nproc-per-node", str(RANKS_PER_TASK), "--grace", "0", *options]
    with subprocess.Popen(
        [*command, "--", sys.executable, "-c", RANK],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as guard:
        try:
            yield guard
        finally:
            guard.terminate()
            guard.communicate()


def wait_until_idle(guard: subprocess.Popen[str]) -> tuple[int, int]:
    """Returns the task's two processes: the guard and the agent."""
    assert guard.stdout is not None
    said = ""
    for line in guard.stdout:
        said += line
        if len(agents := re.findall(r"idle under (\d+)", said)) == RANKS_PER_TASK:
            return guard.pid, int(agents[0])
    raise RuntimeError(f"the ranks did not join:\n{said}")


def wake_ups(processes: tuple[int, int]) -> int:
    """A thread that was woken gives up its core again, and the kernel counts that."""
    return sum(
        proc_number(f"{pid}/task/{thread.name}/status", "voluntary_ctxt_switches")
        for pid in processes
        for thread in Path(f"/proc/{pid}/task").iterdir()
    )


def megabytes(guard: int, agent: int) -> tuple[float, float]:
    """All that is resident, and the part that no file backs. The guard shares the agent's code."""
    guards_own = proc_number(f"{guard}/status", "RssAnon")
    resident, anonymous = (
        (proc_number(f"{agent}/status", name) + guards_own) * 1024 / 1e6
        for name in ("VmRSS", "RssAnon")
    )
    return resident, anonymous


def watch(tasks: dict[str, list[str]], heartbeats: int) -> bool:
    with contextlib.ExitStack() as stack:
        guards = [stack.enter_context(started(options)) for options in tasks.values()]
        pairs = [wait_until_idle(guard) for guard in guards]
        time.sleep(SETTLING_SECONDS)
        before = [wake_ups(pair) for pair in pairs]
        time.sleep(WATCHED_SECONDS)
        woken = [wake_ups(pair) - earlier for pair, earlier in zip(pairs, before, strict=True)]
        memories = [megabytes(*pair) for pair in pairs]
    met = []
    for label, count, (resident, anonymous) in zip(tasks, woken, memories, strict=True):
        met.append(resident < TARGET_MEGABYTES and count <= heartbeats)
        sizes = f"{resident:.1f} MB", f"{anonymous:.1f} MB"
        print_row(label, *sizes, count, heartbeats, f"< {TARGET_MEGABYTES} MB", verdict(met[-1]))
    return all(met)


def run() -> bool:
    print_heading(
        f"idle for {WATCHED_SECONDS} s", "resident", "anonymous", "wake-ups", "heartbeats", "target"
    )
    alone = watch({"a job's only task": []}, 0)
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = ["-N", "2", "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--node-rank"]
    linked = watch(
        {"the lead of two tasks": [*place, "0"], "its follower": [*place, "1"]},
        2 * (WATCHED_SECONDS // LINK_HEARTBEAT_SECONDS + 1),
    )
    return alone and linked

"""What a lead spends on jobs of more and more tasks, each of 8 ranks, over real links."""

import os
import statistics
import subprocess
import time
from pathlib import Path

import plot
from common import BUILD, JAXRUN, print_heading, print_row, proc_number, verdict

TASKS = BUILD / "bench/scale/tasks"
COUNTS = (400, 1000, 2000, 4096)
RANKS_PER_TASK = 8
ROUNDS = 3
PORT = "7100"
# Every task sends and receives the same bytes, so its share of the cost should not grow. A tree's
# depth and the processor's caches make it grow a little.
TARGET = 1.5


def measure(tasks: int) -> tuple[float, float, float]:
    """The lead's seconds of CPU and its peak MB, and the seconds that it all took."""
    place = ["-N", str(tasks), "--node-rank", "0", "--coordinator", f"127.0.0.1:{PORT}"]
    job = ["--job-id", "scale", "--nproc-per-node", str(RANKS_PER_TASK), "--max-restarts", "1"]
    began = time.monotonic()
    with (
        subprocess.Popen(
            [JAXRUN, *place, *job, "--", "sleep", "infinity"], stderr=subprocess.DEVNULL
        ) as lead,
        subprocess.Popen([TASKS, PORT, str(tasks)], stdout=subprocess.PIPE) as others,
    ):
        try:
            assert others.stdout is not None
            if others.stdout.readline() != b"done\n":
                raise RuntimeError(f"the job of {tasks} tasks failed")
            seconds = time.monotonic() - began
            agent = int(Path(f"/proc/{lead.pid}/task/{lead.pid}/children").read_text())
            ticks = Path(f"/proc/{agent}/stat").read_text().rpartition(")")[2].split()[11:13]
            peak_kib = proc_number(f"{agent}/status", "VmHWM")
        finally:
            lead.terminate()
    if (lead.returncode, others.returncode) != (143, 0):
        raise RuntimeError(f"the job of {tasks} tasks did not end as it was told to")
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), peak_kib * 1024 / 1e6, seconds


def run() -> bool:
    print_heading(
        "a lead, through two attempts", "CPU", "memory", "all in", "CPU a task", "MB a task"
    )
    rounds = [[measure(tasks) for tasks in COUNTS] for _ in range(ROUNDS)]
    shares, costs = [], []
    for tasks, results in zip(COUNTS, zip(*rounds, strict=True), strict=True):
        cpu, megabytes, seconds = map(statistics.median, zip(*results, strict=True))
        shares.append((cpu / tasks, megabytes / tasks))
        costs.append((tasks * RANKS_PER_TASK, cpu, megabytes))
        cells = (
            f"{cpu:.2f} s",
            f"{megabytes:.0f} MB",
            f"{seconds:.1f} s",
            f"{cpu / tasks * 1000:.2f} ms",
        )
        print_row(
            f"{tasks} tasks, {tasks * RANKS_PER_TASK} ranks", *cells, f"{megabytes / tasks:.3f}"
        )
    growth = [last / first for first, last in zip(shares[0], shares[-1], strict=True)]
    is_met: bool = max(growth) <= TARGET
    print_row(
        "growth of a task's share",
        "",
        "",
        "",
        *(f"{ratio:.2f}" for ratio in growth),
        verdict(is_met),
    )
    plot.draw_costs(costs, BUILD / "bench/scale.svg")
    return is_met

"""How long it takes to tag a million lines from four ranks into a pipe, beside MPICH."""

import os
import subprocess
import tempfile
import time

from common import JAXRUN, MPICH, print_heading, print_ratio, rounds

RANKS = 4
LINES_PER_RANK = 250_000
LINE_BYTES = 100
ROUNDS = rounds(9)
TARGET = 0.25


def capture(command: list[str], room: memoryview) -> tuple[float, bytes]:
    """The seconds that it ran, and its output. Reading into `room` keeps the reader cheap."""
    # MPICH dies of SIGPIPE when it passes the end of its input to a rank that has gone.
    reader, writer = os.pipe()
    filled = 0
    began = time.perf_counter()
    with subprocess.Popen(command, stdin=reader, stdout=subprocess.PIPE) as launcher:
        assert launcher.stdout is not None
        while got := os.readv(launcher.stdout.fileno(), [room[filled:]]):
            filled += got
    elapsed = time.perf_counter() - began
    os.close(reader)
    os.close(writer)
    if launcher.returncode != 0:
        raise RuntimeError(f"{command} ended with status {launcher.returncode}")
    return elapsed, room[:filled].tobytes()


def check_whole_and_in_order(output: bytes, lines: list[bytes]) -> None:
    by_tag: dict[bytes, list[bytes]] = {}
    for line in output.splitlines(keepends=True):
        tag, _, text = line.partition(b" ")
        by_tag.setdefault(tag, []).append(text)
    if by_tag != {b"[%d]" % rank: lines for rank in range(RANKS)}:
        raise RuntimeError("jaxrun lost, split or reordered lines")


def run() -> bool:
    print_heading("output", "jaxrun", "MPICH", "ratio", "quartiles", "target")
    lines = [b"%0*d\n" % (LINE_BYTES - 1, number) for number in range(LINES_PER_RANK)]
    # Filled, so that its pages exist before any clock runs.
    room = memoryview(bytearray(b"x") * (2 * RANKS * LINES_PER_RANK * LINE_BYTES))
    pairs = []
    with tempfile.NamedTemporaryFile() as text:
        text.writelines(lines)
        text.flush()
        for _ in range(ROUNDS):
            ours, output = capture([JAXRUN, "-n", str(RANKS), "--", "cat", text.name], room)
            check_whole_and_in_order(output, lines)
            theirs, output = capture(
                [MPICH, "-prepend-rank", "-n", str(RANKS), "cat", text.name], room
            )
            # MPICH splits lines between ranks, so only their number can be checked.
            if output.count(b"\n") != RANKS * LINES_PER_RANK:
                raise RuntimeError("MPICH lost lines")
            pairs.append((ours, theirs))
    return print_ratio(f"tag {RANKS * LINES_PER_RANK:,} lines", pairs, "{:.2f} s", TARGET)

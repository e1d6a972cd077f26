"""What the benchmarks share."""

import os
from pathlib import Path

JAXRUN = os.environ.get(
    "JAXRUN_UNDER_TEST", str(Path(__file__).resolve().parents[1] / "build/jaxrun")
)
MPICH = "mpiexec.mpich"


def print_row(*cells: object) -> None:
    print(f"{cells[0]!s:<34}" + "".join(f"{cell!s:>14}" for cell in cells[1:]), flush=True)


def print_heading(*cells: object) -> None:
    print()
    print_row(*cells)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"

"""A job that sums for ever, until one rank is told to fail. Usage: faulty.py FAULT RANK"""

import ctypes
import os
import signal
import sys
import time

import jax
import numpy as np


def commit(fault: str) -> None:
    os.write(1, f"fault at {time.monotonic()}\n".encode())
    if fault == "exception":
        raise ValueError("bad batch")
    if fault == "sys.exit":
        sys.exit(7)
    if fault == "SystemExit":
        raise SystemExit(7)
    if fault == "segfault":
        ctypes.string_at(0)
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    fault, culprit = sys.argv[1], int(sys.argv[2])
    if "JAXRUN_RANK" not in os.environ:
        size, rank = int(os.environ["PMI_SIZE"]), int(os.environ["PMI_RANK"])
        jax.distributed.initialize(os.environ["COORDINATOR"], size, rank)
    psum = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")
    psum(np.ones(1)).block_until_ready()
    os.write(1, f"running as {os.getpid()} under {os.getppid()}\n".encode())
    os.read(os.open("go", os.O_RDONLY), 1)
    if jax.process_index() == culprit:
        commit(fault)
    while True:
        psum(np.ones(1)).block_until_ready()


if __name__ == "__main__":
    main()

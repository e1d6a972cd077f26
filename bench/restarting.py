"""Sums twice; in attempt 0, its last rank fails in between. Usage: restarting.py FAULT SECONDS"""

import os
import signal
import sys
import time

import jax
import numpy as np


def note(event: str) -> None:
    with open("times", "a") as times:
        times.write(f"{event} {time.monotonic()}\n")


def main() -> None:
    attempt = os.environ.get("JAXRUN_ATTEMPT") or os.environ["TORCHELASTIC_RESTART_COUNT"]
    if "JAXRUN_RANK" not in os.environ:
        size, rank = int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
        jax.distributed.initialize("127.0.0.1:8476", size, rank)
    psum = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")
    psum(np.ones(1)).block_until_ready()
    is_last = jax.process_index() == jax.process_count() - 1
    if is_last:
        note(f"step{attempt}")
    if is_last and attempt == "0":
        time.sleep(float(sys.argv[2]))
        note("fault")
        if sys.argv[1] == "exception":
            raise ValueError("bad batch")
        os.kill(os.getpid(), signal.SIGKILL)
    psum(np.ones(1)).block_until_ready()


if __name__ == "__main__":
    main()

"""A rank that checks a psum, and times more. Usage: stepping.py STEPS [ADDRESS SIZE RANK]"""

import sys
import time

import jax
import numpy as np


def main() -> None:
    steps, place = int(sys.argv[1]), sys.argv[2:]
    if place:
        jax.distributed.initialize(place[0], int(place[1]), int(place[2]), None, "deactivate")
    else:
        jax.distributed.initialize()
    size = jax.process_count()
    psum = jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")
    own = np.array([jax.process_index() + 1])

    def step() -> None:
        if np.asarray(psum(own))[0] != size * (size + 1) // 2:
            raise SystemExit("wrong psum")

    step()
    began = time.perf_counter()
    for _ in range(steps):
        step()
    # In one write, since a shell loop's ranks share their output.
    sys.stdout.write(f"one of {size} ranks stepped for {time.perf_counter() - began:.6f} s\n")


if __name__ == "__main__":
    main()

"""Prints where each rank is and what it sees, and checks a psum over all devices.

jaxrun -n 4 examples/psum.py
"""

import socket

import jax
import numpy as np


def main() -> None:
    jax.distributed.initialize()
    local, everyone = jax.local_devices(), jax.devices()

    # Device i of the job contributes i + 1.
    values = np.array([everyone.index(device) + 1 for device in local])
    sums = np.asarray(jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")(values))
    expected = len(everyone) * (len(everyone) + 1) // 2
    if not (sums == expected).all():
        raise SystemExit(f"wrong psum: got {sums}, expected {expected}")

    print(
        f"rank {jax.process_index()} of {jax.process_count()} on {socket.gethostname()}: "
        f"{len(local)} local and {len(everyone)} global {local[0].platform} devices, "
        f"psum {sums[0]} is right"
    )


if __name__ == "__main__":
    main()

"""JAX's own coordination service, alone, on loopback. Usage: stock_service.py RANKS

It imports only jaxlib, so its memory is the least that the service can have.
"""

import importlib
import os
import signal
import sys

from common import reserved_port


def main() -> None:
    size = int(sys.argv[1])
    # As importing jax does. Otherwise it logs each rank's coming and going.
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "1"
    jaxlib = importlib.import_module("jaxlib._jax")
    with reserved_port() as port:
        service = jaxlib.get_distributed_runtime_service(f"127.0.0.1:{port}", size)
    print(f"serving {size} ranks on 127.0.0.1:{port}", flush=True)
    signal.pause()
    service.shutdown()


if __name__ == "__main__":
    main()

"""What a program may want from jaxrun, the launcher for multi-process JAX.

Importing this does not import JAX.
"""

from ._configure import configure
from ._initialize import initialize
from ._program import Error
from ._rank import attempt, local_rank, local_size, progress, rank, size

__all__ = [
    "Error",
    "attempt",
    "configure",
    "initialize",
    "local_rank",
    "local_size",
    "progress",
    "rank",
    "size",
]

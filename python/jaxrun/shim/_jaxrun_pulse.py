"""Tells, from another thread, whether the main thread runs Python.

The interpreter makes a pending call only between two of the main thread's instructions. The call
is libc's sem_post(), since Python code there could swallow a KeyboardInterrupt.
"""

from __future__ import annotations

import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SEMAPHORE_BYTES = 256  # more than any sem_t


def make(pulse_ms: int) -> Callable[[int], tuple[bool, bool]] | None:
    """The result waits for one pulse, or until a descriptor is readable. It returns whether the
    descriptor is, and whether Python has run."""
    try:
        import ctypes
    except ImportError:
        sys.stderr.write("jaxrun: warning: without ctypes, only --progress-regex shows progress\n")
        return None
    library = ctypes.PyDLL(None)
    library.malloc.restype = ctypes.c_void_p
    # Never freed, since a call may still be pending when Python exits.
    semaphore = ctypes.c_void_p(library.malloc(_SEMAPHORE_BYTES))
    library.sem_init(semaphore, 0, 0)
    poll = select.poll  # before gevent can replace it
    is_pending = False

    def pulse(fd: int) -> tuple[bool, bool]:
        nonlocal is_pending
        if not is_pending:
            is_pending = library.Py_AddPendingCall(library.sem_post, semaphore) == 0
        waiter = poll()
        waiter.register(fd, select.POLLIN)
        is_readable = bool(waiter.poll(pulse_ms))
        has_run = library.sem_trywait(semaphore) == 0
        is_pending = is_pending and not has_run
        return is_readable, has_run

    return pulse

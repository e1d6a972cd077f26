"""The main thread's stack, and whether it is in JAX. It runs on the probe's thread."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable

_MAX_FRAMES = 100
_SAMPLES = 3
_STACK_BYTES = 512
_FUTEX = {"x86_64": "202", "aarch64": "98", "ppc64le": "221"}.get(os.uname().machine)
_JAX_FOLDERS = ("/jax/", "/jaxlib/", "/jax_plugins/", "/libtpu/")


def _read(path: str, size: int = -1, offset: int = 0) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset) if offset else file.readall()


def _native_code_of_jax() -> list[range]:
    found = []
    for line in _read("/proc/self/maps").decode(errors="replace").splitlines():
        addresses, permissions = line.split()[:2]
        if "x" in permissions and any(folder in line for folder in _JAX_FOLDERS):
            found.append(range(*(int(address, 16) for address in addresses.split("-"))))
    return found


def _waits_in_native_code(code: list[range]) -> bool:
    """All of JAX's waits are on a futex, with a return address of its own near the stack's top."""
    call = _read(f"/proc/self/task/{os.getpid()}/syscall").decode().split()
    if len(call) < 3 or _FUTEX not in (call[0], None):
        return False
    words = memoryview(_read("/proc/self/mem", _STACK_BYTES, int(call[-2], 16))).cast("P")
    return any(word in addresses for word in words for addresses in code)


def _is_in_jax(innermost_file: str) -> bool:
    """A jitted call, and block_until_ready(), leave no Python frame of JAX's."""
    folder = os.path.dirname(getattr(sys.modules.get("jax"), "__file__", None) or "")
    if not folder or innermost_file.startswith((folder + "/", folder + "lib/")):
        return bool(folder)
    try:
        code = _native_code_of_jax()
        for _ in range(_SAMPLES):  # a wait wakes up now and then, to look for signals
            if _waits_in_native_code(code):
                return True
            time.sleep(0.005)
    except (OSError, ValueError, TypeError):
        return True  # unknown, so it is not singled out for that
    return False


def describe(thread: int, say: Callable[[str], None]) -> None:
    frame = sys._current_frames().get(thread)
    places: list[tuple[str, int, str]] = []
    while frame is not None and len(places) < _MAX_FRAMES:
        places.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    lines = [f'  File "{file}", line {line}, in {name}' for file, line, name in places]
    say("\n".join(["Thread 0x", *(line.replace("\n", "\\n") for line in lines)]))
    say("end in" if places and _is_in_jax(places[0][0]) else "end outside")

"""Under --standby: imports JAX ahead of the program, where the program could not tell.

JAX reads its options when it is imported. So a rank notes whether its program changes anything
that matters before its own import, and only if none does are the next ranks started early.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

import _jaxrun_imports
import _jaxrun_probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import NoReturn

# These are read only when a backend starts.
_READ_LATER = ("XLA_FLAGS", "XLA_PYTHON_CLIENT_", "NCCL_", "CUDA_VISIBLE_DEVICES")
_ALWAYS_IMPORTED = ("jax", "jaxlib", "numpy", "ml_dtypes")


class _Outset:
    """The process as it was before the program, and before any early import."""

    def __init__(self) -> None:
        self.environment = dict(os.environ)
        self.path = list(sys.path)
        self.folder = os.getcwd()
        self.early: Iterable[str] = _ALWAYS_IMPORTED

    def shadowed_in(self, folders: Iterable[str]) -> str:
        for folder in folders:
            for name in self.early:
                for file in (f"{name}.py", f"{name}/__init__.py"):
                    if os.path.exists(os.path.join(folder, file)):
                        return f"the program has a module of its own named {name}"
        return ""

    def obstacle(self) -> str:
        """Why an import now would not give what one at the outset did."""
        for name in sorted({*os.environ, *self.environment}):
            is_changed = os.environ.get(name) != self.environment.get(name)
            if is_changed and not name.startswith(_READ_LATER):
                return f"{name} is changed before JAX is imported; set it with an option or --env"
        return self.shadowed_in(entry for entry in sys.path if entry not in self.path)

    def start_cold(self) -> NoReturn:
        os.chdir(self.folder)
        with open("/proc/self/cmdline", "rb") as file:
            command = file.read().split(b"\0")[:-1]
        os.execve(sys.executable, command, self.environment)


def _import_early(outset: _Outset) -> Callable[[], None] | None:
    """Leaves no trace in sys.modules or the environment. The result puts those in place."""
    known = set(sys.modules)
    try:
        import jax  # noqa: F401
    except Exception:
        return None  # the program's own import will say why
    outset.early = {name.partition(".")[0] for name in sys.modules.keys() - known}
    settings = dict(os.environ.items() - outset.environment.items())
    for name in settings:
        del os.environ[name]
    os.environ.update(outset.environment)
    own = [name for name in sys.modules if name.partition(".")[0] == "jax"]
    modules = {name: sys.modules.pop(name) for name in own}

    logging = sys.modules["logging"]
    loggers = list(logging.root.manager.loggerDict.values())

    def reveal() -> None:
        os.environ.update(settings)
        sys.modules.update(modules)
        for logger in loggers:  # logging.config disables those that exist, as these should not yet
            logger.disabled = False

    return reveal


def _stand_by(gate_path: str, outset: _Outset) -> Callable[[], None]:
    # A lone rank's standby shares the terminal's process group, and so its Ctrl-C.
    on_interrupt = _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    gate = os.open(gate_path, os.O_RDONLY)
    reveal = _import_early(outset)
    if not os.read(gate, 1):
        os._exit(0)
    os.close(gate)
    _signal.signal(_signal.SIGINT, on_interrupt)
    script = sys.argv[0]
    first = "" if script in ("-m", "-c") else os.path.dirname(os.path.realpath(script))
    if reveal is None or outset.shadowed_in([first]):
        outset.start_cold()
    return reveal


def start() -> None:
    """In a standby, returns only when its attempt begins."""
    gate_path = os.environ.pop("JAXRUN_SHIM_GATE", None)
    outset = _Outset()
    reveal = _stand_by(gate_path, outset) if gate_path else None
    pid = os.getpid()

    at_numpy: list[str] = []

    def before_import() -> None:
        obstacle = outset.obstacle() or "".join(at_numpy)
        if reveal is not None and obstacle and os.getpid() == pid:
            sys.stderr.write(f"jaxrun: warning: starting this rank again, cold: {obstacle}\n")
            outset.start_cold()
        if reveal is not None:
            reveal()
        _jaxrun_probe.say(f"imported {obstacle}")

    _jaxrun_imports.before_import("numpy", lambda: at_numpy.append(outset.obstacle()))
    _jaxrun_imports.before_import("jax", before_import)

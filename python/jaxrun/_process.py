"""Changes this process's variables, CPUs and JAX options, and remembers how they were."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# By name, what a variable was and what we made it. None is unset.
_changes: dict[str, tuple[str | None, str | None]] = {}
_cpus_before: set[int] | None = None


def original_environment() -> dict[str, str]:
    """Without our changes, but with those that the program has made since."""
    ours = {name: old for name, (old, new) in _changes.items() if os.environ.get(name) == new}
    # The program may have chosen its platform through JAX, and not through the variable.
    jax = sys.modules.get("jax")
    if jax is not None and "JAX_PLATFORMS" not in ours:
        ours["JAX_PLATFORMS"] = jax.config.values.get("jax_platforms") or os.getenv("JAX_PLATFORMS")
    return {name: value for name, value in {**os.environ, **ours}.items() if value is not None}


def _update_jax_option(variable: str, text: str) -> None:
    """JAX reads these variables when it is imported, which may have been already."""
    jax, name = sys.modules.get("jax"), variable.lower()
    if jax is None or name not in jax.config.values:
        return
    kind = type(jax.config.values[name])
    jax.config.update(name, kind(int(text)) if kind in (bool, int) else text)


def set_variables(wanted: Mapping[str, str | None]) -> None:
    """Takes back what an earlier call did, so that a share is never divided again."""
    original = original_environment()
    for name in {*_changes, *wanted}:
        value = wanted.get(name, original.get(name))
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
            if name in wanted:
                _update_jax_option(name, value)
    _changes.clear()
    _changes.update({name: (original.get(name), value) for name, value in wanted.items()})


def _move_threads(cpus: set[int]) -> None:
    # A thread has a mask of its own, and NumPy starts some when it is imported.
    for thread in os.listdir("/proc/self/task"):
        try:
            os.sched_setaffinity(int(thread), cpus)
        except ProcessLookupError:
            continue


def pin(cpu_list: str) -> None:
    """`cpu_list` is such as 0-3,8."""
    global _cpus_before
    _cpus_before = os.sched_getaffinity(0)
    ranges = [[int(end) for end in part.split("-")] for part in cpu_list.split(",")]
    _move_threads({cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)})


def unpin() -> None:
    global _cpus_before
    if _cpus_before is not None:
        _move_threads(_cpus_before)
        _cpus_before = None


def has_started_backends() -> bool:
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bridge is not None and bool(bridge.backends_are_initialized())


def has_joined() -> bool:
    distributed = sys.modules.get("jax._src.distributed")
    return distributed is not None and distributed.global_state.client is not None

"""Gives this process the devices and settings that jaxrun would give a rank."""

from __future__ import annotations

from . import _process, _program, _rank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Literal

# These divide a host, which jaxrun has done already for a rank.
_SHARING = ("nproc_per_node", "slot", "visible_devices", "independent", "tpu_env")

_in_force: _program.Options | None = None


def configure(
    *,
    platform: Literal["cpu", "gpu", "tpu"] | None = None,
    devices_per_proc: int | None = None,
    nproc_per_node: int | Literal["gpu", "tpu"] | None = None,
    slot: int | None = None,
    visible_devices: str | Sequence[int | str] | None = None,
    independent: bool = False,
    no_pin: bool = False,
    tpu_env: Literal["auto", "legacy"] | None = None,
    prng: str | None = None,
    custom_prng: bool = False,
    matmul_precision: str | None = None,
    allocator: str | None = None,
) -> None:
    """Sets up this process as jaxrun's options of the same names would set up a rank.

    Call it before JAX first uses a device; JAX may be imported already. A later call adds to the
    arguments of earlier ones, and does nothing if it changes none. Under jaxrun, a rank keeps the
    GPUs or TPU chips that it was given.

    Raises:
        jaxrun.Error: if it is too late, or this host cannot meet the arguments.
    """
    if visible_devices is not None and not isinstance(visible_devices, str):
        visible_devices = ",".join(map(str, visible_devices))
    arguments = {
        "platform": platform,
        "devices_per_proc": devices_per_proc,
        "nproc_per_node": nproc_per_node,
        "slot": slot,
        "visible_devices": visible_devices,
        "independent": independent or None,
        "no_pin": no_pin or None,
        "tpu_env": tpu_env,
        "prng": prng,
        "custom_prng": custom_prng or None,
        "matmul_precision": matmul_precision,
        "allocator": allocator,
    }
    apply({name: value for name, value in arguments.items() if value is not None})


def options_in_force() -> _program.Options | None:
    return _in_force


def apply(new_options: _program.Options) -> None:
    global _in_force
    options = {**(_in_force or {}), **new_options}
    if options == _in_force:
        return
    if _process.has_started_backends() or _process.has_joined():
        raise _program.Error(
            "jaxrun.configure() comes too late: JAX has already "
            + ("chosen its devices" if _process.has_started_backends() else "joined a job")
            + ". Call it before initialize(), jax.devices() and any computation; "
            "in a notebook, restart the kernel first"
        )
    if _rank.is_under_jaxrun():
        _configure_rank(options)
    else:
        _configure_own_process(options)
    _in_force = options


def _variables(answer: dict[str, Any]) -> dict[str, str | None]:
    return {**dict.fromkeys(answer["ranks"][0]["unset"]), **answer["in_process"]["env"]}


def _configure_own_process(options: _program.Options) -> None:
    _process.unpin()  # the program would divide only the CPUs that it inherits
    answer = _program.ask(options, _process.original_environment())
    shares = len(answer["ranks"])
    if shares > 1:
        raise _program.Error(
            f"these arguments divide the host among {shares} processes; "
            f"say which one this is, from slot=0 to slot={shares - 1}"
        )
    _process.set_variables(_variables(answer))
    if answer["ranks"][0]["cpus"] is not None:
        _process.pin(answer["ranks"][0]["cpus"])
    _rank.remember(answer)


def _configure_rank(options: _program.Options) -> None:
    """A plan made inside a rank knows nothing of the job, and would cut a TPU off its slice."""
    import warnings

    def ask_without(names: Sequence[str]) -> dict[str, Any]:
        kept = {name: value for name, value in options.items() if name not in names}
        return _program.ask(kept, _process.original_environment())

    ignored = [*_SHARING, "devices_per_proc"]
    answer = ask_without(ignored)
    if answer["platform"] == "cpu":
        ignored = [*_SHARING]
        _process.set_variables(_variables(ask_without(ignored)))
    else:
        _process.set_variables(answer["in_process"]["jax_settings"])
    names = ", ".join(name for name in ignored if name in options)
    if names:
        warnings.warn(
            f"jaxrun has given this rank its devices, so configure() ignores {names}; "
            "give such options to jaxrun itself",
            RuntimeWarning,
            stacklevel=4,
        )

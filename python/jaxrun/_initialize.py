"""Joins the job, with or without jaxrun above this process."""

from __future__ import annotations

import os
import sys

from . import _configure, _process, _program, _rank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PLACEMENT_ARGUMENTS = ("coordinator_address", "num_processes", "process_id")


def initialize(*, coordinator: str | None = None, **jax_arguments: Any) -> None:
    """Joins the job, unless this process has joined already.

    Under jaxrun this works even where Python dropped the shim, as with `python -I`. Without
    jaxrun, the process is placed by jaxrun's detection of the scheduler and joins JAX's own
    service; a process that no scheduler started becomes a job of one.

    Args:
        coordinator: HOST[:PORT] of process 0, where neither jaxrun nor the scheduler gives it.
        jax_arguments: for jax.distributed.initialize(), such as initialization_timeout.

    Raises:
        jaxrun.Error: if it is too late, or the job's processes cannot find each other.
    """
    for name in _PLACEMENT_ARGUMENTS:
        if name in jax_arguments:
            raise TypeError(
                f"jaxrun.initialize() finds {name} itself; "
                "to choose it, call jax.distributed.initialize()"
            )
    if _process.has_joined():
        return
    if _process.has_started_backends():
        raise _program.Error(
            "jaxrun.initialize() comes too late: JAX has already chosen its devices. Call it "
            "before jax.devices() and any computation; in a notebook, restart the kernel first"
        )
    if _rank.is_under_jaxrun():
        _join_through_shim(jax_arguments)
    else:
        _join_by_detection(coordinator, jax_arguments)


def _load_shim() -> None:
    import importlib.util

    folder = os.path.join(os.path.dirname(os.environ["JAXRUN_SHIM_SOCKET"]), "jaxrun-shim")
    path = os.path.join(folder, "_jaxrun_imports.py")
    spec = importlib.util.spec_from_file_location("_jaxrun_imports", path)
    if spec is None or spec.loader is None or not os.path.exists(path):
        raise _program.Error(
            f"cannot read jaxrun's folder {os.path.dirname(folder)}: its job has ended, or this "
            "process is in a container. Mount the folder there, at the same path"
        )
    imports = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(imports)
    imports.install(folder)
    importlib.import_module("_jaxrun_start").start(is_late=True)


def _join_through_shim(jax_arguments: dict[str, Any]) -> None:
    if os.environ.get("JAXRUN_SHIM_INIT") == "off":
        raise _program.Error(
            "jaxrun.initialize() cannot join a job that runs with --init off; use --init explicit"
        )
    if "_jaxrun_start" not in sys.modules:
        _load_shim()
    import jax

    jax.distributed.initialize(**jax_arguments)


def _alone() -> dict[str, Any]:
    import socket

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return {
        "coordinator_address": address,
        "coordinator_bind_address": address,
        "num_processes": 1,
        "process_id": 0,
    }


def _detect(coordinator: str | None) -> dict[str, Any]:
    """The arguments that place this process, for jax.distributed.initialize()."""
    options = {**(_configure.options_in_force() or {}), "coordinator": coordinator}
    answer = _program.ask(options, _process.original_environment())
    joining = answer["in_process"]
    if joining["obstacle"] is not None:
        can_be_told = answer["tasks"] is not None and not answer["fan_out"]
        raise _program.Error(
            f"jaxrun.initialize() cannot join: {joining['obstacle']}. "
            "Start the script with jaxrun in place of python"
            + (", or pass coordinator='HOST' of process 0" if can_be_told else "")
        )
    if _configure.options_in_force() is None:
        _configure.apply({"coordinator": coordinator})  # a host's processes must share its devices
    _rank.remember(answer)
    if joining["coordinator"] is None:
        return _alone()
    return {
        "coordinator_address": joining["coordinator"],
        "num_processes": answer["tasks"],
        "process_id": answer["task"],
    }


def _join_by_detection(coordinator: str | None, jax_arguments: dict[str, Any]) -> None:
    placement = _detect(coordinator)
    import jax

    # Up to JAX 0.5.0, processes on CPUs have no collectives unless they ask.
    if jax.config.values.get("jax_cpu_collectives_implementation") == "none":
        jax.config.update("jax_cpu_collectives_implementation", "gloo")
    # gRPC would send even a loopback connection through https_proxy, as JAX would warn.
    if jax.config.values.get("jax_check_proxy_envs"):
        jax.config.update("jax_check_proxy_envs", False)
    variable, host = "no_grpc_proxy", placement["coordinator_address"].rpartition(":")[0]
    before = os.environ.get(variable)
    os.environ[variable] = host.strip("[]")
    try:
        jax.distributed.initialize(
            **{"cluster_detection_method": "deactivate", **placement, **jax_arguments}
        )
    finally:
        del os.environ[variable]
        if before is not None:
            os.environ[variable] = before

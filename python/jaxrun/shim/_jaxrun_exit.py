"""Learns how the program ended, at the moment it does, and tells the agent if it failed.

waitpid() would tell too, but only once Python has joined its threads and run its exit handlers,
JAX's shutdown barrier among them, and any of those can wait for minutes.
"""

from __future__ import annotations

import _thread
import atexit
import faulthandler
import gc
import os
import sys

import _jaxrun_agent
import _jaxrun_imports
import _jaxrun_probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any, NoReturn

_watched_pid: int | None = None
_main_thread = _thread.get_ident()
_final_exit: SystemExit | None = None
_ended = False
_failure: dict[str, object] | None = None
_agent_will_report = False


def has_ended() -> bool:
    """Whether the program has ended, and Python is exiting."""
    return _ended


def failure() -> dict[str, object] | None:
    """What the program ended with, if it failed."""
    return _failure


def _watch_system_exit() -> None:
    """No hook is told of `raise SystemExit(7)`. But to find its status, the interpreter reads the
    exception's `code` with no Python frame on the stack, which nothing else does."""
    attributes = gc.get_referents(SystemExit.__dict__)[0]
    code = attributes["code"]
    get_frame, get_ident = sys._getframe, _thread.get_ident

    def read(error: SystemExit) -> Any:
        global _final_exit
        if get_frame().f_back is None and get_ident() == _main_thread:
            _final_exit = error
        return code.__get__(error)

    attributes["code"] = property(read, code.__set__, code.__delete__)
    clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
    clear_caches()


def _make_exit_raise_an_instance() -> None:
    """Before Python 3.12, sys.exit() raises a bare status, which has no `code` to read. Catching
    it makes the exception object."""
    plain_exit = sys.exit

    def exit(status: Any = None, /) -> NoReturn:
        try:
            plain_exit(status)
        except SystemExit:
            raise

    exit.__doc__, exit.__module__, exit.__qualname__ = plain_exit.__doc__, "sys", "exit"
    sys.exit = exit


def _watch_thread_shutdown() -> None:
    """threading._shutdown() is the first thing that an exiting interpreter calls."""
    threading: Any = sys.modules["threading"]
    join_threads = threading._shutdown

    def _shutdown() -> None:
        try:
            _on_program_ended()
        finally:
            join_threads()

    threading._shutdown = _shutdown


def _uncaught_exception() -> BaseException | None:
    # The interpreter sets this whatever sys.excepthook is, but so do pytest and REPLs.
    error: BaseException | None = getattr(sys, "last_value", None)
    if error is None or sys.flags.inspect:
        return None
    import _jaxrun_failure

    traceback = getattr(sys, "last_traceback", None)
    return error if _jaxrun_failure.ended_the_program(error, traceback) else None


def _report(error: BaseException, final_exit: SystemExit | None) -> None:
    global _failure, _agent_will_report
    import _jaxrun_failure

    fields = _jaxrun_failure.describe(error, final_exit)
    if fields is None or _failure is not None:
        return
    _failure = fields
    try:
        _agent_will_report = _jaxrun_agent.ask("failed", fields).get("reported") == "1"
    except OSError:
        pass  # the job is over already


def _means_success(code: object) -> bool:
    """Python exits with 1 for anything but None and an int, even for a NumPy zero."""
    return code is None or (isinstance(code, int) and code == 0)


def _on_program_ended() -> None:
    global _ended, _final_exit
    if _ended or os.getpid() != _watched_pid:
        return
    _ended = True
    final_exit, _final_exit = _final_exit, None  # it keeps the program's frames alive
    try:
        error = _uncaught_exception()
        if error is not None:
            _report(error, final_exit)
        elif final_exit is not None and not _means_success(final_exit.code):
            _report(final_exit, final_exit)
    except (ImportError, OSError):
        pass  # it has used up its files, or emptied its path; its status will still tell


def watch() -> None:
    """From now on, this process's failure is news for the agent, and so is its stack."""
    global _watched_pid
    first_time = _watched_pid is None
    _watched_pid = os.getpid()
    _jaxrun_probe.start()
    if not first_time:
        return
    try:
        if not faulthandler.is_enabled():
            faulthandler.enable()
    except (AttributeError, OSError, RuntimeError, ValueError):
        pass  # the program has no stderr to print a crash on
    _watch_system_exit()
    if sys.version_info < (3, 12):
        _make_exit_raise_an_instance()
    _jaxrun_imports.after_import("threading", _watch_thread_shutdown)
    atexit.register(_on_program_ended)  # for a program without threads


def explain_missing_jax_once() -> None:
    """If the lack of JAX ends the program, the summary says so, and no traceback does."""
    print_traceback = sys.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        lacks_jax = isinstance(error, ModuleNotFoundError) and error.name == "jax"
        if lacks_jax and os.getpid() == _watched_pid and _uncaught_exception() is error:
            _report(error, None)
        if not (lacks_jax and _agent_will_report):
            print_traceback(kind, error, traceback)

    sys.excepthook = excepthook

"""Describes the exception or exit that ended a program, for the summary and the report."""

from __future__ import annotations

import builtins
import opcode
import os
import re
import sys
import traceback
from types import TracebackType
from typing import Any

_SIGINT_STATUS = 130
_MAX_FRAMES = 3
_MAX_CHAIN = 20

# JAX has no exception type for a missing peer, so its errors are known by their text.
_COMMUNICATION_CODE = re.compile(
    r"\b(UNKNOWN|INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED|FAILED_PRECONDITION|ABORTED|CANCELLED): "
)
_COMMUNICATION_TOPIC = re.compile(
    r"Gloo|gloo/|NCCL|has left the job|Barrier (failed|timed out)|timed out with key"
    r"|topolog(y|ies) failed|Socket closed|Connection reset"
)
_LIBRARY_FILE = re.compile(r"-packages/|/lib/python3|^<frozen ")


def ended_the_program(error: BaseException, trace: TracebackType | None) -> bool:
    """Whether `error` left the outermost frame, rather than being caught and remembered."""
    if trace is None:
        # The main program itself did not compile.
        script = sys.argv[0] if sys.argv else ""
        source = getattr(error, "filename", None) or script
        return isinstance(error, SyntaxError) and (
            script == "-c" or os.path.abspath(source) == os.path.abspath(script)
        )
    frame = trace.tb_frame
    last_instruction = opcode.opname[frame.f_code.co_code[frame.f_lasti]]
    return frame.f_back is None and "RETURN" not in last_instruction


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return "<unprintable>"


def _first_in_group(error: BaseException) -> BaseException:
    """An ExceptionGroup, as asyncio.TaskGroup raises, says only how many errors it holds."""
    group: Any = getattr(builtins, "ExceptionGroup", ())
    while isinstance(error, group):
        error = error.exceptions[0]
    return error


def _traceback(error: BaseException) -> str:
    try:
        return "".join(traceback.format_exception(type(error), error, error.__traceback__))
    except Exception:  # it imports modules, and calls the error's own methods
        return ""


def _is_communication_error(error: BaseException | None) -> bool:
    for _ in range(_MAX_CHAIN):
        if error is None:
            break
        text = _text(error)
        if _COMMUNICATION_CODE.search(text) and _COMMUNICATION_TOPIC.search(text):
            return True
        error = error.__cause__ or error.__context__
    return False


def _innermost_frames(error: BaseException) -> str:
    places = [
        (frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "/_jaxrun_" not in frame.f_code.co_filename
    ]
    own = [place for place in places if not _LIBRARY_FILE.search(place[0])]
    if isinstance(error, SyntaxError) and error.filename:
        return f'File "{error.filename}", line {error.lineno}'
    return "\n".join(
        f'File "{file}", line {line}, in {function}'
        for file, line, function in (own or places)[-_MAX_FRAMES:]
    )


def _exit_status(request: SystemExit) -> int:
    if request.code is None:
        return 0
    return request.code & 0xFF if isinstance(request.code, int) else 1


def _detail(error: BaseException, status: int) -> str:
    if isinstance(error, SystemExit):
        message = "" if isinstance(error.code, int) else f": {_text(error.code)}"
        return f"exited with status {status}{message}"
    kind = type(error)
    plain = kind.__module__ in ("builtins", "__main__")
    name = kind.__qualname__ if plain else f"{kind.__module__}.{kind.__qualname__}"
    text = _text(error).strip()
    return f"{name}: {text}" if text else name


def _hint(error: BaseException, is_communication: bool) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in ("jax", "jaxlib"):
        return (
            f"{sys.executable} has no JAX: install it there with pip install jax, "
            "or name another Python with --python PATH"
        )
    if is_communication:
        return "no other rank had failed: check that all make the same calls in the same order"
    return ""


def describe(error: BaseException, final_exit: SystemExit | None) -> dict[str, object] | None:
    """The fields of a failure, or None if the process exits with 0 all the same."""
    if final_exit is not None:
        status = _exit_status(final_exit)
    else:
        status = _SIGINT_STATUS if isinstance(error, KeyboardInterrupt) else 1
    if status == 0:
        return None
    cause = _first_in_group(error)
    is_communication = _is_communication_error(cause)
    return {
        "kind": "exit" if isinstance(error, SystemExit) else "exception",
        "status": status,
        "communication": int(is_communication),
        "detail": _detail(cause, status),
        "traceback": _traceback(error),
        "frames": _innermost_frames(cause),
        "hint": _hint(cause, is_communication),
    }

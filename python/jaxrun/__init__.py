"""jaxrun's Python API."""

import sys


def progress() -> None:
    """Tells --hang-timeout that this rank is getting on. Does nothing outside jaxrun."""
    probe = sys.modules.get("_jaxrun_probe")
    if probe is not None:
        probe.has_progressed = True  # type: ignore[attr-defined]

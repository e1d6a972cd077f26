"""Runs code when a module is imported, and finds the shim's own modules off sys.path."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_before_import: dict[str, Callable[[], None]] = {}
_after_import: dict[str, Callable[[], None]] = {}
_when_missing: dict[str, Callable[[], None]] = {}


class _NotifyingLoader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        name = self._spec.name
        if name in _before_import:
            _before_import.pop(name)()
        if sys.modules.get(name, module) is module:
            self._loader.exec_module(module)
        if name in _after_import:
            _after_import.pop(name)()


class _Finder:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith("_jaxrun_"):
            return self._ask_the_others(name, [self._folder], target)
        is_watched = name in _before_import or name in _after_import
        if not is_watched and name not in _when_missing:
            return None
        spec = self._ask_the_others(name, path, target)
        if spec is None and name in _when_missing:
            _when_missing.pop(name)()
        elif spec is not None and spec.loader is not None and is_watched:
            spec.loader = _NotifyingLoader(spec)  # type: ignore[assignment]
        return spec

    def _ask_the_others(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        # Only those after us: one that comes before may itself be asking us.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                return spec
        return None


def install(folder: str) -> None:
    sys.meta_path.insert(0, _Finder(folder))


def before_import(name: str, callback: Callable[[], None]) -> None:
    """Calls `callback` just before `name` runs. It may put a ready module in sys.modules."""
    _before_import[name] = callback


def after_import(name: str, callback: Callable[[], None]) -> None:
    """Calls `callback` once `name` is imported, which may be now."""
    if name in sys.modules:
        callback()
    else:
        _after_import[name] = callback


def when_missing(name: str, callback: Callable[[], None]) -> None:
    """Calls `callback` the first time that `name` is looked for in vain."""
    _when_missing[name] = callback

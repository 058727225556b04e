"""Compiles the engine's loops over records with numba, and keeps the result for the next start."""

import hashlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.types import unliteral

Function = TypeVar("Function", bound=Callable[..., Any])

# The loops allocate nothing. `_nrt` is numba's private switch for counting references to arrays,
# which would cost more than the arithmetic.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_modules: set[ModuleType | None] = set()  # that have compiled functions


def compiled(function: Function, forceinline: bool = False) -> Function:
    """For a function that only other compiled functions call."""
    _modules.add(inspect.getmodule(function))
    options: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": forceinline}
    dispatcher: Any = njit(**_OPTIONS, **options)(function)
    # numba would compile the function again for each constant that it is called with.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: resolve(list(map(unliteral, types)), named)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """The same, for one that runs for every record: a call would cost more than its work."""
    return compiled(function, forceinline=True)


def entry_point(function: Function, *also: ModuleType) -> Function:
    """For a function that Python calls.

    numba's cache notices changes to this function's file only. So the cached name includes a
    digest of each file whose compiled functions it may call, and of the modules `also`.
    """
    modules = [inspect.getmodule(function)]
    for module in modules:  # the list grows until it holds what they all import
        imported = set(map(inspect.getmodule, vars(module).values()))
        modules += (imported & _modules).difference(modules)
    sources = sorted(inspect.getsource(module) for module in (*modules, *also) if module)
    function.__qualname__ += "_" + hashlib.sha256("".join(sources).encode()).hexdigest()[:12]
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder can be written to, so each start compiles again
        return cast(Function, njit(**_OPTIONS)(function))

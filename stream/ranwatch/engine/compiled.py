"""Compiles the engine's loops over records with numba, and keeps the result for the next start.

All use of numba's private names is here. If a new version changes them, the engine's tests fail.
"""

import hashlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.compiler import Compiler
from numba.core.types import NamedTuple, unliteral
from numba.extending import models, register_model

Function = TypeVar("Function", bound=Callable[..., Any])

# The loops allocate nothing. `_nrt` is numba's private switch for counting references to arrays,
# which would cost more than the arithmetic.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,  # they are for array expressions, and take time
}
_modules: set[ModuleType | None] = set()  # that have compiled functions


class _ForLinking(Compiler):
    """Stops at LLVM's intermediate code, which the entry point links in and optimises.

    numba would optimise each function and make machine code of it, and again for each caller.
    """

    def compile_extra(self, function: Function) -> Any:
        context = self.state.targetctx
        self.state.flags.no_compile = True
        self.state.library = library = context.codegen().create_library(function.__name__)
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        result = super().compile_extra(function)
        context.insert_user_function(library, result.fndesc, [library])
        return result._replace(entry_point=library)


class _InOnePiece(models.TupleModel):
    """Passes a tuple as one argument. `Memory` would be 200, which are slow to compile."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@register_model(NamedTuple)
def _tuple_model(manager: Any, kind: Any) -> Any:
    is_ours = kind.instance_class.__module__.startswith("ranwatch.")
    return (_InOnePiece if is_ours else models.TupleModel)(manager, kind)


def compiled(function: Function, forceinline: bool = False) -> Function:
    """For a function that only other compiled functions call."""
    _modules.add(inspect.getmodule(function))
    options: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": forceinline}
    dispatcher: Any = njit(**_OPTIONS, **options, pipeline_class=_ForLinking)(function)
    dispatcher._insert = lambda *_: None  # Python never calls it
    # numba would compile the function again for each constant that it is called with.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: resolve(list(map(unliteral, types)), named)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Like `compiled`, for a function that runs for every record, where a call costs too much."""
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

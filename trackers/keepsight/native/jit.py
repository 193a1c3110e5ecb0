"""Compiles kernels with numba."""

import threading
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
from numba.core import codegen, compiler, types

from keepsight.native.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])

_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean}
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}  # NaN and infinity keep their meaning
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}

_uncompiled: list[Any] = []
_compiling = threading.Lock()


def kernel(function: Function) -> Function:
    """A kernel that other kernels call."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def lean(function: Function) -> Function:
    """A kernel that neither makes nor returns arrays, so it can skip numba's reference counting."""
    return cast(Function, numba.njit(**_OPTIONS, _nrt=False)(function))


def inlined(function: Function) -> Function:
    """A lean step of an inner loop, which must cost no call."""
    jit = numba.njit(**_OPTIONS, _nrt=False, forceinline=True, no_cpython_wrapper=True)
    return cast(Function, jit(function))


def entry(function: Function) -> Function:
    """A kernel that Python calls. `compile_entries` builds it for its annotated types alone."""
    dispatcher: Any = numba.njit(**_OPTIONS, pipeline_class=_EntryCompiler)(function)
    dispatcher._cache = KernelCache(function)
    _uncompiled.append(dispatcher)
    return cast(Function, dispatcher)


def compile_entries() -> None:
    """Compile or load every entry imported so far, so that none compiles during a stream."""
    with _compiling:
        while _uncompiled:
            dispatcher = _uncompiled[0]
            hints = get_type_hints(dispatcher.py_func, include_extras=True)
            del hints["return"]
            dispatcher.compile(tuple(map(_numba_type, hints.values())))
            dispatcher.disable_compile()
            del _uncompiled[0]


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is tuple:
        return types.Tuple([_numba_type(item) for item in get_args(annotation)])
    if get_origin(annotation) is Annotated:
        dtype, dimensions, borrowed = get_args(annotation)[1]
        return types.Array(getattr(types, dtype), dimensions, "A" if borrowed else "C", borrowed)
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], annotation)


class _SelfContained(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that calls only its own copies of other kernels.

    numba would call whichever copy the process met first. Fast math rounds each copy differently,
    so a process that compiled its kernels would give other boxes than one that loaded them.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN"):
                function.linkage = "internal"
        super()._optimize_final_module()


class _EntryCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., object]) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

"""Compiles kernels with numba."""

import threading
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
from numba import config, types
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from keepsight.native.cache import KernelCache
from keepsight.native.pipelines import EntryCompiler, InnerCompiler

Function = TypeVar("Function", bound=Callable[..., object])

_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean}
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}  # NaN and infinity keep their meaning
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}

check_types = bool(config.BOUNDSCHECK)
"""Whether entries check their arguments' types. Tests do; it takes longer than many kernels."""

_uncompiled: list[Any] = []
_compiling = threading.Lock()


class _Entry(CPUDispatcher):  # type: ignore[misc]
    compiled: Callable[..., object]

    def __call__(self, *arguments: object) -> object:
        return super().__call__(*arguments) if check_types else self.compiled(*arguments)


def kernel(function: Function) -> Function:
    """A kernel that other kernels call."""
    return _inner(function)


def lean(function: Function) -> Function:
    """A kernel that neither makes nor returns arrays, so it can skip numba's reference counting."""
    return _inner(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A lean step of an inner loop, which must cost no call."""
    return _inner(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def portable(function: Function) -> Function:
    """Plain Python, which is also compiled into any kernel that calls it."""
    register_jitable(error_model="numpy")(function)
    return function


def entry(function: Function) -> Function:
    """A kernel that Python calls. `compile_entries` builds it for its annotated types alone."""
    return _outer(function)


def brief_entry(function: Function) -> Function:
    """An entry that keeps the GIL, as it ends sooner than another thread could wake."""
    return _outer(function, nogil=False)


def compile_entries() -> None:
    """Compile or load every entry imported so far, so that none compiles during a stream."""
    with _compiling:
        while _uncompiled:
            dispatcher = _uncompiled[0]
            hints = get_type_hints(dispatcher.py_func, include_extras=True)
            del hints["return"]
            dispatcher.compiled = dispatcher.compile(tuple(map(_numba_type, hints.values())))
            dispatcher.disable_compile()
            del _uncompiled[0]


def _outer(function: Function, **options: bool) -> Function:
    dispatcher: Any = numba.njit(**_OPTIONS | options, pipeline_class=EntryCompiler)(function)
    dispatcher.__class__, dispatcher._cache = _Entry, KernelCache(function)
    _uncompiled.append(dispatcher)
    return cast(Function, dispatcher)


def _inner(function: Function, **options: bool) -> Function:
    dispatcher: Any = numba.njit(**_OPTIONS, **options, pipeline_class=InnerCompiler)(function)
    # numba would compile a kernel again for each constant that is passed to it.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: resolve(
        [*map(types.unliteral, kinds)], named
    )
    return cast(Function, dispatcher)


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

"""Compiles kernels with numba, and caches them."""

import contextlib
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_type_hints

import numba
from numba.core import caching, config, types
from numba.misc.appdirs import AppDirs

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
    dispatcher: Any = kernel(function)
    dispatcher._cache = _Cache(function)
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
    if arguments := get_args(annotation):
        dtype, dimensions, borrowed = arguments[1]
        return types.Array(getattr(types, dtype), dimensions, "A" if borrowed else "C", borrowed)
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], annotation)


def _source_digest() -> str:
    """numba notices an edit to a kernel's own file but not to its callees', so hash them all."""
    digest = hashlib.sha256(f"{numba.__version__} {config.BOUNDSCHECK}".encode())
    package = Path(__file__).parent.parent
    for folder in ("native", "vision", "fssl_ct", "sparse_pf"):
        for path in sorted((package / folder).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


_CACHE_ROOT = config.CACHE_DIR or AppDirs("keepsight", appauthor=False).user_cache_dir
_CACHE_FOLDER = str(Path(_CACHE_ROOT, f"kernels-{_source_digest()}"))


class _Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Unlike numba's own locators, it accepts a folder that cannot be written."""

    def get_cache_path(self) -> str:
        return _CACHE_FOLDER

    @classmethod
    def from_function(cls, function: Callable[..., object], path: str) -> "_Locator":
        return cls(function, path)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]  # noqa: N801
        _locator_classes = (_Locator,)

    def _guard_against_spurious_io_errors(self) -> contextlib.suppress:
        return contextlib.suppress(OSError)

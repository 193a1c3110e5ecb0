"""Compiles kernels with numba. docs/architecture.md says which decorator is for what."""

import ctypes
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba import config, types
from numba.core import cgutils, target_extension
from numba.core.registry import CPUDispatcher

from keepsight.native.annotations import fits, signature_of
from keepsight.native.cache import KernelCache
from keepsight.native.calls import indirect_function
from keepsight.native.pipelines import EntryCompiler, InnerCompiler, KernelTarget

Function = TypeVar("Function", bound=Callable[..., object])

_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}  # NaN and infinity keep their meaning
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}

check_types = bool(config.BOUNDSCHECK)
"""Whether entries check their arguments' types. Tests do; it takes longer than many kernels."""

_uncompiled: list["_Entry"] = []
_compiling = threading.RLock()


def kernel(function: Function) -> Function:
    """A kernel that is copied into those that call it."""
    return _inner(function)


def inlined(function: Function) -> Function:
    """A step of an inner loop. It is always merged into the loop, which can then be vectorised."""
    return _inner(function, forceinline=True)


def portable(*functions: Callable[..., object]) -> None:
    """Let kernels call these plain functions and methods, which round as they do in Python."""
    for function in functions:
        compiled: Any = _inner(function, fastmath=False)
        vars(function).update(kernel=compiled, _numba_type_=compiled._numba_type_)


def entry(function: Function) -> Function:
    """A kernel that Python calls. `compile_entries` builds it for its annotated types alone."""
    return _outer(function)


def brief_entry(function: Function) -> Function:
    """An entry that keeps the GIL, as it ends sooner than another thread could wake."""
    return _outer(function, nogil=False)


def subroutine(function: Function) -> Function:
    """A kernel that is compiled once, for its annotated types, however many kernels call it."""
    return _outer(function, no_cpython_wrapper=True)


def compile_entries() -> None:
    """Compile or load every entry imported so far, so that none compiles during a stream."""
    with _compiling:
        while _uncompiled:
            _uncompiled[0].build()
            del _uncompiled[0]


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """It has no machine code of its own, unless Python calls it, as tests and training do."""

    def __call__(self, *arguments: object, **named: object) -> object:
        return self._standalone(*arguments, **named)

    @cached_property
    def _standalone(self) -> Any:
        return numba.jit(**self.targetoptions, pipeline_class=EntryCompiler)(self.py_func)

    def add_overload(self, compiled: Any) -> None:
        self.overloads[compiled.signature.args] = compiled

    def get_call_template(self, kinds: Any, named: Any) -> Any:
        """numba would compile a kernel again for each constant that is passed to it."""
        plain = {name: types.unliteral(kind) for name, kind in named.items()}
        return super().get_call_template([*map(types.unliteral, kinds)], plain)


class _Entry(CPUDispatcher):  # type: ignore[misc]
    owner: type | None = None

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner = owner

    def __call__(self, *arguments: object) -> object:
        if check_types:
            self._check(arguments)
        return self._for_python(*arguments)

    def build(self) -> Any:
        """Compile or load it, and tell its callers where it is."""
        if not self.overloads:
            self.compile(self.signature)
        (compiled,) = self.overloads.values()
        self.address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        self.slot.value = self.address
        return compiled

    @cached_property
    def signature(self) -> Any:
        return signature_of(self.py_func, self.owner)

    @cached_property
    def slot(self) -> ctypes.c_void_p:
        return ctypes.c_void_p()

    @property
    def symbol(self) -> str:
        """Of its slot. Cached callers cannot hold an address, which changes with each process."""
        return f"{self.py_func.__module__}.{self.py_func.__qualname__}"

    @cached_property
    def _numba_type_(self) -> Any:
        def slot_in(builder: Any, _: Any) -> Any:
            declared = builder.module.globals.get(self.symbol)
            return declared or cgutils.add_global_variable(
                builder.module, cgutils.voidptr_t, self.symbol
            )

        return indirect_function(self.py_func, self.signature, slot_in)

    @cached_property
    def _for_python(self) -> Any:
        """A subroutine is built again, with the code that converts its arguments."""
        dispatcher = self
        if self.targetoptions.get("no_cpython_wrapper"):
            dispatcher = _dispatcher(self.py_func, {})
            dispatcher.owner = self.owner
        with _compiling:
            compile_entries()
            return dispatcher.build().entry_point

    def _check(self, arguments: tuple[object, ...]) -> None:
        for argument, wanted in zip(arguments, self.signature.args, strict=True):
            if not fits(given := numba.typeof(argument), wanted):
                raise TypeError(f"{self.symbol} takes {wanted}, not {given}")


def _outer(function: Function, **options: bool) -> Function:
    dispatcher = _dispatcher(function, options)
    llvm.add_symbol(dispatcher.symbol, ctypes.addressof(dispatcher.slot))
    _uncompiled.append(dispatcher)
    return cast(Function, dispatcher)


def _dispatcher(function: Callable[..., object], options: dict[str, bool]) -> _Entry:
    dispatcher: _Entry = numba.njit(**_OPTIONS | options, pipeline_class=EntryCompiler)(function)
    dispatcher.__class__, dispatcher._cache = _Entry, KernelCache(function, options)
    return dispatcher


def _inner(function: Function, **options: bool) -> Function:
    return cast(Function, _inner_jit(**_OPTIONS | options)(function))


def _inner_jit(**options: object) -> Callable[[Callable[..., object]], _Kernel]:
    def decorate(function: Callable[..., object]) -> _Kernel:
        dispatcher: _Kernel = numba.jit(**options, pipeline_class=InnerCompiler)(function)
        dispatcher.__class__ = _Kernel
        return dispatcher

    return decorate


# numba would give `np.empty`, `min` and the like machine code for each set of types, all unused.
target_extension.jit_registry[KernelTarget] = _inner_jit
target_extension.dispatcher_registry[KernelTarget] = CPUDispatcher

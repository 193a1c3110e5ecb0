"""When LLVM optimises a kernel, and whose copy of it runs."""

from collections.abc import Callable
from typing import Any

from numba.core import codegen, compiler


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Left for the entries that include it to optimise, rather than once for each level of call."""

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        self._finalized = True  # with no machine code


class _SelfContained(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that calls only its own copies of other kernels.

    numba would call whichever copy the process met first. Fast math rounds each copy differently,
    so a process that compiled its kernels would give other boxes than one that loaded them.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN"):
                function.linkage = "internal"
                function.name += (
                    ".own"  # LLVM may change its arguments, so nothing else may find it
                )
        super()._optimize_final_module()


class InnerCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., object]) -> Any:
        state, key = self.state, object()
        state.library = _Unoptimised(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = state.flags.no_cpython_wrapper = True
        compiled = super().compile_extra(function)
        state.targetctx.insert_user_function(key, compiled.fndesc, [compiled.library])
        return compiled._replace(entry_point=key)


class EntryCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., object]) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

"""The passes that numba and LLVM run on a kernel. Each one left out shortens a first start."""

from collections.abc import Callable
from typing import Any

from numba.core import codegen, compiler, target_extension, typed_passes, untyped_passes

from keepsight.native.references import PlanReferenceCounts

_UNUSED_PASSES = (  # kernels have no closures, `with` blocks or long array expressions
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.InlineInlinables,
    untyped_passes.LiteralUnroll,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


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

    def _optimize_functions(self, module: Any) -> None:
        """The module's passes include numba's for each function, so those need not run first."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN"):
                function.linkage = "internal"
                function.name += ".own"  # LLVM may change its arguments, so nothing may find it
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class KernelTarget(target_extension.CPU):  # type: ignore[misc]
    """Lets us choose how numba compiles the functions that it supplies, such as `np.empty`."""


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., object]) -> Any:
        self.state.targetctx.target = KernelTarget
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _UNUSED_PASSES]
        pipeline.add_pass_after(PlanReferenceCounts, typed_passes.NopythonTypeInference)
        pipeline.finalize()
        return [pipeline]


class InnerCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., object]) -> Any:
        state, key = self.state, object()
        state.library = _Unoptimised(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        state.flags.no_cpython_wrapper = state.flags.no_cfunc_wrapper = True
        compiled = super().compile_extra(function)
        state.targetctx.insert_user_function(key, compiled.fndesc, [compiled.library])
        return compiled._replace(entry_point=key)


class EntryCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., object]) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

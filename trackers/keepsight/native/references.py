"""Counts references to arrays with less code than numba would, as all of it has to be compiled."""

from functools import cache
from typing import Any

from numba.core import compiler_machinery
from numba.core.datamodel import default_manager
from numba.core.runtime.context import NRTContext


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=True)
class PlanReferenceCounts(compiler_machinery.AnalysisPass):  # type: ignore[misc]
    """A kernel that neither makes nor returns an array counts nothing: its caller holds them."""

    _name = "keepsight_plan_reference_counts"

    def __init__(self) -> None:  # abstract in numba
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        made = [
            signature.return_type
            for step, signature in state.calltypes.items()
            if getattr(step, "op", None) in ("call", "binop", "unary")
        ]
        called_by_python = not state.flags.no_cpython_wrapper
        if called_by_python or any(map(_is_counted, (state.return_type, *made))):
            state.targetctx.nrt = _Counter(state.targetctx, enabled=True)
        else:
            state.targetctx = state.targetctx.subtarget(enable_nrt=False)
        return False


class _Counter(NRTContext):  # type: ignore[misc]
    def get_meminfos(self, builder: Any, kind: Any, value: Any) -> list[tuple[Any, Any]]:
        """The counts in a value. numba would unpack all its numbers too, at every assignment."""
        model = default_manager[kind]
        found = [(kind, model.get_nrt_meminfo(builder, value))] if model.has_nrt_meminfo() else []
        for member, unpack in model.traverse(builder):
            if _is_counted(member):
                found += self.get_meminfos(builder, member, unpack(value))
        return found


@cache
def _is_counted(kind: Any) -> bool:
    """Whether a value of this type holds an array, or other memory that numba must free."""
    return bool(default_manager[kind].contains_nrt_meminfo())

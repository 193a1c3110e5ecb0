"""A kernel's value that Python holds for a later kernel, without the cost of converting it."""

from typing import Any, Generic, TypeVar

from numba import types
from numba.core.runtime import _nrt_python
from numba.experimental import structref
from numba.extending import NativeValue, box, overload, typeof_impl, unbox

Value = TypeVar("Value")


class Kept(Generic[Value]):
    """Only kernels can make one, with `keep`, or read it."""

    value: Value

    @staticmethod
    def numba_type(content: Any) -> Any:
        return _KeptType([("value", content)])


def keep(value: Value) -> Kept[Value]:
    raise TypeError("only a kernel can keep a value")


@structref.register
class _KeptType(types.StructRef):  # type: ignore[misc]
    pass


@overload(keep)  # type: ignore[untyped-decorator]
def _keep(value: Any) -> Any:
    kind = Kept.numba_type(value)

    def store(value: Any) -> Any:
        kept = structref.new(kind)
        kept.value = value
        return kept

    return store


# In Python it is numba's own counted reference.
_REFERENCE = types.MemInfoPointer(types.voidptr)
typeof_impl.register(_nrt_python._MemInfo)(lambda *_: _REFERENCE)


@box(_KeptType)  # type: ignore[untyped-decorator]
def _box(kind: _KeptType, value: Any, boxing: Any) -> Any:
    return boxing.box(_REFERENCE, boxing.context.make_helper(boxing.builder, kind, value).meminfo)


@unbox(_KeptType)  # type: ignore[untyped-decorator]
def _unbox(kind: _KeptType, reference: Any, unboxing: Any) -> Any:
    kept = unboxing.context.make_helper(unboxing.builder, kind)
    kept.meminfo = unboxing.unbox(_REFERENCE, reference).value
    return NativeValue(kept._getvalue())

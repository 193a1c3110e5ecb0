"""Python objects that kernels can use, so that a whole update runs without the GIL.

numba's own classes cannot be cached, and a named tuple is copied field by field at every call.
Here a kernel gets one address, of a copy of the fields that is laid out as numba holds values.
"""

import struct
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox

from keepsight.native.annotations import annotated_types, signature_of
from keepsight.native.calls import indirect_function, method_of
from keepsight.native.jit import compile_entries

Function = TypeVar("Function", bound=Callable[..., object])

_WORD = 8  # bytes of any scalar, address or length
_ARRAY_WORDS = 5  # before its shape and strides


class Struct:
    """Kernels can call its methods and read its annotated fields, and Python can also set those.

    A field is a number, an array, another Struct, or a tuple of them. Kernels keep what changes in
    arrays.
    """

    def __new__(cls, *_: object) -> Any:
        compile_entries()  # for the addresses of virtual methods, as when a new process unpickles
        made, layout = super().__new__(cls), _layout(cls)
        copy = np.zeros(layout.size, np.uint8)
        vars(made).update(_copy=copy.data, _address=copy.ctypes.data)
        for name, offset in layout.virtuals.items():
            struct.pack_into("P", copy.data, offset, getattr(cls, name).address)
        return made

    def __setattr__(self, name: str, value: object) -> None:
        if field := _layout(type(self)).fields.get(name):
            kind, offset = field
            vars(self)["_copy"][offset : offset + _size(kind)] = _packed(kind, value)
        super().__setattr__(name, value)  # which keeps it alive

    def __getstate__(self) -> dict[str, object]:
        """Without addresses, which would be those of the original's arrays."""
        return {key: value for key, value in vars(self).items() if key not in ("_copy", "_address")}

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    @classmethod
    def numba_type(cls) -> Any:
        return _StructType(cls)

    @property
    def _numba_type_(self) -> Any:
        return self.numba_type()


def virtual(method: Function) -> Function:
    """A method that each subclass has as a `subroutine` of just these types."""
    vars(method)["is_virtual"] = True
    return method


class _Layout:
    def __init__(self, owner: type) -> None:
        """Virtual methods come first, so that they are at the same places in every subclass."""
        methods = [each for base in owner.__mro__[::-1] for each in vars(base).items()]
        names = [name for name, each in methods if getattr(each, "is_virtual", False)]
        self.virtuals = {name: index * _WORD for index, name in enumerate(names)}
        self.size = len(names) * _WORD
        self.fields: dict[str, tuple[Any, int]] = {}
        for name, kind in annotated_types(owner).items():
            self.fields[name] = kind, self.size
            self.size += _size(kind)


_layout: Callable[[type], _Layout] = cache(_Layout)


@cache
def _size(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_size, kind))
    return _WORD * (_ARRAY_WORDS + 2 * kind.ndim if isinstance(kind, types.Array) else 1)


def _packed(kind: Any, value: Any) -> bytes:
    if isinstance(kind, types.BaseTuple):
        return b"".join(_packed(*pair) for pair in zip(kind, value, strict=True))
    if isinstance(kind, types.Array):
        if (value.dtype, value.ndim, value.flags.c_contiguous) != (kind.dtype.name, kind.ndim, 1):
            raise TypeError(f"the field takes {kind}")
        # Without an owner, it is never counted or freed.
        words = 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return struct.pack(f"{len(words)}q", *words)
    if isinstance(kind, _StructType):
        return struct.pack("P", value._address)
    return struct.pack({types.float64: "d", types.int64: "q", types.boolean: "?7x"}[kind], value)


class _StructType(types.Type):  # type: ignore[misc]
    def __init__(self, owner: type) -> None:
        self.instance_class = owner
        super().__init__(f"{owner.__module__}.{owner.__qualname__}")

    @property
    def key(self) -> type:
        return self.instance_class


register_model(_StructType)(models.OpaqueModel)


@templates.infer_getattr
class _Members(templates.AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, owner: _StructType, name: str) -> Any:
        if field := _layout(owner.instance_class).fields.get(name):
            return field[0]
        method = getattr(owner.instance_class, name, None)
        if getattr(method, "is_virtual", False) and "_numba_type_" not in vars(method):
            vars(method)["_numba_type_"] = _virtual_function(owner.instance_class, name)
        return method_of(owner, name)


def _virtual_function(owner: type, name: str) -> Any:
    method, offset = getattr(owner, name), _layout(owner).virtuals[name]
    return indirect_function(
        method, signature_of(method, owner), lambda builder, given: _at(builder, given[0], offset)
    )


@lower_getattr_generic(_StructType)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, owner: _StructType, address: Any, name: str) -> Any:
    def read(kind: Any, offset: int) -> Any:
        if isinstance(kind, types.BaseTuple):
            starts = accumulate(map(_size, kind), initial=offset)
            items = list(map(read, kind, starts))
            return context.make_tuple(builder, kind, items)
        pointer = context.get_data_type(kind).as_pointer()
        place = builder.bitcast(_at(builder, address, offset), pointer)
        return context.unpack_value(builder, kind, place)

    return read(*_layout(owner.instance_class).fields[name])


def _at(builder: Any, address: Any, offset: int) -> Any:
    return builder.gep(address, [cgutils.intp_t(offset)])


@unbox(_StructType)  # type: ignore[untyped-decorator]
def _unbox(_: _StructType, instance: Any, unboxing: Any) -> Any:
    number = unboxing.pyapi.object_getattr_string(instance, "_address")
    address = unboxing.pyapi.long_as_voidptr(number)
    unboxing.pyapi.decref(number)
    return NativeValue(address)

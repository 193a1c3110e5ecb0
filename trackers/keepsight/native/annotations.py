"""The numba type that an annotation stands for."""

import inspect
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from numba import types

_SCALARS = {
    str: types.unicode_type,
    float: types.float64,
    int: types.int64,
    bool: types.boolean,
    NoneType: types.none,
}


@cache
def numba_type(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        dtype, dimensions, borrowed = arguments[1]
        return types.Array(getattr(types, dtype), dimensions, "A" if borrowed else "C", borrowed)
    if origin is tuple:
        return types.Tuple([*map(numba_type, arguments)])
    if origin in (Union, UnionType):
        return types.Optional(numba_type(arguments[0]))
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if own := getattr(origin or annotation, "numba_type", None):
        return own(*map(numba_type, arguments))
    return types.BaseTuple.from_types([*annotated_types(annotation).values()], annotation)


def annotated_types(owner: object) -> dict[str, Any]:
    """The numba types of a class's fields."""
    hints = get_type_hints(owner, include_extras=True)
    return {name: numba_type(hint) for name, hint in hints.items()}


def signature_of(function: Callable[..., object], owner: type | None) -> Any:
    """A function's numba signature. For a method, `owner` is its class."""
    hints = {"self": owner} | get_type_hints(function, include_extras=True)
    taken = [numba_type(hints[name]) for name in inspect.signature(function).parameters]
    return numba_type(hints["return"])(*taken)


def fits(given: Any, wanted: Any) -> bool:
    """Whether a Python value of one type can be unboxed as the other."""
    if isinstance(wanted, types.Optional):
        return bool(given == types.none) or fits(given, wanted.type)
    if isinstance(wanted, types.BaseTuple) and isinstance(given, types.BaseTuple):
        return len(given) == len(wanted) and all(map(fits, given, wanted))
    if isinstance(wanted, types.Array) and isinstance(given, types.Array):
        return bool(given == wanted or given.can_convert_to(None, wanted))
    if isinstance(wanted, types.StructRef):  # its contents are known only to kernels
        return bool(given == types.MemInfoPointer(types.voidptr))
    numbers = {types.float64: types.Number, types.int64: types.Integer}
    return bool(given == wanted) or isinstance(given, numbers.get(wanted, ()))

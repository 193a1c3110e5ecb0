"""Two kinds of call that numba lacks: to a method, and to code that was compiled apart."""

import inspect
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils, errors, imputils
from numba.core.typing import templates
from numba.extending import lower_builtin, register_model


class Method(types.BoundFunction):  # type: ignore[misc]
    """A kernel with its first argument. At run time it is just that argument."""

    def __init__(self, function: Any, this: Any) -> None:
        self.function, self.this = function, this
        types.Type.__init__(self, f"{function} of {this}")

    @property
    def key(self) -> tuple[Any, Any]:
        return self.function, self.this

    def get_call_type(self, context: Any, arguments: Any, named: Any) -> Any:
        return self.function.get_call_type(context, (self.this, *arguments), named).as_method()

    def get_impl_key(self, signature: Any) -> Any:
        return self.function.get_impl_key(signature)


register_model(Method)(lambda models, method: models[method.this])


def method_of(owner: Any, name: str) -> Method | None:
    function = getattr(getattr(owner.instance_class, name, None), "_numba_type_", None)
    return function and Method(function, owner)


@templates.infer_getattr
class _TupleMethods(templates.AttributeTemplate):  # type: ignore[misc]
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Method | None:
        return method_of(owner, name)


def indirect_function(
    function: Callable[..., object],
    signature: Any,
    slot_of: Callable[[Any, Any], Any],
) -> Any:
    """The type of a function that is called through the address in a slot.

    numba would copy it into the caller, and then optimise it again.
    """

    def call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention, (returned, taken) = context.call_conv, (signature.return_type, signature.args)
        pointer = convention.get_function_type(returned, taken).as_pointer()
        callee = builder.load(builder.bitcast(slot_of(builder, arguments), pointer.as_pointer()))
        status, result = convention.call_function(builder, callee, returned, taken, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return imputils.fix_returning_optional(context, builder, signature, status, result)

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(call)

        def generic(self, arguments: Any, named: Any) -> Any:
            parameters = inspect.signature(function)
            given = parameters.bind(*arguments, **named).arguments
            for (name, kind), wanted in zip(given.items(), signature.args, strict=True):
                if not self.context.can_convert(kind, wanted):
                    raise errors.TypingError(
                        f"{function.__qualname__} takes {name} as {wanted}, not {kind}"
                    )
            return signature.replace(pysig=parameters)

    lower_builtin(call, types.VarArg(types.Any))(call)
    return types.Function(Template)

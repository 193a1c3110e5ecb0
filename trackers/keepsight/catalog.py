"""The trackers and their presets. Importing this compiles nothing."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module

from pydantic import ValidationError

from keepsight.errors import ParameterError, UnknownTrackerError, explain
from keepsight.methods.fssl_ct import params as fssl_ct
from keepsight.methods.sparse_pf import params as sparse_pf
from keepsight.model import Model
from keepsight.params import Params

_MODULES = {"grey": "paper", "channels": "robust"}  # of a method's package, by `appearance`


@dataclass(frozen=True)
class Method:
    summary: str
    params: type[Params]
    presets: Mapping[str, Params]
    package: str

    def build(self, params: Params) -> Model:
        """A blank model. The first call compiles its kernels or loads them."""
        module = import_module(f"{self.package}.{_MODULES[params.appearance]}")
        import_module("keepsight.native.jit").compile_entries()
        model: Model = module.build(params)
        return model


METHODS = {
    "fssl-ct": Method(
        "Compressive tracking with feature selection and two localisations",
        fssl_ct.FsslCtParams,
        fssl_ct.PRESETS,
        "keepsight.methods.fssl_ct",
    ),
    "sparse-pf": Method(
        "Two-stage sparse representation in a particle filter",
        sparse_pf.SparsePfParams,
        sparse_pf.PRESETS,
        "keepsight.methods.sparse_pf",
    ),
}


def resolve(name: str, preset: str, overrides: Mapping[str, object]) -> Params:
    """A preset's parameters with some of them replaced."""
    if not isinstance(name, str) or name not in METHODS:
        raise UnknownTrackerError(
            f"unknown tracker {reprlib.repr(name)}; choose {' or '.join(METHODS)}"
        )
    method = METHODS[name]
    if not isinstance(preset, str) or preset not in method.presets:
        raise ParameterError(
            f"unknown preset {reprlib.repr(preset)}; choose {' or '.join(method.presets)}"
        )
    known = method.params.model_fields
    for key in overrides:
        if key not in known:
            raise ParameterError(
                f"unknown parameter {reprlib.repr(key)} for {name}; it has {', '.join(known)}"
            )
    try:
        return method.params.model_validate({**dict(method.presets[preset]), **overrides})
    except ValidationError as error:
        raise ParameterError(f"invalid parameter for {name}: {explain(error)}") from None

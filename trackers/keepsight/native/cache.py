"""Keeps compiled kernels between runs.

numba's own cache names a file by its module's last name, misses edits to a kernel's callees, and
trusts what it reads. Here a file is named by all that went into it, and has a checksum.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, config, serialize
from numba.misc.appdirs import AppDirs

from keepsight.native.sources import source_digest
from keepsight.native.targets import runnable_with

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache:
    """One entry's files. Where they are damaged or out of reach, it is compiled again."""

    def __init__(self, function: Callable[..., object], options: dict[str, bool]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        if "<" in self._name:
            raise TypeError(f"{self._name} must be defined at the top of its module to be cached")
        self._source = source_digest(function.__module__), function.__code__.co_firstlineno, options
        root = config.CACHE_DIR or AppDirs("keepsight", appauthor=False).user_cache_dir
        self.cache_path = Path(root, "kernels")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Code for this very CPU, or else the fastest baked code that it can run."""
        context.refresh()
        triple, cpu, features = context.codegen().magic_tuple()
        for target in ((cpu, features), *runnable_with(features)):
            with suppress(OSError):
                stored = self._path(signature, triple, *target).read_bytes()
                checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(code).digest() == checksum:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        code = serialize.dumps(compiled._reduce())
        with suppress(OSError):
            self.cache_path.mkdir(parents=True, exist_ok=True)
            path = self._path(signature, *compiled.codegen.magic_tuple())
            path.write_bytes(hashlib.sha256(code).digest() + code)

    def _path(self, signature: Any, triple: str, cpu: str, features: str) -> Path:
        tools = sys.implementation.cache_tag, numba.__version__, config.BOUNDSCHECK, config.OPT
        key = repr((self._source, signature, tools, (triple, cpu, features)))
        return self.cache_path / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

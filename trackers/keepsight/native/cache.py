"""Keeps compiled kernels between runs."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

import numba
from numba.core import caching, config
from numba.misc.appdirs import AppDirs


def _source_digest() -> str:
    """numba notices an edit to a kernel's own file but not to its callees', so hash them all."""
    digest = hashlib.sha256(f"{numba.__version__} {config.BOUNDSCHECK}".encode())
    package = Path(__file__).parent.parent
    for folder in ("native", "vision", "fssl_ct", "sparse_pf"):
        for path in sorted((package / folder).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


_CACHE_ROOT = config.CACHE_DIR or AppDirs("keepsight", appauthor=False).user_cache_dir
_CACHE_FOLDER = str(Path(_CACHE_ROOT, f"kernels-{_source_digest()}"))


class _Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Unlike numba's own locators, it accepts a folder that cannot be written."""

    def get_cache_path(self) -> str:
        return _CACHE_FOLDER

    @classmethod
    def from_function(cls, function: Callable[..., object], path: str) -> "_Locator":
        return cls(function, path)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Where it cannot be read or written, kernels are compiled in memory."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]  # noqa: N801
        _locator_classes = (_Locator,)

    def _guard_against_spurious_io_errors(self) -> contextlib.suppress:
        return contextlib.suppress(OSError)

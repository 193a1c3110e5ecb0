import sys
from importlib import import_module, invalidate_caches
from textwrap import dedent

import pytest
from numba.core import config

from keepsight.native import jit, sources
from keepsight.native.jit import compile_entries


class Package:
    """A package of kernels, `toy`, with a kernel cache of its own."""

    def __init__(self, root):
        self.folder, self.cache = root / "toy", root / "cache"

    def write(self, path, source):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("from keepsight.native.jit import *\n" + dedent(source))

    def load(self, name):
        """As a new process would."""
        self.forget()
        module = import_module(f"toy.{name}")
        compile_entries()
        return module

    def forget(self):
        jit._uncompiled[:] = [e for e in jit._uncompiled if not e.symbol.startswith("toy.")]
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        sources.source_digest.cache_clear()
        sources._read.cache_clear()
        invalidate_caches()


@pytest.fixture
def toy(tmp_path, monkeypatch):
    package = Package(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_DIR", str(package.cache))
    yield package
    package.forget()

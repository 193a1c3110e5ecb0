"""`python -m keepsight.native.bake` fills the kernel cache for every CPU of this architecture."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from keepsight.native.jit import compile_entries
from keepsight.native.targets import PORTABLE, Target

_ENTRY = re.compile(rb"@(entry|brief_entry|subroutine)\n")


def bake(targets: Iterable[Target] = PORTABLE, package: str = "keepsight") -> None:
    """numba reads its target CPU only once, so each target is compiled in a process of its own."""
    for target in targets:
        print(f"Compiling the kernels for {target.cpu}", flush=True)
        code = f"from keepsight.native.bake import _compile; _compile({package!r})"
        cpu = {"NUMBA_CPU_NAME": target.cpu, "NUMBA_CPU_FEATURES": target.features}
        subprocess.run([sys.executable, "-c", code], env=os.environ | cpu, check=True)


def _compile(package: str) -> None:
    """Unlike `warm_up`, it runs no kernel, as this CPU may lack their instructions."""
    (folder,) = map(Path, import_module(package).__path__)
    for file in sorted(folder.rglob("*.py")):
        if _ENTRY.search(file.read_bytes()):
            import_module(".".join(file.relative_to(folder.parent).with_suffix("").parts))
    compile_entries()


if __name__ == "__main__":
    bake()

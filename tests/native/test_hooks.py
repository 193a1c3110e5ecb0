"""Each test fails if numba stops honouring one of the private names that `native` relies on.

The cache's `load_overload` and `save_overload` are tested in test_cache.py.
"""

import re

import numpy as np
import pytest
from numba.core.errors import NumbaError

from keepsight.native.jit import inlined, kernel, lean

CALLS = """
    @kernel
    def double(x):
        return 2 * x

    @kernel
    def quadruple(x):
        return double(double(x))

    @entry
    def answer(x: int) -> int:
        return quadruple(x)
"""


def module_of(dispatcher):
    (compiled,) = dispatcher.overloads.values()
    return compiled.library._final_module


def calls_double(dispatcher):
    return bool(re.search(r"call .*double", str(module_of(dispatcher))))


def test_an_inner_kernel_is_left_for_its_entry_to_optimise(toy):
    toy.write("paper.py", CALLS)
    paper = toy.load("paper")
    assert calls_double(paper.quadruple)
    assert not calls_double(paper.answer)
    assert paper.answer(3) == 12


def test_an_entry_shares_no_kernel_with_the_rest_of_the_process(toy):
    # LLVM cannot inline a recursive kernel away, so its linkage stays to be seen.
    toy.write(
        "paper.py",
        """
        @kernel
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        @entry
        def answer(n: int) -> int:
            return fibonacci(n)
        """,
    )
    paper = toy.load("paper")
    copies = [each for each in module_of(paper.answer).functions if "fibonacci" in each.name]
    assert {each.linkage.name for each in copies} == {"internal"}
    # The linker matches even internal functions by name, whatever has become of their arguments.
    originals = {each.name for each in module_of(paper.fibonacci).functions}
    assert originals.isdisjoint(each.name for each in copies)


def test_a_kernel_is_compiled_once_whatever_constants_it_is_given():
    double = kernel(lambda x: 2 * x)
    assert kernel(lambda: double(1) + double(2))() == 6
    assert [str(kind) for (kind,) in double.signatures] == ["int64"]


@pytest.mark.parametrize("decorator", [lean, inlined])
def test_a_lean_kernel_has_no_reference_counting_so_it_cannot_make_arrays(decorator):
    total = decorator(lambda n: np.ones(n).sum())
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        kernel(lambda: total(3))()


def test_an_inlined_kernel_is_marked_so_and_has_no_wrappers():
    double = inlined(lambda x: 2 * x)
    assert kernel(lambda x: double(x))(2) == 4
    (function,) = [each for each in module_of(double).functions if not each.is_declaration]
    assert b"alwaysinline" in b" ".join(function.attributes)


def test_an_entry_never_compiles_for_other_types_than_its_own(toy):
    toy.write("paper.py", CALLS)
    with pytest.raises(TypeError, match="takes int64, not array"):
        toy.load("paper").answer(np.zeros(2))

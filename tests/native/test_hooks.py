"""Each test fails if numba stops honouring one of the private names that `native` relies on.

The cache's `load_overload` and `save_overload` are tested in test_cache.py.
"""

import re

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

from keepsight.native.jit import inlined, kernel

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


def test_a_kernel_that_only_borrows_arrays_counts_no_references():
    first_row = kernel(lambda values: values[0])
    corner = kernel(lambda values: values[0][0])
    assert kernel(lambda values: first_row(values)[0] + corner(values))(np.ones((2, 2))) == 2
    assert "NRT_incref" in str(module_of(first_row))
    assert "NRT_incref" not in str(module_of(corner))


@pytest.mark.parametrize(
    "use",
    [
        lambda values: np.ones(3)[0],
        lambda values: values.copy()[0],
        lambda values: (values + values)[0],
        lambda values: (-values)[0],
        lambda values: doubled_in_a_tuple(values)[1][0],
    ],
)
def test_every_array_that_a_kernel_makes_is_freed(use):
    inner = kernel(use)
    outer, values = kernel(lambda values: inner(values)), np.ones(3)
    outer(values)
    _nrt_python.memsys_enable_stats()
    before = rtsys.get_allocation_stats()
    outer(values)
    after = rtsys.get_allocation_stats()
    _nrt_python.memsys_disable_stats()
    assert after.alloc - before.alloc == after.free - before.free > 1


@kernel
def doubled_in_a_tuple(values):
    return 1.0, 2 * values


def test_numbas_own_functions_are_left_to_the_entry_only_within_kernels():
    def padded(n):
        return np.zeros(max(n, 2), np.int16).size

    inner = kernel(padded)
    assert kernel(lambda n: inner(n))(1) == 2
    (compiled,) = inner.overloads.values()
    (zeros,) = {each for each in compiled.library._linking_libraries if "zeros" in each.name}
    assert type(zeros) is type(compiled.library)
    assert numba.njit(padded)(3) == 3


def test_an_inlined_kernel_is_marked_so_and_has_no_wrappers():
    double = inlined(lambda x: 2 * x)
    assert kernel(lambda x: double(x))(2) == 4
    (function,) = [each for each in module_of(double).functions if not each.is_declaration]
    assert b"alwaysinline" in b" ".join(function.attributes)


def test_an_entry_never_compiles_for_other_types_than_its_own(toy):
    toy.write("paper.py", CALLS)
    with pytest.raises(TypeError, match="takes int64, not array"):
        toy.load("paper").answer(np.zeros(2))

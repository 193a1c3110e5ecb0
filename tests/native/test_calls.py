import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numba.core.errors import TypingError

SUBROUTINES = """
    @entry
    def answer(x: int) -> float:
        return halved(x=x) + 1

    @subroutine
    def halved(x: int) -> float:
        if x < 0:
            raise ValueError("negative")
        return x / 2
"""
STRUCTS = """
    from typing import NamedTuple
    import numpy as np
    from keepsight.native.arrays import Floats1, Floats2
    from keepsight.native.kept import Kept, keep
    from keepsight.native.structs import Struct, virtual

    class Line(NamedTuple):
        rising: bool
        steep: bool
        slopes: Floats2
        start: int

        @kernel
        def at(self, x):
            return self.start + self.slopes[int(self.rising), int(self.steep)] * x

    class Step(Struct):
        @virtual
        def take(self, x: float) -> float: ...

    class Along(Step):
        line: Line

        @subroutine
        def take(self, x: float) -> float:
            return self.line.at(x)

    class Scale(Step):
        factor: float

        @subroutine
        def take(self, x: float) -> float:
            return self.factor * x

    class Total(Struct):
        step: Step
        sums: Floats1

        @entry
        def add(self, x: float) -> float:
            self.sums[0] += self.step.take(x)
            return self.sums[0]

    @entry
    def hold(values: Floats1) -> Kept[Floats1] | None:
        return keep(values) if len(values) else None

    @entry
    def last(kept: Kept[Floats1] | None) -> float:
        return -1.0 if kept is None else kept.value[-1]
"""


@pytest.fixture
def structs(toy):
    toy.write("structs.py", STRUCTS)
    return toy.load("structs")


def total_of(structs, factor):
    total = structs.Total()
    total.sums, total.step = np.zeros(1, "f4"), structs.Scale()
    total.step.factor = factor
    return total


def test_a_subroutine_is_called_and_not_copied_whether_compiled_or_loaded(toy):
    toy.write("paper.py", SUBROUTINES)
    (compiled,) = toy.load("paper").answer.overloads.values()
    assert not any("halved" in each.name for each in compiled.library.get_defined_functions())
    for file in [None, *toy.cache.glob("*/*")]:
        if file:
            file.unlink()
        paper = toy.load("paper")
        assert (paper.answer(5), paper.halved(5)) == (3.5, 2.5)
    with pytest.raises(ValueError, match="negative"):
        paper.answer(-1)


def test_a_subroutine_takes_only_its_own_types(toy):
    toy.write("paper.py", SUBROUTINES.replace("x=x", "(x, x)"))
    with pytest.raises(TypingError, match="halved takes x as int64"):
        toy.load("paper")


def test_kernels_read_a_structs_fields_as_they_are_now_and_call_its_own_methods(structs):
    total = total_of(structs, 3.0)
    assert total.add(2.0) == total.sums[0] == 6
    total.step.factor = 1.0
    assert total.add(2.0) == 8
    total.step = structs.Along()
    total.step.line = structs.Line(True, False, np.array([[1, 2], [3, 4]], "f4"), 100)
    assert total.add(2.0) == 8 + 106


@pytest.mark.parametrize("sums", [np.zeros(1), np.zeros((1, 1), "f4"), np.zeros(4, "f4")[::2]])
def test_a_field_refuses_an_array_that_kernels_would_misread(structs, sums):
    with pytest.raises(TypeError, match="float32"):
        structs.Total().sums = sums


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_a_struct_has_arrays_of_its_own(structs, clone):
    total = total_of(structs, 3.0)
    other = clone(total)
    assert (other.add(1.0), other.sums[0], total.sums[0]) == (3, 3, 0)


def test_a_kept_value_lives_just_as_long_as_python_holds_it(structs):
    values = np.arange(4, dtype="f4")
    alive, kept = weakref.ref(values), structs.hold(values)
    del values
    gc.collect()
    assert structs.last(kept) == structs.last(kept) == 3
    assert alive() is not None
    del kept
    assert alive() is None
    assert structs.last(structs.hold(np.zeros(0, "f4"))) == -1

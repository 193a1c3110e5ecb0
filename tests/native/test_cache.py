import pytest

ANSWER = """
    @entry
    def answer(x: int) -> int:
        return x + {}
"""


def was_loaded(dispatcher):
    return bool(dispatcher.stats.cache_hits)


def test_a_kernel_is_compiled_once_and_then_loaded(toy):
    toy.write("paper.py", ANSWER.format(1))
    assert not was_loaded(toy.load("paper").answer)
    answer = toy.load("paper").answer
    assert (was_loaded(answer), answer(1)) == (True, 2)


def test_entries_alike_in_name_file_name_and_line_are_kept_apart(toy):
    toy.write("first/paper.py", ANSWER.format(1))
    toy.write("second/paper.py", ANSWER.format(2))
    for loaded in (False, True):
        entries = [toy.load(f"{method}.paper").answer for method in ("first", "second")]
        assert [(was_loaded(entry), entry(0)) for entry in entries] == [(loaded, 1), (loaded, 2)]


def test_an_entry_that_a_function_makes_is_refused_as_its_name_is_not_its_own(toy):
    toy.write("paper.py", "def make(n):\n    return entry(lambda x: x + n)\n")
    with pytest.raises(TypeError, match="top of its module"):
        toy.load("paper").make(1)


@pytest.mark.parametrize(
    ("statement", "step"),
    [
        ("from toy.new.steps import step", "step"),
        ("from toy.new import steps", "steps.step"),
        ("from .new.steps import step", "step"),
        ("import toy.new.steps as steps", "steps.step"),
        ("if True: from toy.new.steps import step", "step"),
    ],
)
def test_an_edit_to_a_constant_of_a_callee_in_a_new_package_is_noticed(toy, statement, step):
    toy.write("paper.py", f"\n    {statement}" + ANSWER.format(f"{step}()"))
    toy.write("new/steps.py", "from toy.tunables import STEP\nstep = kernel(lambda: STEP)")
    for value in (1, 2):
        toy.write("tunables.py", f"STEP = {value}")
        assert toy.load("paper").answer(0) == value


def test_an_edit_to_a_module_that_the_kernel_does_not_import_compiles_nothing(toy):
    toy.write("paper.py", ANSWER.format(1))
    toy.write("app.py", "from toy.paper import answer")
    toy.load("app")
    toy.write("app.py", "from toy.paper import answer\nEDITED = True")
    assert was_loaded(toy.load("app").answer)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:2000] + bytes([data[2000] ^ 1]) + data[2001:],
    ],
    ids=["empty", "cut", "flipped"],
)
def test_a_damaged_cache_is_rebuilt(toy, damage):
    toy.write("paper.py", ANSWER.format(1))
    toy.load("paper")
    (file,) = toy.cache.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    for loaded in (False, True):
        answer = toy.load("paper").answer
        assert (was_loaded(answer), answer(1)) == (loaded, 2)


def test_a_kernel_that_holds_an_address_is_not_cached(toy):
    table = "\n    import numpy\n    TABLE = numpy.ones(10**6, 'i8')"
    toy.write("paper.py", table + ANSWER.format("TABLE[x]"))
    assert toy.load("paper").answer(1) == 2
    assert not was_loaded(toy.load("paper").answer)

"""`--detector`: the user's own function, loaded and run on a thread of its own."""

import importlib
import importlib.util
import operator
import sys
import traceback
from concurrent.futures import Future, wait
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np

from keepsight.detections import Detections, as_detections
from keepsight.errors import DetectionsError, KeepsightError
from keepsight.frames import Frame, checked_pixels
from keepsight_service.worker import Worker

DEFAULT_EVERY = 5
"""Frames from one run to the next, in a recording."""

_LAST_RUN_S = 2  # the wait for a run that is under way, since exiting under it may crash


class Detector:
    """`name` is FILE.py:FUNCTION or MODULE:FUNCTION.

    It is loaded on the thread that runs it, as settings such as PyTorch's hold for one thread.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._worker, self._closed = Worker(), False
        self._function = self._worker.submit(self._load).result()

    def submit(self, number: int, frame: Frame) -> Future[Detections]:
        """Queue a run on frame `number`. It gets a BGR copy, on which it may draw."""
        return self._worker.submit(self._run, number, frame)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        wait([self._worker.submit(lambda: None)], _LAST_RUN_S)

    def _load(self) -> Any:
        place, _, attribute = self.name.rpartition(":")
        if place.endswith(".py") and not Path(place).is_file():
            raise KeepsightError(f"cannot load the detector {self.name}: there is no such file")
        try:
            module = _run_file(Path(place)) if place.endswith(".py") else _import(place)
            function = operator.attrgetter(attribute)(module)
        except BaseException as error:
            raise KeepsightError(
                f"cannot load the detector {self.name}: {_describe(error)}"
            ) from error
        if not callable(function):
            raise KeepsightError(f"the detector {self.name} is not a function")
        return function

    def _run(self, number: int, frame: Frame) -> Detections:
        if self._closed:
            return Detections()
        try:
            found = self._function(np.array(checked_pixels(frame)[..., :3], order="C"))
        except BaseException as error:
            raise KeepsightError(
                f"the detector {self.name} failed on frame {number}: {_describe(error)}"
            ) from error
        try:
            return _in_pixels(as_detections(found)).with_seq(None)
        except DetectionsError as error:
            raise DetectionsError(
                f"cannot use what the detector {self.name} returned for frame {number}: {error}"
            ) from None


def _run_file(path: Path) -> ModuleType:
    """As with a script, the modules beside it can be imported."""
    sys.path.insert(0, str(path.resolve().parent))
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)  # where dataclasses and pickle look for it
    spec.loader.exec_module(module)
    return module


def _import(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` does
    return importlib.import_module(name)


def _describe(error: BaseException) -> str:
    """The error, and the outermost line of the user's code that led to it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    for step in traceback.extract_tb(error.__traceback__):
        if step.filename not in (__file__, importlib.__file__) and step.filename[0] != "<":
            return f"{text} ({Path(step.filename).name}, line {step.lineno})"
    return text


def _in_pixels(found: Detections) -> Detections:
    if 0 < np.max(found.boxes, initial=0) <= 1:
        raise DetectionsError("the boxes look like fractions of the frame; give them in pixels")
    return found

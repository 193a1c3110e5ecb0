"""What every benchmark shares: its options and input, how it compares times, and how it reports."""

import itertools
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from keepsight import Box
from keepsight.evaluation.sequences import find_sequences, load_sequence
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight_service.load.clip import Clip, encode

CLIP_SEQUENCE, CLIP_FRAMES, CLIP_SIZE = "Lemming", 200, (640, 480)

missed_goals = []


@dataclass(frozen=True)
class Options:
    videos: Path | None
    sequences: Path | None
    crowds: Path | None
    peers: Path | None
    before: Path | None
    quick: bool

    def pick(self, full, quick):
        return quick if self.quick else full

    def sample(self, folder):
        """The annotated videos in a folder: all of them, or every seventh in a quick run."""
        return find_sequences(folder)[:: self.pick(1, 7)]

    def clip(self):
        """One camera's JPEGs: of a real video if there is --sequences, or else generated."""
        if self.sequences:
            frames = load_sequence(self.sequences / CLIP_SEQUENCE)
            box = Box(*first_truth(frames)[0].tolist())
        else:
            frames = SyntheticClip(CLIP_FRAMES, CLIP_SIZE, occluder=False)
            box = frames.truth[0]
        return Clip([encode(frame) for frame in itertools.islice(frames, CLIP_FRAMES)], [box])


def first_truth(sequence):
    """The true boxes of a video's first target."""
    return next(iter(sequence.truths.values()))


def box_text(box):
    return ",".join(map(str, box))


def decode(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def timed(action, *arguments):
    """Milliseconds taken, and what was returned."""
    began = time.perf_counter()
    value = action(*arguments)
    return 1000 * (time.perf_counter() - began), value


class Rounds:
    """Takes each measure in turn, forwards and then backwards, so that drift touches all alike."""

    def __init__(self, count, measures):
        orders = itertools.cycle([list(measures), list(reversed(measures))])
        self._rounds = [{name: measures[name]() for name in next(orders)} for _ in range(count)]

    def median(self, name):
        return statistics.median(each[name] for each in self._rounds)

    def ratio(self, name, reference):
        return statistics.median(each[name] / each[reference] for each in self._rounds)


def show(label, value="", note=""):
    print(f"  {label:<50}{value:>14}   {note}".rstrip(), flush=True)


def check(label, value, unit="", *, at_least=None, at_most=None):
    """Show a figure beside its goal. If any goal is missed, the command exits with 1."""
    met = value >= at_least if at_most is None else value <= at_most
    goal = f"≥ {at_least:g}" if at_most is None else f"≤ {at_most:g}"
    show(label, f"{round(value, 2):g}{unit}", f"goal {goal}{unit}: {'met' if met else 'MISSED'}")
    if not met:
        missed_goals.append(label.strip())

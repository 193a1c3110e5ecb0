"""Stands for a detector of 50 ms: it keeps one core busy, and then gives a real one's saved boxes.

`RECORDED_RUNS` names a JSON list of them, with one entry for each call.
"""

import json
import os
import time
from pathlib import Path

import numpy as np

from keepsight import Detections

SECONDS = 0.05

runs = iter(json.loads(Path(os.environ["RECORDED_RUNS"]).read_text()))
numbers = np.ones(2**20)


def detect(_):
    done = time.thread_time() + SECONDS
    while time.thread_time() < done:
        np.sqrt(numbers, out=numbers)  # without the GIL, as in a network's layers
    return Detections(*next(runs, ()))

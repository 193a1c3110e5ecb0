"""Benchmarks of the trackers themselves. Run from the project's root.

python -m benchmarks.library [NAME ...] --sequences DIR [--nanotrack WEIGHTS_DIR] [--plots DIR]
"""

import argparse
from pathlib import Path

import cv2

from benchmarks.library import accuracy, recovery, speed
from benchmarks.report import parse_choice, run_each

BENCHMARKS = (
    accuracy.peers,
    accuracy.accuracy,
    accuracy.papers,
    accuracy.parts,
    recovery.recovery,
    speed.updates,
    speed.sizes,
    speed.threads,
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.library")
    parser.add_argument("--sequences", type=Path, metavar="DIR", help="annotated sequences")
    parser.add_argument("--nanotrack", type=Path, metavar="DIR", help="NanoTrack v2's ONNX files")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="where `peers` draws its plots")
    needs = {
        "nanotrack": {"peers", "updates"},
        "sequences": {"peers", "accuracy", "papers", "parts", "recovery", "updates"},
    }
    options, chosen = parse_choice(parser, BENCHMARKS, needs)
    cv2.setNumThreads(1)
    run_each(chosen, options)


main()

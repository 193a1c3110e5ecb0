"""Keepsight's benchmarks. Run them from the project's root, on Linux, with nothing else running."""

import argparse
import sys
import time
from pathlib import Path

import cv2

from benchmarks import regression
from benchmarks.features import comparison, detectors
from benchmarks.harness import Options, missed_goals
from benchmarks.library import accuracy, crowds, speed, status
from benchmarks.service import deletes, excess, sizing, soak, watchers, windows

# Each benchmark, and the options that it cannot run without.
NEEDS = {
    accuracy.accuracy: ("videos", "sequences"),
    accuracy.peers: ("videos", "sequences", "peers"),
    accuracy.slow_cameras: ("videos",),
    accuracy.parts: ("videos",),
    accuracy.papers: ("sequences",),
    status.exits: ("videos", "sequences"),
    status.splices: ("sequences",),
    crowds.crowds: ("videos", "sequences", "crowds"),
    speed.updates: ("videos", "sequences", "peers"),
    sizing.throughput: ("peers",),
    sizing.checkpoints: (),
    sizing.idle_memory: (),
    sizing.startup: (),
    windows.windows: ("videos", "peers"),
    comparison.features: (),
    detectors.detector: ("videos", "crowds"),
    detectors.detector_bytes: ("videos", "crowds"),
    watchers.watchers: (),
    excess.memory_cap: (),
    excess.fair_turns: (),
    deletes.deletes: (),
    soak.soak: (),
    regression.regression: ("before",),
}
BENCHMARKS = {each.__name__.replace("_", "-"): each for each in NEEDS}


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:<16}{each.__doc__}" for name, each in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="+", choices=BENCHMARKS, metavar="NAME", help="see below")
    for flag, metavar, meaning in [
        ("--videos", "DIR", "annotated videos of drones, animals, sport and traffic"),
        ("--sequences", "DIR", "annotated sequences, mostly from OTB"),
        ("--crowds", "DIR", "a real detector's NAME.det.txt for videos of crowds"),
        ("--peers", "DIR", "a folder for each tracker to compare with"),
        ("--before", "PYTHON", "the interpreter of an environment that has an earlier release"),
    ]:
        parser.add_argument(flag, type=existing_path, metavar=metavar, help=meaning)
    parser.add_argument("--quick", action="store_true", help="short runs, for rough figures")
    arguments = vars(parser.parse_args())
    names = arguments.pop("names")
    for name in names:
        if missing := [f"--{flag}" for flag in NEEDS[BENCHMARKS[name]] if not arguments[flag]]:
            parser.error(f"{name} needs {' and '.join(missing)}")
    return names, Options(**arguments)


def existing_path(text):
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()  # servers run in a folder of their own


def main():
    names, options = parse_arguments()
    cv2.setNumThreads(1)
    for name in names:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        began = time.perf_counter()
        BENCHMARKS[name](options)
        print(f"  (took {time.perf_counter() - began:.0f} s)", flush=True)
    if missed_goals:
        sys.exit(f"Missed: {'; '.join(missed_goals)}")


if __name__ == "__main__":
    main()

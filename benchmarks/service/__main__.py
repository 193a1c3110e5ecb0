"""Benchmarks of the service and the command line. Linux only; run from the project's root.

python -m benchmarks.service [NAME ...] --nanotrack WEIGHTS_DIR [--sequence DIR] [--quick]
"""

import argparse
from pathlib import Path

from benchmarks.report import parse_choice, run_each
from benchmarks.service import ceiling, endurance, faults, interfaces, speed, watchers
from benchmarks.service.harness import Options

BENCHMARKS = (
    speed.round_trip,
    speed.throughput,
    speed.arrays,
    speed.regression,
    ceiling.gil,
    watchers.watchers,
    endurance.overload,
    endurance.idle_memory,
    endurance.frame_memory,
    endurance.session_memory,
    faults.memory_cap,
    faults.fair_turns,
    faults.deletes,
    interfaces.startup,
    interfaces.requests,
    interfaces.commands,
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service")
    parser.add_argument("--nanotrack", type=Path, metavar="DIR", help="NanoTrack v2's ONNX files")
    parser.add_argument(
        "--sequence", type=Path, metavar="DIR", help="an annotated sequence, not a generated scene"
    )
    parser.add_argument(
        "--before", default="HEAD", metavar="COMMIT", help="the server to compare with"
    )
    parser.add_argument("--quick", action="store_true", help="short runs, and no cold start")
    arguments, chosen = parse_choice(parser, BENCHMARKS, {"nanotrack": {"throughput", "arrays"}})
    run_each(
        chosen, Options(arguments.nanotrack, arguments.sequence, arguments.quick, arguments.before)
    )


main()

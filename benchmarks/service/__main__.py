"""Benchmarks of the service and the command line. Linux only; run from the project's root.

python -m benchmarks.service [NAME ...] --nanotrack WEIGHTS_DIR [--sequence DIR] [--quick]
"""

import argparse
from pathlib import Path

from benchmarks.service import endurance, interfaces, speed
from benchmarks.service.harness import Options, timed

BENCHMARKS = {
    benchmark.__name__.replace("_", "-"): benchmark
    for benchmark in (
        speed.round_trip,
        speed.throughput,
        speed.arrays,
        endurance.overload,
        endurance.idle_memory,
        endurance.frame_memory,
        endurance.session_memory,
        interfaces.startup,
        interfaces.requests,
        interfaces.commands,
    )
}
NEED_NANOTRACK = {"throughput", "arrays"}


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.service",
        epilog="\n".join(f"{name:<16}{each.__doc__}" for name, each in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="which to run; by default all")
    parser.add_argument("--nanotrack", type=Path, metavar="DIR", help="NanoTrack v2's ONNX files")
    parser.add_argument(
        "--sequence", type=Path, metavar="DIR", help="an annotated sequence, not a generated scene"
    )
    parser.add_argument("--quick", action="store_true", help="short runs, and no cold start")
    arguments = parser.parse_args()
    names = arguments.names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is called {unknown[0]}; --help lists them")
    if not arguments.nanotrack and (needy := NEED_NANOTRACK.intersection(names)):
        parser.error(f"--nanotrack is needed for {' and '.join(sorted(needy))}")
    options = Options(arguments.nanotrack, arguments.sequence, arguments.quick)
    for name in names:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        ms, _ = timed(BENCHMARKS[name], options)
        print(f"  (took {ms / 1000:.0f} s)")


main()

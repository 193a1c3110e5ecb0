"""Choosing benchmarks on the command line, and printing their figures."""

import argparse
import time


def parse_choice(parser, benchmarks, needs):
    """The parsed flags and the benchmarks named. `needs` lists, by flag, those that need it."""
    known = {each.__name__.replace("_", "-"): each for each in benchmarks}
    parser.add_argument("names", nargs="*", metavar="NAME", help="which to run; by default all")
    parser.epilog = "\n".join(f"{name:<16}{each.__doc__}" for name, each in known.items())
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    arguments = parser.parse_args()
    names = arguments.names or list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark is called {unknown[0]}; --help lists them")
    for flag, needy in needs.items():
        if not getattr(arguments, flag) and (asked := needy.intersection(names)):
            parser.error(f"--{flag} is needed for {' and '.join(sorted(asked))}")
    return arguments, {name: known[name] for name in names}


def run_each(benchmarks, options):
    for name, benchmark in benchmarks.items():
        print(f"\n{name}: {benchmark.__doc__}", flush=True)
        began = time.perf_counter()
        benchmark(options)
        print(f"  (took {time.perf_counter() - began:.0f} s)")


def show(label, value, note=""):
    print(f"  {label:<46}{value:>16}   {note}".rstrip(), flush=True)


def against(value, *, at_least=None, at_most=None, unit="×"):
    met = value >= at_least if at_most is None else value <= at_most
    bound = f"≥ {at_least:g}" if at_most is None else f"≤ {at_most:g}"
    return f"goal {bound}{unit}: {'met' if met else 'MISSED'}"


def judge(label, value, *, unit="×", **goal):
    show(label, f"{value:.2f}{unit}", against(value, unit=unit, **goal))

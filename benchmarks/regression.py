"""This checkout against an earlier release, which has an environment of its own."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.harness import Rounds, box_text, check, first_truth, show
from benchmarks.library.runs import PRESETS
from benchmarks.service.servers import (
    Server,
    as_windows,
    frames_a_second,
    hd_clip,
    keepsight_command,
    on_one_core,
    seconds_to_first_ready,
)
from keepsight.evaluation.sequences import find_folders, load_sequence


def regression(options):
    """Against the release in --before: frames a second, a first start and, on --videos, boxes."""
    pythons = {"before": options.before, "now": None}
    _compare_speed(options, pythons)
    if options.videos:
        _compare_boxes(options, pythons)
    if not options.quick:
        starts = {name: partial(seconds_to_first_ready, python) for name, python in pythons.items()}
        rounds = Rounds(2, starts)
        show("a first start", _both(rounds, "s"), f"{rounds.ratio('now', 'before'):.2f}×")


def _compare_speed(options, pythons):
    unstarted = [Server(*keepsight_command(python), "serve") for python in pythons.values()]
    with on_one_core(*unstarted) as servers:
        loads = {
            "whole 640×480 JPEGs": options.clip(),
            "windows of 1080p frames": as_windows(servers[0], hd_clip(target_width=100)),
        }
        for label, clip in loads.items():
            rates = {
                name: partial(frames_a_second, server, clip, windows=bool(clip.parts))
                for name, server in zip(pythons, servers, strict=True)
            }
            rounds = Rounds(options.pick(10, 4), rates)
            show(f"{label}, on one core", _both(rounds, "fps"))
            check("  now / before", rounds.ratio("now", "before"), "×", at_least=0.95)


def _compare_boxes(options, pythons):
    folders = list(find_folders(options.videos).values())[:: options.pick(11, 40)]
    for tracker, preset in PRESETS:
        differences = []
        for folder in folders:
            flags = "--tracker", tracker, "--preset", preset
            with ThreadPoolExecutor() as pool:
                before, now = pool.map(partial(_tracked_boxes, folder, flags), pythons.values())
            differences.append(np.abs(now - before).max())
        note = f"the same in {differences.count(0)} of {len(folders)} videos"
        show(f"{tracker} {preset}, largest change in a box", f"{max(differences):.3g} px", note)


def _tracked_boxes(folder, flags, python):
    box = box_text(first_truth(load_sequence(folder))[0])
    track = [*keepsight_command(python), "track", folder, f"--box={box}", "--format=jsonl", *flags]
    results = map(json.loads, subprocess.check_output(track).splitlines())
    return np.array([list(result["targets"][0]["box"].values()) for result in results])


def _both(rounds, unit):
    return f"{rounds.median('before'):.1f} → {rounds.median('now'):.1f} {unit}"

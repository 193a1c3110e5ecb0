"""One-pass accuracy: beside the peers, beside the papers, and part by part."""

from functools import partial

from benchmarks.harness import show
from benchmarks.library.runs import (
    FSSL_CT_PAPER,
    SEEDS,
    SPARSE_PF_PAPER,
    mean_of,
    ours,
    robust_trackers,
    run_all,
)
from benchmarks.library.status import show_calibration, show_status
from benchmarks.peers.opencv_trackers import available_peers
from keepsight.evaluation.sequences import find_sequences, kept_out

# FSSL-CT without what its paper adds to compressive tracking.
PLAIN_COMPRESSIVE = {
    "sub_regions": False,
    "adaptive_rate": False,
    "update_threshold": 0,
    "target_memory": 0.85,
    "background_memory": 0.85,
    "weighted": False,
    "coarse_share": 1,
    "fine_share": 1,
    "coarse_step": 1,
}
PARTS = {
    "the box estimator": {"estimate_box": False},
    "colour": {"colour_weight": 0},
    "movement": {"movement_weight": 0},
    "re-detection": {"recover": False},
    "holding": {"hold_below": 0},
}


def accuracy(options):
    """The robust presets' boxes, statuses and confidence."""
    unseen = {name: [] for name in robust_trackers()}
    for folder in (options.videos, options.sequences):
        for name, (runs, unseen_runs) in _score(options, folder, robust_trackers()).items():
            unseen[name] += unseen_runs
            show_status(f"{name}, {folder.name}", runs)
            targets = sorted({run.target for run in runs})
            print("   ", ", ".join(f"{each} {mean_of(runs, [each]).auc:.2f}" for each in targets))
    for name, runs in unseen.items():
        show_status(f"{name}, both kept-out thirds", runs)
        show_calibration(name, runs)


def peers(options):
    """Other trackers' boxes on the same videos."""
    trackers = available_peers(options.peers)
    if "NanoTrack v3 (onnxruntime)" in trackers:
        del trackers["NanoTrack v3"]  # the same network, at half the speed
    for folder in (options.videos, options.sequences):
        _score(options, folder, trackers, seeds=1)


def slow_cameras(options):
    """AUC when only every sixth frame is given."""
    _score(options, options.videos, robust_trackers(), every=6)


def parts(options):
    """AUC with one part of robust FSSL-CT turned off."""
    trackers = {f"without {part}": ours("fssl-ct", **off) for part, off in PARTS.items()}
    _score(options, options.videos, trackers)


def papers(options):
    """Each method on its paper's sequences."""
    plain = partial(ours, "fssl-ct", "paper", **PLAIN_COMPRESSIVE)
    variants = {"additions off": plain(), "also rectangles of any size": plain(largest_rectangle=1)}
    for name, targets, measure, trackers in [
        ("fssl-ct", FSSL_CT_PAPER, "success", variants),
        ("sparse-pf", SPARSE_PF_PAPER, "auc", {}),
    ]:
        trackers |= {preset: ours(name, preset) for preset in ("paper", "robust")}
        show(f"{name}, {measure}", "  ".join((*targets, "mean")))
        seeds = options.pick(5, 1)
        for label, runs in run_all(options.sequences, trackers, seeds, targets).items():
            scores = [mean_of(runs, [each]) for each in targets] + [mean_of(runs)]
            show(label, "  ".join(f"{getattr(score, measure):.3f}" for score in scores))


def _score(options, folder, trackers, seeds=SEEDS, every=1):
    """Shows each tracker's scores. Returns, by its name, all its runs and the kept-out ones."""
    targets = {target for sequence in options.sample(folder) for target in sequence.truths}
    unseen, results = kept_out(find_sequences(folder)), {}
    for name, runs in run_all(folder, trackers, options.pick(seeds, 1), targets, every).items():
        results[name] = runs, [run for run in runs if run.target in unseen]
        for label, part in zip(("all", "kept out"), results[name], strict=True):
            score = mean_of(part)
            note = f"success {score.success:.3f}  precision {score.precision:.3f}"
            show(f"{name}, {folder.name}, {label}", f"AUC {score.auc:.3f}", note)
    return results

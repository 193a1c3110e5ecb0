"""One-pass accuracy: beside the peers, beside the papers, and part by part."""

import cv2
import numpy as np

from benchmarks.library.runs import (
    FSSL_CT_PAPER,
    PRESETS,
    SPARSE_PF_PAPER,
    mean_of,
    ours,
    roc_auc,
    run_all,
)
from benchmarks.peers import Peer, nanotrack
from benchmarks.report import show
from keepsight.evaluation.metrics import overlaps
from keepsight.evaluation.plots import save_plots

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
    "colour": ("fssl-ct", {"colour_weight": 0}),
    "movement": ("fssl-ct", {"movement_weight": 0}),
    "size, aspect and angle": ("fssl-ct", {"scale_rate": 0, "aspect_rate": 0, "angle_rate": 0}),
    "holding": ("fssl-ct", {"hold_below": 0}),
    "recovery": ("fssl-ct", {"recover": False}),
    "feature selection": ("fssl-ct", {"coarse_share": 1, "fine_share": 1}),
    "rounds": ("sparse-pf", {"rounds": 1}),
    "background templates": ("sparse-pf", {"background_weight": 0}),
}


def _summary(score):
    return f"success {score.success:.3f}  AUC {score.auc:.3f}  precision {score.precision:.3f}"


def peers(options):
    """Every preset over 3 seeds, NanoTrack, and CSRT if this OpenCV has it."""
    others = {"NanoTrack": lambda _: Peer(nanotrack(options.nanotrack))}
    if hasattr(cv2, "TrackerCSRT"):
        others["CSRT"] = lambda _: Peer(cv2.TrackerCSRT.create())
    runs = run_all(options.sequences, {" ".join(each): ours(*each) for each in PRESETS}, seeds=3)
    runs |= run_all(options.sequences, others, seeds=1)
    scores = {name: mean_of(each) for name, each in runs.items()}
    for name, score in scores.items():
        show(name, _summary(score))
    if options.plots:
        save_plots(scores, options.plots)


def accuracy(options):
    """The robust presets over 3 seeds: by subset, by target, and the worth of their confidence."""
    trackers = {name: ours(name) for name in ("fssl-ct", "sparse-pf")}
    for name, runs in run_all(options.sequences, trackers, seeds=3).items():
        targets = sorted({run.target for run in runs})
        subsets = {
            "all": targets,
            "every third target, not tuned on": targets[2::3],
            "its paper's": FSSL_CT_PAPER if name == "fssl-ct" else SPARSE_PF_PAPER,
        }
        for label, subset in subsets.items():
            show(f"{name}, {label}", _summary(mean_of(runs, subset)))
        overlap = np.concatenate([overlaps(run.boxes, run.truth) for run in runs])
        confidence, known = np.concatenate([run.confidence for run in runs]), ~np.isnan(overlap)
        show(
            f"{name}, ROC AUC of confidence",
            f"{roc_auc(confidence[known], overlap[known] > 0.2):.3f}",
        )
        print("   ", ", ".join(f"{each} {mean_of(runs, [each]).auc:.2f}" for each in targets))


def papers(options):
    """Each method on its paper's sequences, over 5 seeds."""
    plain = {
        "additions off": ours("fssl-ct", "paper", **PLAIN_COMPRESSIVE),
        "also rectangles of any size": ours(
            "fssl-ct", "paper", **PLAIN_COMPRESSIVE, largest_rectangle=1
        ),
    }
    tables = (
        (
            "fssl-ct",
            FSSL_CT_PAPER,
            "success",
            plain,
        ),
        ("sparse-pf", SPARSE_PF_PAPER, "auc", {}),
    )
    for name, targets, measure, trackers in tables:
        trackers |= {preset: ours(name, preset) for preset in ("paper", "robust")}
        show(f"{name}, {measure}", "  ".join((*targets, "mean")))
        for label, runs in run_all(options.sequences, trackers, 5, targets).items():
            scores = [mean_of(runs, [each]) for each in targets] + [mean_of(runs)]
            show(label, "  ".join(f"{getattr(score, measure):.3f}" for score in scores))


def parts(options):
    """AUC over 3 seeds with one part of a robust preset turned off."""
    trackers = {name: ours(name) for name in ("fssl-ct", "sparse-pf")}
    trackers |= {f"{name} without {part}": ours(name, **off) for part, (name, off) in PARTS.items()}
    for name, runs in run_all(options.sequences, trackers, seeds=3).items():
        show(name, f"{mean_of(runs).auc:.3f}")

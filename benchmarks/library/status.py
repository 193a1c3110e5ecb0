"""Whether `tracking` and confidence can be believed: as filmed, at an exit, and after a cut."""

import itertools

import numpy as np

from benchmarks.harness import show
from benchmarks.library.runs import SEEDS, each_sequence, in_colour, robust_trackers
from keepsight.evaluation.runner import run_one_pass
from keepsight.evaluation.status import good_frames_kept, wrongly_tracking
from keepsight.evaluation.trials import plan_exit, splice

EXIT_FRAMES = 600
LEAST_GONE, LEAST_BACK = 15, 10  # frames, for an exit or a return to count
BEFORE, FOREIGN, AFTER = 40, 30, 15  # the frames of a splice


def show_status(name, runs):
    show(f"{name}, wrongly tracking", f"{wrongly_tracking(runs):.1%}")
    show(f"{name}, good frames kept", f"{good_frames_kept(runs):.1%}")


def show_calibration(name, runs):
    confidence = np.concatenate([run.confidence[1:] for run in runs])
    on_target = np.concatenate([run.overlaps[1:] > 0.3 for run in runs])
    fifths = np.minimum(confidence * 5, 4).astype(int)
    for fifth in np.unique(fifths):
        said, seen = confidence[fifths == fifth], on_target[fifths == fifth].mean()
        label = f"{name}, on target at confidence {said.mean():.2f}"
        show(label, f"{seen:.2f}", f"{len(said):,} frames")


def exits(options):
    """Each video cropped so that its target leaves, and perhaps returns."""
    trackers, seeds = robust_trackers(), options.pick(SEEDS, 1)

    def follow(sequence):
        for target, truth in sequence.truths.items():
            plan = plan_exit(truth[:EXIT_FRAMES])
            if plan and plan.gone.sum() >= LEAST_GONE:
                frames = in_colour(itertools.islice(sequence, EXIT_FRAMES))
                cropped = (frame[:, plan.columns] for frame in frames)
                for run in run_one_pass(cropped, {target: plan.truth}, trackers, range(seeds)):
                    yield run, plan

    sequences = options.sample(options.videos) + options.sample(options.sequences)
    results = each_sequence(follow, sequences)
    for name in trackers:
        gone, back = [], []
        for run, plan in (each for each in results if each[0].tracker == name):
            gone.append(1 - run.tracking[plan.gone].mean())
            if plan.back.sum() >= LEAST_BACK:
                back.append((run.tracking & (run.overlaps > 0.3))[plan.back].mean())
        show(f"{name}, gone, on {len(gone) // seeds} videos", f"{np.mean(gone):.1%}")
        show(f"{name}, back, on {len(back) // seeds} videos", f"{np.mean(back):.1%}")


def spliced_runs(sequences, trackers, seeds):
    """The seed also picks the foreign video."""
    for seed, (index, sequence) in itertools.product(range(seeds), enumerate(sequences)):
        own = list(in_colour(itertools.islice(sequence, BEFORE + AFTER)))
        other = sequences[(index + 1 + 7 * seed % (len(sequences) - 1)) % len(sequences)]
        foreign = list(in_colour(itertools.islice(other, FOREIGN)))
        for target, truth in sequence.truths.items():
            frames, truth = splice(own, truth, foreign, BEFORE)
            yield from run_one_pass(frames, {target: truth}, trackers, [seed])


def splices(options):
    """30 frames of another video, and then the target a third of the frame away."""
    trackers = robust_trackers()
    runs = list(spliced_runs(options.sample(options.sequences), trackers, options.pick(SEEDS, 1)))
    for name in trackers:
        own = [run for run in runs if run.tracker == name]
        honest = 1 - np.mean([run.tracking[BEFORE : BEFORE + FOREIGN] for run in own])
        back = np.mean([(run.tracking & (run.overlaps > 0.5))[-AFTER:].any() for run in own])
        show(f"{name}, foreign frames not `tracking`", f"{honest:.1%}")
        show(f"{name}, targets back within {AFTER} frames", f"{back:.1%}")

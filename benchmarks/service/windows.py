"""HD cameras whose arrays go to a server as small JPEG windows."""

import itertools
import statistics
from functools import partial

import cv2
import numpy as np

import keepsight
from benchmarks.harness import Rounds, first_truth, show
from benchmarks.library.runs import in_colour
from benchmarks.service.servers import (
    HD,
    STREAM_DEPTH,
    as_windows,
    frames_a_second,
    hd_clip,
    nanotrack_server,
    on_one_core,
)
from keepsight.evaluation.metrics import overlaps, score
from keepsight.evaluation.sequences import find_sequences
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.evaluation.trials import splice
from keepsight_service.client import Client
from tests.support.servers import ServerProcess

UHD = 3840, 2160
WIDTHS = 30, 100, 250, 600  # of the generated target, in pixels
VIDEO_FRAMES = 150
BEFORE, AWAY, AFTER = 20, 40, 60  # the frames of a splice


def windows(options):
    """HD frames sent as windows: their bytes, their accuracy, and how many a core takes."""
    widths = options.pick(WIDTHS, WIDTHS[1:2])
    with ServerProcess() as server, Client(server.url, encoding="jpeg") as client:
        for size, width in itertools.product((HD, UHD), widths):
            scene = SyntheticClip(60, size, target_width=width, occluder=False)
            whole, shrunk, kilobytes = _follow(client, scene, scene.truth)
            note = f"AUC {shrunk:.3f}, whole {whole:.3f}"
            show(f"a {size[1]}p frame, a target of {width} px", f"{kilobytes:.1f} kB", note)
        _show_videos(client, options.sample(options.videos))
        _show_lost_targets(client, options)
    with on_one_core(ServerProcess(), nanotrack_server(options.peers)) as (server, baseline):
        for width in widths:
            clip = hd_clip(width)
            rates = {
                "windows": partial(frames_a_second, server, as_windows(server, clip), windows=True),
                "baseline": partial(frames_a_second, baseline, clip, tracker="nanotrack"),
            }
            rounds = Rounds(options.pick(3, 1), rates)
            label = f"1080p on one core, a target of {width} px"
            note = f"{rounds.ratio('windows', 'baseline'):.1f}× NanoTrack's on whole JPEGs"
            show(label, f"{rounds.median('windows'):.0f} fps", note)


def _show_videos(client, videos):
    rows = [_follow(client, *_at_1080p(video, VIDEO_FRAMES)) for video in videos]
    whole, shrunk, kilobytes = np.transpose(rows)
    show(f"AUC in {len(rows)} videos at 1080p", f"{shrunk.mean():.3f}", f"whole {whole.mean():.3f}")
    show("  lost to windows", _with_error(whole - shrunk))
    _show_kilobytes("  a frame", kilobytes)


def _follow(client, frames, truth):
    """The AUC of whole frames in the library, that of a stream of windows, and its kB a frame."""
    frames, tracker = iter(frames), keepsight.create()
    first = next(frames)
    whole = [tracker.init(first, truth[0]).box]

    def tracked_whole():
        for frame in frames:
            whole.append(tracker.update(frame).box)
            yield frame

    with client.open(first, truth[0]) as session:
        results = list(session.stream(tracked_whole(), depth=STREAM_DEPTH))
    boxes = [whole[0], *(result.targets[0].box for result in results)]
    kilobytes = session.bytes_sent / len(results) / 1000
    return score(whole, truth).auc, score(boxes, truth).auc, kilobytes


def _show_lost_targets(client, options):
    """Each video is cut to another, and then goes on with its target a third of the frame away."""
    videos, whole = find_sequences(options.videos), []
    windowed = {1: [], STREAM_DEPTH: []}
    for index in range(0, len(videos), options.pick(1, 14)):
        own, truth = _at_1080p(videos[index], BEFORE + AFTER)
        foreign = list(in_colour(itertools.islice(videos[index - 7], AWAY)))
        frames, truth = splice(list(in_colour(own)), truth, foreign, BEFORE)
        whole.append(_search_whole_frames(frames, truth))
        for depth, rows in windowed.items():
            rows.append(_search_windows(client, frames, truth, depth))
    show(f"on target after a return, in {len(whole)} videos", f"{np.mean(whole):.3f}", "whole")
    for depth, rows in windowed.items():
        back, kilobytes = np.transpose(rows)
        show(f"  with windows at depth {depth}", f"{back.mean():.3f}", _with_error(back - whole))
        _show_kilobytes("    a frame while the target is away", kilobytes)


def _search_whole_frames(frames, truth):
    tracker = keepsight.create()
    tracker.init(frames[0], truth[0])
    return _share_back([tracker.update(frame) for frame in frames[1:]], truth)


def _search_windows(client, frames, truth, depth):
    """Also returns the kB of a frame while the target is away."""
    found, sent = [], [0]
    with client.open(frames[0], truth[0]) as session:
        for result in session.stream(frames[1:], depth=depth):
            found.append(result.targets[0])
            sent.append(session.bytes_sent)
    return _share_back(found, truth), np.diff(sent[BEFORE:-AFTER]).mean() / 1000


def _share_back(results, truth):
    """The share of the frames after the target's return that are `tracking` and on it."""
    after = results[-AFTER:]
    on_target = overlaps([each.box for each in after], truth[-AFTER:]) > 0.3
    return np.mean(on_target & [each.status == "tracking" for each in after])


def _at_1080p(video, count):
    """Its first frames and their true boxes, scaled to 1,080 rows."""
    scale, frames = HD[1] / len(next(iter(video))), itertools.islice(video, count)
    scaled = (cv2.resize(frame, None, fx=scale, fy=scale) for frame in frames)
    return scaled, first_truth(video)[:count] * scale


def _with_error(differences):
    error = statistics.stdev(differences) / len(differences) ** 0.5
    return f"{differences.mean():+.3f} ± {error:.3f}"


def _show_kilobytes(label, kilobytes):
    show(label, f"{kilobytes.mean():.1f} kB", f"{kilobytes.max():.1f} in the costliest video")

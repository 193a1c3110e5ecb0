"""16-bit frames: a faint target stays visible, and a frame's pixels do not depend on the start."""

import av
import cv2
import numpy as np
import pytest

from keepsight.media.levels import follow_levels, stretch
from keepsight.media.sources import open_source
from keepsight_service.sessions import Session, TrackerConfig, restore_session, snapshot_session
from tests.support.clips import boxes_of, encoded, library_boxes

COUNT = 80


def thermal_frames(counts_per_kelvin=100, intruder=200, entry=10, noise=1):
    """A target 3 K above the scene crosses it. At frame `entry`, an object enters a corner."""
    random = np.random.default_rng(0)
    scene = cv2.resize(random.normal(293, 0.15 * noise, (6, 8)), (160, 120))
    target = np.kron(random.uniform(2, 4, (4, 4)), np.ones((5, 5)))
    for number in range(COUNT):
        kelvin = scene + random.normal(0, 0.04 * noise, scene.shape)
        kelvin[70:90, 20 + number : 40 + number] += target
        if number >= entry:
            kelvin[:40, : min(4 + 4 * (number - entry), 40)] += intruder
        yield (cv2.GaussianBlur(kelvin, None, 1) * counts_per_kelvin).astype(np.uint16)


def contrast(frame, number):
    return frame[72:88, 22 + number : 38 + number].mean() - frame[100:].mean()


def save(frames, path):
    if path.suffix == ".mkv":
        with av.open(path, "w") as container:
            stream = container.add_stream("ffv1", 25, width=160, height=120, pix_fmt="gray16le")
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray16le")))
            container.mux(stream.encode(None))
    elif path.suffix == ".tif":
        cv2.imwritemulti(path, frames)
    else:
        path.mkdir()
        for number, frame in enumerate(frames):
            cv2.imwrite(path / f"{number}.{path.name}", frame)
    return path


@pytest.mark.parametrize("counts_per_kelvin", [100, 25, 10])
@pytest.mark.parametrize("intruder", [200, 60, -100])
@pytest.mark.parametrize("entry", [10, -10], ids=["enters", "is there from the start"])
def test_a_far_hotter_or_colder_object_does_not_flatten_a_faint_target(
    counts_per_kelvin, intruder, entry
):
    levels = None
    for frame in thermal_frames(counts_per_kelvin, intruder, entry):
        levels = follow_levels(frame, levels)
    assert contrast(stretch(frame, levels), COUNT - 1) > 25


def test_nor_does_one_in_a_first_frame_without_noise():
    frame = next(thermal_frames(entry=-10, noise=0))
    assert contrast(stretch(frame, follow_levels(frame, None)), 0) > 25


def with_patch(background, values):
    """A frame with a little noise, and a patch whose four quarters have those values."""
    frame = np.random.default_rng(0).normal(background, 12, (120, 160))
    frame[40:80, 40:80] = np.kron(np.reshape(values, (2, 2)), np.ones((20, 20)))
    return frame.astype(np.uint16)


@pytest.mark.parametrize("kelvin", [12, 25, 40, 100, 250, -60])
@pytest.mark.parametrize("enters", [False, True])
def test_a_target_that_is_itself_far_hotter_or_colder_keeps_its_pattern(kelvin, enters):
    frame = with_patch(28000, 28000 + kelvin * np.array([80, 95, 105, 120]))
    levels = follow_levels(with_patch(28000, [28000] * 4), None) if enters else None
    for _ in range(60):
        levels = follow_levels(frame, levels)
    patch = stretch(frame, levels)[40:80, 40:80]
    assert np.ptp(patch) >= 10
    assert (patch > 160).all() if kelvin > 0 else (patch < 96).all()


def test_bright_objects_on_a_dark_ground_look_as_they_do_in_8_bits():
    frame = with_patch(3000, [20000, 30000, 45000, 60000])
    assert np.array_equal(stretch(frame, follow_levels(frame, None)), (frame / 257).round())


@pytest.mark.parametrize("name", ["video.mkv", "stack.tif", "png", "tiff"])
def test_every_kind_of_source_has_the_same_pixels_from_any_start(tmp_path, name):
    drifting = [frame + 8 * number for number, frame in enumerate(thermal_frames())]
    expected, levels = [], None
    for frame in drifting:
        levels = follow_levels(frame, levels)
        expected.append(stretch(frame, levels))
    source = open_source(save(drifting, tmp_path / name))
    assert np.array_equal(list(source), expected)
    assert np.array_equal([frame.read() for frame in source.frames(70)], expected[70:])


def test_a_session_follows_the_faint_target_as_the_library_does_and_through_a_snapshot(tmp_path):
    box, frames = (20, 70, 20, 20), list(thermal_frames())
    expected = library_boxes(list(open_source(save(frames, tmp_path / "a.mkv"))), box)
    assert expected[-1] == pytest.approx((99, 70, 20, 20), abs=4)
    files = [encoded(frame, ".png") for frame in frames]
    session = Session.open(files[0], [box], TrackerConfig())
    boxes = boxes_of(map(session.step, files[1:40]))
    boxes += boxes_of(map(restore_session(snapshot_session(session)).step, files[40:]))
    assert boxes == expected


def test_a_person_who_enters_an_empty_room_does_not_stay_saturated():
    levels = None
    for frame in thermal_frames(intruder=10):
        levels = follow_levels(frame, levels)
    assert np.median(stretch(frame, levels)[:30, :30]) < 255

import numpy as np
import pytest

from keepsight import Box, KeepsightError
from keepsight.media.output import VideoWriter
from keepsight.media.sources import open_source
from keepsight_service.load import clip as clips
from keepsight_service.load.clip import Clip, record

ELSEWHERE = Box(0, 0, 9, 9)


@pytest.fixture
def folder(tmp_path, clip):
    (tmp_path / "img").mkdir()
    for number, jpeg in enumerate(clip.jpegs):
        (tmp_path / f"img/{number}.jpg").write_bytes(jpeg)
    np.savetxt(tmp_path / "groundtruth.txt", clip.truth)
    return tmp_path


@pytest.mark.parametrize(("length", "order"), [(1, [0] * 7), (3, [0, 1, 2, 1, 0, 1, 2])])
def test_it_plays_forwards_and_back(length, order):
    assert [Clip([b""] * length, []).index(seq) for seq in range(7)] == order


def test_images_are_sent_as_they_are(folder, clip):
    assert record(open_source(folder), [], 5).frames == clip.jpegs[:5]


@pytest.mark.parametrize("part", [".", "img"])
def test_truth_gives_the_box(folder, clip, part):
    assert record(open_source(folder / part), [], 5).boxes == [clip.box]


def test_only_a_box_that_starts_on_a_target_has_truth(folder, clip):
    truth = record(open_source(folder), [ELSEWHERE, clip.box], 5).truth
    assert np.isnan(truth[:, 0]).all()
    np.testing.assert_array_equal(truth[:, 1], clip.truth)


def test_another_video_in_the_folder_does_not_get_its_truth(folder, clip):
    with VideoWriter(folder / "other.mp4", 30) as video:
        video.write(clip.frames[0])
    recorded = record(open_source(folder / "other.mp4"), [clip.box], 5)
    assert (recorded.truth, recorded.frames[0][:2]) == (None, b"\xff\xd8")


def test_named_truth_must_fit_a_box(folder):
    with pytest.raises(KeepsightError, match="no --box overlaps"):
        record(open_source(folder), [ELSEWHERE], 5, folder / "groundtruth.txt")


def test_memory_is_bounded(folder, clip, monkeypatch):
    monkeypatch.setattr(clips, "MAX_BYTES", len(clip.jpegs[0]) + 1)
    assert len(record(open_source(folder), [], 20).frames) == 2

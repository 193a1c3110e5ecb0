import cv2
import numpy as np
import pytest
from PIL import Image

from keepsight import KeepsightError
from keepsight.media.sources import open_source
from tests.support.videos import number_in, picture

FRAMES = [picture(number) for number in range(12)]
DEPTHS = {
    "colour": lambda frame: frame,
    "grey": lambda frame: frame[..., 0],
    "16-bit": lambda frame: frame[..., 0].astype(np.uint16) * 257,
    "thermal": lambda frame: frame[..., 0].astype(np.uint16) + 7000,
    "12-bit colour": lambda frame: frame.astype(np.uint16) // 2 + 256,
    "signed": lambda frame: frame[..., 0].astype(np.int16) - 100,
    "float": lambda frame: frame[..., 0].astype(np.float32) / 1000 - 0.1,
}


def save(path, frames=FRAMES, **options):
    first, *rest = (Image.fromarray(frame[..., ::-1]) for frame in frames)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@pytest.mark.parametrize("depth", DEPTHS)
def test_a_stack_and_a_folder_of_tiffs_give_the_same_frames_in_order(tmp_path, depth, capfd):
    pages = list(map(DEPTHS[depth], FRAMES))
    cv2.imwritemulti(tmp_path / "stack.TIF", pages)
    (tmp_path / "tiffs").mkdir()
    for number, page in enumerate(pages):
        cv2.imwrite(tmp_path / f"tiffs/{number}.tiff", page)
    stack, folder = open_source(tmp_path / "stack.TIF"), open_source(tmp_path / "tiffs")
    assert list(map(number_in, stack)) == list(range(12))
    assert np.array_equal(list(stack), list(folder))
    assert (stack.count(), folder.count(), capfd.readouterr().err) == (12, 12, "")


@pytest.mark.parametrize("depth", ["colour", "thermal", "12-bit colour"])
def test_a_tiff_gives_the_pixels_of_a_png(tmp_path, depth):
    for name in ("a.png", "a.tif"):
        cv2.imwrite(tmp_path / name, DEPTHS[depth](FRAMES[0]))
    assert np.array_equal(*(list(open_source(tmp_path / name)) for name in ("a.png", "a.tif")))


def test_a_big_endian_stack_is_read(tmp_path):
    first, *rest = (Image.fromarray(DEPTHS["thermal"](frame).astype(">u2")) for frame in FRAMES)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    assert list(map(number_in, open_source(tmp_path / "a.tif"))) == list(range(12))


def test_every_page_is_turned_as_its_tag_says(tmp_path):
    path = save(tmp_path / "a.tif", [np.rot90(frame) for frame in FRAMES], tiffinfo={274: 6})
    assert np.array_equal(list(open_source(path)), FRAMES)


def test_a_thumbnail_is_no_frame(tmp_path):
    thumbnail = Image.new("RGB", (8, 8))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    Image.fromarray(FRAMES[0]).save(tmp_path / "a.tif", save_all=True, append_images=[thumbnail])
    with Image.open(tmp_path / "a.tif") as saved:
        assert saved.n_frames == 2
    assert [frame.shape for frame in open_source(tmp_path / "a.tif")] == [FRAMES[0].shape]


@pytest.mark.parametrize(
    ("axes", "cause"),
    [("images=12\nchannels=2\nframes=6\n", "hyperstack"), ("images=99\n", "only some pages")],
)
def test_an_imagej_stack_that_is_no_plain_video_is_refused(tmp_path, axes, cause):
    path = save(tmp_path / "a.tif", description=f"ImageJ=1.54\n{axes}")
    with pytest.raises(KeepsightError, match=cause):
        list(open_source(path))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated File")
@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.webp", "a.gif"])
@pytest.mark.parametrize("share", [0.3, 0.5, 0.501, 0.8])
def test_a_truncated_file_is_not_taken_for_a_short_one(tmp_path, name, share):
    path = save(tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(KeepsightError, match=f"{name}.*damaged"):
        list(open_source(path))


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.apng", "a.gif", "a.avif"])
def test_an_animation_has_each_frame_at_its_own_time(tmp_path, name):
    if (tmp_path / name).suffix not in Image.registered_extensions():
        pytest.skip(f"this Pillow cannot write {name}")
    save(tmp_path / name, FRAMES[:4], duration=[40, 200, 20, 40], lossless=True)
    for source in (open_source(tmp_path / name), open_source(tmp_path)):
        frames = [(frame.time, number_in(frame.read())) for frame in source.frames(1)]
        assert (frames, source.count()) == ([(0.04, 1), (0.24, 2), (0.26, 3)], 4)


@pytest.mark.parametrize(("kind", "name"), [("TIFF", "a.btf"), ("WEBP", "a.gif"), ("WEBP", "a")])
def test_pages_are_known_by_their_content(tmp_path, kind, name):
    path = save(tmp_path / name, format=kind, lossless=True)
    assert list(map(number_in, open_source(path))) == list(range(12))


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
@pytest.mark.parametrize("options", [{}, {"duration": 10}])
def test_frames_without_a_delay_are_shown_as_in_a_browser(tmp_path, name, options):
    source = open_source(save(tmp_path / name, lossless=True, **options))
    frames = [(frame.time, number_in(frame.read())) for frame in source.frames()]
    assert frames == [(number / 10, number) for number in range(12)]


def test_an_animated_png_s_still_is_no_frame(tmp_path):
    path = save(tmp_path / "a.png", FRAMES[:3], default_image=True)
    assert list(map(number_in, open_source(path))) == [1, 2]

import base64
import io
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from keepsight import Part, Size, Window
from keepsight.errors import FrameError
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.media.images.decoding import PixelLimitError, decode_image, inspect_image
from keepsight.media.images.jpeg import HeaderCache
from keepsight_service.protocol.envelope import NO_HEADER
from keepsight_service.sessions.pixels import read_top
from tests.support.clips import encoded

BGR = SyntheticClip(1, (96, 64))[0]


def saved(kind, mode="RGB", **options):
    picture = Image.fromarray(BGR[..., ::-1]).convert(mode)
    if mode == "RGBA":
        picture.putalpha(200)
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


FILES = {
    "jpeg": saved("JPEG", quality=95),
    "progressive jpeg": saved("JPEG", quality=95, progressive=True),
    "cmyk jpeg": saved("JPEG", "CMYK", quality=95),
    "jpeg with a thumbnail": saved("JPEG", quality=95, comment=encoded(BGR[:8, :8])),
    "png": saved("PNG"),
    "rgba png": saved("PNG", "RGBA"),
    "16-bit png": encoded(BGR.astype(np.uint16) * 257, ".png"),
    "webp": saved("WEBP", quality=95),
    "lossless webp": saved("WEBP", lossless=True),
    "rgba webp": saved("WEBP", "RGBA", quality=95),
    "bmp": saved("BMP"),
}


def thermal(frame, offset=7000):
    return encoded(frame[..., 1].astype(np.uint16) * 2 + offset, ".png")


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_the_picture(name):
    pixels = decode_image(FILES[name]).pixels
    assert (pixels.dtype, pixels.shape) == (np.uint8, BGR.shape)
    assert cv2.absdiff(pixels, BGR).mean() < 6


@pytest.mark.parametrize("name", FILES)
def test_the_pixel_limit_is_exact(name):
    assert decode_image(FILES[name], max_pixels=96 * 64).pixels.shape == BGR.shape
    with pytest.raises(PixelLimitError, match="96×64"):
        decode_image(FILES[name], max_pixels=96 * 64 - 1)


def test_the_pixel_limit_needs_only_the_header():
    chunk = b"IHDR" + b"\0\1\0\0" * 2 + FILES["png"][24:29]
    with pytest.raises(PixelLimitError, match="65536×65536"):
        decode_image(FILES["png"][:12] + chunk + zlib.crc32(chunk).to_bytes(4))


def test_costlier_kinds_of_image_are_told_from_their_headers():
    names = ("jpeg", "png", "webp", "16-bit png")
    infos = [inspect_image(FILES[name][:1000]) for name in names]
    assert {info.size for info in infos} == {(96, 64)}
    seconds = [info.decoding_seconds for info in infos]
    assert seconds == sorted(set(seconds))
    assert all(info.decoding_bytes >= BGR.nbytes for info in infos)


def test_a_png_s_text_and_animation_never_reach_the_decoder(monkeypatch):
    text, given, imdecode = PngImagePlugin.PngInfo(), [], cv2.imdecode
    text.add_text("comment", "a" * 7_000_000, zip=True)
    file = saved("PNG", pnginfo=text, save_all=True, append_images=[Image.new("RGB", (96, 64))])
    monkeypatch.setattr(cv2, "imdecode", lambda *args: given.append(args[0]) or imdecode(*args))
    assert np.array_equal(decode_image(file).pixels, BGR)
    assert given[0].tobytes() == FILES["png"]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_a_truncated_file_is_refused(name, share):
    with pytest.raises(FrameError, match="truncated"):
        decode_image(FILES[name][: int(len(FILES[name]) * share)])


def test_a_jpeg_with_too_many_scans_is_refused():
    file = FILES["progressive jpeg"]
    last_scan = file[file.rindex(b"\xff\xda") : -2]
    with pytest.raises(FrameError, match="scans"):
        decode_image(file[:-2] + last_scan * 100 + file[-2:])


def test_data_after_a_jpeg_is_ignored():
    padded = decode_image(FILES["jpeg"] + bytes(999)).pixels
    assert np.array_equal(padded, decode_image(FILES["jpeg"]).pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_phones_jpeg_is_turned_as_displayed(orientation):
    file = saved("JPEG", exif=exif(orientation))
    displayed = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert cv2.absdiff(decode_image(file).pixels, displayed[..., ::-1]).mean() < 1


def with_thumbnail(file):
    tags = exif(1).tobytes() + encoded(BGR[:8, :8])
    return file[:2] + b"\xff\xe1" + (len(tags) + 2).to_bytes(2) + tags + file[2:]


CUT_SHORT = {
    "CMYK": saved("JPEG", "CMYK"),
    "optimised": saved("JPEG", optimize=True),
    "upright EXIF": saved("JPEG", exif=exif(1)),
    "EXIF with a thumbnail": with_thumbnail(saved("JPEG", restart_marker_rows=1)),
    "XMP": saved("JPEG", xmp=b"<x:xmpmeta/>"),
    "padded": FILES["jpeg"] + bytes(99),
    "second picture": saved("MPO", save_all=True, append_images=[Image.new("RGB", (96, 64))]),
} | {
    f"{mode} {subsampling}, restarts {blocks}": saved(
        "JPEG", mode, subsampling=subsampling, restart_marker_blocks=blocks
    )
    for mode, subsampling in (("RGB", "4:4:4"), ("RGB", "4:2:2"), ("RGB", "4:2:0"), ("L", "4:2:0"))
    for blocks in (0, 1, 5, 6, 500)
}


def top_of(file, rows):
    top = read_top(file, NO_HEADER, HeaderCache(), Size(96, 64), Window(0, 0, 96, rows))
    return top and top.pixels


@pytest.mark.parametrize("file", CUT_SHORT.values(), ids=CUT_SHORT)
def test_the_top_of_a_jpeg_decodes_to_the_same_pixels_in_silence(file, capfd):
    whole = Part.whole(decode_image(file).pixels).pixels
    for rows in range(1, 47):
        top = top_of(file, rows)
        assert rows <= len(top) < 64
        assert np.array_equal(top[:rows], whole[:rows])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "file",
    [
        FILES["png"],
        FILES["progressive jpeg"],
        FILES["jpeg"][:-9],
        saved("JPEG", restart_marker_rows=1)[:-9],
        encoded(BGR[:, :80]),
    ],
    ids=["PNG", "progressive", "truncated", "truncated after restarts", "another size"],
)
def test_other_images_are_left_to_be_decoded_whole(file):
    assert top_of(file, 10) is None


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_jpeg_is_left_to_be_decoded_whole(orientation):
    assert top_of(saved("JPEG", exif=exif(orientation)), 10) is None


@given(st.sampled_from(list(CUT_SHORT)), st.dictionaries(st.integers(0, 800), st.integers(0, 255)))
def test_the_top_of_a_corrupted_jpeg_has_the_size_asked_for_or_is_not_given(name, changes):
    data = bytearray(CUT_SHORT[name])
    for position, value in changes.items():
        data[position] = value
    top = top_of(bytes(data), 10)
    assert top is None or top.shape[:2] == (16, 96)


def test_a_grey_file_stays_grey():
    assert decode_image(saved("JPEG", "L")).pixels.shape == (64, 96)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (base64.b64encode(FILES["jpeg"]), "base64"),
        (b"data:image/png;base64,AAAA", "base64"),
        (saved("TIFF"), "not a JPEG, PNG, WebP or BMP"),
        (saved("GIF"), "not a JPEG, PNG, WebP or BMP"),
    ],
    ids=["empty", "base64", "data URL", "TIFF", "GIF"],
)
def test_what_is_not_an_allowed_image_is_named(data, cause):
    with pytest.raises(FrameError, match=cause):
        decode_image(data)


def test_a_narrow_16_bit_range_is_stretched_despite_dead_pixels():
    raw = BGR[..., 1].astype(np.uint16) + 7000
    raw[0, :2] = 0, 65535
    pixels = decode_image(encoded(raw, ".png")).pixels
    assert np.ptp(pixels[1:]) > 180


def test_a_warm_object_entering_does_not_make_the_picture_flicker():
    before, warmer = decode_image(thermal(BGR)), BGR.copy()
    warmer[:16] = 255
    after = decode_image(thermal(warmer), levels=before.levels)
    assert cv2.absdiff(before.pixels[16:], after.pixels[16:]).max() <= 8


def test_levels_stay_fixed_while_the_scene_fits():
    levels = decode_image(thermal(BGR)).levels
    assert decode_image(thermal(BGR, 7003), levels=levels).levels == levels


def test_a_closed_shutter_or_a_part_of_a_frame_leaves_the_levels():
    levels = decode_image(thermal(BGR)).levels
    assert decode_image(thermal(np.full_like(BGR, 120)), levels=levels).levels == levels
    assert decode_image(thermal(BGR, 9000), levels=levels, part=True).levels == levels


def test_levels_follow_a_sensor_that_drifts():
    levels = None
    for offset in range(7000, 8000, 2):
        pixels, levels = decode_image(thermal(BGR, offset), levels=levels)
    assert np.ptp(pixels) > 150


@given(st.sampled_from(list(FILES)), st.dictionaries(st.integers(0, 400), st.integers(0, 255)))
def test_a_corrupted_file_is_decoded_within_the_limit_or_refused(name, changes):
    data = bytearray(FILES[name])
    for position, value in changes.items():
        data[position] = value
    try:
        pixels = decode_image(bytes(data), max_pixels=10_000).pixels
    except FrameError:
        return
    assert pixels.shape[0] * pixels.shape[1] <= 10_000


def test_a_cameras_header_is_read_once_and_a_new_one_is_noticed():
    headers, small = HeaderCache(), encoded(BGR[:32, :48])
    first = headers.read(encoded(BGR))
    assert headers.read(memoryview(encoded(BGR[::-1]))) is first
    assert headers.read(small).size == (48, 32)
    assert headers.read(small[:100]) is headers.read(FILES["png"]) is None
    assert headers.read(encoded(BGR)) == first


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_an_image_that_finds_no_memory_is_not_called_damaged():
    script = (
        "import resource, cv2, numpy\n"
        "from keepsight.media.images.decoding import decode_image\n"
        "png = cv2.imencode('.png', numpy.zeros((8000, 8000), numpy.uint8))[1].tobytes()\n"
        "decode_image(png)\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (1, 1))\n"
        "try: decode_image(png)\n"
        "except MemoryError as error: print(type(error.__cause__).__name__)\n"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "error\n"

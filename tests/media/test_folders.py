from pathlib import Path

import pytest

from keepsight.media.images.folders import order_frames


@pytest.mark.parametrize(
    "names",
    [
        "0.0 0.05 0.1 0.15 0.9 2.5 10.25",
        "0 0.033 0.5 1 1.25",
        "-0.2 -0.15 0.0 5e-05 0.1",
        "0,05 0,1 0,15 1",
        "0.050 0.100 0.150 10.000",
        "t_0.05s t_0.1s t_0.15s t_1s t_10.5s",
        "cam2_12-00-09.75 cam2_12-00-09.8 cam2_12-00-10.05",
        "1305031102.175304 1305031102.2 1305031102.211214",
        "0.0 0.05 0.10 0.15 0.2",
        "t_-1 t_-0.25 t_0 t_0.05 t_0.1",
        "t-0 t-0.05 t-0.1 t-1",
        "12.00.59 12.00.59.25 12.00.59.5 12.01.00.0 12.01.00.05",
        "24.01.15.2 24.01.15.9 24.01.15.10",
        "take1.02 take1.99 take1.100",
        "take1.2 take1.9 take1.10 take1.11",
        "2024.1.5 2024.1.15 2024.2.3 2024.11.1",
        "v1.5_2 v1.5_10",
        "clip.mp4_2 clip.mp4_10",
        "f2 F10 f11",
    ],
)
def test_frames_are_put_in_order(names):
    files = [Path(f"{name}.png") for name in names.split()]
    assert order_frames(files[::-1])[0] == files


def test_only_names_that_are_decimal_seconds_give_times():
    assert order_frames([Path("7.5.png"), Path("7.25.png"), Path("8.png")])[1] == [0, 0.25, 0.75]
    assert order_frames([Path("7.png"), Path("8.png")])[1] is None

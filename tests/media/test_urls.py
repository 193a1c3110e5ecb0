import pytest

from keepsight.media.urls import redact_url


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:SECRET@cam:554/live", "rtsp://cam:554"),
        ("rtsp://admin:a@SECRET@cam/live", "rtsp://cam"),
        ("rtsp://cam/user=admin&password=SECRET", "rtsp://cam"),
        ("rtmp://cam/live/SECRET", "rtmp://cam"),
        ("http://cam?pwd=a@SECRET", "http://cam"),
        ("http://cam#SECRET", "http://cam"),
        ("http://10.0.0.2:81/v?pwd=a@SECRET", "http://10.0.0.2:81"),
        ("http://cam.local:81/v?user=a@b.c&token=SECRET", "http://cam.local:81"),
        ("redis://:SECRET@[::1]:6379/0", "redis://[::1]:6379"),
        (" rtsp://admin:SECRET@cam/live\n", "rtsp://cam"),
        ('"rtsp://admin:SECRET@cam/live"', "rtsp://cam"),
        ("rtsp:/admin:SECRET@cam/live", "rtsp://cam"),
        ("rtsp//cam/SECRET", "rtsp://cam"),
        ("rtsp:admin:SECRET@cam", "cam"),
        ("admin:SECRET@cam/live", "cam"),
        ("cam:554/SECRET", "cam:554"),
        ("10.0.0.2/SECRET", "10.0.0.2"),
        ("cam.local/user=admin_password=SECRET", "cam.local"),
        ("rtsp://admin:SECRET", "rtsp://…"),
        ("rtsp://admin:123/SECRET@cam", "rtsp://…"),
        ("rtsp://admin:a@SECRET#b@cam", "rtsp://…"),
        ("rtsp://admin:a@SECRET.too/b@cam", "rtsp://…"),
        ("rtsp://cam&password=SECRET", "rtsp://…"),
        ("rtsp://[cam/SECRET", "rtsp://…"),
        ("rtsp:\\\\cam\\SECRET", "…"),
    ],
)
def test_only_the_scheme_host_and_port_are_shown(url, shown):
    assert redact_url(url) == shown


@pytest.mark.parametrize(
    "text",
    [
        "a.mp4",
        "clips/a@2x.mp4",
        "C:/v/a@2x.mp4",
        "C:\\v\\a.mp4",
        "12:30.mp4",
        "v/day=1/a",
        "cam:81",
    ],
)
def test_other_text_is_unchanged(text):
    assert redact_url(text) == text

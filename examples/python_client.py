"""Stream a video with Keepsight's client, which reconnects and sends only the pixels needed.

python examples/python_client.py 111,98,25,101 video.mp4
"""

import os
import sys

from keepsight.media.sources import open_source
from keepsight_service.client import Client

box = [float(number) for number in sys.argv[1].split(",")]
frames = iter(open_source(sys.argv[2]))
server = os.environ.get("KEEPSIGHT_SERVER", "http://127.0.0.1:8000")

with (
    Client(server, api_key=os.environ.get("KEEPSIGHT_API_KEY")) as client,
    client.open(next(frames), box) as session,
):
    for result in session.stream(frames):
        target = result.targets[0]
        print(result.seq, target.status, *(f"{number:.1f}" for number in target.box))

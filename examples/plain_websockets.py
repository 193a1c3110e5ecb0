"""Stream image files with only the `websockets` package, and print each result as JSON.

python examples/plain_websockets.py 111,98,25,101 frames/*.jpg
"""

import json
import os
import sys
from pathlib import Path

from websockets.sync.client import connect

box, *files = sys.argv[1:]
server = os.environ.get("KEEPSIGHT_SERVER", "http://127.0.0.1:8000").replace("http", "ws", 1)
key = os.environ.get("KEEPSIGHT_API_KEY")
headers = {"Authorization": f"Bearer {key}"} if key else {}

with connect(f"{server}/v1/stream?box={box}", additional_headers=headers) as socket:
    for file in files:
        socket.send(Path(file).read_bytes())
        reply = json.loads(socket.recv())
        if reply["type"] == "error":
            sys.exit(f"{file}: {reply['detail']}")
        if reply["type"] == "result":  # the first frame's reply is the "session"
            print(json.dumps(reply))

import os
import subprocess
import sys

SCRIPT = """
from tests.support.clips import Clip, library_boxes
clip = Clip()
print(library_boxes(clip.frames, clip.box))
"""


def test_kernels_compiled_with_nowhere_to_cache_them_give_the_same_boxes(tmp_path, clip):
    blocked = tmp_path / "a file"
    blocked.touch()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(blocked)}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert output.strip() == str(clip.boxes)

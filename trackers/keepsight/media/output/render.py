from keepsight.media.output.drawing import draw
from keepsight.media.output.writer import VideoWriter, check_video_name

__all__ = ["VideoWriter", "check_video_name", "draw"]

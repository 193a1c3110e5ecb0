"""Image files, and folders and stacks of them."""

from keepsight.media.images.decoding import decode_image

__all__ = ["decode_image"]

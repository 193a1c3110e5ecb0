"""Pictures in and out: image files, videos, cameras and streams."""

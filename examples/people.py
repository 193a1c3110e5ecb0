"""A real detector of people, for `keepsight track VIDEO --detector people.py:detect`.

It needs `pip install torch torchvision transformers timm`, and downloads DETR (Apache-2.0, 167 MB).
"""

import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from keepsight import Detections

MODEL = "facebook/detr-resnet-50"
SIZE = {"shortest_edge": 240, "longest_edge": 480}  # raise it for people who are far away

processor = AutoImageProcessor.from_pretrained(MODEL, size=SIZE)
model = AutoModelForObjectDetection.from_pretrained(MODEL)


@torch.inference_mode()
def detect(frame):
    outputs = model(**processor(frame[..., ::-1].copy(), return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, 0.5, [frame.shape[:2]])
    people = found["labels"] == model.config.label2id["person"]
    boxes, scores = found["boxes"][people], found["scores"][people]
    return Detections.from_corners(boxes, scores, ["person"] * len(boxes))

"""NanoTrack v3, which `cv2.TrackerNano` cannot run: its two networks, and the steps around them."""

import cv2
import numpy as np

BACKBONE, HEAD = "nanotrack_backbone.onnx", "nanotrack_head.onnx"
TEMPLATE_PIXELS, SEARCH_PIXELS = 127, 255
CELLS, STRIDE = 15, 16
CHANGE_PENALTY = 0.138
WINDOW_WEIGHT = 0.455
SIZE_RATE = 0.348
SMALLEST_SIDE = 10

_WINDOW = np.outer(np.hanning(CELLS), np.hanning(CELLS)).ravel()
_CELL_CENTRES = STRIDE * (np.indices((CELLS, CELLS))[::-1].reshape(2, -1) - CELLS // 2)


def on_opencv(path):
    """A network as a function from its named inputs to its outputs, in the order of their names."""
    network = cv2.dnn.readNet(str(path))
    outputs = sorted(network.getUnconnectedOutLayersNames())

    def run(**inputs):
        for name, value in inputs.items():
            network.setInput(value, name)
        return network.forward(outputs)

    return run


def on_onnxruntime(path):
    """The same, on one thread of onnxruntime."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    outputs = sorted(output.name for output in session.get_outputs())
    return lambda **inputs: session.run(outputs, inputs)


class NanoTrackV3:
    """Has the interface of OpenCV's trackers, and like `cv2.TrackerNano` never reports a loss."""

    def __init__(self, weights, runtime):
        # The file fixes the input at the search's size, and only OpenCV overlooks that.
        self._template_backbone = on_opencv(weights / BACKBONE)
        self._backbone, self._head = runtime(weights / BACKBONE), runtime(weights / HEAD)

    def init(self, frame, box):
        self._size = np.array(box[2:], float)
        self._centre = box[:2] + self._size / 2
        self._padding = cv2.mean(frame)
        (self._template,) = self._template_backbone(input=self._crop(frame, TEMPLATE_PIXELS))

    def update(self, frame):
        (search,) = self._backbone(input=self._crop(frame, SEARCH_PIXELS))
        logits, distances = self._head(input1=self._template, input2=search)
        background, foreground = logits.reshape(2, -1)
        before, after = distances.reshape(2, 2, -1) / self._zoom
        centres, sizes = _CELL_CENTRES / self._zoom + (after - before) / 2, before + after

        growth = _with_context(sizes) / _with_context(self._size)
        reshaping = sizes[0] / sizes[1] * self._size[1] / self._size[0]
        change = np.maximum(growth, 1 / growth) * np.maximum(reshaping, 1 / reshaping)
        scores = np.exp(CHANGE_PENALTY * (1 - change)) / (1 + np.exp(background - foreground))
        best = np.argmax((1 - WINDOW_WEIGHT) * scores + WINDOW_WEIGHT * _WINDOW)

        bounds = frame.shape[1::-1]
        size = self._size + SIZE_RATE * scores[best] * (sizes[:, best] - self._size)
        self._size = size.clip(SMALLEST_SIDE, bounds)
        self._centre = (self._centre + centres[:, best]).clip(0, bounds)
        return True, [*(self._centre - self._size / 2).tolist(), *self._size.tolist()]

    @property
    def _zoom(self):
        return TEMPLATE_PIXELS / _with_context(self._size)

    def _crop(self, frame, side):
        # warpAffine maps pixel centres; a box runs along pixel edges.
        x, y = (side - 1) / 2 - self._zoom * (self._centre - 0.5)
        placement = np.array([[self._zoom, 0, x], [0, self._zoom, y]])
        crop = cv2.warpAffine(frame, placement, (side, side), borderValue=self._padding)
        return cv2.dnn.blobFromImage(crop)


def _with_context(size):
    """The side of a square as large as the box with its margin."""
    margin = (size[0] + size[1]) / 2
    return np.sqrt((size[0] + margin) * (size[1] + margin))

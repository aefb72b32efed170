"""OpenCV's dnn module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2

PACKAGES = [
    "opencv-python-headless",
    "opencv-python",
    "opencv-contrib-python-headless",
    "opencv-contrib-python",
]


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX(path)
    outputs = net.getUnconnectedOutLayersNames()

    def run(feeds: dict[str, Any]) -> list[Any]:
        for name, tensor in feeds.items():
            net.setInput(cv2.Mat(tensor, wrap_channels=False), name)  # or a last axis may become channels
        return list(net.forward(outputs))

    return run

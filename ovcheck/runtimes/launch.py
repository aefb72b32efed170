"""Starts a server of worker/. It is run as a script, because its Python may not have ovcheck installed."""

import gc
import importlib
import sys

if __name__ == "__main__":
    gc.set_threshold(50_000)  # start-up frees nothing
    module, class_name = sys.argv[1:]
    loop = importlib.import_module("worker.loop")
    loop.serve(getattr(importlib.import_module(f"worker.{module}"), class_name))

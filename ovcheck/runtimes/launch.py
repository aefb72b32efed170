"""Starts a server of worker/. It is run as a script, because its Python may not have ovcheck installed."""

import gc
import importlib
import sys

if __name__ == "__main__":
    gc.set_threshold(50_000)  # start-up frees nothing
    importlib.import_module("worker.loop").serve(importlib.import_module(f"worker.{sys.argv[1]}").Server)

"""Starts a runner. It is run as a script, because its Python may not have ovcheck installed."""

import gc
import importlib

if __name__ == "__main__":
    gc.set_threshold(50_000)  # start-up frees nothing
    importlib.import_module("worker.serve").main()

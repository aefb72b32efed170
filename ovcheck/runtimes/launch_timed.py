"""Starts a timed process. It is run as a script, because its Python may not have ovcheck installed."""

import importlib

if __name__ == "__main__":
    importlib.import_module("worker.timing.serve").main()

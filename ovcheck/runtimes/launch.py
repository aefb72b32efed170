"""Starts a server of worker/. It is run as a script, because its Python may not have ovcheck installed."""

import gc
import importlib
import sys

if __name__ == "__main__":
    gc.set_threshold(50_000)  # start-up frees nothing
    module, class_name, *preloaded = sys.argv[1:]
    loop = importlib.import_module("worker.loop")
    server = getattr(importlib.import_module(f"worker.{module}"), class_name)
    if preloaded:
        importlib.import_module("worker.fork_server").fork_for_each_request(preloaded)
    loop.serve(server)

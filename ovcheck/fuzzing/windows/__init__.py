"""Cuts small windows from the models that `--from` names, for the fuzzer to try and to vary."""

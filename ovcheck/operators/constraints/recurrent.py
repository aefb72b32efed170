"""RNN, GRU and LSTM."""

from collections.abc import Collection

from ovcheck.operators.constraints.check import Check, Shapes

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(c: Check, activations: Collection[str], each: int) -> Shapes:
    """`each` is the number of activations in one direction."""
    batch_first, gates = c.get("layout"), _GATES[c.op]
    directions = 2 if c.get("direction") == "bidirectional" else 1
    names = c.get("activations", [])
    for name in names:
        known = name.lower() in map(str.lower, activations)
        c.that(known, "activations", f"cannot hold '{name}'. Choose from: {', '.join(activations)}")
    if names != ["Tanh", "Tanh"] or c.op != "RNN":  # RNN's own default, for any direction
        c.shaped("activations", [each * directions], f"{each} for each direction")
    c.must(c.get("clip", 1) > 0, "clip", "be above 0")
    x = c.rank(0, 3, why="as [batch, steps, inputs]" if batch_first else "as [steps, batch, inputs]")
    steps, batch = x[1::-1] if batch_first else x[:2]
    if not c.at_least("hidden_size", 1):
        c.stop_if_broken()
    hidden = c.get("hidden_size") or c.rank("R", 3)[2]
    rows = f"{gates} * hidden_size" if gates > 1 else "hidden_size"
    c.shaped("W", [directions, gates * hidden, x[2]], f"as [directions, {rows}, inputs]")
    c.shaped("R", [directions, gates * hidden, hidden], f"as [directions, {rows}, hidden_size]")
    c.shaped("B", [directions, 2 * gates * hidden], f"as [directions, {2 * gates} * hidden_size]")
    c.shaped("P", [directions, 3 * hidden], "as [directions, 3 * hidden_size]")
    c.shaped("sequence_lens", [batch], "one for each item of the batch")
    state = (batch, directions, hidden) if batch_first else (directions, batch, hidden)
    for key in ("initial_h", "initial_c"):
        c.shaped(
            key, state, f"as [{'batch, directions' if batch_first else 'directions, batch'}, hidden_size]"
        )
    return [(batch, steps, directions, hidden) if batch_first else (steps, *state), state, state]

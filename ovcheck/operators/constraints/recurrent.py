"""RNN, GRU and LSTM."""

from collections.abc import Collection

from ovcheck.operators.constraints.check import Check, Shapes

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def _check_activations(c: Check, known: Collection[str], each: int, directions: int) -> None:
    names = c.get("activations", [])
    in_lower_case = {name.lower() for name in known}
    for name in names:
        if name.lower() not in in_lower_case:
            c.that(False, "activations", f"cannot hold '{name}'. Choose from: {', '.join(known)}")
    is_default = c.op == "RNN" and names == ["Tanh", "Tanh"]  # the schema has two for any direction
    if not is_default:
        c.shaped("activations", [each * directions], f"{each} for each direction")


def recurrent(c: Check, activations: Collection[str], each: int) -> Shapes:
    """Checks an RNN, GRU or LSTM that knows these activations, and takes `each` of them per direction."""
    batch_first = c.get("layout")
    gates = GATES[c.call.node.op]
    directions = 2 if c.get("direction") == "bidirectional" else 1
    _check_activations(c, activations, each, directions)
    c.must(c.get("clip", 1) > 0, "clip", "be above 0")
    if batch_first:
        batch, steps, inputs = c.rank(0, 3, why="as [batch, steps, inputs]")
    else:
        steps, batch, inputs = c.rank(0, 3, why="as [steps, batch, inputs]")
    if not c.at_least("hidden_size", 1):
        c.stop_if_broken()
    hidden = c.get("hidden_size") or c.rank("R", 3)[2]
    rows = f"{gates} * hidden_size" if gates > 1 else "hidden_size"
    c.shaped("W", [directions, gates * hidden, inputs], f"as [directions, {rows}, inputs]")
    c.shaped("R", [directions, gates * hidden, hidden], f"as [directions, {rows}, hidden_size]")
    c.shaped("B", [directions, 2 * gates * hidden], f"as [directions, {2 * gates} * hidden_size]")
    c.shaped("P", [directions, 3 * hidden], "as [directions, 3 * hidden_size]")
    c.shaped("sequence_lens", [batch], "one for each item of the batch")
    if batch_first:
        y = (batch, steps, directions, hidden)
        state = (batch, directions, hidden)
        why = "as [batch, directions, hidden_size]"
    else:
        y = (steps, directions, batch, hidden)
        state = (directions, batch, hidden)
        why = "as [directions, batch, hidden_size]"
    c.shaped("initial_h", state, why)
    c.shaped("initial_c", state, why)
    return [y, state, state]

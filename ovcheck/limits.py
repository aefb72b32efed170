"""Limits on input, each far above real use. docs/reference/case-files.md lists them."""

FILE_BYTES = 16 * 2**20
YAML_VALUES = 2_000_000  # counted after aliases are expanded
NESTING = 40
RANK = 16
TENSOR_ELEMENTS = 2**26
MODEL_FILE_BYTES = 2**31 - 1  # protobuf's own limit
MODEL_BYTES = 2**36  # with the external data that `ovcheck model` maps
POINTS = 2**32
UNBATCHED_POINTS = 10_000_000
SESSIONS = 100_000  # each value of a constant input needs a session of its own
THREADS = 256
TIMEOUT = 1_000_000  # seconds

# Up to this many points run one call each, in the shape that the case declares.
DECLARED_SHAPE_POINTS = 10_000

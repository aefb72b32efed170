"""Limits on input. docs/reference/case-files.md lists them.

Each is far above real use. It turns a slip, such as one zero too many, into a message, where it would
otherwise fill the memory or run for days.
"""

FILE_BYTES = 16 * 2**20  # of a case file, which is parsed whole; large tensors go in .npy files
YAML_VALUES = 2_000_000  # counted after aliases are expanded, as a few aliases can stand for billions
NESTING = 40  # values are read by recursion, so this stays well within Python's stack
RANK = 16  # leaves room within numpy's own limit for the axes that batching and references add
TENSOR_ELEMENTS = 2**26  # half a GiB in float64, in which truths are computed
MODEL_FILE_BYTES = 2**31 - 1  # protobuf's own limit
MODEL_BYTES = 2**36  # with the external data that `ovcheck model` maps
POINTS = 2**32  # every float32 value
UNBATCHED_POINTS = 10_000_000  # each needs a call of its own
SESSIONS = 100_000  # each value of a constant input needs a session of its own
THREADS = 256  # of one session; more than the cores of a large server
JOBS = 256  # likewise, and each job has runners of its own
SHARDS = 1024  # far more than a scan has operators, or a CI matrix has jobs
# A fuzz batch is steered only by batches at least this many places before it, so this many can run at once.
# With more, each known fault would be shrunk again in more batches before they learn of it.
FUZZ_JOBS = 6
TIMEOUT = 1_000_000  # seconds; over 11 days, which stands for no limit

# Up to this many points run one call each, in the shape that the case declares.
DECLARED_SHAPE_POINTS = 10_000

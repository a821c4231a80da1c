"""The bounds that the manual states, each with its unit in its name."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# Values
WHOLE_BYTES_MAX = 64 * MIB  # Anything held whole in memory. Larger contents travel as blobs.
NESTING_MAX = 200  # Keeps every recursive walk of a value well inside Python's stack.
SHARED_BYTES_MIN = KIB  # A smaller value that many items hold is not worth sharing.

# Definitions
DEFINITION_BYTES_MAX = 4 * MIB  # With its scripts and included files.
BLOB_SCRIPT_BYTES_MAX = 16 * MIB
PARSE_TIMEOUT_MS = 30_000  # For one script that is not parsed in a worker.
INCLUDES_MAX = 1000
ALIAS_GROWTH_MAX = 100  # How many times aliases may multiply a document...
ALIAS_FREE_VALUES = 1000  # ...once it has grown past this many values.
TITLE_CHARACTERS_MAX = 200
DEPTH_DEFAULT = 16
KEEP_MS_DEFAULT = 7 * 24 * 3600 * 1000

# Jobs
JOB_TIMEOUT_MS_DEFAULT = 5 * 60 * 1000
GUEST_MEMORY_BYTES_MAX = 4 * GIB  # All that wasm32 can address.
EXPRESSION_FUEL = 9_000_000_000  # About one second.
EXPRESSION_MEMORY_BYTES = 256 * MIB  # Beyond the data that the expression reads.
EXPRESSION_TIMEOUT_MS = 30_000  # Backstop for a batch, and the only bound on a schema's patterns.
LOG_LINE_CHARACTERS_MAX = 64 * KIB
JOB_LOG_BYTES_MAX = 64 * MIB
RECORD_ENTRY_BYTES = 100  # What an entry of the record is counted as, beyond its text.
RECORD_CHILD_BYTES = 4 * KIB  # What a child run is counted as, beyond its entries.
REDIRECTS_MAX = 20
OVERLAPPING_CALLS_MAX = 100  # In one job at once. Each has a thread, and more of them queue.
WINDOW_ITEMS = 256  # A stage's open items if it sets no `concurrency`; more than any pool runs.

# Workers
WORKERS_MAX_DEFAULT = 64
WORKER_GROWTH_BYTES_MAX = 96 * MIB  # A worker that a job left this much larger is replaced.
UNCOMMITTED_JOBS_MAX = 32  # Once this many have ended, the driver commits without delay.

# Stored runs
BLOB_GRACE_MS = 24 * 3600 * 1000  # For a blob that is stored but that nothing mentions yet.
CANCEL_WAIT_S = 10  # How long a command waits to see its cancel take effect.

RESERVED_EVENTS = ("start", "done", "failed", "timer")  # Nothing may emit or send these.

# Statecharts and agents
TRANSITIONS_PER_EVENT_MAX = 500
TURNS_DEFAULT = 20
SHOWN_BYTES_DEFAULT = 32 * KIB

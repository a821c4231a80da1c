"""Every row, in the order in which they are shown."""

from benchmarks.rows import cluster, flows, hosting, plugins, sandbox, starting

ROWS = {
    row.name: row
    for group in (sandbox, starting, flows, plugins, hosting, cluster)
    for row in group.ROWS
}

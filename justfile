set positional-arguments

bin := ".venv/bin"

# List the recipes.
default:
    @just --list

# Build the guest, then the wheel in dist/.
build:
    {{bin}}/python -m build --wheel

# Rebuild the guest in place, after a change in wasm/.
guest:
    {{bin}}/pip install --quiet --no-deps --editable .

# Run test262 on both builds of the guest. The suite is cloned if the directory does not exist.
test262 directory="build/test262" *arguments:
    [ -d "$1" ] || git clone --depth 1 https://github.com/tc39/test262 "$1"
    {{bin}}/python -m tests.sandbox.conformance "$@"

# Compare type erasure with tsc on the .ts sources of npm packages.
compare-typescript *packages="rxjs zod effect@3 immer mobx ajv @trpc/server @reduxjs/toolkit":
    npm install --prefix build/typescript --ignore-scripts --legacy-peer-deps typescript@5 acorn {{packages}}
    {{bin}}/python -m tests.modules.compare_with_tsc build/typescript/node_modules

# Make a directory of QuickJS's source a git repository, with a commit for each patch.
import-patches directory:
    #!/usr/bin/env bash
    set -euo pipefail
    cd "$1" && git init -q && git add . && git commit -qm upstream && git tag upstream
    for patch in "{{justfile_directory()}}"/wasm/{glue,speed}/*.patch; do
        git apply "$patch"
        { printf '%s\n\n' "${patch##*/wasm/}"; sed '/^--- /,$d' "$patch"; } | git commit -qa -F -
    done

# Write each commit after that repository's tag `upstream` to the patch that its subject names.
export-patches directory:
    #!/usr/bin/env bash
    set -euo pipefail
    cd "$1"
    for commit in $(git rev-list upstream..); do
        git show -U1 --format=format:%b "$commit" | grep -Ev '^(diff --git|index) ' \
            >"{{justfile_directory()}}/wasm/$(git show -s --format=%s "$commit")"
    done

# Rewrite docs/plugins/ from the plugins' declarations.
docs:
    {{bin}}/python -m corbie.authoring.plugin_pages docs/plugins

# Save runs in the middle of their work on Temporal, for later versions' tests. Do so at each release.
save-histories name:
    {{bin}}/python tests/backends/temporal/saved.py "$1"

# Install the peers, and time Corbie beside them.
bench *arguments:
    {{bin}}/pip install --quiet --editable ".[bench]"
    {{bin}}/python -m benchmarks "$@"

# Run the tests.
test *arguments:
    {{bin}}/pytest -n auto --dist loadgroup "$@"

# Test the wheel on conda-forge's Python, the lowest dependencies and the oldest SQLite.
compatibility:
    .ci/compatibility

# Kill a run at 50 random moments, where `test` does so at a few.
crash:
    CORBIE_TEST_KILLS=50 {{bin}}/pytest -n auto tests/backends/sqlite/test_crashes.py

# Check format, style, types and the order of imports.
lint:
    {{bin}}/ruff format --check
    {{bin}}/ruff check
    {{bin}}/mypy
    {{bin}}/lint-imports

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

# Rewrite docs/plugins/ from the plugins' declarations.
docs:
    {{bin}}/python -m corbie.authoring.plugin_pages docs/plugins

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
    CORBIE_TEST_KILLS=50 {{bin}}/pytest -n auto tests/runs/test_crashes.py

# Check format, style, types and the order of imports.
lint:
    {{bin}}/ruff format --check
    {{bin}}/ruff check
    {{bin}}/mypy
    {{bin}}/lint-imports

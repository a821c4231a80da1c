"""Runs tests/cases/*.yaml through the Python API. tests/support/cases.py has their form."""

import pytest

from tests.support.cases import CASES, start_case, two_sites


@pytest.fixture(scope="module")
def sites():
    with two_sites() as sites:
        yield sites


@pytest.mark.parametrize("name", CASES)
def test_case(name, runs, sites, tmp_path, monkeypatch):
    start_case(name, runs, sites, tmp_path, monkeypatch)()

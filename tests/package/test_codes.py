"""Every code is documented, and some test causes it."""

import re
from typing import get_args

import pytest

from moorage.base.codes import Code
from tests.support.codes import CAUSED
from tests.support.projects import ROOT

CODES = set(get_args(Code))


def test_the_manual_explains_every_code_once_and_no_other():
    page = (ROOT / "docs/refusals.md").read_text()
    assert sorted(re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE)) == sorted(CODES)


@pytest.mark.last
def test_some_test_causes_every_code(request):
    """The tests that need no sandbox are enough for this."""
    options = request.config.option
    if options.keyword or options.file_or_dir or options.markexpr not in ("", "not sandbox"):
        pytest.skip("needs all the tests that run without a sandbox")
    assert sorted(CODES - CAUSED) == []

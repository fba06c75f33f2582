from pathlib import Path

import pytest
from support import HELPER, use_helper

LINES = Path(__file__).with_name("not_in_a_helper.txt").read_text("utf-8").splitlines()
REASONS = dict(line.split(": ", 1) for line in LINES if line.startswith("test_"))

if HELPER:
    session = use_helper()

    @pytest.fixture(autouse=True)
    def helper(request):
        if reason := REASONS.get(request.node.originalname):
            pytest.skip(reason)
        session.revive({})

"""Times each call, on a GPU or for a target. h100.json is from such a run on an H100."""

import pytest
from calls import CALLS


@pytest.mark.parametrize("name", CALLS)
def test_call(cl_timer, name):
    cl_timer(CALLS[name](cl_timer.queue))

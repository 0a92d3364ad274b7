# SPDX-License-Identifier: BSD-3-Clause
from pathlib import Path

import pytest


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def release(request):
    return request.param

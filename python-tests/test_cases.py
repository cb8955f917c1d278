"""Every folder of cases/, debugged natively."""

import pytest

from acceptance import CASES


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case, scry, tmp_path):
    case.prepare(tmp_path)
    case.check(scry(None, *case.commands, flags=case.args))

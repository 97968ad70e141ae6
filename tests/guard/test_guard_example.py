import re
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "guard_a_fat_tool.py"


def test_the_measured_saving_is_near_the_predicted_one(python):
    printed = python(EXAMPLE.read_text()).stdout
    savings = re.findall(r"guard\.(\w+): predicted saving (\d+) measured (\d+)", printed.replace(",", ""))
    assert [name for name, _, _ in savings] == ["minify", "trim"]
    for _, predicted, measured in savings:
        assert int(measured) == pytest.approx(int(predicted), rel=0.05)
    assert printed.index("still resolved") < printed.index("now fails")

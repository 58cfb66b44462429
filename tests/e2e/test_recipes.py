# SPDX-License-Identifier: BSD-2-Clause
"""The policies in docs/recipes.md are valid as they stand."""

import re

from harness import ROOT


def test_check_accepts_every_recipe(lab):
    sections = (ROOT / "docs/recipes.md").read_text().split("\n## ")[1:]
    assert sections
    for section in sections:
        (recipe,) = re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)
        assert lab.netbreaker("check", lab.write_policy(recipe, "recipe.yaml")).stderr == ""

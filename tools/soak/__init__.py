# SPDX-License-Identifier: BSD-2-Clause
"""Long runs of real traffic, with and without faults. docs/testing.md describes them."""

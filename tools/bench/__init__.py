# SPDX-License-Identifier: BSD-2-Clause
"""The driver behind `make bench`. docs/performance.md gives its method."""

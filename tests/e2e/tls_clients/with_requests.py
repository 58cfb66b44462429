# SPDX-License-Identifier: BSD-2-Clause
"""URL CERTIFICATE: for each path on standard input, prints the status or "error"."""

import sys

import requests

with requests.Session() as session:
    for path in sys.stdin:
        try:
            print(session.get(sys.argv[1] + path.strip(), verify=sys.argv[2]).status_code)
        except requests.ConnectionError:
            print("error")
        sys.stdout.flush()

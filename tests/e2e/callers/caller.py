# SPDX-License-Identifier: BSD-2-Clause
"""Usage: caller.py METHOD URL [RETRIES]. Calls once for each line of input, and prints the status
or the error."""

import sys

import requests

method, url, *retries = sys.argv[1:]
session = requests.Session()
if retries:
    session.mount(url, requests.adapters.HTTPAdapter(max_retries=int(retries[0])))
for _ in sys.stdin:
    try:
        print(session.request(method, url).status_code, flush=True)
    except requests.RequestException as error:
        print(f"{type(error).__name__}: {error}", flush=True)

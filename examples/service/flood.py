"""Sends the example service, on loopback, nine invented ids for every real one."""

import argparse
import random
import time
from collections import Counter
from http.client import HTTPConnection

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("port", type=int)
parser.add_argument("--requests", type=int, default=10_000)
parser.add_argument("--rate", type=int, default=500, help="requests a second, at most")
options = parser.parse_args()
if options.rate < 1:
    parser.error("--rate must be at least 1")

service = HTTPConnection("127.0.0.1", options.port, timeout=10)
statuses: Counter[int] = Counter()
started = time.monotonic()
for sent in range(options.requests):
    time.sleep(max(0, started + sent / options.rate - time.monotonic()))
    user_id = random.randint(1, 20) if sent % 10 == 0 else random.randint(10**9, 10**12)
    service.request("GET", f"/users/{user_id}")
    with service.getresponse() as response:
        response.read()
        statuses[response.status] += 1

for status, count in sorted(statuses.items()):
    print(f"{status}: {count}")

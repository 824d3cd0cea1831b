"""A fedmill site. Usage: fedmill_site.py RUN SECONDS-OF-TRAINING"""

import sys
import time

from fedmill_client import Client

with Client() as client:
    for task in client.tasks(sys.argv[1]):
        weights = task.weights()
        # The SDK keeps models by digest, and would not download one that has not changed at all.
        min((value for value in weights.values() if value.ndim), key=lambda value: value.size).flat[0] += 1
        time.sleep(float(sys.argv[2]))
        task.submit(weights, examples=1)

"""The twin of sync-orders.php, for a machine without PHP. DEMO_MODE says how it behaves: ok, slow or fail."""

import os
import time

mode = os.environ.get("DEMO_MODE")

print("Fetching orders...", flush=True)
if mode == "slow":
    time.sleep(3)
if mode == "fail":
    raise RuntimeError("Upstream orders API returned a 500.")
print("Synced 42 orders.")

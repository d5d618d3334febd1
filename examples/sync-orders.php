<?php
// An ordinary job, which knows nothing of cronward. DEMO_MODE says how it behaves: ok, slow or fail.
$mode = getenv('DEMO_MODE');

echo "Fetching orders...\n";
if ($mode === 'slow') {
    sleep(3);
}
if ($mode === 'fail') {
    throw new RuntimeException('Upstream orders API returned a 500.');
}
echo "Synced 42 orders.\n";

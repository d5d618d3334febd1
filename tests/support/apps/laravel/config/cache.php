<?php

return ['default' => 'files', 'stores' => ['files' => ['driver' => 'file', 'path' => storage_path('cache')]]];

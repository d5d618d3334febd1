<?php

return ['default' => 'nowhere', 'connections' => ['nowhere' => ['driver' => 'null']]];

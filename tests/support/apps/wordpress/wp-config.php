<?php

require __DIR__ . '/database.php';

define('DISABLE_WP_CRON', true);
define('WP_HOME', 'http://blog.invalid');
define('WP_SITEURL', WP_HOME);
define('WP_CONTENT_DIR', __DIR__ . '/content');
// With the test's clock, a run that died would still hold the lock a minute later, to the second.
define('WP_CRON_LOCK_TIMEOUT', 0);
$table_prefix = 'blog_';

require_once ABSPATH . 'wp-settings.php';

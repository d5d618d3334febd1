<?php

// A test schedules these hooks, and sets how each behaves with a file in switches/.

add_filter('pre_http_request', fn () => ['headers' => [], 'body' => '', 'response' => ['code' => 503]]);
add_filter('pre_wp_mail', '__return_true');
add_filter('cron_schedules', fn ($known) => $known + ['minutely' => ['interval' => 60, 'display' => 'Each minute']]);

foreach (['blog_backup', 'blog_digest', 'blog_notify', 'blog_sync'] as $blog_hook) {
    if (blog_mode($blog_hook) !== 'removed') {
        add_action($blog_hook, fn () => blog_work($blog_hook));
    }
}

function blog_mode($hook)
{
    clearstatcache();
    return is_file(ABSPATH . "switches/$hook") ? file_get_contents(ABSPATH . "switches/$hook") : '';
}

function blog_work($hook)
{
    echo "working on $hook\n";
    file_put_contents(ABSPATH . 'worked', "$hook\n", FILE_APPEND);
    while (blog_mode($hook) === 'hang') {
        usleep(50000);
    }
    switch (blog_mode($hook)) {
        case 'throw':
            throw new RuntimeException("No connection for $hook", 0, new LogicException('the cable is out'));
        case 'die':
            die("Gave up on $hook\n");
        case 'wp_die':
            wp_die("<p>No licence for $hook</p>");
            break;
        case 'query':
            $GLOBALS['wpdb']->query('SELECT * FROM missing');
            break;
        case 'probe':
            $GLOBALS['wpdb']->suppress_errors();
            $GLOBALS['wpdb']->query('DESCRIBE missing');
            $GLOBALS['wpdb']->suppress_errors(false);
            $GLOBALS['wpdb']->query("INSERT INTO blog_options (option_name, option_value) VALUES ('home', '')");
            break;
        case 'unhook':
            remove_all_actions($hook);
            wp_clear_scheduled_hook('blog_digest');
            break;
    }
}

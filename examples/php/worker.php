<?php
// Like a framework's queue worker, it finishes its job on SIGTERM and takes no other.
require __DIR__ . '/shop.php';

$is_stopping = false;
pcntl_async_signals(true);
pcntl_signal(SIGTERM, function () use (&$is_stopping): void {
    $is_stopping = true;
    record_event('worker is stopping');
});
$redis = connect_to_redis();
while (!$is_stopping) {
    $job = $redis->lPop('jobs');
    if ($job === false) {
        usleep(100_000);
    } else {
        do_work("job $job");
    }
}

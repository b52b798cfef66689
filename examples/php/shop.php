<?php
declare(strict_types=1);

function record_event(string $event): void
{
    file_put_contents(__DIR__ . '/events', "$event\n", FILE_APPEND);
}

// Stands in for slow work: it takes 30 s, or until the file "finish" exists. It then needs redis.
function do_work(string $name): void
{
    record_event("$name began");
    for ($tick = 0; $tick < 300 && !file_exists(__DIR__ . '/finish'); $tick++) {
        usleep(100_000);
    }
    connect_to_redis()->incr('completed');
    record_event("$name done");
}

function connect_to_redis(): Redis
{
    $redis = new Redis();
    $redis->connect('127.0.0.1');
    return $redis;
}

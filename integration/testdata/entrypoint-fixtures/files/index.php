<?php
if (str_contains($_SERVER['REQUEST_URI'], 'slow')) {
    file_put_contents('/mnt/events', "work started\n", FILE_APPEND);
    for ($deadline = microtime(true) + 2; microtime(true) < $deadline;) usleep(20000);
}
echo 'done';

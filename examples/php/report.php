<?php
// It has no signal handler, like most scheduled scripts.
require __DIR__ . '/shop.php';

do_work('report');

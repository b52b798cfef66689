<?php
require __DIR__ . '/shop.php';

if (isset($_GET['slow'])) {
    do_work('request');
}
echo 'thanks';

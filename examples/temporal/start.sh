#!/bin/sh
# With no config: curfew sees the worker's connection to the server, and stops the worker first.
bin/server &
bin/worker &
wait

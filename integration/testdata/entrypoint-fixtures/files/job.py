# Usage: job.py [DEPENDENCY]. One job, with no signal handler.
import sys, work
work.log_event('job ' + work.run_work(*sys.argv[1:]))

# It finishes its job on the first TERM, and exits at once on a second.
import os, signal, time, work
signal_count = 0
def handle_signal(*_):
    global signal_count
    signal_count += 1
    if signal_count > 1:
        work.log_event('job aborted by a second signal')
        os._exit(1)
signal.signal(signal.SIGTERM, handle_signal)
work.log_event('started')
work.log_event('job ' + work.run_work())
while not signal_count:
    time.sleep(0.05)

# An idle queue consumer with no signal handler.
import time, work
work.log_event('started')
time.sleep(1000)

# A queue worker that finishes its current job on --stop-signal. With --once it runs one job and exits.
import argparse, signal, time, work

parser = argparse.ArgumentParser()
parser.add_argument('--once', action='store_true')
parser.add_argument('--stop-signal', default='SIGTERM')
options = parser.parse_args()
received_signals = []
signal.signal(signal.Signals[options.stop_signal], lambda number, _: received_signals.append(number))
work.log_event('started')
while not (options.once or received_signals or 'enqueued' in open('/mnt/events').read()):
    time.sleep(0.05)
if not received_signals:
    work.log_event('job ' + work.run_work())
while not (options.once or received_signals):
    time.sleep(0.05)

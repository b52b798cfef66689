package eventloop

import (
	"syscall"
	"time"
)

const (
	// minFlushTimeout is the time that a slow output reader gets even after the platform's default timeout.
	minFlushTimeout = time.Second
	// clientDrainTimeout is the longest time for which control clients delay the exit.
	clientDrainTimeout = 200 * time.Millisecond
	// stopClientTimeout replaces it for a client that awaits the shutdown, which PID 1's exit would kill.
	stopClientTimeout = 2 * time.Second
)

// flushAndClose waits for the readers of curfew's output and for its clients, within the exit deadline.
func (l *loop) flushAndClose() {
	l.terminal.RestoreForeground()
	flushed := l.log.Flush()
	var timeout <-chan time.Time // As for a plain pipe, there is none unless a stop is requested.
	if l.supervisor.WasStopRequested() {
		timeout = time.After(max(l.getFlushTimeout(), 10*time.Millisecond))
	}
	for waiting := true; waiting; {
		select {
		case <-flushed:
			waiting = false
		case <-timeout:
			l.log.ReportLoss()
			waiting = false
		case callback := <-l.callbacks:
			callback()
			if timeout == nil && l.supervisor.WasStopRequested() {
				timeout = time.After(l.getFlushTimeout())
			}
		case sig := <-l.Receiver.Stops:
			waiting = sig != syscall.SIGINT || !l.terminal.IsInForeground()
			if timeout == nil {
				timeout = time.After(l.getFlushTimeout())
			}
		}
	}
	drainTimeout := clientDrainTimeout
	if len(l.clients.pending) > 0 {
		drainTimeout = stopClientTimeout
	}
	l.replyToAllClients()
	l.server.WaitForClients(min(drainTimeout, l.getPlatformDeadline()-l.clock.now()))
}

func (l *loop) getFlushTimeout() time.Duration {
	deadline, isConfigured := l.supervisor.GetExitDeadline()
	remaining := deadline - l.clock.now()
	switch {
	case l.supervisor.IsForcingKill():
		return min(remaining, minFlushTimeout)
	case isConfigured && remaining > 0:
		return remaining
	case isConfigured && l.supervisor.WasStopRequested():
		return 0
	}
	return max(remaining, minFlushTimeout)
}

package eventloop

import (
	"cmp"
	"strings"
	"time"

	"curfew/internal/config"
	"curfew/reap"
)

const (
	// PanicStatus is curfew's exit status after a panic: EX_SOFTWARE.
	PanicStatus       = 70
	panicPollInterval = 20 * time.Millisecond
)

// shutDownAfterPanic signals every child at once, and kills what remains at the stop timeout.
func (l *loop) shutDownAfterPanic(trace string) (status int) {
	l.logWarning("this is a bug in curfew; stopping every child at once")
	for line := range strings.SplitSeq(strings.ReplaceAll(trace, "\t", "    "), "\n") {
		l.logWarning("%s", line)
	}
	l.log.StartForwarding()
	timeout := cmp.Or(l.cfg.StopTimeout, l.Platform.DefaultStopTimeout)
	margin := config.ComputeExitMargin(timeout)
	emergency := l.supervisor.BeginEmergencyStop(l.clock.now(), timeout-margin)
	for {
		reap.ReapChildren(func(event reap.Event) {
			if !event.Status.Stopped() {
				l.tracker.RemoveProcess(event.PID)
			}
		})
		if isComplete := emergency.Step(l.clock.now()); isComplete {
			break
		}
		time.Sleep(panicPollInterval)
	}
	l.terminal.RestoreForeground()
	select {
	case <-l.log.Flush():
	case <-time.After(margin / 2):
	}
	return PanicStatus
}

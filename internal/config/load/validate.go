package load

import (
	"syscall"

	"curfew/internal/config"
	"curfew/internal/humanize"
	"curfew/signals"
)

// checkCombinations reports keys that are valid individually and invalid together.
func (l *loader) checkCombinations() {
	if l.StopTimeout > 0 && l.StopDelay >= l.StopTimeout-config.ComputeExitMargin(l.StopTimeout) {
		l.delayValue.reportError("%s leaves the children no time within the stop_timeout of %s; shorten it or increase stop_timeout",
			humanize.FormatDuration(l.StopDelay), humanize.FormatDuration(l.StopTimeout))
	}
	for _, child := range l.builders {
		if child.NoStopSignal && child.PreStop == nil {
			child.scope.reportErrorf(`stop_signal "none" leaves the stop to pre_stop, and there is none; add it or name a signal`)
		}
		if child.Timeout > 0 && !child.IsJob {
			child.scope.reportErrorf("timeout is for a child with once or schedule; for the time to become ready use ready.timeout, and for the time to stop use grace")
		}
		if child.Essential && (child.Schedule != nil || child.IsManual) {
			child.scope.reportErrorf("a child with schedule or autostart = false never ends the run; remove essential")
		}
		if child.Schedule != nil && child.Restart == config.RestartAlways {
			child.scope.reportErrorf(`a child with schedule cannot have restart = "always"; use "on-failure" to retry a run`)
		}
		if child.IsOnceJob() && child.PreStop != nil && child.PostStop == nil && !child.disabled {
			l.addWarningf("%s: pre_stop runs only while the job is running; for a command at shutdown, use post_stop", child.scope.location)
		}
		if child.IsOnceJob() && child.Restart == config.RestartAlways {
			child.scope.reportErrorf(`a job with once = true cannot have restart = "always"; use "on-failure"`)
		}
		if child.IsJob && child.ReadinessProbe != nil {
			child.scope.reportErrorf("a job with once or schedule is ready when it exits 0; remove ready or once")
		}
		for sig := syscall.Signal(1); sig <= signals.Max && len(child.Signals) > 0; sig++ {
			if _, isMapped := child.Signals[sig]; isMapped && l.StopOn.Has(sig) && !child.isCommand() {
				child.scope.reportErrorf("signals: %s means stop and is not forwarded; use stop_signal, or remove it from stop_on", signals.Name(sig))
			}
		}
	}
}

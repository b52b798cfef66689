package eventloop

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/logs"
	"curfew/signals"
	"curfew/supervise"
	"curfew/supervise/stopplan"
)

// getDisplayName accepts nil, for the unowned orphans.
func getDisplayName(child *config.Child) string {
	if child == nil {
		return "unowned orphan processes"
	}
	return child.DisplayName
}

func (l *loop) logStopEvent(event supervise.Event) {
	switch e := event.(type) {
	case supervise.SignalSent:
		l.log.Logf(logs.Debug, "%s: sent %s to %s", getDisplayName(e.Child), signals.Name(e.Signal), e.Process)
	case supervise.SignalFailed:
		l.logWarning("%s: cannot send %s to %s: %v. Run it as curfew's user, or give curfew CAP_KILL.",
			getDisplayName(e.Child), signals.Name(e.Signal), e.Process, e.Err)
	case supervise.SignalSkipped:
		l.log.Logf(logs.Debug, "%s: did not forward %s: no handler installed", e.Child.DisplayName, signals.Name(e.Signal))
	case supervise.PreStopFailed:
		if e.Err != nil {
			l.logWarning("%s: pre_stop: %v Sending its stop signal.", e.Child.DisplayName, e.Err)
		} else {
			l.logWarning("%s: pre_stop exited with status %d; sending its stop signal", e.Child.DisplayName, e.ExitCode)
		}
	case supervise.PostStopFailed:
		if e.Err != nil {
			l.logWarning("%s: post_stop: %v", e.Child.DisplayName, e.Err)
		} else {
			l.logWarning("%s: post_stop exited with status %d", e.Child.DisplayName, e.ExitCode)
		}
	case supervise.PreStopTimedOut:
		l.logWarning("%s: pre_stop has not stopped it in %s; sending its stop signal", e.Child.DisplayName, formatDuration(e.Elapsed))
	case supervise.StopEscalated:
		l.log.Logf(logs.Info, "%s: escalation deadline reached after %s of %s; sent the stop signal to %s",
			getDisplayName(e.Child), formatDuration(e.Elapsed), formatDuration(e.Timeout), formatProcessList(e.Processes))
	case supervise.DrainStarted:
		l.logLifecycle("waiting for %s to %s before sending SIG%s", formatRequestCount(e.RequestCount), e.Process, signals.Name(e.Signal))
	case supervise.RequestsDropped:
		hint := `Set drain = "always"`
		if e.Child.Source == config.SourceProcfile || e.Child.Source == config.SourceCommandLine {
			hint = `Use --drain always (drain = "always")`
		}
		if e.Child.Drain == config.DrainAlways {
			hint = "Allow a longer stop"
		}
		l.logWarning("%s died of SIG%s with %s. %s, or make it handle the signal.", e.Process, signals.Name(e.Signal), formatRequestCount(e.RequestCount), hint)
	case supervise.UnsentDataPending:
		l.logLifecycle("waiting for closed connections to deliver %d bytes", e.ByteCount)
	case supervise.UnsentDataLost:
		l.logWarning("exiting with %d bytes undelivered on closed connections: their clients did not read them in time", e.ByteCount)
	case supervise.StopPending:
		l.log.Logf(logs.Info, "waiting for %s to stop, for %s now: %s",
			getDisplayName(e.Child), formatDuration(e.Elapsed.Round(time.Second)), formatProcessList(e.Processes))
	case supervise.SuccessorsUnblocked:
		l.logWarning("%s did not stop within %s; stopping the next child without killing it, because the platform's default stop timeout is %s. If the platform allows longer, set stop_timeout.",
			e.Child.DisplayName, formatDuration(e.Elapsed), formatDuration(l.Platform.DefaultStopTimeout))
	case supervise.StoreDeferred:
		l.log.Logf(logs.Info, "leaving %s running until the children before it have stopped; it loses no committed data to SIGKILL", e.Child.DisplayName)
	case supervise.ChildKilled:
		l.logWarning("%s", l.formatKill(e))
	case supervise.KillTimedOut:
		l.logWarning("%s: %s still running after SIGKILL, blocked in the kernel or not permitted; continuing",
			getDisplayName(e.Child), formatProcessList(e.Processes))
	case supervise.StopCompleted:
		if e.Child == nil {
			l.logLifecycle("%s stopped in %s", getDisplayName(nil), formatDuration(e.Elapsed))
		} else if e.AfterChildEnd {
			l.logLifecycle("remaining processes of %s stopped in %s", e.Child.DisplayName, formatDuration(e.Elapsed))
		}
	}
}

func (l *loop) formatKill(e supervise.ChildKilled) string {
	name := getDisplayName(e.Child)
	action := "sent SIGKILL to " + formatProcessList(e.Processes)
	switch {
	case e.Reason == supervise.KillOnSecondInterrupt:
		return fmt.Sprintf("%s: %s on the second Ctrl-C", name, action)
	case e.Reason == supervise.KillOnDrillTimeout:
		return fmt.Sprintf("%s: %s, as the platform would after %ds", name, action, stopplan.NewPlan(l.cfg, l.Platform).TimeoutSeconds)
	case e.IsPostStop:
		return fmt.Sprintf("%s: post_stop did not finish within the remaining %s; %s. Increase the child's grace.", name, formatDuration(e.Timeout), action)
	case e.Child != nil && e.Child.GracePeriod == 0:
		return fmt.Sprintf("%s has a grace of 0s; %s", name, action)
	}
	return fmt.Sprintf("%s did not stop within %s of SIG%s; %s. %s",
		name, formatDuration(e.Timeout), signals.Name(cmp.Or(e.FirstSignal, syscall.SIGTERM)), action, l.getKillHint(e))
}

func (l *loop) getKillHint(e supervise.ChildKilled) string {
	switch {
	case e.Child == nil:
		return "Stop them before curfew."
	case l.cfg.StopTimeout > 0 && (e.Child.GracePeriod == config.Unset || e.Timeout < e.Child.GracePeriod):
		return "Increase stop_timeout and the platform's timeout, or check its stop_signal."
	case e.Child.Source == config.SourceSupervisord:
		return "Increase its stopwaitsecs or check its stopsignal."
	case e.Child.Source != config.SourceConfigFile:
		return "Increase --grace or check --stop-signal."
	}
	return "Increase its grace or check its stop_signal."
}

// FormatBudgetWarning returns the warning for a config whose stop does not fit its timeout, or "".
func FormatBudgetWarning(cfg *config.Config, platform stopplan.Platform) string {
	shortfall := stopplan.CheckBudget(cfg, platform)
	switch {
	case shortfall == nil:
		return ""
	case shortfall.Mode == stopplan.ConfiguredTimeout:
		return fmt.Sprintf("a stop can need %s, which does not fit the stop_timeout of %s, so the longest graces shrink. Increase it to %ds, or see curfew plan.",
			formatDuration(shortfall.Required), formatDuration(shortfall.Timeout), shortfall.SuggestedSeconds)
	}
	return fmt.Sprintf("a stop can take %s, and the platform's default stop timeout is %s. Allow %ds, as with docker stop -t %[3]d, or set stop_timeout.",
		formatDuration(shortfall.Required), formatDuration(shortfall.Timeout), shortfall.SuggestedSeconds)
}

func formatRequestCount(count int) string {
	if count == 1 {
		return "1 in-flight request"
	}
	return fmt.Sprintf("%d in-flight requests", count)
}

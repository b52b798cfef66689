package eventloop

import (
	"fmt"
	"time"

	"curfew/internal/config"
	"curfew/internal/humanize"
	"curfew/internal/logs"
	"curfew/internal/procfs"
	"curfew/signals"
	"curfew/supervise"
)

var formatDuration = humanize.FormatDuration

func (l *loop) logWarning(format string, args ...any) { l.log.Logf(logs.Warning, format, args...) }

// logLifecycle logs a message of an ordinary run.
func (l *loop) logLifecycle(format string, args ...any) {
	level := logs.Info
	if l.cfg.QuietLifecycle {
		level = logs.Debug
	}
	l.log.Logf(level, format, args...)
}

func (l *loop) logEvent(event supervise.Event) {
	switch e := event.(type) {
	case supervise.ChildStarted:
		l.logLifecycle("%s started (pid %d)", e.Child.DisplayName, e.PID)
	case supervise.SpawnFailed:
		l.logSpawnFailure(e)
	case supervise.ChildReady:
		if e.Child.ReadinessProbe != nil {
			l.logLifecycle("%s ready after %s", e.Child.DisplayName, formatDuration(e.Elapsed))
		}
	case supervise.ReadinessPending:
		l.logLifecycle("waiting for %s to be ready, for %s now (%s)",
			e.Child.DisplayName, formatDuration(e.Elapsed.Round(time.Second)), l.formatProbeResult(e.Child.ReadinessProbe, e.Err))
	case supervise.ReadinessTimedOut:
		l.logWarning("%s was not ready in %s (%s); stopping it. Check its readiness probe or increase ready.timeout.",
			e.Child.DisplayName, formatDuration(e.Child.ReadinessProbe.Timeout), l.formatProbeResult(e.Child.ReadinessProbe, e.Err))
	case supervise.JobPending:
		l.logLifecycle("waiting for %s to finish, for %s now", e.Child.DisplayName, formatDuration(e.Elapsed.Round(time.Second)))
	case supervise.JobTimedOut:
		l.logWarning("%s did not finish within %s; stopping it. Increase its timeout if it needs longer.", e.Child.DisplayName, formatDuration(e.Child.Timeout))
	case supervise.RunSkipped:
		l.logWarning("%s: skipping a scheduled run, since the one before it has not ended. Set a timeout if it can hang.", e.Child.DisplayName)
	case supervise.LivenessFailed:
		l.logWarning("%s failed its liveness probe %d times in a row (%s); stopping it",
			e.Child.DisplayName, e.FailureCount, l.formatProbeResult(e.Child.LivenessProbe, e.Err))
	case supervise.FollowingStarted:
		hint := `Set follow = "never"`
		if e.Child.Source == config.SourceCommandLine {
			hint = "Use --follow never"
		}
		l.log.Logf(logs.Info, "%s exited and left %s running; following it. %s to stop instead.", e.Child.DisplayName, formatProcessList(e.Processes), hint)
	case supervise.RemainingProcessesFound:
		l.logLifecycle("%s exited with status %d and left %s running; stopping it", e.Child.DisplayName, e.ExitCode, formatProcessList(e.Processes))
	case supervise.ChildEnded:
		if e.Status != 0 && e.Action != supervise.ActionApplyRequest && !l.cfg.QuietLifecycle {
			l.logWarning("%s", formatChildEnd(e))
		} else {
			l.logLifecycle("%s", formatChildEnd(e))
		}
	case supervise.ShutdownStarted:
		l.logShutdownStart(e)
	default:
		l.logStopEvent(event)
	}
}

func (l *loop) logSpawnFailure(e supervise.SpawnFailed) {
	message := e.Err.Error()
	if !l.cfg.QuietLifecycle {
		message = e.Child.DisplayName + ": " + message
	}
	if e.RetryDelay > 0 {
		message += "; retrying in " + formatDuration(e.RetryDelay)
	}
	l.logWarning("%s", message)
}

func (l *loop) logShutdownStart(e supervise.ShutdownStarted) {
	switch e.Cause {
	case supervise.CauseSignal, supervise.CauseInterrupt:
		l.logLifecycle("got %s; stopping", signals.Name(e.Signal))
	case supervise.CauseDrill:
		l.logLifecycle("drill: stopping")
	case supervise.CauseStopCommand:
		l.logLifecycle("got the stop command; stopping")
	case supervise.CauseHangup:
		l.logLifecycle("the terminal has hung up; stopping")
	case supervise.CauseNothingToRun:
		l.logLifecycle("nothing is left to run")
	}
	if e.StopDelay > 0 && l.cfg.IsStopDelayAuto {
		l.logLifecycle("serving until requests stop arriving, for at most %s (stop_delay)", formatDuration(e.StopDelay))
	} else if e.StopDelay > 0 {
		l.logLifecycle("serving for %s more (stop_delay)", formatDuration(e.StopDelay))
	}
}

func (l *loop) formatProbeResult(probe *config.Probe, err error) string {
	result := "no response yet"
	if err != nil {
		result = err.Error()
	}
	return l.cfg.Redactor.Redact(probe.String() + ": " + result)
}

// formatProcessList names the first process and counts the others.
func formatProcessList(processes []*procfs.Process) string {
	if len(processes) == 1 {
		return processes[0].String()
	}
	return fmt.Sprintf("%s and %d more", processes[0], len(processes)-1)
}

func formatChildEnd(e supervise.ChildEnded) string {
	message := e.Child.DisplayName + " " + formatEndCause(e)
	if e.ExhaustedRestarts && e.Child.RetriesStart {
		message += fmt.Sprintf("; giving up after %d retries that ran for less than startsecs (startretries)", e.Child.MaxStartRetries)
	} else if e.ExhaustedRestarts {
		message += fmt.Sprintf("; giving up after %d restarts in a row (max_restarts)", e.Child.MaxRestarts)
	}
	switch e.Action {
	case supervise.ActionRestart:
		message += "; restarting in " + formatDuration(e.RestartDelay)
	case supervise.ActionShutDown:
		message += "; stopping everything"
	}
	return message
}

func formatEndCause(e supervise.ChildEnded) string {
	switch {
	case e.Cause == supervise.EndedBySpawnError:
		return "could not start"
	case e.Cause == supervise.EndedByStop:
		text := "stopped in " + formatDuration(e.Duration)
		if e.StopTimeout != supervise.NoDeadline {
			text += " (timeout " + formatDuration(e.StopTimeout) + ")"
		}
		if e.Status != 0 {
			text += fmt.Sprintf(", with status %d", e.Status)
		}
		return text
	case e.Child.IsJob && e.Status == 0:
		return "finished in " + formatDuration(e.Duration)
	}
	return fmt.Sprintf("exited with status %d after %s", e.Status, formatDuration(e.Duration))
}

package supervise

import (
	"time"

	"curfew/internal/config"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 30 * time.Second
	// These uptimes reset a child's count of consecutive restarts, after any exit and after exit 0.
	backoffResetUptime      = time.Minute
	cleanBackoffResetUptime = time.Second
)

func computeBackoff(attemptCount int) time.Duration {
	return min(minBackoff<<min(attemptCount, 16), maxBackoff)
}

// endExecution records the result of an execution.
func (s *Supervisor) endExecution(c *child, e *execution) {
	uptime := e.endTime - e.startTime
	end := ChildEnded{Cause: EndedByExit, Status: c.computeStatus(e), Duration: uptime}
	e.HandleExit(end.Status)
	if e.stop != nil && (!e.stop.mainExitedFirst || s.shutdown != nil) {
		end.Cause = EndedByStop
		end.Duration = e.endTime - e.stop.startTime
		end.StopTimeout = e.stop.timeout
		if s.IsForcingKill() {
			end.StopTimeout = NoDeadline
		}
	}
	if c.ExitZeroFails && end.Cause == EndedByExit && e.summary.mainExitedZero {
		end.Status = max(end.Status, 1)
	}
	s.applyRestartPolicy(c, end, uptime)
}

// applyRestartPolicy chooses the state that follows the end of an execution. It completes and emits end.
func (s *Supervisor) applyRestartPolicy(c *child, end ChildEnded, uptime time.Duration) {
	end.Child = c.Child
	s.exitCount++
	c.exitSequence = s.exitCount
	c.status = end.Status
	switch {
	case s.shutdown != nil && c.state == Stopping && c.status == 0:
		s.setState(c, Stopped)
	case s.shutdown != nil:
		s.setFinalState(c)
	case c.desiredState == desiredStopped:
		end.Action = ActionApplyRequest
		s.setState(c, Stopped)
	case c.desiredState == desiredRestarted:
		end.Action = ActionApplyRequest
		s.scheduleRequestedRestart(c)
	case c.planRestart(&end, uptime):
		end.Action = ActionRestart
		c.restartCount++
		s.scheduleSpawn(c, end.RestartDelay)
	default:
		end.Action = s.endWithoutRestart(c, end.ExhaustedRestarts)
	}
	s.system.Emit(end)
	if end.Action == ActionShutDown {
		s.beginShutdown(&shutdown{cause: CauseChildExit, exitedChild: c})
	}
}

// planRestart reports whether the child is restarted. It sets end.RestartDelay or end.ExhaustedRestarts.
func (c *child) planRestart(end *ChildEnded, uptime time.Duration) bool {
	if c.RetriesStart && (end.Cause == EndedBySpawnError || uptime < c.MinUptime) {
		c.failedStartCount++
		end.RestartDelay = time.Duration(c.failedStartCount) * time.Second
		end.ExhaustedRestarts = c.failedStartCount > c.MaxStartRetries
		return !end.ExhaustedRestarts
	}
	c.failedStartCount = 0
	if uptime >= backoffResetUptime || (end.Status == 0 && uptime >= cleanBackoffResetUptime) {
		c.consecutiveRestarts = 0
	}
	switch {
	case c.Restart == config.RestartNo || (c.Restart == config.RestartOnFailure && end.Status == 0):
		return false
	case c.MaxRestarts != config.Unset && c.consecutiveRestarts >= c.MaxRestarts:
		end.ExhaustedRestarts = true
		return false
	case c.RestartDelay != config.Unset:
		end.RestartDelay = c.RestartDelay
	case c.RetriesStart: // At most one start a second, as under supervisord.
		end.RestartDelay = max(time.Second-uptime, 0)
	default:
		end.RestartDelay = computeBackoff(c.consecutiveRestarts)
	}
	if end.Cause == EndedBySpawnError { // It took no time, and would take the one spawn of every step.
		end.RestartDelay = max(end.RestartDelay, minBackoff)
	}
	c.consecutiveRestarts++
	return true
}

func (s *Supervisor) endWithoutRestart(c *child, hasExhaustedRestarts bool) EndAction {
	c.consecutiveRestarts = 0
	c.failedStartCount = 0
	if hasExhaustedRestarts {
		c.status = max(c.status, 1)
	}
	if c.Schedule != nil {
		s.setState(c, Waiting)
		return ActionNone
	}
	s.setFinalState(c)
	switch {
	case c.isReady():
		c.isOptionalRun = true
		c.dependentsUnblocked = true
	case c.isEssential():
		return ActionShutDown
	case !c.Essential:
		c.dependentsUnblocked = true
	}
	return ActionNone
}

func (s *Supervisor) setFinalState(c *child) {
	if c.status == 0 {
		s.setState(c, Done)
	} else {
		s.setState(c, Failed)
	}
}

func (s *Supervisor) scheduleRequestedRestart(c *child) {
	c.consecutiveRestarts = 0
	c.restartCount++
	s.scheduleSpawn(c, 0)
}

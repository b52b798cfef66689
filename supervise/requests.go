package supervise

import (
	"cmp"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/signals"
	"curfew/signals/routing"
)

// ChildStatus is the externally visible state of a child.
type ChildStatus struct {
	Child        *config.Child
	State        State
	PID          int // 0 if it has no process.
	RestartCount int
	Uptime       time.Duration
	ExitStatus   *int      // Of its last execution; nil if none has ended.
	NextRunTime  time.Time // Zero for none.
}

// ListChildStatuses returns the status of every child, in config order.
func (s *Supervisor) ListChildStatuses() (statuses []ChildStatus) {
	for _, c := range s.children {
		status := ChildStatus{Child: c.Child, State: c.state, RestartCount: c.restartCount, NextRunTime: c.schedule.nextRunTime}
		if c.exitSequence != 0 {
			status.ExitStatus = new(c.status)
		}
		if c.isActive() {
			status.PID = s.findAppPID(c)
			status.Uptime = s.now - c.execution.startTime
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func (s *Supervisor) findAppPID(c *child) int {
	e := c.execution
	if e.mainPID == 0 || shell.ParseInvocation(e.Args()) == nil {
		return cmp.Or(e.mainPID, e.tree.GetLowestRootPID())
	}
	main := e.tree.GetRoot(e.mainPID, s.getSnapshot())
	procfs.LoadDescendants(s.getSnapshot(), []*procfs.Process{main})
	return routing.FindApp(main).PID
}

// IsReady reports whether a child is serving or, for a job, whether its last run succeeded.
func (s *Supervisor) IsReady(id config.ChildID) bool {
	c := s.byID[id]
	if c.Schedule != nil {
		return c.state != Stopped && c.status == 0
	}
	return c.isReady() || (c.CountsForHealth && c.state == Done)
}

// CountsForHealth reports whether the run is unhealthy while a child is not ready.
func (s *Supervisor) CountsForHealth(id config.ChildID) bool {
	c := s.byID[id]
	return c.isEssential() || c.CountsForHealth
}

// GetState returns the state of a child.
func (s *Supervisor) GetState(id config.ChildID) State { return s.byID[id].state }

// HandleSignalRequest forwards sig to a child, and reports whether any process was a target.
func (s *Supervisor) HandleSignalRequest(id config.ChildID, sig syscall.Signal) bool {
	c := s.byID[id]
	return c.execution != nil && s.forwardSignal(c, routing.Forward{Signal: sig})
}

// HandleResizeRequest tells a child that the size of its console has changed.
func (s *Supervisor) HandleResizeRequest(id config.ChildID) {
	if c := s.byID[id]; c.isActive() {
		s.forwardSignal(c, routing.Forward{Signal: syscall.SIGWINCH, Target: signals.TargetAll, Resize: true})
	}
}

// HandleStopRequest stops a child without ending the run. If pending is true, StopCompleted or
// ChildEnded follows.
func (s *Supervisor) HandleStopRequest(id config.ChildID) (pending bool) {
	c := s.byID[id]
	if s.isRetiring(c) {
		s.reload.wasStopped[id] = true
	} else if !c.Essential {
		c.dependentsUnblocked = true
	}
	switch {
	case c.execution == nil:
		if c.state == Waiting || c.state == Restarting {
			s.setState(c, Stopped)
		}
		return false
	case c.execution.predecessor != nil && c.execution.predecessor.isRecorded: // Only the post_stop of a finished job is running.
		return false
	}
	if s.shutdown == nil { // Otherwise the stop order applies.
		c.desiredState = desiredStopped
		s.stopSingleChild(c)
	}
	return true
}

// HandleStartRequest starts a child unless it is running. If pending is true, ChildReady or
// ChildEnded follows. No shutdown or reload may be in progress.
func (s *Supervisor) HandleStartRequest(id config.ChildID) (pending bool) {
	c := s.byID[id]
	if c.isActive() && c.execution.stop == nil {
		return !c.isReady()
	}
	s.HandleRestartRequest(id)
	return true
}

// HandleRestartRequest stops a child if it is running, and starts it. ChildReady or ChildEnded
// follows. No shutdown or reload may be in progress.
func (s *Supervisor) HandleRestartRequest(id config.ChildID) {
	c := s.byID[id]
	c.schedule.isRunDue = true
	c.failedStartCount = 0
	switch {
	case c.execution != nil:
		c.desiredState = desiredRestarted
		s.stopSingleChild(c)
	case c.state == Waiting:
	case c.exitSequence == 0: // Its first start waits for its dependencies.
		s.setState(c, Waiting)
	default:
		c.consecutiveRestarts = 0
		s.scheduleSpawn(c, 0)
	}
}

// HandleOrderedStartRequest starts children that have been stopped, each after those that it waits
// for. For each that it returns, ChildReady or ChildEnded follows unless FindBlocker finds one. No
// shutdown or reload may be in progress.
func (s *Supervisor) HandleOrderedStartRequest(children []*config.Child) (pending []config.ChildID) {
	isSelected := map[*child]bool{}
	for _, childConfig := range children {
		if c := s.byID[childConfig.ID]; c.execution == nil { // Another request may have started it.
			isSelected[c] = true
			c.schedule.isRunDue = true
			c.failedStartCount = 0
			c.consecutiveRestarts = 0
			c.restartCount++
			s.setState(c, Waiting)
			pending = append(pending, c.ID)
		}
	}
	s.resetStartOrder(func(c *child) bool { return isSelected[c] })
	return pending
}

package supervise

import (
	"cmp"
	"sync"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/shell"
	"curfew/signals/routing"
	"curfew/supervise/stopplan"
)

// stopSingleChild stops one child while the run continues.
func (s *Supervisor) stopSingleChild(c *child) {
	s.beginChildStop(c)
	s.setStopLimit(c.execution.stop, s.computeSingleStopLimit(c))
}

func (s *Supervisor) computeSingleStopLimit(c *child) stopplan.StopLimit {
	return stopplan.NewBudget(s.cfg, s.platform, false).ComputeStopLimit(c.GracePeriod, 0, stopplan.NoSuccessors)
}

// beginChildStop begins a stop with no timeout, unless one is in progress.
func (s *Supervisor) beginChildStop(c *child) {
	e := c.execution
	if e.stop != nil {
		return
	}
	var received syscall.Signal
	if s.shutdown != nil {
		received = s.shutdown.signal
	}
	e.stop = s.newTreeStop(c.Child, e.tree, s.getRoutingOptions(c, received))
	e.SetProbe(nil, nil)
	if c.isActive() {
		s.setState(c, Stopping)
	}
	if c.PreStop != nil && !e.stop.mainExitedFirst && c.GracePeriod != 0 && !s.IsForcingKill() {
		s.spawnPreStop(c)
	}
}

// NewRoutingOptions returns the options of a stop that follow from a child's config. received is
// the signal that requested the stop, or 0.
func NewRoutingOptions(child *config.Child, received syscall.Signal) routing.Options {
	options := routing.Options{ConfiguredSignal: cmp.Or(child.StopSignal, child.Signals[received]), Target: child.StopTarget, IsJob: child.IsJob}
	options.IsScheduledRun = child.Schedule != nil && options.ConfiguredSignal == 0
	if options.ConfiguredSignal == 0 && child.InheritsStopSignal {
		options.ReceivedSignal = received
	}
	switch child.Drain {
	case config.DrainAlways:
		options.Drain = routing.DrainAlways
	case config.DrainNever:
		options.Drain = routing.DrainNever
	}
	return options
}

func (s *Supervisor) getRoutingOptions(c *child, received syscall.Signal) routing.Options {
	e := c.execution
	options := NewRoutingOptions(c.Child, received)
	options.IsImmediate = e.summary.failedCheck || (s.shutdown != nil && s.shutdown.cause == CauseInterrupt)
	options.MainExitedFirst = e.phase == mainExited || e.phase == stoppingRemains
	options.Stdin = e.StdinPath()
	options.LoadMainScript = sync.OnceValue(func() *shell.Script { return e.LoadScript(e.Args()) })
	return options
}

func (s *Supervisor) spawnPreStop(c *child) {
	e := c.execution
	pid, err := e.SpawnHook(Hook{Args: c.PreStop, Tag: e.tree.Tag, OnExit: func(exitCode int) { s.handlePreStopExit(e.stop, exitCode) }})
	if err != nil {
		s.system.Emit(PreStopFailed{Child: c.Child, Err: err})
		return
	}
	s.tracker.AddProcess(e.tree, pid, "")
	e.stop.preStopPID = pid
	e.stop.phase = phasePreStop
}

func (s *Supervisor) handlePreStopExit(stop *treeStop, exitCode int) {
	stop.preStopPID = 0
	stop.nextPollTime = s.now
	switch {
	case stop.phase != phasePreStop:
	case exitCode != 0:
		s.system.Emit(PreStopFailed{Child: stop.child, ExitCode: exitCode})
		stop.phase = phaseSignaling
	case stop.child.NoStopSignal:
		stop.phase = phaseAwaitExit
	default:
		stop.phase = phaseSignaling
	}
}

func (s *Supervisor) updateChildStop(c *child) {
	e := c.execution
	stop := e.stop
	if c.TimeoutStart == config.AtMainExit && e.mainPID == 0 && stop.timeout == NoDeadline {
		s.startDeferredTimeout(c)
	}
	if s.isExpired(stop.unblockDeadline) {
		s.unblockSuccessors(c)
	}
	if stop.phase == phasePreStop || stop.phase == phaseAwaitExit {
		s.checkPreStop(c)
	}
	s.updateTreeStop(stop)
	if stop.phase == phaseAbandoned {
		s.releaseExecution(c)
	}
}

// checkPreStop ends the wait for pre_stop when it has ended the main process, or has taken too long.
func (s *Supervisor) checkPreStop(c *child) {
	stop := c.execution.stop
	// With stop_signal = "none", curfew overrides the user's choice only to avoid its own SIGKILL.
	mayEscalate := !c.NoStopSignal || stop.killDeadline != NoDeadline
	switch {
	case stop.phase == phaseAwaitExit && c.execution.phase == stoppingRemains:
		stop.phase = phaseSignaling
	case mayEscalate && s.isExpired(stop.escalationTime):
		stop.phase = phaseSignaling
		if !s.IsForcingKill() {
			s.system.Emit(PreStopTimedOut{s.getStopProgress(stop, nil)})
		}
	}
}

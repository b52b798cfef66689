package supervise

import (
	"path"
	"time"

	"curfew/internal/config"
	"curfew/reap"
)

// child is the state of a config.Child across its executions.
type child struct {
	*config.Child
	state        State
	desiredState desiredState
	execution    *execution // nil while it has no process.

	dependentsUnblocked   bool
	dependenciesMet       bool          // A cache for areDependenciesMet.
	hasPassedDependencies bool          // Set by resetStartOrder.
	startTime             time.Duration // Of the next spawn, in state Restarting.
	restartCount          int
	consecutiveRestarts   int
	spawnRetries          int
	failedStartCount      int // Consecutive exits before MinUptime.

	// isOptionalRun is true for a job whose failure no longer ends the run: it has succeeded
	// before, or a reload added it.
	isOptionalRun   bool
	pendingPostStop *execution // The last execution of a once job, whose post_stop runs at shutdown.
	schedule        scheduleState

	status       int // Of its last execution.
	exitSequence int // The position of its last end among all ends; 0 if it has not ended.
}

func newChild(childConfig *config.Child) *child {
	c := &child{Child: childConfig, dependentsUnblocked: childConfig.IsManual || childConfig.Schedule != nil}
	if c.IsManual {
		c.state = Stopped
	}
	return c
}

// executionPhase describes the main process of an execution.
type executionPhase int

const (
	mainRunning      executionPhase = iota
	mainExited                      // Its remaining descendants have not been inspected.
	followingDaemons                // They replace the main process.
	keepingDaemons                  // The job is done, and they run until the shutdown.
	stoppingRemains                 // They are being stopped, or wait for their position in the stop order.
)

// execution is one run of a child, from its spawn until its tree is empty.
type execution struct {
	Instance
	tree               *reap.Tree
	phase              executionPhase
	mainPID            int // 0 unless phase is mainRunning.
	startTime, endTime time.Duration
	isRecorded         bool // The child's state reflects its end.
	// predecessor is not nil if this is the post_stop of that execution.
	predecessor *execution
	summary     exitSummary
	stop        *treeStop // nil until a stop begins.

	daemons    map[int]daemonKind // By pid, in phase followingDaemons.
	daemonExit daemonExit         // The most serious one since the daemons were last inspected.

	// attributionRetryTime is when to check again whether an exiting orphan belonged to the tree.
	attributionRetryTime time.Duration

	lastProbeError       error
	nextProgressTime     time.Duration
	livenessFailureCount int
}

// isReady reports whether the child is serving or, for a job, is done.
func (c *child) isReady() bool {
	if c.IsJob {
		return c.state == Done
	}
	return c.state == Running
}

func (c *child) isEssential() bool { return c.Essential && !c.isOptionalRun }

// isActive reports whether the child has processes other than the daemons of a finished job.
func (c *child) isActive() bool { return c.execution != nil && c.execution.phase != keepingDaemons }

// hasUnknownProcesses reports whether only a snapshot can tell if the execution is alive.
func (e *execution) hasUnknownProcesses() bool {
	return e.phase == mainExited || e.daemonExit != noDaemonExit || (e.phase != mainRunning && !e.tree.HasRoot())
}

func (s *Supervisor) updateChild(c *child) {
	if c.execution != nil && c.execution.hasUnknownProcesses() {
		s.checkRemainingProcesses(c)
	}
	switch {
	case c.execution == nil:
		// One spawn per step, so that a stop request is handled between any two.
		if !s.spawned && s.isExpired(s.getSpawnTime(c)) {
			s.spawnChild(c)
		}
	case c.execution.stop != nil:
		s.updateChildStop(c)
	case s.isAwaitingReadiness(c):
		s.checkReadyTimeout(c)
	case s.isJobRunning(c):
		s.checkJobTimeout(c)
	}
}

func (s *Supervisor) getChildDeadline(c *child) time.Duration {
	e := c.execution
	switch {
	case e == nil:
		return s.getSpawnTime(c)
	case e.stop != nil:
		return min(e.attributionRetryTime, e.stop.getNextDeadline())
	case s.isAwaitingReadiness(c):
		return min(e.attributionRetryTime, e.nextProgressTime, e.getDeadline(c.ReadinessProbe.Timeout))
	case s.isJobRunning(c):
		return min(e.attributionRetryTime, e.nextProgressTime, e.getDeadline(c.Timeout))
	}
	return e.attributionRetryTime
}

// HandleExit records the exit of a process of tree. wasRoot is true if the tracker knew it as a
// direct child. HandleExit does not read /proc.
func (s *Supervisor) HandleExit(tree *reap.Tree, wasRoot bool, event reap.Event) {
	if tree == s.tracker.Unowned && s.shutdown != nil && s.shutdown.orphanStop != nil {
		s.shutdown.orphanStop.noteExit(event.PID)
	}
	c := s.byTree[tree]
	if c == nil {
		return
	}
	e := c.execution
	if e.stop != nil {
		e.stop.noteExit(event.PID)
	}
	exit, isWork := s.classifyExit(c, event)
	switch {
	case event.PID == e.mainPID:
		e.mainPID = 0
		e.phase = mainExited
		if e.stop != nil {
			e.phase = stoppingRemains
		}
		e.summary.mainExitedZero = event.ExitCode() == 0
		e.summary.recordPrimary(exit)
	case e.phase == followingDaemons && e.stop == nil && wasRoot:
		e.recordDaemonExit(event.PID, exit)
	case isWork:
		e.recordWorkExit(exit)
	}
}

func (e *execution) recordWorkExit(exit processExit) {
	if e.phase == followingDaemons {
		e.summary.recordPrimary(exit)
	} else {
		e.summary.recordSecondary(exit)
	}
}

// releaseExecution ends an execution whose tree is empty or abandoned.
func (s *Supervisor) releaseExecution(c *child) {
	e := c.execution
	c.execution = nil
	s.changed = true
	delete(s.byTree, e.tree)
	s.tracker.RemoveTree(e.tree)
	if e.stop != nil {
		e.stop.closePipes()
	}
	if e.predecessor != nil {
		s.recordExecutionEnd(c, e.predecessor)
		return
	}
	e.Close()
	e.endTime = s.now
	switch {
	case c.PostStop == nil:
	case c.IsOnceJob() && s.shutdown == nil && !s.isRetiring(c):
		c.pendingPostStop = e
	case s.beginPostStop(c, e):
		s.setStopLimit(c.execution.stop, s.computePostStopLimit(c, e))
		return
	}
	s.recordExecutionEnd(c, e)
}

// recordExecutionEnd moves the child to its next state, after an execution and its post_stop.
func (s *Supervisor) recordExecutionEnd(c *child, e *execution) {
	if e.stop != nil && !e.isRecorded {
		s.completeStop(e.stop, e.phase == keepingDaemons)
	}
	switch {
	case e.isRecorded:
	case e.phase != keepingDaemons:
		s.endExecution(c, e)
	case c.desiredState == desiredRestarted:
		s.scheduleRequestedRestart(c)
	case e.stop != nil && c.desiredState == desiredByPolicy:
		c.status = c.computeStatus(e)
	}
	e.isRecorded = true
	c.desiredState = desiredByPolicy
	if s.shutdown != nil {
		s.shutdown.graph.MarkExited(c.ID)
	}
}

// needsStop reports whether a shutdown has anything to do for the child.
func (c *child) needsStop() bool { return c.execution != nil || c.pendingPostStop != nil }

// startExecution makes tree, whose first process is pid, the child's current execution.
func (s *Supervisor) startExecution(c *child, instance Instance, tree *reap.Tree, pid int, program string) *execution {
	s.snapshot = nil
	s.tracker.AddProcess(tree, pid, path.Base(program))
	s.byTree[tree] = c
	c.execution = &execution{Instance: instance, tree: tree, mainPID: pid, startTime: s.now, attributionRetryTime: NoDeadline}
	return c.execution
}

package supervise

import (
	"slices"
	"time"

	"curfew/internal/config"
	"curfew/internal/procfs"
	"curfew/signals/routing"
)

const (
	// daemonMaxAge is the age up to which a remaining process shows that its parent was daemonizing.
	daemonMaxAge = 10 * time.Second
	// AttributionRetryInterval is the time between snapshots while an orphan cannot be attributed.
	AttributionRetryInterval = 2 * time.Millisecond
)

// daemonKind decides what the exit of a followed process means.
type daemonKind int

const (
	daemonUnknown daemonKind = iota
	daemonServer
	daemonHelper
)

// daemonExit is the exit of a followed process, in ascending order of seriousness.
type daemonExit int

const (
	noDaemonExit daemonExit = iota
	daemonExited
	daemonFailed  // It may have been a background job beside the server.
	serverCrashed // The child has failed.
)

// checkRemainingProcesses releases an execution whose tree is empty, and decides what becomes of
// the processes that remain after a main process or a followed daemon has exited.
func (s *Supervisor) checkRemainingProcesses(c *child) {
	e := c.execution
	e.attributionRetryTime = NoDeadline
	roots, complete := s.tracker.RefreshTree(e.tree, s.getSnapshot())
	switch {
	case len(roots) == 0 && complete:
		s.releaseExecution(c)
	case len(roots) == 0 || (e.phase == mainExited && !complete): // A daemon may be in the middle of its double fork.
		e.attributionRetryTime = s.now + AttributionRetryInterval
	case len(procfs.ListLive(roots)) == 0: // Their exits will cause another check.
	case e.phase == mainExited:
		s.handleMainExit(c, roots)
	case e.daemonExit != noDaemonExit:
		s.handleDaemonExit(c, roots)
	}
}

func (s *Supervisor) handleMainExit(c *child, roots []*procfs.Process) {
	e := c.execution
	switch {
	case e.stop == nil && s.shouldFollow(c, roots):
		e.phase = followingDaemons
		e.setDaemons(roots)
		s.system.Emit(FollowingStarted{c.Child, procfs.ListLive(roots)})
	case e.stop == nil && c.IsOnceJob() && c.computeStatus(e) == 0:
		e.phase = keepingDaemons
		e.endTime = s.now
		s.endExecution(c, e)
	default:
		s.stopRemainingProcesses(c, roots)
	}
}

// stopRemainingProcesses leaves them to the stop order during a shutdown, since they may be
// serving the child's predecessors.
func (s *Supervisor) stopRemainingProcesses(c *child, roots []*procfs.Process) {
	e := c.execution
	e.phase = stoppingRemains
	if e.stop == nil && s.shutdown == nil {
		s.system.Emit(RemainingProcessesFound{c.Child, e.summary.primary.code, procfs.ListLive(roots)})
		s.stopSingleChild(c)
	}
}

func (s *Supervisor) shouldFollow(c *child, roots []*procfs.Process) bool {
	e := c.execution
	switch {
	case !e.summary.mainExitedZero || c.Follow == config.FollowNever:
		return false
	case c.Follow == config.FollowAlways:
		return true
	case !c.DetectsJobs:
		return s.hasRecentProcess(e, roots)
	}
	roots = routing.RemoveAgents(roots, c.Args[0])
	return s.hasRecentProcess(e, roots) && !routing.EndedWithJob(c.Args, e.LoadScript, procfs.ListLive(roots))
}

func (s *Supervisor) hasRecentProcess(e *execution, roots []*procfs.Process) bool {
	return slices.ContainsFunc(procfs.ListLive(roots), func(p *procfs.Process) bool {
		switch {
		case p.NotInProcfs:
			return s.now-e.startTime < daemonMaxAge
		case p.Comm == "sleep" && !slices.Contains(roots, p): // An old loop always has a recent one.
			return false
		}
		return p.Age < daemonMaxAge
	})
}

func (e *execution) setDaemons(roots []*procfs.Process) {
	e.daemons = map[int]daemonKind{}
	for _, p := range roots {
		switch {
		case routing.IsHelper(p):
			e.daemons[p.PID] = daemonHelper
		case routing.IsKnownServer(p):
			e.daemons[p.PID] = daemonServer
		default:
			e.daemons[p.PID] = daemonUnknown
		}
	}
}

func (e *execution) recordDaemonExit(pid int, exit processExit) {
	kind := e.daemons[pid]
	delete(e.daemons, pid)
	if kind == daemonHelper || e.daemonExit == serverCrashed {
		return
	}
	e.summary.recordPrimary(exit)
	switch {
	case exit.code == 0:
		e.daemonExit = max(e.daemonExit, daemonExited)
	case kind == daemonServer:
		e.daemonExit = serverCrashed
	default:
		e.daemonExit = daemonFailed
	}
}

// handleDaemonExit ends the child if the daemon that was its main process has crashed, whatever
// workers it left, or if only helpers remain.
func (s *Supervisor) handleDaemonExit(c *child, roots []*procfs.Process) {
	e := c.execution
	leftWorkers := slices.ContainsFunc(roots, func(p *procfs.Process) bool {
		_, isFollowed := e.daemons[p.PID]
		return !isFollowed
	})
	hasCrashed := e.daemonExit == serverCrashed || (e.daemonExit == daemonFailed && leftWorkers)
	onlyHelpersRemain := !leftWorkers && !slices.ContainsFunc(roots, func(p *procfs.Process) bool { return !routing.IsHelper(p) })
	e.daemonExit = noDaemonExit
	if hasCrashed || onlyHelpersRemain {
		s.stopRemainingProcesses(c, roots)
	} else {
		e.setDaemons(roots)
	}
}

package supervise

import (
	"cmp"
	"syscall"
	"time"

	"curfew/internal/procfs"
	"curfew/reap"
	"curfew/signals/routing"
	"curfew/supervise/stopplan"
)

// EmergencyStop stops every child concurrently after a panic. It depends on as little of the
// Supervisor's state as possible.
type EmergencyStop struct {
	supervisor     *Supervisor
	trees          map[*reap.Tree]*emergencyTree
	escalationTime time.Duration
	killDeadline   time.Duration
}

type emergencyTree struct {
	router        *routing.Stop
	signal        syscall.Signal // The configured one, or 0.
	groupSignaled bool
}

// BeginEmergencyStop must be the last call of a Supervisor's method.
func (s *Supervisor) BeginEmergencyStop(now, timeout time.Duration) *EmergencyStop {
	stop := &EmergencyStop{s, map[*reap.Tree]*emergencyTree{}, now + stopplan.ComputeEscalationDelay(timeout), now + timeout}
	for tree, c := range s.byTree {
		router := routing.NewStop(routing.Options{ConfiguredSignal: c.StopSignal, Target: c.StopTarget, IsImmediate: true})
		if c.execution != nil && c.execution.stop != nil {
			router = c.execution.stop.router
		}
		stop.trees[tree] = &emergencyTree{router: router, signal: c.StopSignal}
	}
	return stop
}

// Step sends the signals that are due.
func (e *EmergencyStop) Step(now time.Duration) (isComplete bool) {
	for tree := range e.trees {
		if isAlive := e.signalTree(tree, now); !isAlive {
			delete(e.trees, tree)
		}
	}
	return len(e.trees) == 0 || now >= e.killDeadline
}

// signalTree signals the tree's process group if the routing rules themselves panic.
func (e *EmergencyStop) signalTree(tree *reap.Tree, now time.Duration) (isAlive bool) {
	defer func() {
		if recover() != nil && tree.Leader > 1 {
			isAlive = e.signalGroup(tree, now)
		}
	}()
	s := e.supervisor
	roots, complete := s.tracker.RefreshTree(tree, s.system.ReadSnapshot())
	deliveries := e.trees[tree].router.Advance(routing.Input{
		Roots:   roots,
		MainPID: tree.Leader,
		Network: routing.NewNetwork(s.system.ReadSockets()),
		Timing:  routing.Timing{Now: now, EscalationDeadline: e.escalationTime, KillDeadline: e.killDeadline},
	}).Deliveries
	if now >= e.killDeadline {
		deliveries = routing.SelectKillDeliveries(roots, tree.Leader, s.sessionID)
	}
	for _, delivery := range deliveries {
		_ = s.system.SendSignal(delivery.Process, delivery.Signal) // killDeadline bounds the wait.
	}
	return len(roots) > 0 || !complete
}

func (e *EmergencyStop) signalGroup(tree *reap.Tree, now time.Duration) (isAlive bool) {
	system := e.supervisor.system
	state := e.trees[tree]
	group := &procfs.Process{PID: -tree.Leader, NotInProcfs: true}
	if now >= e.killDeadline {
		_ = system.SendSignal(group, syscall.SIGKILL) // This is the last step.
	} else if !state.groupSignaled {
		state.groupSignaled = true
		_ = system.SendSignal(group, cmp.Or(state.signal, routing.GetDefaultStopSignal(tree.Name))) // killDeadline bounds the wait.
	}
	return system.ReadSnapshot().GroupExists(tree.Leader)
}

package supervise

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/procfs"
	"curfew/reap"
	"curfew/signals/routing"
	"curfew/supervise/stopplan"
)

const (
	// A stopping tree is polled after each exit that curfew reaps, and otherwise at an interval that
	// doubles from a fraction of the router's limit up to that limit.
	defaultMaxPollInterval = 100 * time.Millisecond
	initialPollDivisor     = 16
	// These keep the cost of polling a large tree to a fraction of a CPU.
	pollIntervalPerProcess    = 200 * time.Microsecond
	pollIntervalPerConnection = 10 * time.Microsecond
	// In a tree of more than eagerPollMaxProcesses, the exit of a subprocess causes no poll.
	eagerPollMaxProcesses = 64

	// killTimeout is the time from SIGKILL until a tree is abandoned.
	killTimeout = 2 * time.Second
	// killUnblockDelay is the time from SIGKILL until the child's successors are unblocked.
	killUnblockDelay = 100 * time.Millisecond

	// stopProgressDelay is the time until the first StopPending event.
	stopProgressDelay = 5 * time.Second
)

type stopPhase int

const (
	phaseSignaling stopPhase = iota
	phasePreStop             // pre_stop is running, and no signal has been sent.
	phaseAwaitExit           // pre_stop has succeeded, and is expected to end the child.
	phasePostStop            // The tree is that of post_stop, which gets no signal before SIGKILL.
	phaseKilling
	phaseAbandoned // Processes remain killTimeout after SIGKILL.
)

// treeStop is the stop of one process tree.
type treeStop struct {
	child           *config.Child // nil for the unowned orphans.
	tree            *reap.Tree
	router          *routing.Stop
	mainExitedFirst bool
	isPostStop      bool
	phase           stopPhase
	preStopPID      int             // 0 unless pre_stop is running.
	pipes           map[string]Pipe // Those that it holds open, by path.

	startTime        time.Duration
	timeout          time.Duration // NoDeadline until setStopLimit.
	shortDeadline    time.Duration
	escalationTime   time.Duration
	killDeadline     time.Duration
	unblockDeadline  time.Duration // When the successors stop even if this tree has not exited.
	killWaitDeadline time.Duration
	nextProgressTime time.Duration

	nextPollTime time.Duration
	pollInterval time.Duration
	processCount int

	signalErrorEmitted bool
}

func (s *Supervisor) newTreeStop(child *config.Child, tree *reap.Tree, options routing.Options) *treeStop {
	s.changed = true
	return &treeStop{
		child:            child,
		tree:             tree,
		router:           routing.NewStop(options),
		mainExitedFirst:  options.MainExitedFirst,
		pipes:            map[string]Pipe{},
		shortDeadline:    NoDeadline,
		startTime:        s.now,
		timeout:          NoDeadline,
		escalationTime:   NoDeadline,
		killDeadline:     NoDeadline,
		unblockDeadline:  NoDeadline,
		killWaitDeadline: NoDeadline,
		nextProgressTime: s.now + stopProgressDelay,
		nextPollTime:     s.now,
	}
}

// setStopLimit applies a limit that counts from now. It can only make deadlines earlier.
func (s *Supervisor) setStopLimit(stop *treeStop, limit stopplan.StopLimit) {
	deadline := s.now + limit.Timeout
	stop.timeout = min(stop.timeout, deadline-stop.startTime)
	stop.shortDeadline = min(stop.shortDeadline, s.now+stopplan.ComputeShortDelay(limit.Timeout))
	stop.escalationTime = min(stop.escalationTime, s.now+stopplan.ComputeEscalationDelay(limit.Timeout))
	if limit.Action == stopplan.KillChild {
		stop.killDeadline = min(stop.killDeadline, deadline)
	} else {
		stop.unblockDeadline = min(stop.unblockDeadline, deadline)
	}
	stop.nextPollTime = s.now
	s.changed = true
}

func (stop *treeStop) noteExit(pid int) {
	if stop.processCount <= eagerPollMaxProcesses || stop.router.IsTarget(pid) {
		stop.nextPollTime = 0
		stop.pollInterval = 0
	}
}

func (stop *treeStop) getNextDeadline() time.Duration {
	return min(stop.nextPollTime, stop.unblockDeadline, stop.killWaitDeadline)
}

func (s *Supervisor) updateTreeStop(stop *treeStop) {
	switch {
	case s.isExpired(stop.killWaitDeadline):
		stop.phase = phaseAbandoned
		if live := procfs.ListLive(s.readRoots(stop.tree)); len(live) > 0 {
			s.system.Emit(KillTimedOut{s.getStopProgress(stop, live)})
		}
	case s.isExpired(stop.nextPollTime):
		s.pollTree(stop)
	}
}

func (s *Supervisor) pollTree(stop *treeStop) {
	input := s.readRoutingInput(stop)
	live := procfs.ListLive(input.Roots)
	stop.processCount = len(live)
	if c := s.byTree[stop.tree]; c != nil {
		s.recordZombies(c, input.Roots)
	}
	// Even a child whose time its predecessors used up gets its stop signal before SIGKILL.
	result := routing.Result{MaxPollInterval: defaultMaxPollInterval}
	if stop.phase == phaseSignaling && !s.skipsStopSignal(stop) {
		result = stop.router.Advance(input)
		s.applyRoutingResult(stop, result)
	}
	s.scheduleNextPoll(stop, result)

	switch {
	case len(live) == 0:
	case s.isExpired(stop.killDeadline):
		s.killTree(stop, input.Roots, stop.sortWorkFirst(live))
	case s.isExpired(stop.nextProgressTime):
		s.system.Emit(StopPending{s.getStopProgress(stop, stop.sortWorkFirst(live))})
		stop.nextProgressTime = s.now + min(s.now-stop.startTime, maxProgressInterval)
	}
}

func (s *Supervisor) readRoutingInput(stop *treeStop) routing.Input {
	input := routing.Input{
		Roots:   s.readRoots(stop.tree),
		HookPID: stop.preStopPID,
		Network: s.getNetwork(),
		Timing:  routing.Timing{Now: s.now, ShortDeadline: stop.shortDeadline, EscalationDeadline: stop.escalationTime, KillDeadline: stop.killDeadline},
	}
	if c := s.byTree[stop.tree]; c != nil {
		input.MainPID = c.execution.mainPID
	}
	return input
}

// sortWorkFirst makes a message name a program and not the shell above it.
func (stop *treeStop) sortWorkFirst(processes []*procfs.Process) []*procfs.Process {
	isWrapper := func(p *procfs.Process) bool { return stop.router.IsWrapper(p.PID) }
	index := max(slices.IndexFunc(processes, func(p *procfs.Process) bool { return !isWrapper(p) }), 0)
	return slices.Concat(processes[index:], processes[:index])
}

func (s *Supervisor) skipsStopSignal(stop *treeStop) bool {
	return s.IsForcingKill() || (stop.child != nil && stop.child.GracePeriod == 0)
}

func (s *Supervisor) scheduleNextPoll(stop *treeStop, result routing.Result) {
	if len(result.Deliveries) > 0 {
		stop.pollInterval = 0
	}
	stop.pollInterval = min(max(2*stop.pollInterval, result.MaxPollInterval/initialPollDivisor), result.MaxPollInterval)
	costFloor := time.Duration(stop.processCount)*pollIntervalPerProcess + time.Duration(s.getNetwork().ConnectionCount)*pollIntervalPerConnection
	stop.nextPollTime = s.now + max(stop.pollInterval, costFloor)
	if slices.ContainsFunc(result.Deliveries, func(delivery routing.Delivery) bool { return delivery.Signal == syscall.SIGSTOP }) {
		stop.nextPollTime = s.now + 1 // The first stop signals wait only for that to take effect.
	}
	for _, deadline := range []time.Duration{stop.shortDeadline, stop.escalationTime, stop.killDeadline} {
		if !s.isExpired(deadline) {
			stop.nextPollTime = min(stop.nextPollTime, deadline)
		}
	}
}

func (s *Supervisor) applyRoutingResult(stop *treeStop, result routing.Result) {
	for _, pipe := range slices.Concat(result.HeldPipes, result.DiscardedPipes) {
		if stop.pipes[pipe.File.Path] == nil {
			stop.pipes[pipe.File.Path] = s.system.OpenPipe(pipe.Process, pipe.File)
		}
	}
	for _, pipe := range result.DiscardedPipes {
		if opened := stop.pipes[pipe.File.Path]; opened != nil {
			delete(stop.pipes, pipe.File.Path)
			opened.Discard()
		}
	}
	for _, drain := range result.Drains {
		s.system.Emit(DrainStarted{stop.child, drain})
	}
	s.deliverStopSignals(stop, result.Deliveries)
	var escalated []*procfs.Process
	for _, delivery := range result.Deliveries {
		if delivery.Escalated {
			escalated = append(escalated, delivery.Process)
		}
	}
	if escalated != nil {
		s.system.Emit(StopEscalated{s.getStopProgress(stop, escalated)})
	}
}

// deliverStopSignals emits only the first error of a stop, because polling would repeat it.
func (s *Supervisor) deliverStopSignals(stop *treeStop, deliveries []routing.Delivery) {
	for _, delivery := range deliveries {
		if err := s.deliverSignal(stop.child, delivery); err != nil && !stop.signalErrorEmitted {
			stop.signalErrorEmitted = true
			s.system.Emit(SignalFailed{SignalSent{stop.child, delivery.Process, delivery.Signal}, err})
		}
	}
}

// killTree is called at each poll after the kill deadline, because the tree may be forking.
func (s *Supervisor) killTree(stop *treeStop, roots, live []*procfs.Process) {
	s.deliverStopSignals(stop, routing.SelectKillDeliveries(roots, stop.tree.Leader, s.sessionID))
	if stop.phase == phaseKilling {
		return
	}
	stop.phase = phaseKilling
	stop.killWaitDeadline = s.now + killTimeout
	if c := s.byTree[stop.tree]; c != nil {
		c.execution.summary.killed = true
	}
	event := ChildKilled{StopProgress: s.getStopProgress(stop, live), FirstSignal: stop.router.FirstSignal()}
	if s.shutdown != nil {
		event.Reason = s.shutdown.killReason
		stop.unblockDeadline = s.now + killUnblockDelay
	}
	if exitDeadline, isConfigured := s.GetExitDeadline(); isConfigured {
		stop.unblockDeadline = min(stop.unblockDeadline, s.now+(exitDeadline-s.now)/10)
		stop.killWaitDeadline = min(stop.killWaitDeadline, exitDeadline)
	}
	s.system.Emit(event)
}

func (stop *treeStop) closePipes() {
	for _, pipe := range stop.pipes {
		if pipe != nil {
			_ = pipe.Close() // It was only open for reading.
		}
	}
	clear(stop.pipes)
}

func (s *Supervisor) getStopProgress(stop *treeStop, processes []*procfs.Process) StopProgress {
	return StopProgress{stop.child, s.now - stop.startTime, stop.timeout, processes, stop.isPostStop}
}

func (s *Supervisor) completeStop(stop *treeStop, afterChildEnd bool) {
	stop.router.MarkExited()
	maps.Copy(s.ports, stop.router.Ports())
	event := StopCompleted{StopProgress: s.getStopProgress(stop, nil), FirstSignal: stop.router.FirstSignal(), AfterChildEnd: afterChildEnd}
	switch stop.phase {
	case phaseKilling:
		event.Outcome = OutcomeKilled
	case phaseAbandoned:
		event.Outcome = OutcomeAbandoned
	}
	s.system.Emit(event)
}

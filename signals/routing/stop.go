// Package routing decides which process of a child's tree gets which signal, and when.
//
// A stop has two steps, which repeat for each snapshot of the tree. classify gives each process a
// role, and schedule selects the signals that are due. Neither has any effect but its result.
package routing

import (
	"math"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/signals"
)

// Options are the settings of one stop.
type Options struct {
	ConfiguredSignal syscall.Signal // From stop_signal or a rewrite; 0 for none.
	ReceivedSignal   syscall.Signal // The signal that curfew got, if the child inherits it; otherwise 0.
	Target           signals.Target
	Drain            DrainMode
	IsJob            bool   // The child is a once job or a scheduled run.
	IsScheduledRun   bool   // It is a task even if it has a handler.
	IsImmediate      bool   // The stop waits for no drain and no task.
	MainExitedFirst  bool   // The stop is for the processes that the main process left.
	Stdin            string // The child's standard input, which is not a pipe of its own.
	// LoadMainScript returns the script that the main process began as, or nil. It may be nil.
	LoadMainScript func() *shell.Script
}

// Input is one snapshot of the tree.
type Input struct {
	Roots   []*procfs.Process
	MainPID int // 0 after its exit.
	HookPID int // Of pre_stop, which is signalled last; otherwise 0.
	Network *Network
	Timing  Timing
}

// Timing holds the current time and the deadlines of the stop.
type Timing struct {
	Now                time.Duration
	ShortDeadline      time.Duration // It bounds the waits that may be unnecessary.
	EscalationDeadline time.Duration // It bounds all other waits.
	KillDeadline       time.Duration // NoKill if curfew will not send SIGKILL.
}

// NoKill is the KillDeadline of a stop that only the platform's SIGKILL bounds.
const NoKill = time.Duration(math.MaxInt64)

func (t Timing) isEscalated() bool { return t.Now >= t.EscalationDeadline }

// isKillImminent reports whether every process that is left to no other must be signalled now.
func (t Timing) isKillImminent() bool { return t.isEscalated() && t.KillDeadline != NoKill }

// Result holds the actions for one snapshot.
type Result struct {
	Deliveries []Delivery // In order.
	Drains     []Drain    // Those that have just begun.
	// HeldPipes must be kept open for reading until the stop ends. This precedes the deliveries.
	HeldPipes []Pipe
	// DiscardedPipes must be read and discarded: their reader is being suspended or has exited.
	DiscardedPipes []Pipe
	// MaxPollInterval is the longest that the next snapshot may wait, if no direct child exits first.
	MaxPollInterval time.Duration
}

// Delivery is a signal to send.
type Delivery struct {
	Process   *procfs.Process
	Signal    syscall.Signal
	Escalated bool // The escalation deadline ended its wait.
}

// Drain is a wait for the requests of a process.
type Drain struct {
	Process      *procfs.Process
	Signal       syscall.Signal
	RequestCount int
}

// Pipe is a process's descriptor for either end of a pipe.
type Pipe struct {
	Process *procfs.Process
	File    procfs.File
}

// Stop is the state of one tree's stop.
type Stop struct {
	options Options
	members map[int]*member // By pid, zombies included.
	live    []*member       // Each parent before its children.
	summary unit            // The whole tree, for OrderStops.

	directTargets   map[int]bool // nil until the first snapshot.
	tableSignals    signals.Set  // The stop signals of the known programs in the tree.
	configuredDepth int          // Of the first service that handles the configured signal.
	scripts         map[scriptKey]*shell.Script
	heldPipes       []*heldPipe

	firstSignal     syscall.Signal
	programSignaled bool
	sentSignals     signals.Set
	hasEscalated    bool
	hookSignaled    bool
	ports           map[uint16]bool
}

// NewStop returns a stop that has sent no signal.
func NewStop(options Options) *Stop {
	if options.Target != signals.TargetAuto {
		options.IsImmediate = true
	}
	return &Stop{options: options, configuredDepth: math.MaxInt, scripts: map[scriptKey]*shell.Script{}, ports: map[uint16]bool{}}
}

// Advance returns the actions that are due. Call it whenever the tree may have changed, until it is empty.
func (s *Stop) Advance(input Input) Result {
	p := &pass{Stop: s, Input: input}
	var hook []*procfs.Process
	if index := slices.IndexFunc(input.Roots, func(root *procfs.Process) bool { return root.PID == input.HookPID }); index >= 0 {
		hook = procfs.ListLive(input.Roots[index : index+1])
		p.Roots = slices.Concat(input.Roots[:index], input.Roots[index+1:])
	}
	isFirstPass := s.directTargets == nil
	if isFirstPass {
		p.signalDirectTargets()
	}
	s.classify(p.Input, !s.options.IsImmediate && !input.Timing.isEscalated())
	p.isEscalationPass = input.Timing.isEscalated() && !s.hasEscalated && !isFirstPass
	s.hasEscalated = input.Timing.isEscalated()
	p.schedule()
	if len(hook) > 0 && len(s.live) == 0 && !s.hookSignaled {
		s.hookSignaled = true
		for _, process := range hook {
			p.deliver(process, unix.SIGTERM)
		}
	}
	return p.result
}

// FirstSignal returns the first stop signal that a program was sent, or until then a shell; or 0.
func (s *Stop) FirstSignal() syscall.Signal { return s.firstSignal }

// Ports returns the TCP ports on which the tree was listening.
func (s *Stop) Ports() map[uint16]bool { return s.ports }

// IsWrapper reports whether pid only runs other processes.
func (s *Stop) IsWrapper(pid int) bool {
	m := s.members[pid]
	return m != nil && (m.role == roleWrapper || m.runsExitTrap)
}

// Repeat forwards a further stop signal to the processes that have had the first. Exactly one of
// configured and received is not 0.
func (s *Stop) Repeat(roots []*procfs.Process, configured, received syscall.Signal) (deliveries []Delivery) {
	for _, process := range procfs.ListLive(roots) {
		m := s.members[process.PID]
		if m == nil || m.ID != process.ID || (m.phase != phaseSignaled && !m.isDirectTarget) {
			continue
		}
		m.Process = process
		sig := max(configured, received)
		switch {
		case m.isDirectTarget:
		case m.isShell && !m.hasRunExec(process):
			sig, _ = chooseShellSignal(m, sig)
		default:
			sig = s.chooseSignal(m, configured, received)
		}
		deliveries = append(deliveries, Delivery{Process: process, Signal: sig})
	}
	return deliveries
}

// OrderStops orders trees that have no configured order, as if each were one process. It takes
// the first snapshot of each stop.
func OrderStops(stops []*Stop, inputs []Input) {
	var units []*unit
	for i, s := range stops {
		if s.options.Target == signals.TargetAuto {
			s.summarize(inputs[i])
		}
		units = append(units, &s.summary)
	}
	orderUnits(units, inputs[0].Network)
}

func (s *Stop) summarize(input Input) {
	s.classify(input, !s.options.IsImmediate)
	for _, m := range s.live {
		if (m.role == roleService && !m.isSupervisor()) || m.role == roleTask {
			s.summary.addService(m)
		}
	}
}

// IsCrashSafeStore reports whether all the work in a tree is done by stores that lose no
// committed data to SIGKILL.
func IsCrashSafeStore(options Options, input Input) bool {
	s := NewStop(options)
	s.summarize(input)
	return s.summary.serviceCount > 0 && !s.summary.hasUnsafeData
}

// MarkExited unblocks the successors that OrderStops gave the tree.
func (s *Stop) MarkExited() { s.summary.exited = true }

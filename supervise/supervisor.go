// Package supervise is the lifecycle state machine: it starts a config's children in order,
// restarts them, and stops them in order and within their timeouts.
//
// A Supervisor is driven by one goroutine, which sets the time, calls the handler of an input
// and then calls Step. It acts through a System and reports through events.
package supervise

import (
	"math"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/internal/sockdiag"
	"curfew/reap"
	"curfew/signals/routing"
	"curfew/supervise/stopplan"
)

// System is the operating system, as the state machine uses it. No method waits for a child.
type System interface {
	Spawn(child *config.Child, tag procfs.Tag) (Instance, *SpawnError)
	ReadSnapshot() procfs.Snapshot
	ReadSockets() sockdiag.Table
	// CountInboundConnections returns the number of TCP connections that have been made to the
	// network namespace, less those that curfew has accepted itself.
	CountInboundConnections() int
	// OpenPipe opens a pipe of process for reading. It returns nil if it cannot.
	OpenPipe(process *procfs.Process, pipe procfs.File) Pipe
	SendSignal(process *procfs.Process, sig syscall.Signal) error
	// ReadWallClock returns the time of day, which can step and includes freezes.
	ReadWallClock() time.Time
	// SetAlarm causes a Step when the wall clock reaches alarm or is set. The zero time cancels it.
	SetAlarm(alarm time.Time)
	Emit(event Event)
}

// Instance is the System's state for one execution of a child.
type Instance interface {
	PID() int
	// Args returns the command that was executed, which has no shell if it needs none.
	Args() []string
	// StdinPath returns the target of the /proc link to the child's standard input.
	StdinPath() string
	// LoadScript returns the shell script that args would run in the child's directory and environment, or nil.
	LoadScript(args []string) *shell.Script
	// SetProbe replaces the running probe, or cancels it if probe is nil. report is called as an input.
	SetProbe(probe *config.Probe, report func(error))
	// SpawnHook starts an auxiliary process, also after Close. Its OnExit is called as an input.
	SpawnHook(hook Hook) (pid int, err error)
	// HandleExit is called when the child's output is complete.
	HandleExit(status int)
	Close()
}

// Pipe is the read end of a pipe. Exactly one of its methods must be called.
type Pipe interface {
	// Discard reads it until end of file in the background, and then closes it.
	Discard()
	Close() error
}

// Hook is a command that runs with a child's user, directory and environment.
type Hook struct {
	Args        []string
	Variables   map[string]string // Added to the environment.
	Tag         procfs.Tag
	FollowsExit bool // The child has no process left.
	OnExit      func(exitCode int)
}

// SpawnError is the reason why a child did not start.
type SpawnError struct {
	Err       error
	Status    int
	Transient bool // A resource is exhausted, so a retry may succeed.
}

// NoDeadline is the value of a deadline that is not set.
const NoDeadline = time.Duration(math.MaxInt64)

// Options are the dependencies of a Supervisor.
type Options struct {
	System    System
	Platform  stopplan.Platform
	Tracker   *reap.Tracker
	SessionID int // curfew's own session.
	// OwnsNetwork is true if the network namespace ends with curfew, as it does for PID 1.
	OwnsNetwork bool
	HasTerminal bool
	HealthPort  uint16 // 0 for none.
}

// Supervisor is the state of one run. All times count from its start.
type Supervisor struct {
	cfg         *config.Config
	system      System
	platform    stopplan.Platform
	tracker     *reap.Tracker
	sessionID   int
	ownsNetwork bool
	hasTerminal bool
	healthPort  uint16

	children  []*child // In config order.
	scheduled []*child
	stopOrder []*child
	byID      map[config.ChildID]*child
	byTree    map[*reap.Tree]*child

	anyChildWasReady bool
	wasStopRequested bool
	exitCount        int
	alarm            time.Time
	reload           *reload         // nil unless one is stopping children.
	shutdown         *shutdown       // nil until one begins.
	ports            map[uint16]bool // The TCP ports on which stopped children were listening.

	now      time.Duration
	snapshot procfs.Snapshot  // Shared by all readers in one step.
	network  *routing.Network // Likewise.
	changed  bool             // The current step needs another pass.
	spawned  bool             // The current step has spawned a child.
}

// New returns a Supervisor that has not started any child.
func New(cfg *config.Config, options Options) *Supervisor {
	s := &Supervisor{

		system:      options.System,
		platform:    options.Platform,
		tracker:     options.Tracker,
		sessionID:   options.SessionID,
		ownsNetwork: options.OwnsNetwork,
		hasTerminal: options.HasTerminal,
		healthPort:  options.HealthPort,
		ports:       map[uint16]bool{},

		byTree: map[*reap.Tree]*child{},
	}
	s.setConfig(cfg, nil)
	return s
}

// setConfig creates the state of each child of cfg, except those in kept.
func (s *Supervisor) setConfig(cfg *config.Config, kept map[config.ChildID]*child) {
	s.cfg = cfg
	s.children = nil
	s.scheduled = nil
	s.stopOrder = nil
	s.byID = map[config.ChildID]*child{}
	for _, childConfig := range cfg.Children {
		c := kept[childConfig.ID]
		if c == nil {
			c = newChild(childConfig)
		}
		c.Child = childConfig
		s.children = append(s.children, c)
		s.byID[c.ID] = c
		if c.Schedule != nil {
			s.scheduled = append(s.scheduled, c)
		}
	}
	for _, childConfig := range stopplan.SortChildren(cfg) {
		s.stopOrder = append(s.stopOrder, s.byID[childConfig.ID])
	}
}

// SetTime sets the time of the inputs and the Step that follow.
func (s *Supervisor) SetTime(now time.Duration) {
	s.now = now
	s.snapshot = nil
	s.network = nil
}

// Step performs all actions that are due. It returns the time of the next Step, if no input
// comes first.
func (s *Supervisor) Step() (nextDeadline time.Duration) {
	s.snapshot = nil
	s.spawned = false
	s.changed = true
	for s.changed {
		s.changed = false
		s.updateShutdown()
		s.updateReload()
		s.updateSchedules()
		for _, c := range s.children {
			s.updateChild(c)
		}
	}
	nextDeadline = s.getShutdownDeadline()
	for _, c := range s.children {
		nextDeadline = min(nextDeadline, s.getChildDeadline(c))
	}
	return nextDeadline
}

func (s *Supervisor) isExpired(deadline time.Duration) bool { return s.now >= deadline }

func (s *Supervisor) getSnapshot() procfs.Snapshot {
	if s.snapshot == nil {
		s.snapshot = s.system.ReadSnapshot()
	}
	return s.snapshot
}

func (s *Supervisor) readRoots(tree *reap.Tree) []*procfs.Process {
	roots, _ := s.tracker.RefreshTree(tree, s.getSnapshot())
	return roots
}

func (s *Supervisor) getNetwork() *routing.Network {
	if s.network == nil {
		s.network = routing.NewNetwork(s.system.ReadSockets())
	}
	return s.network
}

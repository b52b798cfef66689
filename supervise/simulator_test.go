package supervise

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/config"
	"curfew/internal/procfs"
	"curfew/internal/procfs/procfstest"
	"curfew/internal/shell"
	"curfew/internal/sockdiag"
	"curfew/internal/sockdiag/sockdiagtest"
	"curfew/reap"
	"curfew/signals"
	"curfew/supervise/stopplan"
)

// processSpec is the behaviour of a simulated process.
type processSpec struct {
	isShell     bool          // It dies of its signal at once.
	lifetime    time.Duration // It exits by itself after this time; 0 for never.
	drainTime   time.Duration // It exits this long after a signal; NoDeadline if it hangs.
	exitCode    int
	isDaemon    bool // It leaves its parent and its session at once.
	losesSerial bool // As under su.
	outrunsKill bool // It forks and exits between each snapshot and a signal to its pid.
	children    []processSpec
}

// childSpec is the behaviour of a simulated child.
type childSpec struct {
	processSpec
	readyDelay time.Duration
}

type traceKind int

const (
	traceSpawn traceKind = iota
	traceSignal
	traceKill
	traceExit
)

type traceEvent struct {
	time  time.Duration
	kind  traceKind
	child config.ChildID
	pid   int
}

// unrelatedProcess is the owner of a process that is not curfew's descendant.
var unrelatedProcess = config.ChildID{}

// simulator is a System with a simulated clock and simulated processes.
type simulator struct {
	supervisor      *Supervisor
	cfg             *config.Config
	childSpecs      map[config.ChildID]childSpec
	table           procfstest.Table
	sockets         sockdiagtest.Table
	specs           map[int]processSpec
	owners          map[int]config.ChildID
	wallStart       time.Time // The wall clock at time 0. Changing it is a step of that clock.
	alarm           time.Time
	stepCount       int
	lastPID         int
	connectionCount int
	now             time.Duration
	timerQueue      []timer
	trace           []traceEvent
	events          []Event
	lastStops       map[config.ChildID]*treeStop
}

type timer struct {
	time     time.Duration
	callback func()
}

var dockerPlatform = stopplan.Platform{DefaultStopTimeout: 10 * time.Second, SendsSIGKILL: true}

func newChildConfig(index int, grace time.Duration) *config.Child {
	return &config.Child{
		ID:           config.ChildID{Name: fmt.Sprint("c", index)},
		Args:         []string{"app"},
		GracePeriod:  grace,
		Essential:    true,
		Follow:       config.FollowAuto,
		Restart:      config.RestartNo,
		RestartDelay: config.Unset,
	}
}

// newChainConfig returns a config in which each child depends on the one before it.
func newChainConfig(graces ...time.Duration) *config.Config {
	cfg := &config.Config{StopOn: signals.NewSet(syscall.SIGTERM), ExitWhenIdle: true}
	for i, grace := range graces {
		cfg.Children = append(cfg.Children, newChildConfig(i, grace))
		if i > 0 {
			cfg.Children[i].Dependencies = []config.ChildID{cfg.Children[i-1].ID}
		}
	}
	return cfg
}

// newSimulator takes one spec for each child of cfg.
func newSimulator(cfg *config.Config, platform stopplan.Platform, specs []childSpec) *simulator {
	sim := &simulator{
		cfg:        cfg,
		childSpecs: map[config.ChildID]childSpec{},
		table:      procfstest.Table{},
		specs:      map[int]processSpec{},
		owners:     map[int]config.ChildID{},
		lastPID:    10,
		wallStart:  time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC),
		lastStops:  map[config.ChildID]*treeStop{},
	}
	for i, child := range cfg.Children {
		sim.childSpecs[child.ID] = specs[i]
	}
	sim.forkProcess(processSpec{}, 0, 0, unrelatedProcess, procfs.Tag{})
	sim.supervisor = New(cfg, Options{System: sim, Platform: platform, Tracker: reap.NewTracker(procfstest.SelfPID)})
	return sim
}

func (sim *simulator) schedule(delay time.Duration, callback func()) {
	index := slices.IndexFunc(sim.timerQueue, func(other timer) bool { return other.time > sim.now+delay })
	if index < 0 {
		index = len(sim.timerQueue)
	}
	sim.timerQueue = slices.Insert(sim.timerQueue, index, timer{sim.now + delay, callback})
}

func (sim *simulator) scheduleSIGTERM(delay time.Duration) {
	sim.schedule(delay, func() { sim.supervisor.HandleSignal(syscall.SIGTERM) })
}

func (sim *simulator) recordEvent(kind traceKind, pid int) {
	sim.trace = append(sim.trace, traceEvent{sim.now, kind, sim.owners[pid], pid})
}

// runUntil returns when the shutdown is complete, or at endTime.
func (sim *simulator) runUntil(endTime time.Duration) {
	for deadline := sim.now; !sim.supervisor.IsShutdownComplete(); deadline = sim.supervisor.Step() {
		if !sim.alarm.IsZero() {
			deadline = min(deadline, sim.alarm.Sub(sim.wallStart))
		}
		next := timer{deadline, func() {}}
		if len(sim.timerQueue) > 0 && sim.timerQueue[0].time <= min(deadline, endTime) {
			next = sim.timerQueue[0]
			sim.timerQueue = sim.timerQueue[1:]
		}
		if next.time > endTime {
			return
		}
		sim.now = max(sim.now, next.time)
		sim.supervisor.SetTime(sim.now)
		sim.stepCount++
		next.callback()
	}
}

func (sim *simulator) forkProcess(spec processSpec, parent, session int, owner config.ChildID, tag procfs.Tag) int {
	sim.lastPID++
	pid := sim.lastPID
	if spec.isDaemon {
		parent = procfstest.SelfPID
	}
	if spec.isDaemon || session == 0 {
		session = pid
	}
	if spec.losesSerial {
		tag.Serial = 0
	}
	p := &procfs.Process{PID: pid, PPID: parent, SID: session, PGID: session, Comm: "app"}
	p.Details = procfs.Details{Tag: tag, Caught: signals.NewSet(syscall.SIGTERM), Stdin: procfs.File{Path: "/dev/null"}}
	if spec.isShell {
		p.Comm = "sh"
		p.Details.Caught = 0
	}
	sim.table[pid] = p
	sim.specs[pid] = spec
	sim.owners[pid] = owner
	if spec.lifetime > 0 {
		sim.scheduleExit(pid, spec.lifetime, unix.WaitStatus(spec.exitCode<<8))
	}
	for _, child := range spec.children {
		sim.forkProcess(child, pid, session, owner, tag)
	}
	return pid
}

func (sim *simulator) scheduleExit(pid int, delay time.Duration, status unix.WaitStatus) {
	sim.schedule(delay, func() {
		p := sim.table[pid]
		if p == nil {
			return
		}
		sim.table.Remove(pid)
		sim.recordEvent(traceExit, pid)
		if p.PPID != procfstest.SelfPID {
			return
		}
		if tree, wasRoot := sim.supervisor.tracker.RemoveProcess(pid); tree != nil {
			sim.supervisor.HandleExit(tree, wasRoot, reap.Event{PID: pid, Status: status})
		}
	})
}

func (sim *simulator) ReadSnapshot() procfs.Snapshot { return sim.table.NewSnapshot() }

func (sim *simulator) ReadSockets() sockdiag.Table { return &sim.sockets }

func (sim *simulator) CountInboundConnections() int { return sim.connectionCount }

func (sim *simulator) ReadWallClock() time.Time { return sim.wallStart.Add(sim.now) }

func (sim *simulator) SetAlarm(alarm time.Time) { sim.alarm = alarm }

func (sim *simulator) OpenPipe(*procfs.Process, procfs.File) Pipe { return nil }

func (sim *simulator) Emit(event Event) {
	sim.events = append(sim.events, event)
	if sent, ok := event.(SignalSent); ok && sent.Child != nil {
		sim.lastStops[sent.Child.ID] = sim.supervisor.byID[sent.Child.ID].execution.stop
	}
}

func (sim *simulator) SendSignal(target *procfs.Process, sig syscall.Signal) error {
	for _, pid := range slices.Sorted(maps.Keys(sim.table)) {
		if pid != target.PID && sim.table[pid].PGID != -target.PID {
			continue
		}
		spec := sim.specs[pid]
		if sig == syscall.SIGSTOP || sig == syscall.SIGCONT {
			sim.table[pid].Stopped = sig == syscall.SIGSTOP
			continue
		}
		if sig == syscall.SIGKILL && spec.outrunsKill && pid == target.PID && !sim.isKilled(pid) {
			spec.outrunsKill = len(sim.owners) < 100
			sim.forkProcess(spec, pid, sim.table[pid].SID, sim.owners[pid], sim.table[pid].Details.Tag)
		}
		if sig == syscall.SIGKILL {
			sim.recordEvent(traceKill, pid)
		} else {
			sim.recordEvent(traceSignal, pid)
		}
		if sig == syscall.SIGKILL || spec.isShell {
			sim.scheduleExit(pid, 0, unix.WaitStatus(sig))
		} else if spec.drainTime != NoDeadline {
			sim.scheduleExit(pid, spec.drainTime, unix.WaitStatus(spec.exitCode<<8))
		}
	}
	return nil
}

type simulatedInstance struct {
	Instance   // The simulated children have no hooks.
	sim        *simulator
	child      config.ChildID
	pid        int
	generation int // Incremented to cancel the probe.
}

func (sim *simulator) Spawn(child *config.Child, tag procfs.Tag) (Instance, *SpawnError) {
	pid := sim.forkProcess(sim.childSpecs[child.ID].processSpec, procfstest.SelfPID, 0, child.ID, tag)
	sim.recordEvent(traceSpawn, pid)
	delete(sim.lastStops, child.ID)
	return &simulatedInstance{sim: sim, child: child.ID, pid: pid}, nil
}

func (in *simulatedInstance) LoadScript([]string) *shell.Script { return nil }

func (in *simulatedInstance) Args() []string    { return []string{"app"} }
func (in *simulatedInstance) PID() int          { return in.pid }
func (in *simulatedInstance) StdinPath() string { return "" }
func (in *simulatedInstance) HandleExit(int)    { in.generation++ }
func (in *simulatedInstance) Close()            { in.generation++ }

func (in *simulatedInstance) SetProbe(probe *config.Probe, report func(error)) {
	in.generation++
	if generation := in.generation; probe != nil {
		in.sim.schedule(in.sim.childSpecs[in.child].readyDelay, func() {
			if in.generation == generation {
				report(nil)
			}
		})
	}
}

// findFirstTime returns NoDeadline if the trace has no such event.
func (sim *simulator) findFirstTime(kind traceKind, child config.ChildID) time.Duration {
	for _, event := range sim.trace {
		if event.kind == kind && event.child == child {
			return event.time
		}
	}
	return NoDeadline
}

// countLiveProcesses counts the child's processes that had not exited by endTime.
func (sim *simulator) countLiveProcesses(child config.ChildID, endTime time.Duration) (count int) {
	for pid, owner := range sim.owners {
		isExit := func(event traceEvent) bool {
			return event.kind == traceExit && event.pid == pid && event.time <= endTime
		}
		if owner == child && !slices.ContainsFunc(sim.trace, isExit) {
			count++
		}
	}
	return count
}

func (sim *simulator) isKilled(pid int) bool {
	return slices.ContainsFunc(sim.trace, func(event traceEvent) bool { return event.kind == traceKill && event.pid == pid })
}

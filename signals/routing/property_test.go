package routing

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"curfew/internal/procfs"
)

// TestMain fixes the cases. -rapid.seed and -rapid.checks select others.
func TestMain(m *testing.M) {
	flag.Set("rapid.seed", "1")
	flag.Set("rapid.checks", "2000")
	flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// behavior is how a generated process reacts to its first stop signal.
type behavior struct {
	description string // In the format of testTree.
	hasChildren bool
	handles     bool // It closes its listeners and exits after its drain time. Otherwise it dies at once.
	forwards    bool // It signals its children.
	waits       bool // It exits only after its children have.
}

var behaviors = []behavior{
	{description: "app | +TERM %s", handles: true},
	{description: "job | %s"},
	{description: "nginx | +TERM +QUIT %s", handles: true},
	{description: "redis-server | +TERM %s", handles: true},
	{description: "postgres | +TERM +INT %s", handles: true},
	{description: "sleep | %.0s"},
	{description: "sh s | %.0s | job; app", hasChildren: true},
	{description: "npm start | +TERM %.0s", hasChildren: true, handles: true, forwards: true},
	{description: "su | +TERM %.0s", hasChildren: true, handles: true, forwards: true},
	{description: "master | +TERM %s", hasChildren: true, handles: true, forwards: true, waits: true},
	{description: "supervisord | +TERM %.0s", hasChildren: true, handles: true, forwards: true, waits: true},
	{description: "sh s | +TERM %.0s | trap 'kill $(jobs -p); wait' TERM; $1 & wait", hasChildren: true, handles: true, forwards: true, waits: true},
	{description: "sh s | +TERM %.0s | trap 'kill $(jobs -p); exit' TERM; $1 & wait", hasChildren: true, handles: true, forwards: true},
	{description: "sh s | +TERM %.0s | trap exit TERM; $1 & wait", hasChildren: true, handles: true},
}

type generatedProcess struct {
	*procfs.Process
	behavior
	drainTime        time.Duration
	hasListenerBelow bool
	signalTimes      []time.Duration // Of every stop signal, from curfew or from its parent.
}

type generatedTree struct {
	*testTree
	generated map[int]*generatedProcess
	stop      *Stop
	timing    Timing
	log       strings.Builder
}

func (g *generatedTree) drawProcess(t *rapid.T, parent *generatedProcess, depth int) {
	chosen := rapid.SampledFrom(behaviors).Draw(t, "behavior")
	port := 1000 + len(g.generated)
	sockets := rapid.SampledFrom([]string{"", "", ":N", "*N", "*N !N", "=1000", ":N =1001"}).Draw(t, "sockets")
	sockets = strings.ReplaceAll(sockets, "N", fmt.Sprint(port))
	parentPID := 1
	if parent != nil {
		parentPID = parent.PID
	}
	p := &generatedProcess{behavior: chosen, drainTime: time.Duration(rapid.IntRange(0, 15).Draw(t, "drain")) * 100 * time.Millisecond}
	p.Process = g.addProcess(parentPID, fmt.Sprint("p", port, ": ", fmt.Sprintf(chosen.description, sockets)))
	p.Details.Args = append(p.Details.Args, fmt.Sprint(port)) // A shell with its parent's arguments would be a subshell.
	if parent != nil && isShell(parent.Process) && (parent.handles || rapid.Bool().Draw(t, "background")) {
		g.applyTrait(p.Process, "&")
	}
	g.generated[p.PID] = p
	for ancestor := parent; ancestor != nil && strings.ContainsAny(sockets, ":*"); ancestor = g.generated[ancestor.PPID] {
		ancestor.hasListenerBelow = true
	}
	fmt.Fprintf(&g.log, "%*s%d: %s\n", depth, "", p.PID, fmt.Sprintf(chosen.description, sockets))
	if chosen.hasChildren && depth < 3 {
		for range rapid.IntRange(1, 3).Draw(t, "children") {
			g.drawProcess(t, p, depth+1)
		}
	}
}

func (g *generatedTree) receiveSignal(p *generatedProcess, sig syscall.Signal) {
	switch sig {
	case syscall.SIGSTOP, syscall.SIGCONT:
		p.Stopped = sig == syscall.SIGSTOP
	case syscall.SIGKILL:
		g.removeProcess(p.Process)
	default:
		p.signalTimes = append(p.signalTimes, g.timing.Now)
		p.Details.Pending = 1 << (sig - 1)
	}
}

// runProcesses lets each process that is not suspended act on its signals.
func (g *generatedTree) runProcesses() {
	for _, process := range slices.Clone(g.processes) {
		p := g.generated[process.PID]
		if p.Stopped || p.signalTimes == nil {
			continue
		}
		children := slices.DeleteFunc(slices.Clone(g.processes), func(other *procfs.Process) bool { return other.PPID != p.PID })
		if p.Details.Pending != 0 && p.forwards && len(p.signalTimes) == 1 {
			for _, child := range children {
				g.receiveSignal(g.generated[child.PID], syscall.SIGTERM)
			}
		}
		p.Details.Pending = 0
		g.closeListeners(p.Process)
		if !p.handles {
			g.stop.RecordExit(p.PID, syscall.WaitStatus(syscall.SIGTERM), g.timing.Now)
			g.removeProcess(p.Process)
		} else if g.timing.Now >= p.signalTimes[0]+p.drainTime && (!p.waits || len(children) == 0) {
			g.removeProcess(p.Process)
		}
	}
}

// runStop draws a tree and stops it. The result has the processes that are alive at endTime.
func runStop(t *rapid.T, kills bool, endTime time.Duration) *generatedTree {
	g := &generatedTree{testTree: &testTree{labels: map[int]string{}, mainPID: 10}, generated: map[int]*generatedProcess{}, stop: NewStop(Options{}), timing: newTestTiming(kills)}
	for range rapid.IntRange(1, 3).Draw(t, "roots") {
		g.drawProcess(t, nil, 0)
	}
	answerTime := time.Duration(rapid.IntRange(0, 12).Draw(t, "answer")) * time.Second
	for ; g.timing.Now <= endTime && len(g.processes) > 0; g.timing.Now += 50 * time.Millisecond {
		if g.timing.Now == answerTime {
			g.sockets.Connected = nil
		}
		for _, delivery := range g.stop.Advance(g.newInput(g.timing)).Deliveries {
			fmt.Fprintf(&g.log, "%v: %v to %d\n", g.timing.Now, delivery.Signal, delivery.Process.PID)
			if delivery.Signal != syscall.SIGKILL || g.timing.Now < endTime {
				g.receiveSignal(g.generated[delivery.Process.PID], delivery.Signal)
			}
		}
		if g.timing.Now < endTime {
			g.runProcesses()
		}
	}
	return g
}

func TestAtMostOneSignalAndEveryStopEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := runStop(t, false, 2*time.Minute)
		if len(g.processes) > 0 {
			t.Fatalf("%v are still running\n%s", g.processes, &g.log)
		}
		for _, p := range g.generated {
			// At the escalation deadline, a process that may have had a signal gets one anyway.
			isWork := p.handles && !strings.HasPrefix(p.description, "npm") && !strings.HasPrefix(p.description, "su ")
			if !isWork || len(p.signalTimes) < 2 || p.signalTimes[1] >= g.timing.EscalationDeadline {
				continue
			}
			// So does one that still has a listener below it a second later.
			if !p.hasListenerBelow || p.signalTimes[1] < p.signalTimes[0]+listenerCloseTimeout {
				t.Fatalf("pid %d got signals at %v\n%s", p.PID, p.signalTimes, &g.log)
			}
		}
	})
}

func TestAtLeastOneSignalBeforeSIGKILL(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := runStop(t, true, newTestTiming(true).KillDeadline)
		var isCovered func(pid int) bool
		isCovered = func(pid int) bool {
			p := g.generated[pid]
			return p != nil && (p.signalTimes != nil || isCovered(p.PPID))
		}
		ownsDaemons := func(p *procfs.Process) bool { return isShell(p) && g.generated[p.PID].handles && isCovered(p.PID) }
		for _, p := range g.processes {
			if !isCovered(p.PID) && !slices.ContainsFunc(g.processes, ownsDaemons) {
				t.Fatalf("pid %d would be killed with no signal\n%s", p.PID, &g.log)
			}
		}
	})
}

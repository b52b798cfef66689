package routing

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/signals"
)

// Forward routes a signal that is not a stop request to one child.
type Forward struct {
	Signal  syscall.Signal
	Target  signals.Target
	MainPID int    // 0 after its exit.
	Stdin   string // As in Options.
	// RequireHandler skips a process that the signal would kill for lack of a handler, since the
	// signal may be meant for another child.
	RequireHandler bool
	Resize         bool // It is a terminal's SIGWINCH, and not a command.
}

// isSu recognizes the programs that kill their command two seconds after a signal.
func isSu(p *procfs.Process) bool { return p.Comm == "su" || p.Comm == "runuser" }

// RouteToMain returns ok if the main process is the only possible target, in which case the rest
// of the tree need not be read.
func (f Forward) RouteToMain(main *procfs.Process) (deliveries []Delivery, ok bool) {
	if f.Target == signals.TargetMain || (f.Target == signals.TargetAuto && !isSu(main) && !isShell(main)) {
		return f.appendDelivery(nil, main), true
	}
	return nil, false
}

// SelectDeliveries skips su, shells that do not trap the signal, and the readers of pipes.
func (f Forward) SelectDeliveries(roots []*procfs.Process) (deliveries []Delivery) {
	live := procfs.ListLive(roots)
	if f.Target == signals.TargetAll || (f.Target != signals.TargetAuto && f.MainPID != 0) {
		targets, _ := selectTargets(live, f.Target, f.MainPID)
		for _, p := range targets {
			deliveries = f.appendDelivery(deliveries, p)
		}
		return deliveries
	}
	pipes := &classifier{live: live}
	var visit func(p *procfs.Process) (found bool)
	visit = func(p *procfs.Process) (found bool) {
		if p.Exiting || f.readsPipeOfTree(p, pipes) {
			return false
		}
		if isSu(p) || (isShell(p) && !f.isTrappedBy(p)) {
			for _, child := range p.Children {
				found = visit(child) || found
			}
			if found || isSu(p) || f.RequireHandler { // A shell that runs no command is the program itself.
				return found
			}
		}
		deliveries = f.appendDelivery(deliveries, p)
		return true
	}
	for _, root := range roots {
		if f.MainPID == 0 || root.PID == f.MainPID {
			visit(root)
		}
	}
	return deliveries
}

func (f Forward) readsPipeOfTree(p *procfs.Process, pipes *classifier) bool {
	if p.PID == f.MainPID || !p.Stdin().Pipe || p.Stdin().Path == f.Stdin {
		return false
	}
	writers := pipes.findWriters(p.Stdin().Path)
	return len(writers) > 0 && !slices.ContainsFunc(writers, func(writer pipeWriter) bool { return writer.Process == p })
}

func (f Forward) isTrappedBy(p *procfs.Process) bool {
	return hasTrap(p, func() *shell.Script { return parseScript(p, parseShellInvocation(p)) }, f.Signal)
}

func (f Forward) appendDelivery(deliveries []Delivery, p *procfs.Process) []Delivery {
	isFatal := !signals.IgnoredByDefault.Has(f.Signal) && !signals.Suspending.Has(f.Signal) && f.Signal != unix.SIGKILL
	if f.RequireHandler && isFatal && (!catches(p, f.Signal) || (f.Signal == unix.SIGHUP && findProgram(p).isJVM)) {
		return deliveries
	}
	if f.Resize && findProgram(p).stopsOnResize {
		return deliveries
	}
	return append(deliveries, Delivery{Process: p, Signal: f.Signal})
}

// IsStopRequest reports whether a signal that base images use as STOPSIGNAL means stop for this
// tree. SIGQUIT does, unless it is a request for a JVM's thread dump. Any other does only if it is
// the stop signal of a program in the tree.
func (f Forward) IsStopRequest(roots []*procfs.Process) bool {
	for p := range procfs.Walk(roots) {
		if !p.Exiting && findProgramByName(p.Comm).signal == f.Signal && catches(p, f.Signal) {
			return true
		}
	}
	isJVM := func(delivery Delivery) bool { return findProgram(delivery.Process).isJVM }
	return f.Signal == unix.SIGQUIT && !slices.ContainsFunc(f.SelectDeliveries(roots), isJVM)
}

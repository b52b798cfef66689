package supervise

import (
	"slices"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/procfs"
	"curfew/signals"
	"curfew/signals/routing"
)

// HandleSignal handles a signal that curfew received.
func (s *Supervisor) HandleSignal(sig syscall.Signal) { s.handleSignal(sig, CauseSignal) }

// HandleInterrupt handles a Ctrl-C on curfew's terminal.
func (s *Supervisor) HandleInterrupt() { s.handleSignal(syscall.SIGINT, CauseInterrupt) }

func (s *Supervisor) handleSignal(sig syscall.Signal, cause ShutdownCause) {
	switch {
	case !s.isStopRequest(sig):
		s.forwardToChildren(sig, false)
	case slices.ContainsFunc(s.children, func(c *child) bool { return c.InheritsStopSignal && c.rewriteSignal(sig) == 0 }):
		// The signal is rewritten to "ignore".
	case s.shutdown == nil:
		s.beginShutdown(&shutdown{cause: cause, signal: sig})
	default:
		s.wasStopRequested = true
		s.repeatStopSignal(sig)
	}
}

func (s *Supervisor) isStopRequest(sig syscall.Signal) bool {
	switch {
	case s.cfg.StopOn.Has(sig):
		return true
	case !s.cfg.ConditionalStopOn.Has(sig) || (sig == syscall.SIGWINCH && s.hasTerminal):
		return false
	case s.shutdown != nil:
		return sig == s.shutdown.signal
	}
	return slices.ContainsFunc(s.children, func(c *child) bool {
		if _, isMapped := c.Signals[sig]; isMapped || !c.isActive() {
			return false
		}
		e := c.execution
		return routing.Forward{Signal: sig, Target: c.StopTarget, MainPID: e.mainPID}.IsStopRequest(s.readRoots(e.tree))
	})
}

// HandleResize handles the SIGWINCH of a terminal whose size has changed.
func (s *Supervisor) HandleResize() {
	if !s.cfg.StopOn.Has(syscall.SIGWINCH) {
		s.forwardToChildren(syscall.SIGWINCH, true)
	}
}

// rewriteSignal applies the child's signal map. It returns 0 for a signal that is dropped.
func (c *child) rewriteSignal(sig syscall.Signal) syscall.Signal {
	if rewritten, isMapped := c.Signals[sig]; isMapped {
		return rewritten
	}
	return sig
}

func (s *Supervisor) repeatStopSignal(sig syscall.Signal) {
	for _, c := range s.children {
		if e := c.execution; c.InheritsStopSignal && e != nil && e.stop != nil {
			options := NewRoutingOptions(c.Child, sig)
			s.deliverStopSignals(e.stop, e.stop.router.Repeat(s.readRoots(e.tree), options.ConfiguredSignal, options.ReceivedSignal))
		}
	}
}

func (s *Supervisor) forwardToChildren(sig syscall.Signal, isResize bool) {
	for _, c := range s.stopOrder {
		if !c.isActive() || c.Unsignaled || c.rewriteSignal(sig) == 0 {
			continue
		}
		forward := routing.Forward{Signal: c.rewriteSignal(sig)}
		if _, isMapped := c.Signals[sig]; !isMapped {
			forward.RequireHandler = !c.ForwardsUnhandled
			forward.Resize = isResize && !c.ForwardsResize
		}
		s.forwardSignal(c, forward)
	}
}

// SignalAllProcesses sends sig to every process of every child, for job control.
func (s *Supervisor) SignalAllProcesses(sig syscall.Signal) {
	s.snapshot = nil
	for _, c := range s.stopOrder {
		if c.execution != nil {
			s.forwardSignal(c, routing.Forward{Signal: sig, Target: signals.TargetAll})
		}
	}
}

// forwardSignal completes forward for the child and sends it. It reports whether any process was a target.
func (s *Supervisor) forwardSignal(c *child, forward routing.Forward) bool {
	forward.MainPID = c.execution.mainPID
	if forward.Target == signals.TargetAuto {
		forward.Target = c.StopTarget
	}
	deliveries := s.selectForwardTargets(c.execution, forward)
	for _, delivery := range deliveries {
		if err := s.deliverSignal(c.Child, delivery); err != nil {
			s.system.Emit(SignalFailed{SignalSent{c.Child, delivery.Process, delivery.Signal}, err})
		}
	}
	if len(deliveries) == 0 {
		s.system.Emit(SignalSkipped{c.Child, forward.Signal})
	}
	return len(deliveries) > 0
}

// selectForwardTargets reads the whole tree only if the main process is a wrapper.
func (s *Supervisor) selectForwardTargets(e *execution, forward routing.Forward) []routing.Delivery {
	if e.mainPID != 0 {
		var main *procfs.Process
		if !forward.RequireHandler && !forward.Resize {
			main = s.getSnapshot().ReadCmdline(e.mainPID)
		}
		if main == nil {
			main = e.tree.GetRoot(e.mainPID, s.getSnapshot())
		}
		if deliveries, ok := forward.RouteToMain(main); ok {
			return deliveries
		}
	}
	forward.Stdin = e.StdinPath()
	return forward.SelectDeliveries(s.readRoots(e.tree))
}

// deliverSignal ignores errors for a process group, whose members are also signalled individually.
func (s *Supervisor) deliverSignal(child *config.Child, delivery routing.Delivery) error {
	err := s.system.SendSignal(delivery.Process, delivery.Signal)
	if err == nil {
		s.system.Emit(SignalSent{child, delivery.Process, delivery.Signal})
	}
	if delivery.Process.PID < 0 {
		return nil
	}
	return err
}

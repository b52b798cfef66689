package routing

import (
	"syscall"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/signals"
)

// assignSignals chooses the stop signal of each new member that is not a shell.
func (c *classifier) assignSignals() {
	configured := c.options.ConfiguredSignal
	for _, m := range c.added {
		if m.program.signal != 0 {
			c.tableSignals |= signals.NewSet(m.program.signal)
		}
		if configured != 0 && m.role == roleService && catches(m.Process, configured) {
			c.configuredDepth = min(c.configuredDepth, m.depth)
		}
	}
	for _, m := range c.added {
		if m.isShell || m.isDirectTarget || m.role == roleSubprocess || m.role == roleWrapper {
			continue
		}
		if sig := c.chooseSignal(m, configured, c.options.ReceivedSignal); sig != m.signal {
			m.signal = sig
			m.handler = detectHandler(m.Process, m.program, sig)
		}
	}
}

// chooseSignal returns the stop signal of a program. A configured signal is for the programs from
// the foreground down to the first that handles it.
func (s *Stop) chooseSignal(m *member, configured, received syscall.Signal) syscall.Signal {
	ownerHandledIt := m.owner != nil && m.owner.exited && m.owner.signal == configured && m.owner.handler != handlerNone
	switch {
	case configured != 0 && m.depth <= s.configuredDepth && !ownerHandledIt:
		if hasNoEffect(m.Process, configured) {
			return unix.SIGTERM
		}
		return configured
	case m.program.signal != 0 && (m.NotInProcfs || catches(m.Process, m.program.signal)):
		return m.program.signal
	case received != 0 && !s.tableSignals.Has(received) && (m.NotInProcfs || catches(m.Process, received)):
		return received
	}
	return unix.SIGTERM
}

func hasNoEffect(p *procfs.Process, sig syscall.Signal) bool {
	disposition := p.Disposition(sig)
	return !p.NotInProcfs && (disposition == procfs.Ignored || (disposition == procfs.Default && signals.IgnoredByDefault.Has(sig)))
}

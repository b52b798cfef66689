package routing

import (
	"time"

	"golang.org/x/sys/unix"

	"curfew/signals"
)

const (
	// wrapperExitTimeout is the time for a wrapper to exit by itself after its children have.
	wrapperExitTimeout = time.Second
	// groupSignalTimeout is the time for a server to close its listener, if its supervisor has
	// signalled the whole process group.
	groupSignalTimeout = 100 * time.Millisecond
)

// scheduleWrapper keeps a wrapper from acting while there is work below it, and then ends it.
// While it is suspended its children remain zombies, whose exit status curfew can read.
func (p *pass) scheduleWrapper(m *member) {
	// These exit by themselves: one after it has copied the last output, the other with its child's status.
	exitsByItself := m.relaysOutput || m.program.kind == kindPassthrough
	switch {
	case m.phase >= phaseSignaled:
	case p.Timing.Now >= p.Timing.KillDeadline:
		p.endProcess(m)
	case m.hasWorkBelow:
		if m.phase == phasePending && !m.relaysOutput {
			p.suspend(m)
		}
	case !exitsByItself || (m.isShell && m.input == ""):
		p.endProcess(m)
	case m.phase != phaseResumed:
		p.resume(m)
		p.setPhase(m, phaseResumed)
	case m.input != "": // A shell that reads its command's output may go on to its next command.
		if m.Stdin().Path != m.input || p.Timing.isEscalated() {
			p.endProcess(m)
		}
	default:
		if p.updateIdleTimer(m, len(listLiveChildren(m.Process)) == 0, wrapperExitTimeout) {
			p.endProcess(m)
		}
	}
}

// scheduleSupervisor signals a supervisor. It would signal only the wrapper of a service, and close
// the service's output when that wrapper exits. So curfew suspends the wrapper, and stops the
// service when the supervisor's signal is pending on the wrapper.
func (p *pass) scheduleSupervisor(m *member) {
	if m.phase == phasePending && !p.prepareStopSignal(m) {
		return
	}
	for _, wrapper := range p.owned[m] {
		if wrapper.role != roleWrapper || wrapper.parent != m || wrapper.relaysOutput || wrapper.isReleased {
			continue
		}
		switch {
		case m.phase == phasePending && wrapper.hasWorkBelow && !m.program.signalsGroups:
			p.suspend(wrapper)
		case wrapper.phase == phaseSuspended:
			isSignaled := wrapper.Pending()&^signals.NewSet(unix.SIGCHLD, unix.SIGSTOP) != 0
			wrapper.isReleased = p.updateIdleTimer(wrapper, isSignaled, groupSignalTimeout) || !wrapper.hasWorkBelow
		}
	}
	if m.phase == phasePending {
		p.sendStopSignal(m)
	}
	p.scheduleOwned(m)
}

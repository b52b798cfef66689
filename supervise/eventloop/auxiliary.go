package eventloop

import (
	"curfew/internal/spawn"
	"curfew/reap"
)

// auxiliaryProcess is a hook or an exec probe: a command that runs with a child's user, directory
// and environment, and whose exit code goes to a callback.
type auxiliaryProcess struct {
	pid    int // 0 after its exit.
	onExit func(exitCode int)
}

// startAuxiliary spawns spec. The caller must add the pid to the tree whose tag spec has.
func (l *loop) startAuxiliary(spec spawn.Spec, onExit func(exitCode int)) (*auxiliaryProcess, error) {
	pid, err := spec.Start()
	if err != nil {
		return nil, err
	}
	process := &auxiliaryProcess{pid, onExit}
	l.auxiliaries[pid] = process
	return process, nil
}

func (l *loop) handleAuxiliaryExit(exit reap.Event) {
	if process := l.auxiliaries[exit.PID]; process != nil {
		delete(l.auxiliaries, exit.PID)
		process.pid = 0
		process.onExit(exit.ExitCode())
	}
}

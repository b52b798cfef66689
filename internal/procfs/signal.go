package procfs

import "golang.org/x/sys/unix"

// SendSignal sends sig to p, and never to a later process with the same pid. It is not an error
// if p has exited.
func SendSignal(p *Process, sig unix.Signal) error {
	if err := signalExactProcess(p, sig); err != unix.ESRCH {
		return err
	}
	return nil
}

func signalExactProcess(p *Process, sig unix.Signal) error {
	if p.NotInProcfs || p.PPID == selfPID { // A direct child keeps its pid until curfew reaps it.
		return unix.Kill(p.PID, sig)
	}
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	if err == nil {
		defer unix.Close(pidfd)
	}
	if current := parseStat(readProcFile(p.PID, "stat"), 0); current != nil && current.ID != p.ID {
		return unix.ESRCH
	}
	if err != nil { // The kernel has no pidfd, or no descriptor is free.
		return unix.Kill(p.PID, sig)
	}
	return unix.PidfdSendSignal(pidfd, sig, nil, 0)
}

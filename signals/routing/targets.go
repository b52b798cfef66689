package routing

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/signals"
)

// signalDirectTargets sends the first signals of a stop whose target is not TargetAuto. The
// routing rules apply to what remains when these processes have exited.
func (p *pass) signalDirectTargets() {
	p.directTargets = map[int]bool{}
	if p.options.Target == signals.TargetAuto {
		return
	}
	targets, covered := selectTargets(procfs.ListLive(p.Roots), p.options.Target, p.MainPID)
	for _, process := range targets {
		sig := cmp.Or(p.options.ConfiguredSignal, p.options.ReceivedSignal)
		if sig == 0 {
			sig = unix.SIGTERM
			if known := findProgram(process); known.signal != 0 && catches(process, known.signal) {
				sig = known.signal
			}
		}
		p.deliver(process, sig)
		p.recordStopSignal(sig, !isShell(process))
	}
	for _, process := range slices.Concat(targets, covered) {
		p.directTargets[process.PID] = true
	}
}

// selectTargets applies a target other than TargetAuto. Without /proc, the process group is the
// only target, and it covers the main process.
func selectTargets(live []*procfs.Process, target signals.Target, mainPID int) (targets, covered []*procfs.Process) {
	for _, p := range live {
		if p.PID == mainPID || target == signals.TargetAll || (target == signals.TargetGroup && p.PGID == mainPID) {
			targets = append(targets, p)
		}
	}
	if index := slices.IndexFunc(targets, func(p *procfs.Process) bool { return p.PID < 0 }); index >= 0 {
		return targets[index : index+1], targets[:index]
	}
	return targets, nil
}

// SelectKillDeliveries returns SIGKILL for a whole tree. The process groups of its roots come
// first, because fork can outrun any other signal. A group in curfew's own session may hold
// unrelated processes, so of those only the leader's is included.
func SelectKillDeliveries(roots []*procfs.Process, leader, session int) (deliveries []Delivery) {
	groups := map[int]bool{}
	for _, root := range roots {
		if !root.NotInProcfs && root.PGID > 1 && !groups[root.PGID] && (root.PGID == leader || root.SID != session) {
			groups[root.PGID] = true
			deliveries = append(deliveries, Delivery{Process: &procfs.Process{PID: -root.PGID, NotInProcfs: true}, Signal: unix.SIGKILL})
		}
	}
	for _, p := range procfs.ListLive(roots) {
		deliveries = append(deliveries, Delivery{Process: p, Signal: unix.SIGKILL})
	}
	return deliveries
}

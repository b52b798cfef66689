package supervise

import (
	"time"

	"curfew/supervise/stopplan"
)

const (
	socketPollInterval = 10 * time.Millisecond
	// socketStallTimeout is the time without progress after which unsent data is abandoned.
	socketStallTimeout = 2 * time.Second
	// A client may have buffered megabytes, and opens its window again only when it has read a good
	// part of them. So each MiB that it has been sent extends the timeout, up to maxSocketStallTimeout.
	socketStallTimePerMiB = time.Second
	maxSocketStallTimeout = 10 * time.Second
)

// socketFlush is the wait for the responses that a server wrote before it exited. They are in the
// kernel's socket buffers, which are destroyed with the container's network.
type socketFlush struct {
	unsentBytes      int
	lastProgressTime time.Duration
	nextPollTime     time.Duration
}

func (s *Supervisor) flushSockets() {
	sd := s.shutdown
	flush := &sd.socketFlush
	if !s.isExpired(flush.nextPollTime) {
		return
	}
	var unsentBytes int
	var sentBytes uint64
	if s.ownsNetwork && len(s.ports) > 0 && !s.IsForcingKill() {
		unsentBytes, sentBytes = s.getNetwork().CountUnsentBytes(s.ports)
	}
	if unsentBytes == 0 {
		sd.phase = phaseComplete
		return
	}
	if flush.unsentBytes == 0 {
		s.system.Emit(UnsentDataPending{unsentBytes})
	}
	if unsentBytes != flush.unsentBytes {
		flush.unsentBytes = unsentBytes
		flush.lastProgressTime = s.now
	}
	exitDeadline, isConfigured := s.GetExitDeadline()
	deadline := computeStallDeadline(flush.lastProgressTime, exitDeadline, sentBytes)
	if isConfigured || sd.budget.Mode == stopplan.NoExternalKill {
		deadline = min(deadline, exitDeadline)
	}
	if s.isExpired(deadline) {
		s.system.Emit(UnsentDataLost{unsentBytes})
		sd.phase = phaseComplete
	}
	flush.nextPollTime = min(s.now+socketPollInterval, deadline)
}

// computeStallDeadline never lets the extension cross exitDeadline, where the platform may send SIGKILL.
func computeStallDeadline(lastProgressTime, exitDeadline time.Duration, sentBytes uint64) time.Duration {
	extended := lastProgressTime + min(socketStallTimeout+time.Duration(sentBytes>>20)*socketStallTimePerMiB, maxSocketStallTimeout)
	if lastProgressTime < exitDeadline {
		extended = min(extended, exitDeadline)
	}
	return max(extended, lastProgressTime+socketStallTimeout)
}

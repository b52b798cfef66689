package supervise

import (
	"slices"
	"testing"
	"time"

	"curfew/internal/config"
	"curfew/internal/procfs"
)

// When the main process exits, the only attributable process is too old to be followed. The new
// daemon is still below its intermediate process, which is exiting and has no tag.
func TestDaemonIsFollowedDuringItsDoubleFork(t *testing.T) {
	const mainLifetime = time.Second
	cfg := newChainConfig(config.Unset)
	id := cfg.Children[0].ID
	sim := newSimulator(cfg, dockerPlatform, []childSpec{{lifetime: mainLifetime, children: []processSpec{{isDaemon: true}}}})
	sim.runUntil(0)
	oldDaemon := sim.table[sim.lastPID]
	oldDaemon.Age = daemonMaxAge
	intermediatePID := sim.forkProcess(processSpec{isDaemon: true, lifetime: mainLifetime + time.Millisecond}, 0, 0, id, procfs.Tag{})
	sim.table[intermediatePID].Exiting = true
	sim.forkProcess(processSpec{}, intermediatePID, intermediatePID, id, oldDaemon.Details.Tag)

	sim.runUntil(2 * mainLifetime)
	isFollowed := slices.ContainsFunc(sim.events, func(event Event) bool {
		_, ok := event.(FollowingStarted)
		return ok
	})
	if !isFollowed || sim.supervisor.IsShuttingDown() {
		t.Errorf("expected the daemons to be followed, got the events %+v", sim.events)
	}
}

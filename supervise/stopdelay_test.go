package supervise

import (
	"net/netip"
	"testing"
	"time"

	"curfew/internal/procfs"
	"curfew/internal/sockdiag"
)

func TestAutomaticStopDelay(t *testing.T) {
	// Times are in seconds after the stop signal.
	for name, test := range map[string]struct {
		connectionTimes, healthCheckTimes []float64
		expected                          string
	}{
		"no traffic":    {expected: "2"},
		"some traffic":  {connectionTimes: []float64{0.5, 2.4}, expected: "4.4"},
		"endless":       {connectionTimes: []float64{1, 2, 3, 4, 5, 6}, expected: "5"},
		"health checks": {healthCheckTimes: []float64{0.99, 1.99, 2.99}, expected: "2.05"},
	} {
		cfg := newChainConfig(unset)
		cfg.IsStopDelayAuto = true
		sim := newSimulator(cfg, dockerPlatform, []childSpec{{}})
		sim.sockets.Listening = []sockdiag.Socket{{Inode: 7, Local: netip.MustParseAddrPort("0.0.0.0:80")}}
		sim.schedule(time.Millisecond, func() { sim.table[sim.lastPID].Details.Files.Files = []procfs.File{{FD: 3, SocketInode: 7}} })
		sim.scheduleSIGTERM(time.Second)
		for _, seconds := range test.connectionTimes {
			sim.schedule(toDuration(1+seconds), func() { sim.connectionCount++ })
		}
		for _, seconds := range test.healthCheckTimes {
			sim.schedule(toDuration(1+seconds), func() { sim.connectionCount++ })
			sim.schedule(toDuration(1.02+seconds), func() { sim.connectionCount-- })
		}
		sim.runUntil(time.Minute)
		if actual := formatStopTimes(sim, time.Second); actual != test.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, test.expected)
		}
	}
}

package eventloop

import (
	"testing"
	"time"

	"curfew/supervise"
)

func TestClockSubtractsOnlyFreezes(t *testing.T) {
	const none = supervise.NoDeadline
	for name, test := range map[string]struct {
		stepDuration, deadline, waitDuration, platformDeadline, expected time.Duration
	}{
		"a wait that times out":           {0, 4 * time.Second, minWaitLimit, none, minWaitLimit},
		"a freeze before the deadline":    {0, 4 * time.Second, 7 * time.Second, none, minWaitLimit},
		"a slow step":                     {32 * time.Second, time.Second, 0, none, 32 * time.Second},
		"an idle wait":                    {0, none, time.Hour, none, time.Hour},
		"a freeze within stop_timeout":    {0, 4 * time.Second, 7 * time.Second, 8 * time.Second, 7 * time.Second},
		"a freeze that outlasts the same": {0, 4 * time.Second, 9 * time.Second, 8 * time.Second, minWaitLimit},
	} {
		elapsed := test.stepDuration
		c := clock{readElapsed: func() time.Duration { return elapsed }}
		c.beginWait(test.deadline)
		elapsed += test.waitDuration
		c.endWait(test.platformDeadline)
		if c.now() != test.expected {
			t.Errorf("%s: now is %v, expected %v", name, c.now(), test.expected)
		}
	}
}

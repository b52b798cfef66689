package supervise

import (
	"testing"
	"time"
)

func TestStallDeadlineGrowsWithTheBytesSent(t *testing.T) {
	const exitDeadline = 20 * time.Second
	for name, test := range map[string]struct {
		lastProgressSeconds, expectedSeconds int
		sentBytes                            uint64
	}{
		"a client that never read":          {1, 3, 200 << 10},
		"a client that reads in bursts":     {1, 6, 3 << 20},
		"the limit":                         {1, 11, 1 << 40},
		"up to the exit deadline":           {15, 20, 1 << 30},
		"never less than the base timeout":  {19, 21, 1 << 30},
		"the platform allows a longer stop": {21, 31, 1 << 30},
	} {
		if actual := computeStallDeadline(time.Duration(test.lastProgressSeconds)*time.Second, exitDeadline, test.sentBytes); actual != time.Duration(test.expectedSeconds)*time.Second {
			t.Errorf("%s: got %v, expected %ds", name, actual, test.expectedSeconds)
		}
	}
}

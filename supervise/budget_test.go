package supervise

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"curfew/internal/config"
	"curfew/supervise/stopplan"
)

const unset = config.Unset

func toDuration(seconds float64) time.Duration {
	if seconds == unset {
		return unset
	}
	return time.Duration(seconds * float64(time.Second))
}

func TestBudget(t *testing.T) {
	// Children are in stop order. expected has the time of each stop signal and, after a dash, of SIGKILL.
	for name, test := range map[string]struct {
		timeout, delay     float64
		platform           stopplan.Platform
		graces, drainTimes []float64
		expected           string
	}{
		"configured graces shrink":           {timeout: 5, graces: []float64{20, 20, 20}, expected: "0-1.5 1.5-3 3-4.5"},
		"only the longest grace is cut":      {timeout: 30, graces: []float64{3, 3600, 10}, expected: "0-3 3-19.5 19.5-29.5"},
		"no grace gets the fair share":       {timeout: 30, graces: []float64{unset, 3600, unset}, expected: "0-13.75 13.75-27.5 27.5-29.5"},
		"unused time goes to the successors": {timeout: 5, graces: []float64{20, 20, 20}, drainTimes: []float64{0.5}, expected: "0 0.5-2.5 2.5-4.5"},
		"a grace is an upper bound":          {timeout: 30, graces: []float64{3, 4}, expected: "0-3 3-7"},
		"no grace takes the remaining time":  {timeout: 30, delay: 5, graces: []float64{unset, unset, 10}, expected: "5-17.5 17.5-19.5 19.5-29.5"},
		"the margin is a tenth under 5s":     {timeout: 2, graces: []float64{unset, unset}, expected: "0-0.9 0.9-1.8"},
		"the defaults send no SIGKILL":       {graces: []float64{unset, unset}, expected: "0 7.5"},
		"many children share the default":    {graces: slices.Repeat([]float64{unset}, 5), expected: "0 1.9 3.8 5.7 7.6"},
		"a longer platform default":          {platform: stopplan.Platform{DefaultStopTimeout: 30 * time.Second, SendsSIGKILL: true}, graces: []float64{unset, unset}, expected: "0 27.5"},
		"a configured grace is exact":        {graces: []float64{unset, 3}, expected: "0 6.5-9.5"},
		"a grace beyond the default":         {graces: []float64{unset, 20, unset}, expected: "0 10-30 30"},
		"no external SIGKILL":                {platform: stopplan.Platform{DefaultStopTimeout: 10 * time.Second}, graces: []float64{unset, 3, unset}, expected: "0-10 10-13 13-23"},
	} {
		var graces []time.Duration
		var specs []childSpec
		for i, grace := range slices.Backward(test.graces) {
			graces = append(graces, toDuration(grace))
			specs = append(specs, childSpec{drainTime: NoDeadline})
			if i < len(test.drainTimes) {
				specs[len(specs)-1].drainTime = toDuration(test.drainTimes[i])
			}
		}
		cfg := newChainConfig(graces...)
		cfg.StopTimeout = toDuration(test.timeout)
		cfg.StopDelay = toDuration(test.delay)
		if test.platform.DefaultStopTimeout == 0 {
			test.platform = dockerPlatform
		}
		sim := newSimulator(cfg, test.platform, specs)
		sim.scheduleSIGTERM(time.Second)
		sim.runUntil(time.Minute)
		if actual := formatStopTimes(sim, time.Second); actual != test.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, test.expected)
		}
	}
}

func formatStopTimes(sim *simulator, startTime time.Duration) string {
	formatTime := func(t time.Duration) string { return fmt.Sprint((t - startTime).Round(time.Millisecond).Seconds()) }
	var stops []string
	for _, child := range slices.Backward(sim.cfg.Children) {
		text := formatTime(sim.findFirstTime(traceSignal, child.ID))
		if killTime := sim.findFirstTime(traceKill, child.ID); killTime != NoDeadline {
			text += "-" + formatTime(killTime)
		}
		stops = append(stops, text)
	}
	return strings.Join(stops, " ")
}

func TestBackoff(t *testing.T) {
	for lifetime, expected := range map[time.Duration]string{
		time.Second: "[100ms 200ms 400ms 800ms 1.6s 3.2s 6.4s 12.8s 25.6s 30s 30s]",
		time.Minute: "[100ms 100ms 100ms 100ms 100ms 100ms 100ms 100ms 100ms 100ms 100ms]",
	} {
		cfg := newChainConfig(unset)
		cfg.Children[0].Restart = config.RestartAlways
		cfg.Children[0].MaxRestarts = config.Unset
		sim := newSimulator(cfg, dockerPlatform, []childSpec{{lifetime: lifetime, exitCode: 1}})
		sim.runUntil(time.Hour)
		var delays []time.Duration
		for i := 2; len(delays) < 11; i += 2 {
			delays = append(delays, sim.trace[i].time-sim.trace[i-1].time)
		}
		if fmt.Sprint(delays) != expected {
			t.Errorf("lifetime %v: got %v", lifetime, delays)
		}
	}
}

func TestKillReachesAProcessThatKeepsForking(t *testing.T) {
	sim := newSimulator(newChainConfig(time.Second), dockerPlatform, []childSpec{{drainTime: NoDeadline, outrunsKill: true}})
	sim.scheduleSIGTERM(time.Second)
	sim.runUntil(time.Minute)
	if !sim.supervisor.IsShutdownComplete() || len(sim.owners) != 2 {
		t.Errorf("the child forked %d times after its SIGKILL", len(sim.owners)-2)
	}
}

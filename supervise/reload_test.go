package supervise

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"curfew/internal/config"
)

// drawMixedConfig returns a config with replicas, jobs, schedules and manual children. Each depends
// on all the children above it that can be waited for.
func drawMixedConfig(t *rapid.T, specs map[config.ChildID]childSpec) *config.Config {
	cfg := newChainConfig()
	cfg.StopTimeout = 30 * time.Second
	cfg.ExitWhenIdle = false
	var dependencies []config.ChildID
	for i := range 4 {
		if drawChance(t, 4) {
			continue
		}
		definition := newChildConfig(i, time.Duration(rapid.IntRange(1, 2).Draw(t, "grace"))*time.Second)
		definition.Dependencies = slices.Clone(dependencies)
		spec := childSpec{drainTime: drawDuration(t, 0, 25), readyDelay: drawDuration(t, 0, 20)}
		switch i {
		case 0:
			definition.ReadinessProbe = &config.Probe{}
		case 1:
			definition.IsJob = true
			spec.lifetime = drawDuration(t, 1, 20)
		case 2:
			definition.IsJob = true
			definition.Essential = false
			definition.Schedule = &config.Schedule{Text: "every", Location: time.UTC, Interval: time.Second}
			spec.lifetime = drawDuration(t, 1, 25)
		}
		if drawChance(t, 6) {
			definition.IsManual = true
			definition.Essential = false
		}
		for replica := range rapid.IntRange(1, 3).Draw(t, "replicas") {
			child := *definition
			child.ID.Replica = replica + 1
			cfg.Children = append(cfg.Children, &child)
			specs[child.ID] = spec
			if !child.IsManual && child.Schedule == nil {
				dependencies = append(dependencies, child.ID)
			}
		}
	}
	return cfg
}

func TestReloadAtAnyMoment(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		specs := map[config.ChildID]childSpec{}
		first := drawMixedConfig(t, specs)
		second := drawMixedConfig(t, specs)
		sim := newSimulator(first, dockerPlatform, make([]childSpec, len(first.Children)))
		sim.childSpecs = specs
		var unchanged []config.ChildID
		for _, child := range first.Children {
			if slices.ContainsFunc(second.Children, child.HasSameDefinition) {
				unchanged = append(unchanged, child.ID)
			}
		}
		sim.schedule(drawDuration(t, 0, 80), func() {
			if !sim.supervisor.IsShuttingDown() {
				sim.supervisor.Reload(second, unchanged)
			}
		})
		stopTime := 30 * time.Second
		if drawChance(t, 2) {
			stopTime = drawDuration(t, 0, 120)
		} else {
			sim.schedule(stopTime-1, func() { checkSteadyState(t, sim, second) })
		}
		sim.scheduleSIGTERM(stopTime)
		sim.runUntil(stopTime + second.StopTimeout)
		if !sim.supervisor.IsShutdownComplete() || len(sim.table) != 1 {
			t.Fatalf("the shutdown is incomplete, with %d processes", len(sim.table)-1)
		}
		checkReloadTrace(t, sim, unchanged, stopTime)
	})
}

func checkSteadyState(t *rapid.T, sim *simulator, cfg *config.Config) {
	statuses := sim.supervisor.ListChildStatuses()
	if len(statuses) != len(cfg.Children) {
		t.Fatalf("%d children, expected %d", len(statuses), len(cfg.Children))
	}
	for _, status := range statuses {
		child := status.Child
		isScheduled := child.Schedule != nil && !child.IsManual
		if (child.Essential && !sim.supervisor.IsReady(child.ID)) || (child.IsManual && status.State != Stopped) || isScheduled == status.NextRunTime.IsZero() {
			t.Fatalf("%s is %s", child.ID, status.State)
		}
	}
}

func checkReloadTrace(t *rapid.T, sim *simulator, unchanged []config.ChildID, stopTime time.Duration) {
	liveCounts := map[config.ChildID]int{}
	signalTimes := map[string]time.Duration{} // By name, during the shutdown.
	signaled := map[int]bool{}
	for _, event := range sim.trace {
		problem := ""
		switch event.kind {
		case traceSpawn:
			if liveCounts[event.child]++; liveCounts[event.child] > 1 || event.time > stopTime {
				problem = "overlaps another execution or the shutdown"
			}
		case traceExit:
			liveCounts[event.child]--
		case traceSignal:
			previous, hasPrevious := signalTimes[event.child.Name]
			switch {
			case signaled[event.pid]:
				problem = "was signalled twice"
			case event.time < stopTime && slices.Contains(unchanged, event.child):
				problem = "is unchanged and was signalled"
			case event.child.Name == "c0" && event.time > stopTime && hasPrevious && previous != event.time:
				problem = fmt.Sprint("was not signalled with its other replicas at ", previous)
			case event.time > stopTime:
				signalTimes[event.child.Name] = event.time
			}
			signaled[event.pid] = true
		}
		if problem != "" {
			t.Fatalf("at %v, %s %s", event.time, event.child, problem)
		}
	}
}

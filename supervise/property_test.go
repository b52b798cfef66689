package supervise

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"curfew/internal/config"
	"curfew/supervise/stopplan"
)

// TestMain fixes the cases. -rapid.seed and -rapid.checks select others.
func TestMain(m *testing.M) {
	flag.Set("rapid.seed", "1")
	flag.Set("rapid.checks", "2000")
	flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func drawDuration(t *rapid.T, minTenths, maxTenths int) time.Duration {
	return time.Duration(rapid.IntRange(minTenths, maxTenths).Draw(t, "tenths")) * 100 * time.Millisecond
}

// drawChance is true once in n draws.
func drawChance(t *rapid.T, n int) bool { return rapid.IntRange(1, n).Draw(t, "chance") == n }

// drawConfig returns up to six children, with random dependencies and times.
func drawConfig(t *rapid.T) *config.Config {
	cfg := newChainConfig()
	if drawChance(t, 2) {
		cfg.StopTimeout = drawDuration(t, 10, 150)
	}
	if drawChance(t, 3) {
		cfg.StopDelay = drawDuration(t, 1, 8)
	}
	stages := make([][]config.ChildID, 3)
	for i := range rapid.IntRange(1, 6).Draw(t, "children") {
		child := newChildConfig(i, config.Unset)
		if drawChance(t, 2) {
			child.GracePeriod = drawDuration(t, 0, 60)
		}
		for _, earlier := range cfg.Children {
			if drawChance(t, 2) {
				child.Dependencies = append(child.Dependencies, earlier.ID)
			}
		}
		cfg.Children = append(cfg.Children, child)
		stage := rapid.IntRange(0, 2).Draw(t, "stage")
		stages[stage] = append(stages[stage], child.ID)
	}
	if drawChance(t, 3) {
		cfg.StopOrder = stages
	}
	return cfg
}

func drawProcessSpec(t *rapid.T, depth int) processSpec {
	spec := processSpec{
		isShell:     drawChance(t, 3),
		drainTime:   drawDuration(t, 0, 30),
		isDaemon:    depth > 0 && drawChance(t, 3),
		losesSerial: depth > 0 && drawChance(t, 4),
	}
	if drawChance(t, 5) {
		spec.drainTime = NoDeadline
	}
	if drawChance(t, 4) {
		spec.lifetime = drawDuration(t, 1, 80)
	}
	if drawChance(t, 4) {
		spec.exitCode = 3
	}
	for depth < 2 && len(spec.children) < 2 && drawChance(t, 2) {
		spec.children = append(spec.children, drawProcessSpec(t, depth+1))
	}
	return spec
}

// stopsBefore is an implementation of the stop order that is independent of stopplan.Graph.
func stopsBefore(sim *simulator, a, b config.ChildID) bool {
	if order := sim.cfg.StopOrder; order != nil {
		findStage := func(id config.ChildID) int {
			return slices.IndexFunc(order, func(stage []config.ChildID) bool { return slices.Contains(stage, id) })
		}
		return findStage(a) < findStage(b)
	}
	return slices.ContainsFunc(sim.supervisor.byID[a].Dependencies, func(id config.ChildID) bool { return id == b || stopsBefore(sim, id, b) })
}

func TestAnyStop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := drawConfig(t)
		var specs []childSpec
		for _, child := range cfg.Children {
			specs = append(specs, childSpec{drawProcessSpec(t, 0), drawDuration(t, 0, 20)})
			child.Essential = !drawChance(t, 3)
			if drawChance(t, 3) {
				child.ReadinessProbe = &config.Probe{}
			}
			if drawChance(t, 3) {
				child.Restart = config.RestartOnFailure
				child.MaxRestarts = 2
			}
		}
		platform := dockerPlatform
		platform.SendsSIGKILL = !drawChance(t, 4)
		sim := newSimulator(cfg, platform, specs)
		sim.scheduleSIGTERM(drawDuration(t, 0, 120) / 2) // Also between two events, as during a backoff.
		sim.scheduleSIGTERM(drawDuration(t, 0, 90))
		sim.runUntil(75 * time.Second)
		checkTrace(t, sim)
		checkResult(t, sim)
	})
}

func checkTrace(t *rapid.T, sim *simulator) {
	sd := sim.supervisor.shutdown
	signaled := map[int]bool{}
	for _, event := range sim.trace {
		if event.child == unrelatedProcess {
			t.Fatalf("an unrelated process was affected: %+v", event)
		}
		switch event.kind {
		case traceSpawn:
			if event.time > sd.startTime {
				t.Fatalf("%s started during the shutdown", event.child)
			}
		case traceSignal:
			if signaled[event.pid] {
				t.Fatalf("pid %d was signalled twice", event.pid)
			}
			signaled[event.pid] = true
		}
		isDelivery := event.kind == traceSignal || event.kind == traceKill
		if stop := sim.lastStops[event.child]; isDelivery && isOrderedStop(sd, stop) && event.time >= stop.startTime {
			checkOrder(t, sim, event)
			if event.kind == traceKill {
				checkKill(t, sim, event, stop)
			}
		}
	}
}

// isOrderedStop excludes a stop that the child's own exit began before the shutdown or with it.
func isOrderedStop(sd *shutdown, stop *treeStop) bool {
	return stop != nil && (stop.startTime > sd.startTime || (stop.startTime == sd.startTime && !stop.mainExitedFirst))
}

func checkOrder(t *rapid.T, sim *simulator, event traceEvent) {
	if event.time < sim.supervisor.shutdown.delay.deadline {
		t.Fatalf("%s was signalled during stop_delay", event.child)
	}
	for _, other := range sim.cfg.Children {
		stop := sim.lastStops[other.ID]
		hasTimedOut := stop != nil && event.time >= stop.startTime+stop.timeout
		if stopsBefore(sim, other.ID, event.child) && sim.countLiveProcesses(other.ID, event.time) > 0 && !hasTimedOut {
			t.Fatalf("%s was signalled at %v, before %s had exited or timed out", event.child, event.time, other.ID)
		}
	}
}

func checkKill(t *rapid.T, sim *simulator, event traceEvent, stop *treeStop) {
	minElapsed := stop.timeout
	switch grace := stop.child.GracePeriod; {
	case sim.cfg.StopTimeout > 0:
	case grace != config.Unset:
		minElapsed = grace
	case sim.supervisor.shutdown.budget.Mode == stopplan.NoExternalKill:
		minElapsed = 10 * time.Second
	default:
		minElapsed = NoDeadline
	}
	if elapsed := event.time - stop.startTime; elapsed < minElapsed {
		t.Fatalf("%s was killed after only %v", event.child, elapsed)
	}
	if stop.child.GracePeriod != 0 && sim.findFirstTime(traceSignal, event.child) == NoDeadline {
		t.Fatalf("%s was killed with no stop signal first", event.child)
	}
}

func checkResult(t *rapid.T, sim *simulator) {
	sd := sim.supervisor.shutdown
	isComplete := sim.supervisor.IsShutdownComplete()
	if sim.cfg.StopTimeout > 0 && (!isComplete || sim.now >= sd.startTime+sim.cfg.StopTimeout) {
		t.Fatalf("the shutdown that began at %v is not complete at %v", sd.startTime, sim.now)
	}
	if isComplete != (len(sim.table) == 1) {
		t.Fatalf("complete is %v with %d processes", isComplete, len(sim.table)-1)
	}
	if !isComplete || sd.cause == CauseNothingToRun || sim.supervisor.ExitStatus() != 0 {
		return
	}
	for _, child := range sim.cfg.Children {
		main := sim.childSpecs[child.ID].processSpec
		hasFailed := (main.exitCode != 0 && !main.isShell) || sim.findFirstTime(traceKill, child.ID) != NoDeadline
		mayHaveFailedEarlier := !child.Essential && sim.findFirstTime(traceExit, child.ID) <= sd.startTime
		if child.Restart == config.RestartNo && !mayHaveFailedEarlier && sim.findFirstTime(traceSpawn, child.ID) != NoDeadline && hasFailed {
			t.Fatalf("the failure of %s was lost", child.ID)
		}
	}
}

func TestHungStopMatchesPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := drawConfig(t)
		for _, child := range cfg.Children {
			if cfg.StopTimeout == 0 && child.GracePeriod == config.Unset {
				child.GracePeriod = drawDuration(t, 0, 60)
			}
		}
		sim := newSimulator(cfg, dockerPlatform, slices.Repeat([]childSpec{{drainTime: NoDeadline}}, len(cfg.Children)))
		sim.scheduleSIGTERM(time.Second)
		sim.runUntil(time.Hour)
		plan := stopplan.NewPlan(cfg, dockerPlatform)
		elapsed := sim.now - time.Second
		if !sim.supervisor.IsShutdownComplete() || elapsed != plan.WorstCaseDuration || elapsed >= time.Duration(plan.TimeoutSeconds)*time.Second {
			t.Fatalf("the shutdown took %v, and the plan has %v", elapsed, plan.WorstCaseDuration)
		}
		for _, span := range plan.Spans {
			if killTime := sim.findFirstTime(traceKill, config.ChildID{Name: span.Name}) - time.Second; killTime != span.End {
				t.Fatalf("%s was killed at %v, and the plan has %v", span.Name, killTime, span.End)
			}
		}
	})
}

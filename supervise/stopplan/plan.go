package stopplan

import (
	"path"
	"slices"
	"sort"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/shell"
	"curfew/signals"
	"curfew/signals/routing"
)

// Span is the stop of one child. Times count from the shutdown request.
type Span struct {
	Name       string
	Start, End time.Duration
	Signal     string
	Killed     bool // SIGKILL ends the span.
}

// Plan is the shutdown in which every child hangs, as PID 1 after the platform's stop signal.
type Plan struct {
	StopDelay         time.Duration
	Spans             []Span
	WorstCaseDuration time.Duration
	TimeoutSeconds    int // The timeout to configure on the platform.
	// CriticalJob names the job during which a shutdown takes WorstCaseDuration, if that is
	// longer than Spans, which show a shutdown after start-up is complete.
	CriticalJob string
}

// NewPlan computes the worst case with the order and budget of a real shutdown.
func NewPlan(cfg *config.Config, platform Platform) Plan {
	platform.SendsSIGKILL = true
	budget := NewBudget(cfg, platform, true)
	plan := Plan{StopDelay: budget.ComputeMaxStopDelay(cfg)}
	plan.Spans, plan.WorstCaseDuration = simulateWorstCase(cfg, budget, plan.StopDelay, nil, isLongRunning)
	if budget.Mode == ConfiguredTimeout {
		plan.TimeoutSeconds = roundUpToSeconds(budget.Timeout)
		return plan
	}
	for _, job := range cfg.Children {
		if !job.IsOnceJob() {
			continue
		}
		dependents := findDependents(cfg, job)
		isRunning := func(child *config.Child) bool { return child == job || (isLongRunning(child) && !dependents[child.ID]) }
		if _, duration := simulateWorstCase(cfg, budget, plan.StopDelay, []*config.Child{job}, isRunning); duration > plan.WorstCaseDuration {
			plan.WorstCaseDuration = duration
			plan.CriticalJob = job.ID.String()
		}
	}
	plan.TimeoutSeconds = suggestTimeout(plan.WorstCaseDuration)
	return plan
}

func simulateWorstCase(cfg *config.Config, budget Budget, stopDelay time.Duration, runningJobs []*config.Child, isRunning func(*config.Child) bool) (spans []Span, duration time.Duration) {
	getReservedTime := func(child *config.Child) time.Duration {
		if isRunning(child) {
			return GetReservedTime(child)
		}
		return 0
	}
	if !slices.ContainsFunc(cfg.Children, func(child *config.Child) bool { return isRunning(child) && isLongRunning(child) }) {
		stopDelay = 0 // It applies only once a child has been ready.
	}
	graph := NewGraph(cfg, runningJobs)
	startTimes := map[*node]time.Duration{}
	for n := range graph.popReadyNodes() {
		start := max(startTimes[n], stopDelay)
		end := start
		if child := n.child; child != nil && isRunning(child) {
			limit := budget.ComputeStopLimit(child.GracePeriod, start, graph.NewSuccessorTime(child.ID, getReservedTime))
			end += limit.Timeout
			if child.PostStop != nil && !child.IsOnceJob() && limit.Action == KillChild && budget.Mode != ConfiguredTimeout {
				end += MinPostStopTimeout
			}
			spans = append(spans, Span{child.ID.String(), start, end, predictStopSignal(child), limit.Action == KillChild})
		}
		for _, successor := range n.successors {
			startTimes[successor] = max(startTimes[successor], end)
		}
		graph.completeNode(n)
		duration = max(duration, end)
	}
	sort.SliceStable(spans, func(i, j int) bool { return spans[i].Start < spans[j].Start })
	return spans, duration
}

// findDependents returns the children that cannot have started while job is running.
func findDependents(cfg *config.Config, job *config.Child) map[config.ChildID]bool {
	dependencies := map[config.ChildID][]config.ChildID{}
	for _, child := range cfg.Children {
		dependencies[child.ID] = child.Dependencies
	}
	dependents := map[config.ChildID]bool{job.ID: true}
	var dependsOnJob func(id config.ChildID) bool
	dependsOnJob = func(id config.ChildID) bool {
		if _, visited := dependents[id]; !visited {
			dependents[id] = slices.ContainsFunc(dependencies[id], dependsOnJob)
		}
		return dependents[id]
	}
	for _, child := range cfg.Children {
		dependsOnJob(child.ID)
	}
	return dependents
}

// predictStopSignal uses the text of the command. A real stop inspects the processes, so it also
// recognizes a server that a script starts.
func predictStopSignal(child *config.Child) string {
	switch {
	case child.IsOnceJob() && child.PostStop != nil:
		return "post_stop"
	case child.GracePeriod == 0:
		return signals.Name(syscall.SIGKILL)
	case child.NoStopSignal:
		return "pre_stop"
	case child.StopSignal != 0:
		return signals.Name(child.StopSignal)
	}
	return signals.Name(routing.GetDefaultStopSignal(path.Base(shell.GuessMainProgram(child.Args))))
}

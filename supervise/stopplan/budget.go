package stopplan

import (
	"math"
	"slices"
	"sort"
	"time"

	"curfew/internal/config"
)

const (
	// minStopTimeout is the time that is reserved for a child with no grace period.
	minStopTimeout = 2 * time.Second
	// escalationLeadTime is the time from the escalation deadline to the end of a stop timeout.
	escalationLeadTime = 2 * time.Second
	// minInternalTimeout is the least default timeout of a stop that no platform is timing.
	minInternalTimeout = 10 * time.Second
	maxAutoStopDelay   = 5 * time.Second
	// MinPostStopTimeout is the time that post_stop gets if the stop before it has used all of the child's.
	MinPostStopTimeout = time.Second
)

// BudgetMode is the source of a shutdown's total timeout.
type BudgetMode int

const (
	ConfiguredTimeout BudgetMode = iota // stop_timeout is set.
	PlatformDefault                     // The platform's SIGKILL is expected after its default timeout.
	PlatformExceeded                    // The configured times need more than that default.
	NoExternalKill                      // No SIGKILL will come unless curfew sends it.
)

// Budget divides the time of one shutdown among the children.
type Budget struct {
	Mode    BudgetMode
	Timeout time.Duration // stop_timeout, or the platform's default.
}

// SuccessorTime returns the time to reserve for a child's successors: their critical path, if no
// one of them has more than limit.
type SuccessorTime func(limit time.Duration) time.Duration

// NoLimit is the limit of a SuccessorTime that cuts no child's time.
const NoLimit = time.Duration(math.MaxInt64)

// NoSuccessors is the SuccessorTime of a child that stops last.
func NoSuccessors(time.Duration) time.Duration { return 0 }

// ExpiryAction is what happens when a child's stop timeout expires.
type ExpiryAction int

const (
	KillChild ExpiryAction = iota
	UnblockSuccessors
)

// StopLimit is a child's stop timeout and the action at its expiry.
type StopLimit struct {
	Timeout time.Duration
	Action  ExpiryAction
}

// NewBudget returns the budget of a shutdown. isExternal is true if the platform requested it.
func NewBudget(cfg *config.Config, platform Platform, isExternal bool) Budget {
	switch {
	case cfg.StopTimeout > 0:
		return Budget{ConfiguredTimeout, cfg.StopTimeout}
	case !isExternal || !platform.SendsSIGKILL:
		return Budget{NoExternalKill, max(platform.DefaultStopTimeout, minInternalTimeout)}
	}
	configured := cfg.StopDelay + sumCriticalPath(cfg, getConfiguredGrace)
	if platform.DefaultStopTimeout-configured < minStopTimeout {
		return Budget{PlatformExceeded, platform.DefaultStopTimeout}
	}
	return Budget{PlatformDefault, platform.DefaultStopTimeout}
}

func getConfiguredGrace(child *config.Child) time.Duration { return max(child.GracePeriod, 0) }

// ComputeMaxStopDelay returns stop_delay or, if that is "auto", the time that the children do not need.
func (b Budget) ComputeMaxStopDelay(cfg *config.Config) time.Duration {
	switch {
	case !cfg.IsStopDelayAuto:
		return cfg.StopDelay
	case b.Mode == PlatformExceeded || b.Mode == NoExternalKill: // The total is unknown.
		return maxAutoStopDelay
	}
	// Children with no grace keep their minimum, or half of the time if there are many of them.
	unconfigured := b.getUsableTime() - sumCriticalPath(cfg, getConfiguredGrace)
	unreserved := b.getUsableTime() - sumCriticalPath(cfg, GetReservedTime)
	return min(max(unreserved, unconfigured/2, 0), maxAutoStopDelay)
}

// sumCriticalPath adds up getTime along the longest path of long-running children.
func sumCriticalPath(cfg *config.Config, getTime func(*config.Child) time.Duration) time.Duration {
	return NewGraph(cfg, nil).ComputeCriticalPath(func(child *config.Child) time.Duration {
		if isLongRunning(child) {
			return getTime(child)
		}
		return 0
	})
}

// isLongRunning reports whether child may take time in a shutdown after start-up is complete.
func isLongRunning(child *config.Child) bool {
	return (!child.IsOnceJob() || child.PostStop != nil) && !child.Unsignaled
}

// GetReservedTime returns the time to reserve for a child whose stop has not begun.
func GetReservedTime(child *config.Child) time.Duration {
	if child.GracePeriod == config.Unset {
		return minStopTimeout
	}
	return child.GracePeriod
}

// ComputeStopLimit returns the limit of a child whose stop begins now. elapsed is the time since
// the shutdown request.
func (b Budget) ComputeStopLimit(grace, elapsed time.Duration, getSuccessorTime SuccessorTime) StopLimit {
	remaining := max(b.getUsableTime()-elapsed, 0)
	switch {
	case b.Mode == ConfiguredTimeout:
		return StopLimit{computeFairShare(grace, remaining, getSuccessorTime), KillChild}
	case grace != config.Unset:
		return StopLimit{grace, KillChild}
	case b.Mode == NoExternalKill:
		return StopLimit{b.Timeout, KillChild}
	case b.Mode == PlatformExceeded || elapsed > b.Timeout: // The platform allows more than its default.
		return StopLimit{b.Timeout, UnblockSuccessors}
	}
	// The successors' configured graces fit and are exact, so only minimum times can be short.
	reserved := getSuccessorTime(NoLimit)
	minShare := time.Duration(float64(remaining) * float64(minStopTimeout) / float64(minStopTimeout+reserved))
	return StopLimit{max(remaining-reserved, minShare), UnblockSuccessors}
}

// computeFairShare cuts times that do not fit remaining from the largest down: it finds the
// largest limit under which they do fit. A child with no grace asks for all the time there is.
func computeFairShare(grace, remaining time.Duration, getSuccessorTime SuccessorTime) time.Duration {
	unreserved := remaining - getSuccessorTime(NoLimit)
	switch {
	case grace == config.Unset && unreserved >= minStopTimeout:
		return unreserved
	case grace == config.Unset:
		grace = remaining
	case grace <= unreserved:
		return grace
	}
	const resolution = 100 * time.Microsecond
	maxSteps := int(min(min(grace, remaining)/resolution, math.MaxInt32))
	steps := sort.Search(maxSteps, func(steps int) bool {
		limit := time.Duration(steps+1) * resolution
		return limit+getSuccessorTime(limit) > remaining
	})
	return time.Duration(steps) * resolution
}

func (b Budget) getUsableTime() time.Duration { return b.Timeout - config.ComputeExitMargin(b.Timeout) }

// ComputeEscalationDelay returns the time from the start of a stop to its escalation deadline.
func ComputeEscalationDelay(timeout time.Duration) time.Duration {
	return max(timeout-escalationLeadTime, timeout/2)
}

// ComputeShortDelay returns the time from the start of a stop to its short deadline.
func ComputeShortDelay(timeout time.Duration) time.Duration { return min(timeout/10*3, 3*time.Second) }

// Shortfall describes a config whose stop can take longer than its budget.
type Shortfall struct {
	Budget
	Required         time.Duration
	SuggestedSeconds int // The timeout that would be sufficient.
}

// CheckBudget returns nil if the configured times fit the platform's stop.
func CheckBudget(cfg *config.Config, platform Platform) *Shortfall {
	hasChild := func(matches func(grace time.Duration) bool) bool {
		return slices.ContainsFunc(cfg.Children, func(child *config.Child) bool { return isLongRunning(child) && matches(child.GracePeriod) })
	}
	hasGrace := hasChild(func(grace time.Duration) bool { return grace > 0 })
	if !hasGrace && cfg.StopDelay == 0 {
		return nil
	}
	budget := NewBudget(cfg, platform, true)
	required := cfg.StopDelay + sumCriticalPath(cfg, GetReservedTime)
	fits := required <= budget.getUsableTime()
	switch budget.Mode {
	case ConfiguredTimeout:
		if hasGrace && !fits {
			return &Shortfall{budget, required, suggestTimeout(required)}
		}
	case PlatformExceeded:
		if !fits || hasChild(func(grace time.Duration) bool { return grace == config.Unset }) {
			plan := NewPlan(cfg, platform)
			return &Shortfall{budget, plan.WorstCaseDuration, plan.TimeoutSeconds}
		}
	}
	return nil
}

func roundUpToSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// suggestTimeout returns the seconds that a platform should allow for a stop of the given duration.
func suggestTimeout(duration time.Duration) int { return roundUpToSeconds(duration + time.Second) }

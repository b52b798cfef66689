package drill

import (
	"cmp"
	"fmt"
	"sort"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/humanize"
	"curfew/signals"
	"curfew/supervise"
	"curfew/supervise/stopplan"
)

// exitTimeTolerance allows for a client that sees its server's exit before curfew does.
const exitTimeTolerance = 100 * time.Millisecond

// Report is the outcome of a drill.
type Report struct {
	StopDelay time.Duration
	Duration  time.Duration
	Timeout   time.Duration
	Children  []Span
	Request   *Span // nil if the drill had no COMMAND.
	Failures  []string
}

// Span is a measured stop.
type Span struct {
	stopplan.Span
	Status int
}

// BuildReport must be called after the run of cfg has ended.
func (d *Drill) BuildReport(cfg *config.Config) *Report {
	report := &Report{StopDelay: d.shutdown.StopDelay, Timeout: d.timeout}
	wasRequested := d.shutdown.Cause == supervise.CauseDrill
	if !wasRequested {
		report.addFailure("the run ended before the drill could request its stop")
	}
	for _, child := range stopplan.SortChildren(cfg) {
		if d.results[child.ID] == nil {
			continue
		}
		span := d.newSpan(child)
		report.Duration = max(report.Duration, span.End)
		if child.Unsignaled && wasRequested {
			span.Span = stopplan.Span{Name: "request", Start: -requestLeadTime, End: span.End}
			report.Request = &span
			continue
		}
		if span.End >= 0 {
			report.Children = append(report.Children, span)
		}
		if span.Killed {
			report.addFailure("%s had to be killed after %s; increase its grace, or stop_timeout", span.Name, humanize.FormatDuration(span.End-span.Start))
		} else if span.Status != 0 && !child.Unsignaled {
			report.addFailure("%s ended with status %d", span.Name, span.Status)
		}
	}
	sort.SliceStable(report.Children, func(i, j int) bool { return report.Children[i].Start < report.Children[j].Start })
	if report.Request != nil && report.Request.Status != 0 {
		report.addFailure("the request failed with status %d%s", report.Request.Status, report.describeRequestFailure())
	}
	return report
}

func (d *Drill) newSpan(child *config.Child) Span {
	result := d.results[child.ID]
	end := result.endTime - d.shutdownTime
	span := Span{Name: child.ID.String(), Start: end, End: end, Status: result.status}
	if stop := result.stop; stop != nil {
		span.Start = max(end-stop.Elapsed, 0)
		span.Killed = stop.Outcome != supervise.OutcomeExited
		span.Signal = "pre_stop"
		if stop.FirstSignal != 0 || span.Killed {
			span.Signal = signals.Name(cmp.Or(stop.FirstSignal, syscall.SIGKILL))
		}
	}
	return span
}

func (r *Report) addFailure(format string, args ...any) {
	r.Failures = append(r.Failures, fmt.Sprintf(format, args...))
}

func (r *Report) describeRequestFailure() string {
	if r.Request.End < 0 {
		return " before the stop began; check it, and that its server has a readiness probe"
	}
	var ended []string
	for _, span := range r.Children {
		switch {
		case span.Start > r.Request.End || span.End > r.Request.End+exitTimeTolerance:
		case span.Killed:
			ended = append(ended, span.Name+" was killed")
		default:
			ended = append(ended, span.Name+" ended")
		}
	}
	if ended == nil {
		return ""
	}
	return "; while it ran, " + humanize.JoinList(ended, "and")
}

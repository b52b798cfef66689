package cli

import (
	"fmt"
	"slices"
	"time"

	"curfew/internal/humanize"
	"curfew/supervise/eventloop"
	"curfew/supervise/stopplan"
)

func (in *invocation) runPlan() error {
	cfg, err := in.loadConfig()
	if err != nil {
		return err
	}
	plan := stopplan.NewPlan(cfg, in.platform)
	if in.json {
		fmt.Print(humanize.FormatJSON(encodePlan(plan, in.platform)))
		return nil
	}
	printPlan(plan)
	fmt.Printf("\nAssumed platform: %s (default stop timeout %s). Change it with --platform.\n", in.platform.Name, humanize.FormatDuration(in.platform.DefaultStopTimeout))
	if warning := eventloop.FormatBudgetWarning(cfg, in.platform); warning != "" && cfg.StopTimeout > 0 {
		printDiagnostic(warning)
	}
	return nil
}

func printPlan(plan stopplan.Plan) {
	fmt.Printf("If every child hangs, a stop takes %s.\n\n", humanize.FormatDuration(plan.WorstCaseDuration))
	chart := newTimeline(plan.StopDelay)
	for _, span := range plan.Spans {
		action := "then KILL"
		if !span.Killed {
			action = "not killed"
		}
		chart.addBar(span, humanize.Cyan, humanize.FormatDuration(span.End-span.Start)+", "+action)
	}
	fmt.Print(chart.render())
	if plan.CriticalJob != "" {
		fmt.Printf("\nThe slowest stop is not this one, but one that comes while the job\n%s is running.\n", plan.CriticalJob)
	}
	if slices.ContainsFunc(plan.Spans, func(span stopplan.Span) bool { return !span.Killed }) {
		fmt.Print("\nA child with no grace is not killed: at its timeout, the next child's stop\nbegins, and it runs on until it exits or the platform sends SIGKILL. Set\nstop_timeout to use all the time that the platform allows.\n")
	}
	fmt.Printf(`
Allow it %ds:
  Docker      docker stop -t %[1]d
  Compose     stop_grace_period: %[1]ds
  Kubernetes  terminationGracePeriodSeconds: %[1]d  (plus any preStop hook)
`, plan.TimeoutSeconds)
}

func encodePlan(plan stopplan.Plan, platform stopplan.Platform) humanize.Object {
	var children []humanize.Object
	for _, span := range plan.Spans {
		children = append(children, humanize.Object{
			{Name: "name", Value: span.Name},
			{Name: "signal", Value: span.Signal},
			{Name: "start_seconds", Value: toSeconds(span.Start)},
			{Name: "end_seconds", Value: toSeconds(span.End)},
			{Name: "killed", Value: span.Killed},
		})
	}
	return humanize.Object{
		{Name: "platform", Value: platform.Name},
		{Name: "stop_delay_seconds", Value: toSeconds(plan.StopDelay)},
		{Name: "worst_case_seconds", Value: toSeconds(plan.WorstCaseDuration)},
		{Name: "timeout_seconds", Value: plan.TimeoutSeconds},
		{Name: "children", Value: children},
	}
}

func toSeconds(d time.Duration) float64 {
	return float64(d.Round(time.Millisecond).Milliseconds()) / 1000
}

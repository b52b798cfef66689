package cli

import (
	"fmt"
	"slices"

	"curfew/internal/config"
	"curfew/internal/humanize"
	"curfew/supervise/drill"
	"curfew/supervise/eventloop"
	"curfew/supervise/stopplan"
)

func runDrill(cfg *config.Config, options eventloop.Options) (status int, err error) {
	observer := drill.New(stopplan.NewPlan(cfg, options.Platform).TimeoutSeconds)
	options.Observer = observer
	if status, err = eventloop.Run(cfg, options); err != nil || status == eventloop.PanicStatus {
		return status, err
	}
	report := observer.BuildReport(cfg)
	printDrillReport(report)
	return min(len(report.Failures), 1), nil
}

func printDrillReport(report *drill.Report) {
	fmt.Printf("\nThe stop took %s of %s.\n\n", humanize.FormatDuration(report.Duration), humanize.FormatDuration(report.Timeout))
	chart := newTimeline(report.StopDelay)
	spans := report.Children
	if report.Request != nil {
		spans = slices.Insert(spans, 0, *report.Request)
	}
	for _, span := range spans {
		duration := humanize.FormatDuration(span.End - span.Start)
		switch {
		case span.Killed:
			chart.addBar(span.Span, humanize.Red, duration+", KILLED")
		case span.Status != 0:
			chart.addBar(span.Span, humanize.Red, fmt.Sprint(duration, ", status ", span.Status))
		default:
			chart.addBar(span.Span, humanize.Green, duration+", ok")
		}
	}
	fmt.Println(chart.render())
	for _, failure := range report.Failures {
		fmt.Println("Failed: " + failure + ".")
	}
	switch {
	case report.Failures != nil:
	case report.Request == nil:
		fmt.Println("Passed: every child ended cleanly.")
	case report.Request.End < 0:
		fmt.Println("Passed, but the request was over before the stop began. Use a slower one.")
	default:
		fmt.Println("Passed: the request finished, and every child ended cleanly.")
	}
}

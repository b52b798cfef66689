package cli

import (
	"fmt"
	"math"
	"strings"
	"time"

	"curfew/internal/humanize"
	"curfew/internal/tty"
	"curfew/supervise/stopplan"
)

const (
	columns       = 80
	maxNameLength = 24
)

func colorize(color humanize.Color, text string) string {
	if text == "" || !tty.SupportsColor(1) {
		return text
	}
	return color.Apply(text)
}

// timeline draws spans as bars on one scale, which starts at the stop request or
// at the earliest span.
type timeline struct {
	bars       []bar
	start, end time.Duration
}

type bar struct {
	stopplan.Span
	color humanize.Color
	note  string
}

func newTimeline(stopDelay time.Duration) *timeline {
	t := &timeline{end: time.Millisecond}
	if stopDelay > 0 {
		t.addBar(stopplan.Span{Name: "stop_delay", End: stopDelay}, humanize.Yellow, humanize.FormatDuration(stopDelay)+", serving")
	}
	return t
}

func (t *timeline) addBar(span stopplan.Span, color humanize.Color, note string) {
	if len(span.Name) > maxNameLength {
		span.Name = span.Name[:maxNameLength-1] + "~"
	}
	t.bars = append(t.bars, bar{span, color, note})
	t.start = min(t.start, span.Start)
	t.end = max(t.end, span.End)
}

func (t *timeline) render() string {
	var nameWidth, signalWidth, noteWidth int
	for _, b := range t.bars {
		nameWidth = max(nameWidth, len(b.Name))
		signalWidth = max(signalWidth, len(b.Signal))
		noteWidth = max(noteWidth, len(b.note))
	}
	margin := len("  ") + nameWidth + len("  ") + signalWidth + len("  ")
	width := columns - 1 - margin - len("  ") - noteWidth
	toColumn := func(offset time.Duration) int {
		return int(math.Round(float64(offset-t.start) / float64(t.end-t.start) * float64(width)))
	}
	var out strings.Builder
	for _, b := range t.bars {
		first := min(toColumn(b.Start), width-1)
		last := max(toColumn(b.End), first+1)
		fmt.Fprintf(&out, "  %-*s  %-*s  %s%s%s  %s\n", nameWidth, b.Name, signalWidth, b.Signal,
			colorize(humanize.Faint, strings.Repeat("·", first)), colorize(b.color, strings.Repeat("█", last-first)), colorize(humanize.Faint, strings.Repeat("·", width-last)), b.note)
	}
	end := humanize.FormatDuration(t.end)
	zero := min(toColumn(0), width-len(end)-len("0s "))
	fmt.Fprintf(&out, "%*s0s%*s\n", margin+zero, "", width-zero-len("0s"), end)
	return out.String()
}

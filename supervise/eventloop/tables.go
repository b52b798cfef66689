package eventloop

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"curfew/internal/control"
	"curfew/internal/humanize"
	"curfew/signals"
	"curfew/supervise"
)

// This file formats the output of curfew status and curfew explain.

// toNullable returns nil for the zero value.
func toNullable[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

// formatCell returns placeholder for nil.
func formatCell(value any, placeholder string) string {
	if value == nil {
		return placeholder
	}
	return fmt.Sprint(value)
}

// formatStatuses has the column NEXT RUN only if a child has one.
func formatStatuses(statuses []supervise.ChildStatus, request control.Request) string {
	var objects []humanize.Object
	rows := [][]string{{"NAME", "STATE", "PID", "RESTARTS", "UPTIME", "LAST EXIT", ""}}
	for _, status := range statuses {
		var exitStatus, nextRun, uptime any
		if status.ExitStatus != nil {
			exitStatus = *status.ExitStatus
		}
		if !status.NextRunTime.IsZero() {
			nextRun = status.NextRunTime.In(status.Child.Schedule.Location).Format(time.RFC3339)
			rows[0][len(rows[0])-1] = "NEXT RUN"
		}
		if status.PID != 0 {
			uptime = status.Uptime.Truncate(time.Second)
		}
		name := status.Child.ID.String()
		objects = append(objects, humanize.Object{
			{Name: "name", Value: name},
			{Name: "state", Value: status.State.String()},
			{Name: "pid", Value: status.PID},
			{Name: "restarts", Value: status.RestartCount},
			{Name: "uptime_seconds", Value: int(status.Uptime / time.Second)},
			{Name: "last_exit_status", Value: exitStatus},
			{Name: "next_run", Value: nextRun},
		})
		rows = append(rows, []string{name, status.State.String(), formatCell(toNullable(status.PID), "-"), strconv.Itoa(status.RestartCount),
			formatCell(uptime, "-"), formatCell(exitStatus, "-"), formatCell(nextRun, "")})
	}
	switch {
	case request.IsJSON:
		return humanize.FormatJSON(objects)
	case request.HasColor:
		return humanize.FormatTable(rows, colorizeState)
	}
	return humanize.FormatTable(rows, nil)
}

func colorizeState(column int, text string) string {
	switch {
	case column != 1 || text == "STATE":
		return text
	case text == supervise.Running.String() || text == supervise.Done.String():
		return humanize.Green.Apply(text)
	case text == supervise.Failed.String():
		return humanize.Red.Apply(text)
	}
	return humanize.Yellow.Apply(text)
}

// FormatExplanations has the column CHILD only if there are several children.
func FormatExplanations(explanations []supervise.Explanation, isJSON bool) string {
	var objects []humanize.Object
	rows := [][]string{{"STAGE", "CHILD", "PID", "PROCESS", "ROLE", "SIGNAL", "IN FLIGHT"}}
	for _, e := range explanations {
		var signal any
		if e.Signal != 0 {
			signal = signals.Name(e.Signal)
		}
		objects = append(objects, humanize.Object{
			{Name: "child", Value: e.Child.ID.String()},
			{Name: "pid", Value: e.Process.PID},
			{Name: "name", Value: e.Process.Comm},
			{Name: "role", Value: e.Role},
			{Name: "stage", Value: toNullable(e.Stage)},
			{Name: "signal", Value: signal},
			{Name: "requests_in_flight", Value: e.RequestCount},
			{Name: "drained_first", Value: e.IsDrained},
		})
		requests := formatCell(toNullable(e.RequestCount), "")
		if e.IsDrained {
			requests += ", drained first"
		}
		rows = append(rows, []string{formatCell(toNullable(e.Stage), "-"), e.Child.ID.String(), strconv.Itoa(e.Process.PID),
			humanize.EscapeControlChars(e.Process.Comm), e.Role, formatCell(signal, ""), requests})
	}
	if isJSON {
		return humanize.FormatJSON(objects)
	}
	if !slices.ContainsFunc(explanations, func(e supervise.Explanation) bool { return e.Child.ID != explanations[0].Child.ID }) {
		for i, row := range rows {
			rows[i] = slices.Delete(row, 1, 2)
		}
	}
	return humanize.FormatTable(rows, nil)
}

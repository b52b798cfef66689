package humanize

import (
	"strings"
	"unicode/utf8"
)

// Color is the parameter of an SGR sequence.
type Color string

const (
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
	Cyan   Color = "36"
	Faint  Color = "2"
)

// Apply returns text in the color.
func (c Color) Apply(text string) string { return "\x1b[" + string(c) + "m" + text + "\x1b[0m" }

// FormatTable aligns the columns of rows, which have equal lengths. decorate, if not nil, may add
// escape sequences to the text of a cell.
func FormatTable(rows [][]string, decorate func(column int, text string) string) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for column, text := range row {
			widths[column] = max(widths[column], utf8.RuneCountInString(text))
		}
	}
	var table strings.Builder
	for _, row := range rows {
		line := ""
		for column, text := range row {
			padding := strings.Repeat(" ", widths[column]-utf8.RuneCountInString(text)+2)
			if decorate != nil {
				text = decorate(column, text)
			}
			line += text + padding
		}
		table.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return table.String()
}

package logs

import (
	"strings"
	"time"

	"curfew/internal/tty"
)

const (
	separator       = " | "
	timestampLayout = "15:04:05 "
)

// Style is what the destination of prefixed output can show.
type Style struct{ IsTerminal, HasColor bool }

// DetectStyle returns the style for a descriptor.
func DetectStyle(fd int) Style { return Style{tty.IsTerminal(fd), tty.SupportsColor(fd)} }

// palette omits red, which suggests an error.
var palette = []string{"36", "33", "32", "35", "34", "96", "93", "92", "95", "94"}

// newPrefixFormat pads the name of f to nameWidth.
func newPrefixFormat(f *feed, nameWidth int, style Style, hasTimestamps bool) format {
	prefix := f.name + strings.Repeat(" ", nameWidth-len(f.name)) + separator
	if style.HasColor {
		prefix = "\x1b[" + palette[f.index%len(palette)] + "m" + strings.TrimSuffix(prefix, " ") + reset + " "
	}
	if !style.IsTerminal {
		return newPlainFormat(newHead(prefix, hasTimestamps))
	}
	return newTerminalFormat(newHead(prefix, hasTimestamps), style.HasColor)
}

// head returns the text that begins each line, which is valid until the next call.
type head func() []byte

func newHead(prefix string, hasTimestamps bool) head {
	text := []byte(prefix)
	return func() []byte {
		if hasTimestamps {
			text = append(time.Now().AppendFormat(text[:0], timestampLayout), prefix...)
		}
		return text
	}
}

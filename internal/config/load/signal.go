package load

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"curfew/internal/humanize"
	"curfew/signals"
)

// ParseSignal is signals.Parse with an error that suggests a correction.
func ParseSignal(text string) (syscall.Signal, error) {
	if sig, ok := signals.Parse(text); ok {
		return sig, nil
	}
	var names []string
	for sig := syscall.Signal(1); sig < 32; sig++ {
		names = append(names, signals.Name(sig))
	}
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "SIG")
	_, numberErr := strconv.Atoi(name)
	if closest := humanize.FindClosestMatch(name, names); closest != "" && numberErr != nil {
		return 0, fmt.Errorf("unknown signal %q; did you mean %q?", text, closest)
	}
	return 0, fmt.Errorf("unknown signal %q; use a name such as TERM or RTMIN+3, or a number from 1 to 64", text)
}

// Package signals names signals, holds sets of them and subscribes to them.
package signals

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The real-time signals, numbered as in glibc and systemd.
const (
	realTimeMin = 34
	// Max is the highest signal number.
	Max = 64
)

// Name returns the name of sig without the SIG prefix.
func Name(sig syscall.Signal) string {
	name := unix.SignalName(sig)
	switch {
	case name != "":
		return strings.TrimPrefix(name, "SIG")
	case sig == realTimeMin:
		return "RTMIN"
	case sig > realTimeMin:
		return "RTMIN+" + strconv.Itoa(int(sig-realTimeMin))
	}
	return strconv.Itoa(int(sig))
}

// Parse accepts TERM, SIGTERM, term, 15, RTMIN+3 and RTMAX-1.
func Parse(text string) (sig syscall.Signal, ok bool) {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "SIG")
	if sig := unix.SignalNum("SIG" + name); sig != 0 {
		return sig, true
	}
	if offset, found := strings.CutPrefix(name, "RTMIN"); found {
		return parseOffset(offset, realTimeMin, realTimeMin)
	}
	if offset, found := strings.CutPrefix(name, "RTMAX"); found {
		return parseOffset(offset, Max, realTimeMin)
	}
	return parseOffset(name, 0, 1)
}

// parseOffset returns base plus the optional integer in text, if the sum is from minValue to Max.
func parseOffset(text string, base, minValue int) (sig syscall.Signal, ok bool) {
	offset, err := strconv.Atoi(text)
	if err != nil && text != "" {
		return 0, false
	}
	if base+offset < minValue || base+offset > Max {
		return 0, false
	}
	return syscall.Signal(base + offset), true
}

package procfs

import (
	"math/bits"
	"strconv"
	"strings"
	"syscall"

	"curfew/signals"
)

// findLabeledField returns the first word after label in a file of labeled lines, such as status
// or limits, and the number of words.
func findLabeledField(content, label string) (first string, count int) {
	_, rest, _ := strings.Cut(content, "\n"+label)
	line, _, _ := strings.Cut(rest, "\n")
	words := strings.Fields(line)
	if len(words) == 0 {
		return "", 0
	}
	return words[0], len(words)
}

// parseLabeledUint returns 0 if content has no such field.
func parseLabeledUint(content, label string, base int) uint64 {
	text, _ := findLabeledField(content, label)
	number, _ := strconv.ParseUint(text, base, 64)
	return number
}

func readStatus(p *Process) {
	status := readProcFile(p.PID, "status")
	if status == "" {
		return
	}
	p.Details.UID = uint32(parseLabeledUint(status, "Uid:", 10))
	p.Details.Pending = signals.Set(parseLabeledUint(status, "ShdPnd:", 16))
	p.Details.Blocked = signals.Set(parseLabeledUint(status, "SigBlk:", 16))
	p.Details.Ignored = signals.Set(parseLabeledUint(status, "SigIgn:", 16))
	p.Details.Caught = signals.Set(parseLabeledUint(status, "SigCgt:", 16))
}

const (
	// The Go runtime catches at least this many signals, and this many of those in stat.
	minGoCaughtSignals     = 50
	minGoCaughtStatSignals = 20
	maxInspectedThreads    = 128
)

// readThreadMasks relies on signal.Notify, which leaves one thread that blocks the other signals.
// If there are no others, it has installed a handler for SIGCONT, which the runtime otherwise omits.
func readThreadMasks(p *Process) {
	if p.Details.Caught.Has(syscall.SIGCONT) {
		return
	}
	if bits.OnesCount64(uint64(p.Details.Caught)) < minGoCaughtStatSignals || p.NumThreads > maxInspectedThreads {
		return
	}
	if bits.OnesCount64(uint64(p.loadField(statusField, readStatus).Caught)) < minGoCaughtSignals {
		return
	}
	for _, tid := range listAllNumericEntries(formatProcPath(p.PID, "task")) {
		if thread := parseStat(readProcFile(p.PID, "task/"+strconv.Itoa(tid)+"/stat"), 0); thread != nil && thread.Details.Blocked != 0 {
			return
		}
	}
	p.Details.LacksSignalNotify = true
}

// SharesPIDNamespace reports whether pid is in curfew's own PID namespace, and not in a nested one.
func SharesPIDNamespace(pid int) bool {
	_, namespaceCount := findLabeledField(readProcFile(pid, "status"), "NSpid:")
	return pid > 0 && namespaceCount <= 1
}

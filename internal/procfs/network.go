package procfs

import (
	"slices"
	"strconv"
	"strings"
)

// CountPassiveOpens returns the number of TCP connections that have been made to the listeners of
// curfew's network namespace, or 0 if it is unknown.
func CountPassiveOpens() int {
	var rows [][]string // The names, and then the values.
	for line := range strings.Lines(readProcFile(selfPID, "net/snmp")) {
		if strings.HasPrefix(line, "Tcp:") {
			rows = append(rows, strings.Fields(line))
		}
	}
	if len(rows) != 2 || len(rows[0]) != len(rows[1]) {
		return 0
	}
	count, _ := strconv.Atoi(rows[1][max(slices.Index(rows[0], "PassiveOpens"), 0)])
	return count
}

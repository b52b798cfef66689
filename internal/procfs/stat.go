package procfs

import (
	"strconv"
	"strings"
	"syscall"
	"time"

	"curfew/signals"
)

// Fields of /proc/PID/stat, numbered as in proc_pid_stat(5).
const (
	stateField      = 3
	ppidField       = 4
	pgrpField       = 5
	sessionField    = 6
	tpgidField      = 8
	flagsField      = 9
	niceField       = 19
	threadsField    = 20
	startTimeField  = 22
	startStackField = 28
	blockedField    = 32
	ignoredField    = 33
	caughtField     = 34
	exitCodeField   = 52
)

const (
	lastStatSignal = 31                    // The masks in stat end here.
	exitingFlag    = 0x4                   // PF_EXITING
	clockTick      = 10 * time.Millisecond // USER_HZ, on every architecture that Go supports.
)

// parseStat returns nil for an invalid record. comm may hold any byte, so the other fields start
// after the last parenthesis.
func parseStat(record string, uptime time.Duration) *Process {
	pidText, rest, _ := strings.Cut(record, " (")
	comm, text, found := strings.CutLast(strings.TrimSuffix(rest, "\n"), ") ")
	pid, err := strconv.Atoi(pidText)
	if err != nil || !found {
		return nil
	}
	var fields [exitCodeField + 1]string
	for i := stateField; i < len(fields); i++ {
		fields[i], text, _ = strings.Cut(text, " ")
	}
	if fields[caughtField] == "" {
		return nil
	}
	// The kernel writes valid numbers. A field that it lacks is 0.
	parseInt := func(i int) int { n, _ := strconv.Atoi(fields[i]); return n }
	parseUint := func(i int) uint64 { n, _ := strconv.ParseUint(fields[i], 10, 64); return n }
	p := &Process{
		ID:         ID{pid, parseUint(startTimeField)},
		Comm:       comm,
		PPID:       parseInt(ppidField),
		PGID:       parseInt(pgrpField),
		SID:        parseInt(sessionField),
		TPGID:      parseInt(tpgidField),
		Nice:       parseInt(niceField),
		NumThreads: parseInt(threadsField),
		StartStack: parseUint(startStackField),
		Running:    fields[stateField] == "R",
		Stopped:    fields[stateField] == "T",
		Details: Details{
			Blocked: signals.Set(parseUint(blockedField)),
			Ignored: signals.Set(parseUint(ignoredField)),
			Caught:  signals.Set(parseUint(caughtField)),
		},
		unloadedFields: ^fieldMask(0),
	}
	p.Age = uptime - time.Duration(p.StartTime)*clockTick
	// A main thread that has exited appears as a zombie while the other threads run.
	p.Exiting = (fields[stateField] == "Z" || parseUint(flagsField)&exitingFlag != 0) && p.NumThreads <= 1
	if p.Exiting {
		p.ExitStatus = syscall.WaitStatus(parseInt(exitCodeField))
	}
	return p
}

func readWchan(p *Process) {
	WithProcessFSUID(p.PID, func() { p.Details.InSigwait = strings.Contains(readProcFile(p.PID, "wchan"), "sigtimedwait") })
}

func readArgs(p *Process) {
	if line := strings.TrimRight(readProcFile(p.PID, "cmdline"), "\x00"); line != "" {
		p.Details.Args = strings.Split(line, "\x00")
	}
}

// ReadEnviron returns the initial environment of p, or nil if curfew may not read it.
func (p *Process) ReadEnviron() (entries []string) {
	WithProcessFSUID(p.PID, func() {
		entries = strings.FieldsFunc(readProcFile(p.PID, "environ"), func(r rune) bool { return r == 0 })
	})
	return entries
}

// HasExited reports whether p has begun to exit since its snapshot. If so, details that were
// loaded meanwhile may be missing.
func (p *Process) HasExited() bool {
	if p.unloadedFields == 0 || p.NotInProcfs {
		return false
	}
	current := parseStat(readProcFile(p.PID, "stat"), 0)
	return current == nil || current.ID != p.ID || current.Exiting
}

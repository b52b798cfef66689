package procfs

import (
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Tag is a pair of values that survive fork, exec, setsid and env -i, and that any user can read.
// Either can be forged, so a tag authorizes nothing.
type Tag struct {
	// Serial is the soft RLIMIT_LOCKS, which Linux does not enforce. su overwrites it with the value
	// that PID 1 has at that instant.
	Serial uint64
	// FilterID, from 1 to MaxFilterID, survives su. It is stored in the bits of coredump_filter that
	// select huge and DAX pages. 0 is none or unknown.
	FilterID int
}

// MaxFilterID is the largest Tag.FilterID, and its bit mask.
const MaxFilterID = 15

const filterIDShift = 5

// VolatileFilterBit is the bit of a FilterID that a JVM changes when it uses large pages.
const VolatileFilterBit = 1 << (6 - filterIDShift)

// getInitialFilter returns the coredump_filter that curfew started with. A FilterID is stored as
// an XOR with it, so that an untagged process has 0.
var getInitialFilter = sync.OnceValues(func() (uint64, error) { return readCoredumpFilter(selfPID) })

func readCoredumpFilter(pid int) (uint64, error) {
	return strconv.ParseUint(strings.TrimSpace(readProcFile(pid, "coredump_filter")), 16, 64)
}

func readTag(p *Process) {
	p.Details.Tag.Serial = parseLabeledUint(readProcFile(p.PID, "limits"), "Max file locks", 10)
	initial, _ := getInitialFilter() // After an error, the next read fails too.
	if filter, err := readCoredumpFilter(p.PID); err == nil {
		p.Details.Tag.FilterID = int((filter ^ initial) >> filterIDShift & MaxFilterID)
	}
}

// ApplyToSelf sets the tag on curfew, for the next child to inherit. If it were set on the child,
// the child could fork first. Errors are ignored, because attribution has other evidence.
func (t Tag) ApplyToSelf() (restore func()) {
	var locks unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &locks)
	_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: t.Serial, Max: locks.Max})
	fd := -1
	initial, err := getInitialFilter()
	if err == nil && t.FilterID != 0 {
		fd, _ = unix.Open(formatProcPath(selfPID, "coredump_filter"), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	}
	if fd >= 0 {
		_, _ = unix.Write(fd, strconv.AppendUint(nil, initial^(uint64(t.FilterID)<<filterIDShift), 10))
	}
	return func() {
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &locks)
		if fd >= 0 {
			_, _ = unix.Write(fd, strconv.AppendUint(nil, initial, 10))
			unix.Close(fd)
		}
	}
}

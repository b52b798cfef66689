package procfs

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Snapshot is a view of the process table. It is not atomic.
type Snapshot interface {
	// GetProcess returns nil if the process does not exist or /proc hides it.
	GetProcess(pid int) *Process
	// ReadCmdline is a cheaper GetProcess for a direct child of curfew. The result has only Args and
	// a Comm derived from them, and is nil if Args is empty.
	ReadCmdline(pid int) *Process
	// ListChildren includes zombies.
	ListChildren(p *Process) []int
	// ListDirectChildren returns curfew's own children. With onlyOrphans, it may omit those that were
	// not reparented. ok is false without /proc.
	ListDirectChildren(onlyOrphans bool) (pids []int, ok bool)
	// GroupExists works without /proc. Group 1 denotes all other processes.
	GroupExists(group int) bool
}

// kernelListsChildren is false for a kernel without CONFIG_PROC_CHILDREN, where every process has
// to be read to find its parent.
var kernelListsChildren = sync.OnceValue(func() bool {
	return syscall.Access(formatProcPath(selfPID, "task/"+strconv.Itoa(selfPID)+"/children"), unix.R_OK) == nil
})

// kernelShowsMasks relies on the Go runtime, which always catches some signals.
var kernelShowsMasks = sync.OnceValue(func() bool {
	self := parseStat(readProcFile(selfPID, "stat"), 0)
	return self == nil || self.Details.Caught != 0
})

// procSnapshot reads each process once, on first use.
type procSnapshot struct {
	uptime    time.Duration
	processes map[int]*Process
	byParent  map[int][]int
	fdBudget  int
}

// NewSnapshot returns a Snapshot that has not read anything yet.
func NewSnapshot() Snapshot {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every supported kernel has this clock.
	return &procSnapshot{uptime: time.Duration(now.Nano()), processes: map[int]*Process{}, fdBudget: maxFDsPerSnapshot}
}

func (s *procSnapshot) GetProcess(pid int) *Process {
	p, isCached := s.processes[pid]
	if !isCached {
		p = parseStat(readProcFile(pid, "stat"), s.uptime)
		if p != nil {
			p.fdBudget = &s.fdBudget
			p.MasksUnknown = p.Details.Caught == 0 && !kernelShowsMasks()
		}
		s.processes[pid] = p
	}
	return p
}

func (s *procSnapshot) ReadCmdline(pid int) *Process {
	p := &Process{PID: pid, PPID: selfPID}
	readArgs(p)
	if p.Args() == nil {
		return nil
	}
	p.Comm = filepath.Base(p.Args()[0])
	return p
}

func (s *procSnapshot) ListChildren(p *Process) []int {
	switch {
	case !kernelListsChildren():
		return s.scanAllProcesses()[p.PID]
	case p.NumThreads == 1:
		return readChildrenFiles(p.PID, []int{p.PID})
	}
	return readChildrenFiles(p.PID, listAllNumericEntries(formatProcPath(p.PID, "task")))
}

// readChildrenFiles reads the kernel's lists of children, which are per thread.
func readChildrenFiles(pid int, threads []int) (pids []int) {
	for _, tid := range threads {
		pids = append(pids, parseInts(strings.Fields(readProcFile(pid, "task/"+strconv.Itoa(tid)+"/children")))...)
	}
	return pids
}

// parentThreads are curfew's threads that can have children: the main thread, which inherits all
// orphans, and those that have spawned.
var parentThreads = []int{selfPID}

// RegisterSpawningThread must be called on a thread before it forks a child.
func RegisterSpawningThread() {
	if thread := unix.Gettid(); !slices.Contains(parentThreads, thread) {
		parentThreads = append(parentThreads, thread)
	}
}

// ListDirectChildren is exact, unlike ListChildren: an entry is removed only when curfew reaps it.
func (s *procSnapshot) ListDirectChildren(onlyOrphans bool) ([]int, bool) {
	switch {
	case !IsMounted():
		return nil, false
	case !kernelListsChildren():
		return s.scanAllProcesses()[selfPID], true
	case onlyOrphans:
		return readChildrenFiles(selfPID, parentThreads[:1]), true
	}
	return readChildrenFiles(selfPID, parentThreads), true
}

func (s *procSnapshot) GroupExists(group int) bool { return unix.Kill(-group, 0) != unix.ESRCH }

func (s *procSnapshot) scanAllProcesses() map[int][]int {
	if s.byParent == nil {
		s.byParent = map[int][]int{}
		for _, pid := range ListAllPIDs() {
			if p := s.GetProcess(pid); p != nil {
				s.byParent[p.PPID] = append(s.byParent[p.PPID], pid)
			}
		}
	}
	return s.byParent
}

// ListAllPIDs returns every process that /proc shows.
func ListAllPIDs() []int { return listAllNumericEntries("/proc") }

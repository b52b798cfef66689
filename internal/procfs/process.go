// Package procfs reads processes from /proc and signals them.
package procfs

import (
	"fmt"
	"iter"
	"syscall"
	"time"

	"curfew/signals"
)

// ID identifies one process: a pid can be reused, but not with the same start time.
type ID struct {
	PID       int // A negative one denotes a process group, as for kill(2).
	StartTime uint64
}

// Process is the state of a process at the time of a snapshot.
type Process struct {
	ID
	PPID, PGID, SID  int
	TPGID            int    // The foreground process group of its terminal.
	Comm             string // For an interpreter that was started through #!, the script's name.
	Age              time.Duration
	Nice, NumThreads int
	StartStack       uint64 // Changes at each exec; 0 if curfew may not read it.
	Running          bool   // Runnable, as opposed to sleeping.
	Stopped          bool
	Exiting          bool               // A zombie, or about to be one.
	ExitStatus       syscall.WaitStatus // Of a zombie; 0 if curfew may not read it.
	NotInProcfs      bool               // It exists, but /proc does not show it.
	MasksUnknown     bool               // /proc has no signal masks, as under gVisor, so every Disposition is Default.

	Children []*Process // Set by LoadDescendants.

	// Details are loaded on first use, so read them through the methods. A Process that is written
	// as a literal has them as given.
	Details        Details
	unloadedFields fieldMask
	fdBudget       *int // Shared by the processes of a snapshot.
}

// Details are the fields that cost a further read.
type Details struct {
	Blocked, Ignored, Caught, Pending signals.Set

	UID               uint32
	Args              []string
	Executable        string
	Stdin, Stdout     File
	Files             FileList
	InSigwait         bool
	LacksSignalNotify bool
	Script            string
	Tag               Tag
}

type fieldMask uint16

const (
	statusField fieldMask = 1 << iota
	argsField
	executableField
	stdinField
	stdoutField
	filesField
	wchanField
	threadMasksField
	scriptField
	tagField
)

// Disposition is a process's treatment of a signal.
type Disposition int

const (
	Default Disposition = iota
	Ignored
	Caught
	Blocked // With no handler, as for signalfd(2).
)

func (p *Process) String() string {
	if p.PID < 0 {
		return fmt.Sprintf("process group %d", -p.PID)
	}
	return fmt.Sprintf("%s (pid %d)", p.Comm, p.PID)
}

// loadField calls read on the first use of field.
func (p *Process) loadField(field fieldMask, read func(*Process)) *Details {
	if p.unloadedFields&field != 0 {
		p.unloadedFields &^= field
		read(p)
	}
	return &p.Details
}

// Disposition returns the process's treatment of sig.
func (p *Process) Disposition(sig syscall.Signal) Disposition {
	if sig > lastStatSignal {
		p.loadField(statusField, readStatus)
	}
	switch {
	case p.Details.Caught.Has(sig):
		return Caught
	case p.Details.Ignored.Has(sig):
		return Ignored
	case p.Details.Blocked.Has(sig):
		return Blocked
	}
	return Default
}

// Pending returns the signals that have been sent to the process and not delivered.
func (p *Process) Pending() signals.Set { return p.loadField(statusField, readStatus).Pending }

// UID returns the real user ID.
func (p *Process) UID() uint32 { return p.loadField(statusField, readStatus).UID }

// Args returns the command line, which is empty during an exec.
func (p *Process) Args() []string { return p.loadField(argsField, readArgs).Args }

// Executable returns the path of the program file, or "" if curfew may not read it.
func (p *Process) Executable() string { return p.loadField(executableField, readExecutable).Executable }

// Stdin returns the file of descriptor 0.
func (p *Process) Stdin() File { return p.loadField(stdinField, readStdin).Stdin }

// Stdout returns the file of descriptor 1.
func (p *Process) Stdout() File { return p.loadField(stdoutField, readStdout).Stdout }

// Files returns the lowest open descriptors.
func (p *Process) Files() FileList { return p.loadField(filesField, readFiles).Files }

// IsInSigwait reports whether the process is inside sigwait(3), where the signals that it waits
// for appear as neither caught nor blocked.
func (p *Process) IsInSigwait() bool { return p.loadField(wchanField, readWchan).InSigwait }

// LacksSignalNotify reports whether the process is a Go program that has not used os/signal. The
// runtime catches every signal, but only to apply the default action.
func (p *Process) LacksSignalNotify() bool {
	return p.loadField(threadMasksField, readThreadMasks).LacksSignalNotify
}

// Script returns the content of the script file that a shell is running, or "". name is its operand.
func (p *Process) Script(name string) string {
	return p.loadField(scriptField, func(p *Process) { p.Details.Script = readScript(p, name) }).Script
}

// Tag returns the inherited tag that identifies the process's tree.
func (p *Process) Tag() Tag { return p.loadField(tagField, readTag).Tag }

// LoadDescendants sets Children for roots and all their descendants.
func LoadDescendants(snapshot Snapshot, roots []*Process) {
	seen := map[int]bool{} // A process that is reparented during the scan can appear twice.
	for _, root := range roots {
		seen[root.PID] = true
	}
	for p := range Walk(roots) {
		p.Children = nil
		if p.NotInProcfs {
			continue
		}
		for _, pid := range snapshot.ListChildren(p) {
			if child := snapshot.GetProcess(pid); child != nil && child.PPID == p.PID && !seen[pid] {
				seen[pid] = true
				p.Children = append(p.Children, child)
			}
		}
	}
}

// Walk yields roots and their descendants in breadth-first order.
func Walk(roots []*Process) iter.Seq[*Process] {
	return func(yield func(*Process) bool) {
		queue := roots[:len(roots):len(roots)]
		for i := 0; i < len(queue) && yield(queue[i]); i++ {
			queue = append(queue, queue[i].Children...)
		}
	}
}

// ListLive returns roots and their descendants, except those that are exiting.
func ListLive(roots []*Process) (live []*Process) {
	for p := range Walk(roots) {
		if !p.Exiting {
			live = append(live, p)
		}
	}
	return live
}

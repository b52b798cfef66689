// Package procfstest provides a process table for tests that start no process.
package procfstest

import (
	"maps"
	"slices"

	"curfew/internal/procfs"
)

// SelfPID is curfew's pid in a Table.
const SelfPID = 1

// Table holds processes by pid.
type Table map[int]*procfs.Process

// NewSnapshot returns a distinct Snapshot of the table.
func (t Table) NewSnapshot() procfs.Snapshot { return &snapshot{t} }

type snapshot struct{ table Table }

func (s *snapshot) GetProcess(pid int) *procfs.Process {
	if s.table[pid] == nil {
		return nil
	}
	return new(*s.table[pid])
}

func (s *snapshot) ReadCmdline(pid int) *procfs.Process { return s.GetProcess(pid) }

func (s *snapshot) ListChildren(parent *procfs.Process) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.table)), func(pid int) bool { return s.table[pid].PPID != parent.PID })
}

func (s *snapshot) ListDirectChildren(bool) ([]int, bool) {
	return s.ListChildren(&procfs.Process{PID: SelfPID}), true
}

func (s *snapshot) GroupExists(int) bool { return false }

// Remove deletes a process, and reparents its children to curfew.
func (t Table) Remove(pid int) {
	delete(t, pid)
	for _, p := range t {
		if p.PPID == pid {
			p.PPID = SelfPID
		}
	}
}

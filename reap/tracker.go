package reap

import (
	"maps"
	"slices"

	"curfew/internal/procfs"
)

// Tree is the set of processes that one command started. Its roots are those that are curfew's
// direct children, and it is alive exactly while it has a root.
type Tree struct {
	Tag    procfs.Tag
	Leader int    // PID of the main process, which is also its PGID and usually its SID.
	Name   string // The leader's name, used if /proc does not show it.

	roots      map[int]bool
	cachedPIDs []int // Its keys in Tracker.descendantCache.
}

// HasRoot reports whether the tree has a known root. If so, it is alive and no snapshot is needed.
func (t *Tree) HasRoot() bool { return len(t.roots) > 0 }

// Tracker keeps track of which tree each process belongs to.
type Tracker struct {
	// Unowned holds the orphans that belong to no child, such as those of docker exec.
	Unowned *Tree
	// IsExcluded, if set, selects the unowned orphans that curfew must not stop.
	IsExcluded func(*procfs.Process) bool

	owners          map[int]*Tree // By the pid of a direct child.
	descendantCache map[int]descendant
	bySerial        map[uint64]*Tree
	byLeader        map[int]*Tree
	byFilterID      [procfs.MaxFilterID + 1][]*Tree
	lastSerial      uint64

	attributedSnapshot procfs.Snapshot // The last snapshot that attributeOrphans processed.
	procUnavailable    bool
	attributionRetries int // Consecutive snapshots with an orphan that could not be attributed.
}

type descendant struct {
	startTime uint64
	tree      *Tree
}

// maxAttributionRetries keeps a burst of exiting orphans, or one that is stuck in exit, from
// delaying every tree indefinitely.
const maxAttributionRetries = 50

// NewTracker returns a Tracker for the curfew with the given pid.
func NewTracker(pid int) *Tracker {
	tracker := &Tracker{
		Unowned:         &Tree{roots: map[int]bool{}},
		owners:          map[int]*Tree{},
		descendantCache: map[int]descendant{},
		bySerial:        map[uint64]*Tree{},
		byLeader:        map[int]*Tree{},
		// Each curfew counts from its own base, since one may run under another.
		// The serials fit the limit of a 32-bit machine.
		lastSerial: 1<<30 + uint64(pid%1021)<<20,
	}
	if pid == 1 {
		tracker.Unowned.Leader = 1 // Only PID 1 may treat all other processes as its descendants.
	}
	return tracker
}

// CreateTree returns a new tree, with the tag that its command must be started with.
// Filter IDs are scarce, so short-lived auxiliary processes pass false for withFilterID.
func (tracker *Tracker) CreateTree(withFilterID bool) *Tree {
	tracker.lastSerial++
	t := &Tree{Tag: procfs.Tag{Serial: tracker.lastSerial}, roots: map[int]bool{}}
	if withFilterID {
		// The first IDs differ in more than the bit that a JVM changes.
		t.Tag.FilterID = slices.MinFunc([]int{1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15}, func(a, b int) int {
			return len(tracker.byFilterID[a]) - len(tracker.byFilterID[b])
		})
	}
	tracker.bySerial[t.Tag.Serial] = t
	tracker.byFilterID[t.Tag.FilterID] = append(tracker.byFilterID[t.Tag.FilterID], t)
	return t
}

// AddProcess records that curfew started pid for the tree.
func (tracker *Tracker) AddProcess(t *Tree, pid int, name string) {
	if t.Leader == 0 {
		t.Leader = pid
		t.Name = name
		tracker.byLeader[pid] = t
	}
	tracker.assignRoot(t, pid)
}

func (tracker *Tracker) assignRoot(t *Tree, pid int) {
	t.roots[pid] = true
	tracker.owners[pid] = t
}

// RemoveTree stops tracking t. Roots that survived SIGKILL remain assigned to it and do not become
// unowned.
func (tracker *Tracker) RemoveTree(t *Tree) {
	tracker.evictDescendants(t)
	delete(tracker.bySerial, t.Tag.Serial)
	if tracker.byLeader[t.Leader] == t {
		delete(tracker.byLeader, t.Leader)
	}
	tracker.byFilterID[t.Tag.FilterID] = slices.DeleteFunc(tracker.byFilterID[t.Tag.FilterID], func(other *Tree) bool { return other == t })
}

// RemoveProcess returns the tree of a process that has been reaped, or nil if it was
// never seen, and whether it was a known root. It does not read /proc.
func (tracker *Tracker) RemoveProcess(pid int) (t *Tree, wasRoot bool) {
	t, wasRoot = tracker.owners[pid]
	if wasRoot {
		delete(tracker.owners, pid)
		delete(t.roots, pid)
	} else {
		t = tracker.descendantCache[pid].tree
	}
	delete(tracker.descendantCache, pid)
	return t, wasRoot
}

// RefreshTree returns the roots of t in PID order, with their descendants loaded. If there are none
// and complete is false, the caller must retry after the next reap.
func (tracker *Tracker) RefreshTree(t *Tree, snapshot procfs.Snapshot) (roots []*procfs.Process, complete bool) {
	tracker.attributeOrphans(snapshot)
	for _, pid := range slices.Sorted(maps.Keys(t.roots)) {
		if p := t.GetRoot(pid, snapshot); t != tracker.Unowned || tracker.IsExcluded == nil || !tracker.IsExcluded(p) {
			roots = append(roots, p)
		} else {
			delete(t.roots, pid)
		}
	}
	if tracker.procUnavailable && t.Leader != 0 && snapshot.GroupExists(t.Leader) {
		roots = append(roots, t.newPlaceholder(-t.Leader))
	}
	procfs.LoadDescendants(snapshot, roots)
	roots = tracker.addMissedDescendants(t, roots, snapshot)
	tracker.evictDescendants(t)
	for p := range procfs.Walk(roots) {
		if p.PID > 0 && !t.roots[p.PID] {
			tracker.descendantCache[p.PID] = descendant{p.StartTime, t}
			t.cachedPIDs = append(t.cachedPIDs, p.PID)
		}
	}
	return roots, tracker.attributionRetries == 0 || tracker.attributionRetries > maxAttributionRetries
}

// addMissedDescendants restores the cached descendants that snapshot missed. Reading /proc is not
// atomic, and a process that is reparented meanwhile is in neither parent's list.
func (tracker *Tracker) addMissedDescendants(t *Tree, roots []*procfs.Process, snapshot procfs.Snapshot) []*procfs.Process {
	seen := map[int]*procfs.Process{}
	for p := range procfs.Walk(roots) {
		seen[p.PID] = p
	}
	for _, pid := range t.cachedPIDs { // Parents come before their children.
		known := tracker.descendantCache[pid]
		if seen[pid] != nil || known.tree != t {
			continue
		}
		p := snapshot.GetProcess(pid)
		if p == nil || p.StartTime != known.startTime {
			continue
		}
		p.Children = nil
		seen[pid] = p
		if parent := seen[p.PPID]; parent != nil {
			parent.Children = append(parent.Children, p)
		} else {
			roots = append(roots, p)
		}
	}
	return roots
}

// GetRoot returns one of the tree's roots, even if /proc does not show it.
func (t *Tree) GetRoot(pid int, snapshot procfs.Snapshot) *procfs.Process {
	if p := snapshot.GetProcess(pid); p != nil {
		return p
	}
	return t.newPlaceholder(pid)
}

func (t *Tree) newPlaceholder(pid int) *procfs.Process {
	return &procfs.Process{PID: pid, Comm: t.Name, PGID: t.Leader, NotInProcfs: true}
}

func (tracker *Tracker) evictDescendants(t *Tree) {
	for _, pid := range t.cachedPIDs {
		if tracker.descendantCache[pid].tree == t {
			delete(tracker.descendantCache, pid)
		}
	}
	t.cachedPIDs = t.cachedPIDs[:0]
}

// GetLowestRootPID returns the lowest pid among the known roots, or 0.
func (t *Tree) GetLowestRootPID() int {
	if !t.HasRoot() {
		return 0
	}
	return slices.Min(slices.Collect(maps.Keys(t.roots)))
}

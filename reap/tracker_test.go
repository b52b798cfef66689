package reap

import (
	"testing"

	"curfew/internal/procfs"
	"curfew/internal/procfs/procfstest"
)

func newProcess(pid, parent int, tag procfs.Tag) *procfs.Process {
	return &procfs.Process{PID: pid, StartTime: 5, PPID: parent, SID: pid, PGID: pid, Details: procfs.Details{Tag: tag}}
}

// newTrackerWithTrees returns a tracker with n trees, whose leaders 10, 20, ... are in the table.
func newTrackerWithTrees(n int) (*Tracker, []*Tree, procfstest.Table) {
	tracker := NewTracker(procfstest.SelfPID)
	snapshot := procfstest.Table{}
	var trees []*Tree
	for i := range n {
		t := tracker.CreateTree(true)
		tracker.AddProcess(t, 10*(i+1), "")
		trees = append(trees, t)
		snapshot[t.Leader] = newProcess(t.Leader, procfstest.SelfPID, t.Tag)
	}
	return tracker, trees, snapshot
}

func TestOrphanAttribution(t *testing.T) {
	const unowned, unlimited = -1, 1<<64 - 1
	for name, test := range map[string]struct {
		trees, serialOf, filterIDOf, session, pid, exitedPID, expectedTree int
	}{
		"both tags":                            {trees: 3, serialOf: 1, filterIDOf: 1, expectedTree: 1},
		"su reset the serial":                  {trees: 3, serialOf: unowned, filterIDOf: 2, expectedTree: 2},
		"su copied another child's serial":     {trees: 3, serialOf: 2, filterIDOf: 1, expectedTree: 1},
		"no filter ID can be set":              {trees: 3, serialOf: 1, filterIDOf: unowned, expectedTree: 1},
		"only the session":                     {trees: 3, serialOf: unowned, filterIDOf: unowned, session: 20, expectedTree: 1},
		"a session id that was reused":         {trees: 3, serialOf: unowned, filterIDOf: 2, session: 20, expectedTree: 2},
		"docker exec":                          {trees: 3, serialOf: unowned, filterIDOf: unowned, expectedTree: unowned},
		"a shared filter ID, with the serial":  {trees: 20, serialOf: 1, filterIDOf: 16, expectedTree: 1},
		"a shared filter ID, with the session": {trees: 20, serialOf: unowned, filterIDOf: 1, session: 20, expectedTree: 1},
		"a shared filter ID, parent exited":    {trees: 20, serialOf: unowned, filterIDOf: 1, exitedPID: 20, expectedTree: 1},
		"a shared filter ID, spawned early":    {trees: 20, serialOf: unowned, filterIDOf: 1, pid: 21, expectedTree: 1},
		"a shared filter ID, spawned late":     {trees: 20, serialOf: unowned, filterIDOf: 1, expectedTree: 16},
	} {
		tracker, trees, snapshot := newTrackerWithTrees(test.trees)
		orphan := newProcess(max(test.pid, 1), procfstest.SelfPID, procfs.Tag{Serial: unlimited})
		if test.pid == 0 {
			orphan.PID = 999
		}
		orphan.SID = test.session
		orphan.PGID = 0
		if test.serialOf != unowned {
			orphan.Details.Tag.Serial = trees[test.serialOf].Tag.Serial
		}
		if test.filterIDOf != unowned {
			orphan.Details.Tag.FilterID = trees[test.filterIDOf].Tag.FilterID
		}
		snapshot[orphan.PID] = orphan
		snapshot.Remove(test.exitedPID)
		tracker.RemoveProcess(test.exitedPID)
		expected := tracker.Unowned
		if test.expectedTree != unowned {
			expected = trees[test.expectedTree]
		}
		tracker.RefreshTree(tracker.Unowned, snapshot.NewSnapshot())
		if actual, wasRoot := tracker.RemoveProcess(orphan.PID); actual != expected || !wasRoot {
			t.Errorf("%s: attributed to the tree of %d, expected %d", name, actual.Leader, expected.Leader)
		}
	}
}

func TestDescendantIsCachedByPIDAndStartTime(t *testing.T) {
	tracker, trees, snapshot := newTrackerWithTrees(1)
	snapshot[11], snapshot[12] = newProcess(11, 10, procfs.Tag{}), newProcess(12, 10, procfs.Tag{})
	tracker.RefreshTree(trees[0], snapshot.NewSnapshot())
	snapshot.Remove(10)
	tracker.RemoveProcess(10)
	snapshot[12].StartTime++
	if roots, _ := tracker.RefreshTree(trees[0], snapshot.NewSnapshot()); len(roots) != 1 || roots[0].PID != 11 || !tracker.Unowned.HasRoot() {
		t.Errorf("got %v", roots)
	}
}

// A process whose parent exits during a snapshot is in neither parent's list of children.
func TestDescendantMissedBySnapshotIsKept(t *testing.T) {
	tracker, trees, snapshot := newTrackerWithTrees(1)
	snapshot[11], snapshot[12] = newProcess(11, 10, procfs.Tag{}), newProcess(12, 11, procfs.Tag{})
	tracker.RefreshTree(trees[0], snapshot.NewSnapshot())
	delete(snapshot, 11)
	if roots, _ := tracker.RefreshTree(trees[0], snapshot.NewSnapshot()); len(procfs.ListLive(roots)) != 2 {
		t.Errorf("got %v", procfs.ListLive(roots))
	}
}

func TestExitingOrphanRetriesAttribution(t *testing.T) {
	tracker, trees, snapshot := newTrackerWithTrees(1)
	snapshot.Remove(10)
	tracker.RemoveProcess(10)
	snapshot[11] = newProcess(11, procfstest.SelfPID, procfs.Tag{})
	snapshot[11].Exiting = true
	for attempt := range maxAttributionRetries + 1 {
		if _, complete := tracker.RefreshTree(trees[0], snapshot.NewSnapshot()); complete != (attempt == maxAttributionRetries) {
			t.Fatalf("attempt %d: complete is %v", attempt, complete)
		}
	}
}

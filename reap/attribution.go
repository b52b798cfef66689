package reap

import (
	"slices"

	"curfew/internal/procfs"
)

// MaxListedChildren is the number of known direct children above which a snapshot lists only the
// orphans, since listing all at each exit takes quadratic time. A process that was created with
// CLONE_PARENT is then found only once fewer remain.
const MaxListedChildren = 64

// attributeOrphans assigns each untracked direct child to its tree.
func (tracker *Tracker) attributeOrphans(snapshot procfs.Snapshot) {
	if snapshot == tracker.attributedSnapshot {
		return
	}
	tracker.attributedSnapshot = snapshot
	pids, ok := snapshot.ListDirectChildren(len(tracker.owners) > MaxListedChildren)
	tracker.procUnavailable = !ok
	unattributed := false
	for _, pid := range pids {
		if tracker.owners[pid] != nil {
			continue
		}
		if t := tracker.findOwner(tracker.Unowned.GetRoot(pid, snapshot)); t != nil {
			tracker.assignRoot(t, pid)
		} else {
			unattributed = true
		}
	}
	tracker.attributionRetries++
	if !unattributed {
		tracker.attributionRetries = 0
	}
}

// findOwner returns the tree that p belongs to. It returns nil for an exiting process, whose filter
// ID was released with its address space: it may be the intermediate process of a double fork,
// whose daemon is about to be reparented.
func (tracker *Tracker) findOwner(p *procfs.Process) *Tree {
	if known, ok := tracker.descendantCache[p.PID]; ok && known.startTime == p.StartTime {
		return known.tree
	}
	tag := p.Tag()
	bySerial := tracker.bySerial[tag.Serial]
	matchesFilterID := func(t *Tree) bool { return (t.Tag.FilterID^tag.FilterID)&^procfs.VolatileFilterBit == 0 }
	if bySerial != nil && tag.FilterID != 0 && matchesFilterID(bySerial) {
		return bySerial
	}
	for _, leader := range []int{p.SID, p.PGID} {
		if t := tracker.byLeader[leader]; t != nil && (tag.FilterID == 0 || matchesFilterID(t)) {
			return t
		}
	}
	for _, filterID := range []int{tag.FilterID, tag.FilterID &^ procfs.VolatileFilterBit} {
		if trees := tracker.byFilterID[filterID]; filterID != 0 && len(trees) > 0 {
			return guessOwner(trees, p)
		}
	}
	switch {
	case p.Exiting || (tag.FilterID == 0 && p.HasExited()):
		return nil
	case bySerial != nil:
		return bySerial
	}
	return tracker.Unowned
}

// guessOwner chooses among trees that share a filter ID, which requires more than 15 children. It
// prefers a tree without roots, which has just daemonized, and then the tree spawned most recently
// before p.
func guessOwner(trees []*Tree, p *procfs.Process) *Tree {
	best := trees[0]
	for _, t := range trees[1:] {
		if t.HasRoot() != best.HasRoot() {
			if best.HasRoot() {
				best = t
			}
		} else if t.Leader < p.PID {
			best = t
		}
	}
	return best
}

// ContainsProcess reports whether pid is a process of the tracked tree with this tag.
func (tracker *Tracker) ContainsProcess(tag procfs.Tag, pid int, snapshot procfs.Snapshot) bool {
	roots, _ := tracker.RefreshTree(tracker.bySerial[tag.Serial], snapshot)
	return slices.ContainsFunc(procfs.ListLive(roots), func(p *procfs.Process) bool { return p.PID == pid })
}

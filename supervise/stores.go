package supervise

import (
	"slices"
	"time"

	"curfew/signals/routing"
)

// deferredStore is a crash-safe store that is not signalled while an overdue predecessor may still
// be using it. The platform's SIGKILL costs it no committed data, and may come later than assumed.
type deferredStore struct {
	child *child
	// unblockTime is when its successors stop without it, since they may have data to save.
	unblockTime time.Duration
}

func (s *Supervisor) hasOverduePredecessor(c *child) bool {
	sd := s.shutdown
	return slices.ContainsFunc(sd.overdue, func(overdue *child) bool {
		return overdue.execution != nil && sd.graph.Precedes(overdue.ID, c.ID)
	})
}

func (s *Supervisor) mustDeferStore(c *child) bool {
	return s.hasOverduePredecessor(c) && routing.IsCrashSafeStore(s.getRoutingOptions(c, 0), s.readChildInput(c))
}

func (s *Supervisor) deferStore(c *child) {
	sd := s.shutdown
	sd.deferredStores = append(sd.deferredStores, &deferredStore{c, s.now + s.computeOrderedStopLimit(c).Timeout/2})
	s.system.Emit(StoreDeferred{c.Child})
}

// updateDeferredStore reports whether the deferral has ended.
func (s *Supervisor) updateDeferredStore(store *deferredStore) bool {
	if store.child.execution == nil || !s.hasOverduePredecessor(store.child) {
		s.beginOrderedStop(store.child)
		return true
	}
	if s.isExpired(store.unblockTime) {
		store.unblockTime = NoDeadline
		s.shutdown.graph.MarkComplete(store.child.ID)
	}
	return false
}

func getNextUnblockTime(stores []*deferredStore) time.Duration {
	next := NoDeadline
	for _, store := range stores {
		next = min(next, store.unblockTime)
	}
	return next
}

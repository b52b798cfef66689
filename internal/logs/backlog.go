package logs

import (
	"sync"

	"curfew/internal/goruntime"
)

// maxBacklogLength limits the writes that are queued while an output's reader is stalled.
const maxBacklogLength = 10000

// backlog holds the writes that the event loop has ordered for an output: supervisor messages, and
// the remaining output of children that have exited. No holder of its lock blocks.
type backlog struct {
	sync.Mutex
	writes       []func() // They run with the output locked.
	droppedCount int
	hasWriter    bool
}

// enqueue runs write in the background, after the writes that were queued before it.
func (o *output) enqueue(write func()) {
	b := &o.backlog
	b.Lock()
	defer b.Unlock()
	if len(b.writes) >= maxBacklogLength {
		b.droppedCount++
		return
	}
	b.writes = append(b.writes, write)
	if !b.hasWriter {
		b.hasWriter = true
		goruntime.Go(o.flushBacklog)
	}
}

// flushBacklog returns when the backlog is empty.
func (o *output) flushBacklog() {
	o.Lock()
	defer o.Unlock()
	for {
		writes, droppedCount := o.backlog.take()
		if len(writes) == 0 {
			return
		}
		for _, write := range writes {
			write()
		}
		if droppedCount > 0 && o.onOverflow != nil {
			o.onOverflow(droppedCount)
		}
	}
}

func (b *backlog) take() (writes []func(), droppedCount int) {
	b.Lock()
	defer b.Unlock()
	writes = b.writes
	droppedCount = b.droppedCount
	b.writes = nil
	b.droppedCount = 0
	b.hasWriter = len(writes) > 0
	return writes, droppedCount
}

package logs

import (
	"bytes"
	"sync"
)

// queue is a bounded buffer between a child's output and one consumer, which may stall.
type queue struct {
	limit   int
	changed chan struct{} // Wakes the consumer.

	mu           sync.Mutex
	data         []byte
	droppedLines int
	isClosed     bool
}

func newQueue(limit int) *queue { return &queue{limit: limit, changed: make(chan struct{}, 1)} }

func notify(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default: // A notification is pending.
	}
}

func (q *queue) getSize() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.data)
}

// push appends lines in the given format, or drops them if the queue is full.
func (q *queue) push(lines []byte, f format) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.data) >= q.limit {
		q.droppedLines += bytes.Count(lines, []byte("\n"))
		return
	}
	q.data = f(q.data, lines)
	notify(q.changed)
}

// take waits for data, and exchanges it for the buffer spare. droppedLines were dropped after data.
// At the end of a closed queue, data is empty.
func (q *queue) take(spare []byte) (data []byte, droppedLines int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.data) == 0 && !q.isClosed {
		q.mu.Unlock()
		<-q.changed
		q.mu.Lock()
	}
	data = q.data
	droppedLines = q.droppedLines
	q.data = spare[:0]
	q.droppedLines = 0
	return data, droppedLines
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.isClosed = true
	notify(q.changed)
}

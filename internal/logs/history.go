package logs

import (
	"bytes"
	"sort"
)

// The buffer of curfew logs is divided among the children, within these bounds for each.
const (
	totalHistorySize = 4 << 20
	minHistorySize   = 8 << 10
	maxHistorySize   = 128 << 10
	maxChunkCount    = 1024
)

// history holds the most recent lines of one child.
type history struct {
	data   []byte
	chunks []chunk
}

// chunk is a run of lines that no other child's output interrupted.
type chunk struct {
	sequence uint64 // Its position in the output of all children.
	size     int
}

// add keeps at least size bytes, less a partial line, and at most twice that.
func (h *history) add(lines []byte, sequence uint64, size int) {
	if len(h.data)+len(lines) > 2*size || len(lines) > size {
		h.trim(max(size-len(lines), 0))
	}
	for len(h.chunks) >= maxChunkCount { // The oldest lines lose only their order with other children's.
		h.chunks[1].size += h.chunks[0].size
		h.chunks = h.chunks[1:]
	}
	if len(lines) > size { // A single longer line is left out.
		lines = lines[len(lines)-size:]
		lines = lines[bytes.IndexByte(lines, '\n')+1:]
	}
	h.data = append(h.data, lines...)
	if last := len(h.chunks) - 1; last >= 0 && h.chunks[last].sequence == sequence {
		h.chunks[last].size += len(lines)
	} else {
		h.chunks = append(h.chunks, chunk{sequence, len(lines)})
	}
}

// trim drops the oldest lines, to leave at most size bytes.
func (h *history) trim(size int) {
	start := 0
	for len(h.chunks) > 0 && len(h.data)-start-h.chunks[0].size >= size {
		start += h.chunks[0].size
		h.chunks = h.chunks[1:]
	}
	if excess := len(h.data) - start - size; excess > 0 {
		excess += bytes.IndexByte(h.data[start+excess-1:], '\n')
		h.chunks[0].size -= excess
		start += excess
	}
	h.data = h.data[:copy(h.data, h.data[start:])]
}

// excerpt is a chunk with its lines.
type excerpt struct {
	sequence uint64
	feed     *feed
	lines    []byte
}

// listRecent returns the last lineCount lines of feeds in the order of their arrival, or all if lineCount is negative.
func listRecent(feeds []*feed, lineCount int) (excerpts []excerpt) {
	for _, f := range feeds {
		data := f.history.data
		for _, c := range f.history.chunks {
			excerpts = append(excerpts, excerpt{c.sequence, f, data[:c.size]})
			data = data[c.size:]
		}
	}
	sort.Slice(excerpts, func(i, j int) bool { return excerpts[i].sequence < excerpts[j].sequence })
	for i := len(excerpts) - 1; i >= 0 && lineCount >= 0; i-- {
		lines := excerpts[i].lines
		start := len(lines)
		for ; start > 0 && lineCount > 0; lineCount-- {
			start = bytes.LastIndexByte(lines[:start-1], '\n') + 1
		}
		excerpts[i].lines = lines[start:]
	}
	return excerpts
}

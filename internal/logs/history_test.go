package logs

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestHistoryKeepsTheLastWholeLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 100
		f := &feed{}
		all := "\n"
		for i := range rapid.IntRange(1, 40).Draw(t, "writes") {
			lines := strings.Repeat(fmt.Sprintln(i, strings.Repeat("x", rapid.IntRange(0, 15).Draw(t, "width"))), rapid.IntRange(1, 12).Draw(t, "lines"))
			f.history.add([]byte(lines), uint64(i/3), size)
			all += lines
		}
		kept := ""
		for _, e := range listRecent([]*feed{f}, -1) {
			kept += string(e.lines)
		}
		if !strings.HasSuffix(all, "\n"+kept) || len(kept) > 2*size || len(kept) < min(len(all)-1, size-20) {
			t.Fatalf("kept %q of %q", kept, all)
		}
	})
}

func TestHistoryKeepsInterleavedLines(t *testing.T) {
	var h history
	for sequence := range uint64(3 * maxChunkCount) {
		h.add([]byte("line\n"), sequence, maxHistorySize)
	}
	if expected := 3 * maxChunkCount * len("line\n"); len(h.data) != expected {
		t.Errorf("got %d bytes, expected %d", len(h.data), expected)
	}
}

package signals

import (
	"syscall"
	"testing"
)

func TestParse(t *testing.T) {
	for text, expected := range map[string]syscall.Signal{
		"TERM": 15, "SIGTERM": 15, " term ": 15, "15": 15, "RTMIN": 34, "sigrtmin+3": 37, "RTMAX-1": 63,
		"": 0, "0": 0, "65": 0, "RTMIN-1": 0, "RTMAX+1": 0, "TERMINATE": 0,
	} {
		if actual, ok := Parse(text); actual != expected || ok != (expected != 0) {
			t.Errorf("Parse(%q) = %d, %v; expected %d", text, actual, ok, expected)
		}
	}
}

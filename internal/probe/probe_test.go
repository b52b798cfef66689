package probe

import (
	"strings"
	"testing"
)

func TestCheckStatus(t *testing.T) {
	for line, passes := range map[string]bool{"HTTP/1.1 200 OK\r\n": true, "HTTP/1.0 399\n": true, "HTTP/1.1 400 Bad": false, "HTTP/1.1 100": false, "+PONG 200": false, "": false} {
		if err := checkStatus(line); (err == nil) != passes {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func FuzzResponses(f *testing.F) {
	for _, text := range []string{"READY=1", "STATUS=READY=1\n", "MAINPID=1\nREADY=1\n", "READY=10", "HTTP/1.1 204 No Content"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if (isReadyMessage([]byte(text)) && !strings.Contains(text, "READY=1")) || !isReadyMessage([]byte(text+"\nREADY=1")) ||
			isReadyMessage([]byte("STATUS="+strings.ReplaceAll(text, "\n", ""))) {
			t.Error("misread as sd_notify")
		}
		if checkStatus(text) == nil && !strings.Contains(text, "HTTP/") {
			t.Error("misread as HTTP")
		}
	})
}

package control

import (
	"bufio"
	"strings"
	"testing"
)

func FuzzRequests(f *testing.F) {
	for _, text := range []string{"GET /readyz?a HTTP/1.1\r\nHost: x\r\n\r\n", "HEAD /livez HTTP/1.0\n\n", "command=stop&name=a\n", "command=stop", "%\n", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		method, path, isHTTP := readHTTPRequest(bufio.NewReader(strings.NewReader(text)))
		if isHTTP && (!strings.Contains(text, method) || len(path) > len(text) || strings.Count(text, "\n") < 2) {
			t.Errorf("got %q %q", method, path)
		}
		if request, ok := readRequest(bufio.NewReader(strings.NewReader(text))); ok && !strings.Contains(text, "\n") {
			t.Errorf("accepted the incomplete request %+v", request)
		}
	})
}

package control

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"curfew/internal/goruntime"
	"curfew/internal/humanize"
)

// eventLoopTimeout is how long a health request waits for the event loop before it returns 503.
const eventLoopTimeout = 2 * time.Second

// HealthServer serves /readyz and /livez.
type HealthServer struct {
	Port            uint16
	ConnectionCount atomic.Int64 // Those that it has accepted.
}

// Listen binds address and serves it in the background.
func (s *HealthServer) Listen(address string, handler Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w; free the port or change health_listen", address, humanize.RootCause(err))
	}
	s.Port = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	goruntime.Go(func() {
		serveConnections(listener, func(conn net.Conn, request *bufio.Reader, markRequestRead func()) {
			s.ConnectionCount.Add(1)
			method, path, ok := readHTTPRequest(request)
			if !ok {
				return
			}
			markRequestRead()
			status, body := handleHealthRequest(path, handler)
			header := fmt.Sprintf("HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n", status, len(body))
			if method == "HEAD" {
				body = ""
			}
			_, _ = conn.Write([]byte(header + body)) // The client may have disconnected.
		})
	})
	return nil
}

// readHTTPRequest also consumes the headers: closing a socket with unread data resets the
// connection, and the client may lose the response.
func readHTTPRequest(request *bufio.Reader) (method, path string, ok bool) {
	line, err := request.ReadString('\n')
	fields := strings.Fields(line)
	if len(fields) != 3 || !strings.HasPrefix(fields[2], "HTTP/") {
		return "", "", false
	}
	for err == nil && strings.TrimSpace(line) != "" {
		line, err = request.ReadString('\n')
	}
	if target, err := url.ParseRequestURI(fields[1]); err == nil {
		path = target.Path
	}
	return fields[0], path, err == nil
}

func handleHealthRequest(path string, handler Handler) (status, body string) {

	command, known := map[string]string{"/readyz": Health, "/livez": Ping}[path]
	if !known {
		return "404 Not Found", "use /readyz or /livez\n"
	}
	ctx, cancel := context.WithTimeout(context.Background(), eventLoopTimeout)
	defer cancel()
	if response := handler(ctx, Request{Command: command}); response.ExitCode != 0 {
		return "503 Service Unavailable", response.Message + "\n"
	}
	return "200 OK", "ok\n"
}

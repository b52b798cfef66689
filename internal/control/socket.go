package control

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"
	"sync/atomic"
	"time"

	"curfew/internal/goruntime"
	"curfew/internal/humanize"
)

// Server handles requests on the control socket.
type Server struct {
	handler Handler
	pending atomic.Int32
}

// Listen binds the socket name of config and, if they are free, those of directory and of the
// container. Only a failure to bind the first is an error, and the Server is usable even then.
func Listen(config, directory string, handler Handler) (s *Server, err error) {
	s = &Server{handler: handler}
	paths := []string{config, directory}
	if IsContainerInit() {
		paths = append(paths, "")
	}
	for i, path := range paths {
		listener, err := net.Listen("unix", formatSocketName(path))
		if err == nil {
			goruntime.Go(func() { serveConnections(listener, s.handleConnection) })
		} else if i == 0 {
			return s, fmt.Errorf("cannot open the control socket: %w. Is this config already running? status, stop and the like will not reach this curfew", humanize.RootCause(err))
		}
	}
	return s, nil
}

// disconnectDelay lets a request that needs no wait be answered after its client has sent end of file.
const disconnectDelay = 200 * time.Millisecond

func (s *Server) handleConnection(conn net.Conn, input *bufio.Reader, markRequestRead func()) {
	request, ok := readRequest(input)
	if !isRootOrSelf(getPeerCred(conn)) {
		// The client may have disconnected.
		_ = writeResponse(conn, Response{ExitCode: 1, Message: "permission denied; run this as root or as curfew's own user, in its container"})
		return
	}
	if !ok {
		return
	}
	markRequestRead()
	s.pending.Add(1)
	defer s.pending.Add(-1)
	_ = conn.SetDeadline(time.Time{}) // Fails only on a closed connection.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if request.Command == Logs || request.Command == Attach {
		s.serveStream(conn, request)
		return
	}
	disconnected := make(chan struct{})
	goruntime.Go(func() {
		_, _ = input.Discard(math.MaxInt) // An error also means that the client is done.
		close(disconnected)
		time.AfterFunc(disconnectDelay, cancel)
	})
	response := s.handler(ctx, request)
	_ = conn.SetDeadline(time.Now().Add(clientTimeout))
	_ = writeResponse(conn, response)
	<-disconnected // See WaitForClients.
}

// serveStream copies output to a client until either side ends. A client that stalls blocks only
// this goroutine.
func (s *Server) serveStream(conn net.Conn, request Request) {
	ctx, cancel := context.WithTimeout(context.Background(), clientTimeout)
	defer cancel()
	response := s.handler(ctx, request)
	if err := writeResponse(conn, response); err != nil || response.OpenStream == nil {
		return
	}
	stream := response.OpenStream()
	goruntime.Go(func() {
		defer stream.Close()
		input := bufio.NewReader(conn)
		for request, ok := readRequest(input); ok; request, ok = readRequest(input) {
			stream.HandleRequest(request)
		}
	})
	for data := stream.Read(); len(data) > 0; data = stream.Read() {
		if _, err := conn.Write(data); err != nil {
			return
		}
	}
}

// WaitForClients waits up to timeout for clients to read their responses and exit. The exit of PID
// 1 would kill them, and a successful "curfew stop" would exit 137.
func (s *Server) WaitForClients(timeout time.Duration) {
	for deadline := time.Now().Add(timeout); s != nil && s.pending.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

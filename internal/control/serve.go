package control

import (
	"bufio"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"curfew/internal/goruntime"
)

const (
	maxRequestSize   = 8 << 10
	maxIdleConns     = 32 // Connections that have not sent their request yet.
	clientTimeout    = 5 * time.Second
	acceptRetryDelay = 50 * time.Millisecond
)

// serveConnections runs handle in a goroutine for each connection. handle must call markRequestRead
// once it has the request. Above maxIdleConns the oldest idle connection is closed, so that idle
// clients cannot exhaust the file descriptors or block other clients.
func serveConnections(listener net.Listener, handle func(conn net.Conn, request *bufio.Reader, markRequestRead func())) {
	var mu sync.Mutex
	var idleConns []net.Conn
	dropOldest := func(keep int) {
		mu.Lock()
		defer mu.Unlock()
		if len(idleConns) > keep {
			_ = idleConns[0].Close() // Its goroutine may have closed it already.
			idleConns = slices.Delete(idleConns, 0, 1)
		}
	}
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			dropOldest(0)
			time.Sleep(acceptRetryDelay)
			continue
		}
		mu.Lock()
		idleConns = append(idleConns, conn)
		mu.Unlock()
		markRequestRead := func() {
			mu.Lock()
			defer mu.Unlock()
			idleConns = slices.DeleteFunc(idleConns, func(other net.Conn) bool { return other == conn })
		}
		goruntime.Go(func() {
			defer conn.Close()
			defer markRequestRead()
			_ = conn.SetDeadline(time.Now().Add(clientTimeout)) // Fails only on a closed connection.
			handle(conn, bufio.NewReader(io.LimitReader(conn, maxRequestSize)), markRequestRead)
		})
		runtime.Gosched() // Let the goroutine read a buffered request before any connection is dropped.
		dropOldest(maxIdleConns)
	}
}

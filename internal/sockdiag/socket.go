// Package sockdiag reads the TCP and Unix sockets of the network namespace through NETLINK_SOCK_DIAG.
package sockdiag

import (
	"net/netip"
	"time"
)

// Socket is a listening or connected stream socket.
type Socket struct {
	Inode  uint32 // 0 if no process has it open: it is in an accept queue, or closed.
	Cookie uint64 // Unique, and never reused.
	UID    uint32

	Local, Remote netip.AddrPort // Invalid for a Unix socket.
	Path          string         // Of a Unix listener and its accepted sockets; "@" begins an abstract name.
	PeerInode     uint32         // Of a Unix socket.

	// For a listener, ReceiveQueue is the length of the accept queue.
	ReceiveQueue, SendQueue uint32

	// From tcp_info. The durations are the times since the events.
	BytesReceived, BytesSent                    uint64
	DataSegmentsIn                              uint32
	LastDataReceived, LastDataSent, LastAckSeen time.Duration
}

// Table is a view of the socket table. A list is empty if it cannot be read.
type Table interface {
	Listeners() []Socket
	// Connections returns the sockets on which a response can still be sent.
	Connections() []Socket
	// ClosingConnections returns the TCP sockets that were closed and await an acknowledgement.
	ClosingConnections() []Socket
}

// IsTCP reports whether s is not a Unix socket.
func (s *Socket) IsTCP() bool { return s.Local.IsValid() }

// ListensOutward reports whether a listener can be reached from another network namespace.
func (s *Socket) ListensOutward() bool { return s.IsTCP() && !s.Local.Addr().IsLoopback() }

// HasAccepted reports whether connection is the server's end of a connection to the listener s.
func (s *Socket) HasAccepted(connection *Socket) bool {
	if !s.IsTCP() {
		return s.Path != "" && connection.Path == s.Path
	}
	address := s.Local.Addr()
	return connection.Local.Port() == s.Local.Port() && (address.IsUnspecified() || address == connection.Local.Addr())
}

const (
	// streamingInterval is the longest pause in a response that is being streamed.
	streamingInterval = time.Second
	// maxRequestSilence is the time without data after which a connection is not a request.
	maxRequestSilence = time.Minute
)

// HasRequestInFlight reports whether the server owes a response on an accepted connection. A Unix
// socket has no timestamps, so it always counts.
func (s *Socket) HasRequestInFlight() bool {
	if !s.IsTCP() {
		return true
	}
	silence := s.LastDataReceived
	if s.BytesSent > 0 {
		silence = min(silence, s.LastDataSent)
	}
	switch {
	case silence >= maxRequestSilence:
		return false
	case s.ReceiveQueue > 0 || s.SendQueue > 0:
		return true
	case s.BytesReceived == 0:
		return s.BytesSent > 0 && silence < streamingInterval
	case s.BytesSent == 0 || silence < streamingInterval:
		return true
	case s.LastDataReceived == s.LastDataSent:
		// The timestamps are coarse, so on loopback a request often ties with the previous response.
		// If the response came last, its acknowledgement is newer than the request.
		return s.LastAckSeen >= s.LastDataReceived && s.DataSegmentsIn > 1
	}
	return s.LastDataReceived < s.LastDataSent
}

package routing

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"curfew/internal/procfs"
	"curfew/internal/sockdiag"
)

// Network indexes one view of the socket table. It reads each part on first use.
type Network struct {
	table     sockdiag.Table
	listeners map[uint32]*sockdiag.Socket // By inode.

	// The connections.
	byPort      map[uint16][]*sockdiag.Socket
	byPath      map[string][]*sockdiag.Socket
	byAddresses map[[2]netip.AddrPort]uint32 // The inode for a local and a remote address.
	// ConnectionCount is the number of connections that have been read.
	ConnectionCount int

	inspectionCount int
}

// NewNetwork returns a Network that has not read table yet.
func NewNetwork(table sockdiag.Table) *Network { return &Network{table: table} }

func (n *Network) getListeners() map[uint32]*sockdiag.Socket {
	if n.listeners == nil {
		n.listeners = map[uint32]*sockdiag.Socket{}
		listeners := n.table.Listeners()
		for i := range listeners {
			if !strings.HasPrefix(listeners[i].Path, "@curfew/") { // A control socket serves no requests.
				n.listeners[listeners[i].Inode] = &listeners[i]
			}
		}
	}
	return n.listeners
}

func (n *Network) indexConnections() {
	if n.byPort != nil {
		return
	}
	connections := n.table.Connections()
	n.ConnectionCount = len(connections)
	n.byPort = map[uint16][]*sockdiag.Socket{}
	n.byPath = map[string][]*sockdiag.Socket{}
	n.byAddresses = make(map[[2]netip.AddrPort]uint32, len(connections))
	for i := range connections {
		connection := &connections[i]
		if connection.IsTCP() {
			n.byPort[connection.Local.Port()] = append(n.byPort[connection.Local.Port()], connection)
			n.byAddresses[[2]netip.AddrPort{connection.Local, connection.Remote}] = connection.Inode
		} else {
			n.byPath[connection.Path] = append(n.byPath[connection.Path], connection)
		}
	}
}

// listAccepted returns the server's end of each connection to listeners. It matches by address,
// because the descriptors of a worker process often cannot be read.
func (n *Network) listAccepted(listeners []*sockdiag.Socket) (accepted []*sockdiag.Socket) {
	seen := map[*sockdiag.Socket]bool{}
	for _, listener := range listeners {
		n.indexConnections()
		candidates := n.byPath[listener.Path]
		if listener.IsTCP() {
			candidates = n.byPort[listener.Local.Port()]
		}
		for _, connection := range candidates {
			if listener.HasAccepted(connection) && !seen[connection] {
				seen[connection] = true
				accepted = append(accepted, connection)
			}
		}
	}
	return accepted
}

// findClientInode returns 0 for a client in another network namespace.
func (n *Network) findClientInode(accepted *sockdiag.Socket) uint32 {
	if !accepted.IsTCP() {
		return accepted.PeerInode
	}
	return n.byAddresses[[2]netip.AddrPort{accepted.Remote, accepted.Local}]
}

// hasClient reports whether one of sockets is connected to one of listeners.
func (n *Network) hasClient(listeners []*sockdiag.Socket, sockets map[uint32]bool) bool {
	return slices.ContainsFunc(n.listAccepted(listeners), func(accepted *sockdiag.Socket) bool { return sockets[n.findClientInode(accepted)] })
}

// isListening reports whether one of listeners is still open.
func (n *Network) isListening(listeners []*sockdiag.Socket) bool {
	return slices.ContainsFunc(listeners, func(listener *sockdiag.Socket) bool { return n.getListeners()[listener.Inode] != nil })
}

// endpoints are the sockets of a process and of those below it.
type endpoints struct {
	listeners []*sockdiag.Socket
	sockets   map[uint32]bool // By inode, the listeners included.
}

func (e *endpoints) addEndpoints(other endpoints) {
	for _, listener := range other.listeners {
		if !e.sockets[listener.Inode] {
			e.listeners = append(e.listeners, listener)
		}
	}
	if e.sockets == nil && len(other.sockets) > 0 {
		e.sockets = map[uint32]bool{}
	}
	maps.Copy(e.sockets, other.sockets)
}

func (e *endpoints) addSocket(inode uint32, network *Network) {
	if e.sockets == nil {
		e.sockets = map[uint32]bool{}
	}
	if listener := network.getListeners()[inode]; listener != nil && !e.sockets[inode] {
		e.listeners = append(e.listeners, listener)
	}
	e.sockets[inode] = true
}

// inspectionsPerDump is about how many processes' descriptors cost as much to read as the listeners.
const inspectionsPerDump = 6

// hasNoListener reports whether reading a process's sockets is known to be unnecessary. It reads the
// listeners only once it has been asked often enough for that to pay.
func (n *Network) hasNoListener() bool {
	n.inspectionCount++
	return n.inspectionCount > inspectionsPerDump && len(n.getListeners()) == 0
}

// inspectProcess returns the endpoints of one process.
func (c *classifier) inspectProcess(p *procfs.Process) (result endpoints) {
	if c.Network.hasNoListener() {
		return result
	}
	for _, file := range p.Files().Files {
		if file.SocketInode != 0 {
			result.addSocket(file.SocketInode, c.Network)
		}
	}
	return result
}

func (c *classifier) inspectTree(root *procfs.Process) (result endpoints) {
	processes := procfs.ListLive([]*procfs.Process{root})
	processes = processes[:min(len(processes), maxInspectedProcesses)]
	for _, p := range processes {
		result.addEndpoints(c.inspectProcess(p))
	}
	for _, p := range processes {
		if len(result.listeners) == 0 {
			result.addEndpoints(c.guessHiddenListeners(p))
		}
	}
	return result
}

func (c *classifier) listensInTree(root *procfs.Process) bool {
	return len(c.inspectTree(root).listeners) > 0
}

// guessHiddenListeners is for a process whose descriptors cannot all be read. It returns the
// listeners that no other process of the tree has, and that the process's user created or, failing
// that, root. A server often binds its port and then changes user.
func (c *classifier) guessHiddenListeners(p *procfs.Process) (result endpoints) {
	if c.Network.hasNoListener() || !p.Files().Incomplete {
		return result
	}
	var visible endpoints
	for _, other := range c.live[:min(len(c.live), maxScannedWriters)] {
		visible.addEndpoints(c.inspectProcess(other))
	}
	for _, uid := range []uint32{p.UID(), 0} {
		for inode, listener := range c.Network.getListeners() {
			if listener.UID == uid && !visible.sockets[inode] && !strings.HasPrefix(listener.Path, "@") {
				result.addSocket(inode, c.Network)
			}
		}
		if len(result.listeners) > 0 {
			break
		}
	}
	return result
}

// CountUnsentBytes returns the bytes that closed connections on ports have yet to deliver, and
// the most that one of those connections has already sent.
func (n *Network) CountUnsentBytes(ports map[uint16]bool) (count int, maxSentBytes uint64) {
	for _, socket := range n.table.ClosingConnections() {
		if socket.Inode == 0 && socket.SendQueue > 1 && ports[socket.Local.Port()] { // The FIN counts as one byte.
			count += int(socket.SendQueue)
			maxSentBytes = max(maxSentBytes, socket.BytesSent)
		}
	}
	return count, maxSentBytes
}

// ListListeners returns the listeners of roots and their descendants.
func ListListeners(roots []*procfs.Process, network *Network) []*sockdiag.Socket {
	c := &classifier{Network: network, live: procfs.ListLive(roots)}
	var result endpoints
	for _, p := range c.live {
		result.addEndpoints(c.inspectProcess(p))
	}
	for _, p := range c.live[:min(len(c.live), maxInspectedProcesses)] {
		result.addEndpoints(c.guessHiddenListeners(p))
	}
	return result.listeners
}

// FindIdleTime returns the time since a connection to one of listeners last received data. ok is
// false if there is no connection.
func (n *Network) FindIdleTime(listeners []*sockdiag.Socket) (idleTime time.Duration, ok bool) {
	for _, accepted := range n.listAccepted(listeners) {
		if !ok || accepted.LastDataReceived < idleTime {
			idleTime = accepted.LastDataReceived
			ok = true
		}
	}
	return idleTime, ok
}

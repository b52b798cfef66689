package sockdiag

import (
	"bytes"
	"encoding/binary"
	"iter"
	"net/netip"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxSockets bounds the time of one dump.
const maxSockets = 20000

// Masks of TCP states. Unix sockets use the same numbers.
const (
	listeningStates = 1 << unix.BPF_TCP_LISTEN
	connectedStates = 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_CLOSE_WAIT
	closingStates   = 1<<unix.BPF_TCP_FIN_WAIT1 | 1<<unix.BPF_TCP_LAST_ACK | 1<<unix.BPF_TCP_CLOSING
)

// The following mirror linux/inet_diag.h and linux/unix_diag.h.

type inetSocketID struct {
	sourcePort, destinationPort [2]byte
	source, destination         [16]byte
	_                           uint32
	cookie                      [2]uint32
}

type inetRequest struct {
	family, protocol, extensions, _ uint8
	states                          uint32
	_                               inetSocketID
}

type inetMessage struct {
	family, state, _, _                    uint8
	id                                     inetSocketID
	_, receiveQueue, sendQueue, uid, inode uint32
}

type unixRequest struct {
	family, _       uint8
	_               uint16
	states, _, show uint32
	_               [2]uint32
}

type unixMessage struct {
	_, socketType, _, _ uint8
	inode               uint32
	cookie              [2]uint32
}

const (
	inetAttributeInfo = 2

	unixAttributeName        = 0
	unixAttributePeer        = 2
	unixAttributeQueueLength = 4
	unixAttributeUID         = 7
	unixShowAttributes       = 0x01 | 0x04 | 0x10 | 0x40 // The four above.
)

// kernelTable reads each list once, on first use.
type kernelTable struct{ listeners, connections func() []Socket }

// NewTable returns a Table that has not read anything yet.
func NewTable() Table {
	return kernelTable{
		listeners:   sync.OnceValue(func() []Socket { return append(dumpTCP(listeningStates), dumpUnix(listeningStates)...) }),
		connections: sync.OnceValue(func() []Socket { return append(dumpTCP(connectedStates), dumpUnix(connectedStates)...) }),
	}
}

func (t kernelTable) Listeners() []Socket          { return t.listeners() }
func (t kernelTable) Connections() []Socket        { return t.connections() }
func (t kernelTable) ClosingConnections() []Socket { return dumpTCP(closingStates) }

func dumpTCP(states uint32) (sockets []Socket) {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := inetRequest{family: family, protocol: unix.IPPROTO_TCP, extensions: 1 << (inetAttributeInfo - 1), states: states}
		for payload := range dump(asBytes(&request)) {
			sockets = append(sockets, parseTCPSocket(payload))
		}
	}
	return sockets
}

func parseTCPSocket(payload []byte) Socket {
	var message inetMessage
	var info unix.TCPInfo
	for kind, value := range splitAttributes(payload[copy(asBytes(&message), payload):]) {
		if kind == inetAttributeInfo {
			copy(asBytes(&info), value)
		}
	}
	parseAddress := func(address [16]byte, port [2]byte) netip.AddrPort {
		ip := netip.AddrFrom16(address).Unmap()
		if message.family == unix.AF_INET {
			ip = netip.AddrFrom4([4]byte(address[:]))
		}
		return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port[:]))
	}
	socket := Socket{
		Inode:            message.inode,
		Cookie:           joinCookie(message.id.cookie),
		UID:              message.uid,
		Local:            parseAddress(message.id.source, message.id.sourcePort),
		Remote:           parseAddress(message.id.destination, message.id.destinationPort),
		ReceiveQueue:     message.receiveQueue,
		SendQueue:        message.sendQueue,
		BytesReceived:    info.Bytes_received,
		BytesSent:        max(info.Bytes_sent, info.Bytes_acked),
		DataSegmentsIn:   info.Data_segs_in,
		LastDataReceived: time.Duration(info.Last_data_recv) * time.Millisecond,
		LastDataSent:     time.Duration(info.Last_data_sent) * time.Millisecond,
		LastAckSeen:      time.Duration(info.Last_ack_recv) * time.Millisecond,
	}
	if message.state == unix.BPF_TCP_CLOSE_WAIT { // The FIN counts as one byte.
		socket.ReceiveQueue = max(socket.ReceiveQueue, 1) - 1
		socket.BytesReceived = max(socket.BytesReceived, 1) - 1
	}
	return socket
}

func dumpUnix(states uint32) (sockets []Socket) {
	for payload := range dump(asBytes(&unixRequest{family: unix.AF_UNIX, states: states, show: unixShowAttributes})) {
		var message unixMessage
		attributes := payload[copy(asBytes(&message), payload):]
		if message.socketType == unix.SOCK_DGRAM {
			continue
		}
		socket := Socket{Inode: message.inode, Cookie: joinCookie(message.cookie)}
		for kind, value := range splitAttributes(attributes) {
			switch kind {
			case unixAttributeName:
				socket.Path = strings.ReplaceAll(string(bytes.TrimRight(value, "\x00")), "\x00", "@")
			case unixAttributePeer:
				copy(asBytes(&socket.PeerInode), value)
			case unixAttributeQueueLength:
				copy(asBytes(&socket.ReceiveQueue), value)
			case unixAttributeUID:
				copy(asBytes(&socket.UID), value)
			}
		}
		sockets = append(sockets, socket)
	}
	return sockets
}

func joinCookie(halves [2]uint32) uint64 { return uint64(halves[1])<<32 | uint64(halves[0]) }

// asBytes returns the memory of a value that has the layout of a kernel structure.
func asBytes[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// dump yields the payload of each message in the response to request. Any error ends the
// sequence, since callers fall back on other evidence. The kernel produces each part of a dump
// during the read, so no read blocks.
func dump(request []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
		if err != nil {
			return
		}
		defer unix.Close(fd)
		header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
		if _, err := unix.Write(fd, append(asBytes(&header), request...)); err != nil {
			return
		}
		buffer := buffers.Get().(*[32 << 10]byte)
		defer buffers.Put(buffer)
		for socketCount := 0; socketCount < maxSockets; {
			size, err := unix.Read(fd, buffer[:])
			if err != nil || size == 0 {
				return
			}
			for rest := buffer[:size]; len(rest) >= unix.SizeofNlMsghdr; socketCount++ {
				copy(asBytes(&header), rest)
				length := min(max(int(header.Len), unix.SizeofNlMsghdr), len(rest))
				if header.Type != unix.SOCK_DIAG_BY_FAMILY || !yield(rest[unix.SizeofNlMsghdr:length]) {
					return
				}
				rest = rest[min(alignTo4(length), len(rest)):]
			}
		}
	}
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func alignTo4(size int) int { return (size + 3) &^ 3 }

// splitAttributes yields the type and value of each netlink attribute.
func splitAttributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(data) >= unix.SizeofRtAttr {
			length := min(max(int(binary.NativeEndian.Uint16(data)), unix.SizeofRtAttr), len(data))
			if !yield(binary.NativeEndian.Uint16(data[2:]), data[unix.SizeofRtAttr:length]) {
				return
			}
			data = data[min(alignTo4(length), len(data)):]
		}
	}
}

package probe

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// NotifySocket receives the sd_notify messages of one execution of a child.
type NotifySocket struct {
	Address string // The value for NOTIFY_SOCKET.
	file    *os.File
}

// ListenNotify opens a socket with a random abstract address. gVisor cannot autobind one.
func ListenNotify() (*NotifySocket, error) {
	fd, err := openDatagramSocket()
	if err != nil {
		return nil, err
	}
	address := "@curfew-notify/" + strconv.FormatUint(rand.Uint64(), 16)
	if err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err == nil {
		err = syscall.Bind(fd, &syscall.SockaddrUnix{Name: address})
	}
	if err != nil {
		_ = unix.Close(fd) // The earlier error is the one to report.
		return nil, err
	}
	return &NotifySocket{address, os.NewFile(uintptr(fd), "")}, nil
}

func openDatagramSocket() (fd int, err error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

// SendNotify sends an sd_notify message to address. It does not block.
func SendNotify(address, message string) error {
	fd, err := openDatagramSocket()
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return syscall.Sendto(fd, []byte(message), 0, &syscall.SockaddrUnix{Name: address})
}

// Serve calls onReady with the sender of each READY=1, until Close. It keeps reading after the
// first, or the child would block on a full socket.
func (n *NotifySocket) Serve(onReady func(sender *syscall.Ucred)) {
	conn, err := n.file.SyscallConn()
	message := make([]byte, 4096)
	// With room for the credentials only, the kernel closes any descriptors sent.
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	for err == nil {
		var size, controlSize int
		err = conn.Read(func(fd uintptr) bool {
			var err error
			size, controlSize, _, _, err = syscall.Recvmsg(int(fd), message, control, unix.MSG_CMSG_CLOEXEC)
			return err != unix.EAGAIN
		})
		headers, _ := syscall.ParseSocketControlMessage(control[:controlSize])
		if err == nil && len(headers) > 0 && isReadyMessage(message[:size]) {
			if sender, err := syscall.ParseUnixCredentials(&headers[0]); err == nil {
				onReady(sender)
			}
		}
	}
}

// Close ends Serve.
func (n *NotifySocket) Close() {
	_ = n.file.Close() // The socket was only read.
}

func isReadyMessage(message []byte) bool {
	for line := range bytes.Lines(message) {
		if string(bytes.TrimSpace(line)) == "READY=1" {
			return true
		}
	}
	return false
}

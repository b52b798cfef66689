package control

import (
	"net"
	"os"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
)

// getPeerCred returns the credentials of conn's peer, or nil if they are unavailable or the peer is
// in another PID namespace.
func getPeerCred(conn net.Conn) (cred *unix.Ucred) {
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { cred, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }) // A failure leaves cred nil.
	}
	if cred == nil || !procfs.SharesPIDNamespace(int(cred.Pid)) {
		return nil
	}
	return cred
}

func isRootOrSelf(cred *unix.Ucred) bool {
	return cred != nil && (cred.Uid == 0 || int(cred.Uid) == os.Geteuid())
}

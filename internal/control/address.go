package control

import (
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// hostNamespace is the inode number of the initial PID namespace.
const hostNamespace = 0xEFFFFFFC

func getPIDNamespace() uint64 {
	var info unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &info) // Without /proc, the result is 0.
	return info.Ino
}

// formatSocketName returns the abstract socket name for the config or directory at path, or for the
// container if path is empty. The containers of a pod share the abstract namespace and may share a
// PID namespace, so the name also identifies the root directory.
func formatSocketName(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil && path != "" {
		path = resolved
	}
	var root unix.Stat_t
	_ = unix.Stat("/", &root) // On failure, the hash covers only path.
	hash := fnv.New64a()
	fmt.Fprint(hash, root.Dev, root.Ino, path)
	return fmt.Sprintf("@curfew/%d/%x", getPIDNamespace(), hash.Sum64())
}

// IsContainerInit reports whether curfew is a container's PID 1 or its child.
func IsContainerInit() bool {
	return os.Getpid() == 1 || (os.Getppid() <= 1 && getPIDNamespace() != hostNamespace)
}

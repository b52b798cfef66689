package harness

import (
	"os"
	"path/filepath"
	"syscall"
)

// WriteExecutable writes a file with mode 0755, and creates its directory.
func WriteExecutable(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	syscall.ForkLock.RLock() // A fork that inherited the open file would cause ETXTBSY.
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(text), 0o755)
}

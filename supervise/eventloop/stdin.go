package eventloop

import (
	"fmt"
	"slices"

	"curfew/internal/config"
	"curfew/internal/procfs"
	"curfew/internal/spawn"
)

// stdinFDs are the descriptors that children get as standard input.
type stdinFDs struct {
	nullFD     int
	blockingFD int // 0 until its first use.
	commandFD  int
	paths      map[int]string
	inherited  spawn.InheritedFDs // The descriptors above 2, for the child with StdinInherit.
}

func newStdinError(err error) error {
	return fmt.Errorf("cannot open the children's standard input: %w; raise the limit on open files", err)
}

func openStdinFDs(cfg *config.Config) (fds stdinFDs, err error) {
	fds.paths = map[int]string{}
	isInherited := slices.ContainsFunc(cfg.Children, func(child *config.Child) bool { return child.Stdin == config.StdinInherit })
	if isInherited {
		fds.inherited = spawn.CollectInheritedFDs()
	}
	if fds.nullFD, err = spawn.OpenNullStdin(); err != nil {
		return fds, newStdinError(err)
	}
	if isInherited && spawn.IsStdinReadOnlyNull() {
		fds.commandFD = fds.nullFD
	}
	return fds, nil
}

// getFD returns the blocking pipe for StdinPTY, as for a process that has no pty.
func (fds *stdinFDs) getFD(source config.StdinSource) (fd int, err error) {
	switch {
	case source == config.StdinInherit:
		return fds.commandFD, nil
	case source == config.StdinNull:
		return fds.nullFD, nil
	case fds.blockingFD == 0:
		if fds.blockingFD, err = spawn.OpenBlockingStdin(); err != nil {
			return 0, newStdinError(err)
		}
	}
	return fds.blockingFD, nil
}

// getPath returns the target of fd's link in /proc.
func (fds *stdinFDs) getPath(fd int) string {
	if fds.paths[fd] == "" {
		fds.paths[fd] = procfs.ReadFDLink(fd)
	}
	return fds.paths[fd]
}

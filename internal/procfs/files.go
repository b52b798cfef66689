package procfs

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Each descriptor costs up to two system calls, so Files is bounded for each process and for each snapshot.
const (
	minFDsPerProcess  = 16
	maxFDsPerProcess  = 1024
	maxFDsPerSnapshot = 2048
	// maxNamedPipeFD is the highest descriptor that is tested for being a named pipe.
	maxNamedPipeFD = 4
)

// MaxScriptSize is the size of the largest script that is read.
const MaxScriptSize = 256 << 10

// File is the target of a descriptor. Its zero value means unknown.
type File struct {
	FD               int
	Path             string // "pipe:[inode]" for an anonymous pipe.
	Pipe             bool   // Anonymous or named.
	SocketInode      uint32 // 0 if it is not a socket.
	ReadOnly         bool
	PermissionDenied bool // As for a process that has changed its user without an exec.
}

// IsReadOnlyNull reports whether f is what shells give a background job as standard input.
func (f File) IsReadOnlyNull() bool { return f.Path == os.DevNull && f.ReadOnly }

// FileList holds a process's descriptors in ascending order.
type FileList struct {
	Files      []File
	Incomplete bool // It has more descriptors, or curfew may not read them.
}

func formatFDPath(pid, fd int) string { return formatProcPath(pid, "fd/"+strconv.Itoa(fd)) }

func readFD(pid, fd int) File {
	name := formatFDPath(pid, fd)
	target, err := os.Readlink(name)
	if err != nil {
		return File{PermissionDenied: os.IsPermission(err)}
	}
	file := File{FD: fd, Path: target, Pipe: strings.HasPrefix(target, "pipe:")}
	if text, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
		inode, _ := strconv.ParseUint(strings.TrimSuffix(text, "]"), 10, 32)
		file.SocketInode = uint32(inode)
		return file
	}
	file.ReadOnly = isReadOnlyFD(pid, fd)
	if fd <= maxNamedPipeFD && strings.HasPrefix(target, "/") && !strings.HasPrefix(target, "/dev/pts/") && target != os.DevNull {
		file.Pipe = GetFileType(name) == unix.S_IFIFO
	}
	return file
}

// isReadOnlyFD prefers the mode of the descriptor's link, which is cheaper to read than fdinfo.
// gVisor gives every link the mode 0777.
func isReadOnlyFD(pid, fd int) bool {
	var link unix.Stat_t
	if unix.Lstat(formatFDPath(pid, fd), &link) != nil {
		return false
	}
	if link.Mode&unix.S_IWOTH == 0 {
		return link.Mode&unix.S_IWUSR == 0
	}
	return parseLabeledUint("\n"+readProcFile(pid, "fdinfo/"+strconv.Itoa(fd)), "flags:", 8)&unix.O_ACCMODE == unix.O_RDONLY
}

// GetFileType returns the S_IFMT bits of a file, or 0 if it does not exist.
func GetFileType(name string) uint32 {
	var info unix.Stat_t
	if unix.Stat(name, &info) != nil {
		return 0
	}
	return info.Mode & unix.S_IFMT
}

func readStdin(p *Process) { WithProcessFSUID(p.PID, func() { p.Details.Stdin = readFD(p.PID, 0) }) }

func readStdout(p *Process) { WithProcessFSUID(p.PID, func() { p.Details.Stdout = readFD(p.PID, 1) }) }

func readFiles(p *Process) {
	limit := min(max(*p.fdBudget, minFDsPerProcess), maxFDsPerProcess)
	list := &p.Details.Files
	WithProcessFSUID(p.PID, func() {
		fds, err := listNumericEntries(formatProcPath(p.PID, "fd"), limit+1)
		list.Incomplete = len(fds) > limit || os.IsPermission(err)
		for _, fd := range fds[:min(len(fds), limit)] {
			file := readFD(p.PID, fd)
			if file.PermissionDenied {
				list.Incomplete = true
				break
			}
			if file.Path != "" {
				list.Files = append(list.Files, file)
			}
		}
	})
	*p.fdBudget -= len(list.Files)
}

func readExecutable(p *Process) {
	WithProcessFSUID(p.PID, func() { p.Details.Executable, _ = os.Readlink(formatProcPath(p.PID, "exe")) })
}

// readScript prefers the file that the shell has open, which every shell moves to a descriptor of
// 10 or more. A subshell has closed it.
func readScript(p *Process, name string) string {
	source := name
	for _, file := range p.Files().Files {
		if file.FD >= 10 && file.ReadOnly && path.Base(file.Path) == path.Base(name) {
			source = formatFDPath(p.PID, file.FD)
		}
	}
	return p.ReadScriptFile(source)
}

// ReadScriptFile returns the content of a regular file, or "". A relative name is in the working directory of p.
func (p *Process) ReadScriptFile(name string) (content string) {
	if !path.IsAbs(name) {
		name = formatProcPath(p.PID, "cwd/"+name)
	}
	WithProcessFSUID(p.PID, func() { content = string(ReadFileHeader(name, MaxScriptSize)) })
	return content
}

// OpenPipe returns a new non-blocking descriptor for reading from a pipe of p.
func OpenPipe(p *Process, pipe File) (fd int, err error) {
	WithProcessFSUID(p.PID, func() {
		fd, err = unix.Open(formatFDPath(p.PID, pipe.FD), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	})
	return fd, err
}

// ReadFDLink returns the File.Path of one of curfew's own descriptors.
func ReadFDLink(fd int) string {
	target, _ := os.Readlink(formatFDPath(selfPID, fd))
	return target
}

// ReadFileHeader returns up to about limit bytes of a regular file, or nil.
func ReadFileHeader(name string, limit int) []byte {
	if GetFileType(name) != unix.S_IFREG {
		return nil
	}
	return readFile(name, limit)
}

// ListOwnFDs returns curfew's open descriptors. It requires IsMounted.
func ListOwnFDs() []int { return listAllNumericEntries("/proc/self/fd") }

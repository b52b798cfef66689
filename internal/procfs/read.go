package procfs

import (
	"math"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

var selfPID = os.Getpid()

// IsMounted reports whether /proc shows curfew's own PID namespace. That of another namespace
// would have the wrong process for every pid.
var IsMounted = sync.OnceValue(func() bool {
	target, _ := os.Readlink("/proc/self")
	return target == strconv.Itoa(selfPID)
})

// reservedFD, if not 0, is closed when no other descriptor is free, so that curfew can still read
// /proc and stop its children.
var reservedFD atomic.Int32

// ReserveFD opens the reserved descriptor, unless it is open.
func ReserveFD() {
	if reservedFD.Load() == 0 {
		if fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC); err == nil {
			reservedFD.Store(int32(fd))
		}
	}
}

func formatProcPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

var buffers = sync.Pool{New: func() any { return new([4096]byte) }}

// withOpenFile calls use with a descriptor for name and a buffer.
func withOpenFile(name string, use func(fd int, buffer []byte)) error {
	const flags = unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK
	fd, err := unix.Open(name, flags, 0)
	if err == unix.EMFILE && reservedFD.Load() != 0 {
		unix.Close(int(reservedFD.Swap(0)))
		defer ReserveFD()
		fd, err = unix.Open(name, flags, 0)
	}
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	buffer := buffers.Get().(*[4096]byte)
	defer buffers.Put(buffer)
	use(fd, buffer[:])
	return nil
}

// readFile treats a read of at most half the buffer as the last, which saves a system call for
// almost every file. A process can exit at any time, so an error only ends the content.
func readFile(name string, limit int) (content []byte) {
	_ = withOpenFile(name, func(fd int, buffer []byte) {
		for count := len(buffer); count > len(buffer)/2 && len(content) < limit; {
			count, _ = unix.Read(fd, buffer)
			content = append(content, buffer[:max(count, 0)]...)
		}
	})
	return content
}

// maxProcFileSize is enough for a list of every possible pid.
const maxProcFileSize = 128 << 20

func readProcFile(pid int, name string) string {
	if !IsMounted() {
		return ""
	}
	return string(readFile(formatProcPath(pid, name), maxProcFileSize))
}

// listNumericEntries returns the numeric names in a directory. It stops reading once it has limit of them.
func listNumericEntries(directory string, limit int) (numbers []int, err error) {
	err = withOpenFile(directory, func(fd int, buffer []byte) {
		for len(numbers) < limit {
			count, _ := unix.ReadDirent(fd, buffer) // A pending signal can shorten any read.
			if count <= 0 {
				return
			}
			_, _, names := syscall.ParseDirent(buffer[:count], -1, nil)
			numbers = append(numbers, parseInts(names)...)
		}
	})
	return numbers, err
}

// listAllNumericEntries returns nil for the directory of a process that has exited.
func listAllNumericEntries(directory string) []int {
	numbers, _ := listNumericEntries(directory, math.MaxInt)
	return numbers
}

func parseInts(texts []string) []int {
	numbers := make([]int, 0, len(texts))
	for _, text := range texts {
		if number, err := strconv.Atoi(text); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

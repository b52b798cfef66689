package routing

import (
	"slices"

	"curfew/internal/procfs"
	"curfew/internal/shell"
)

// maxScannedWriters bounds the processes whose descriptors are searched for the write end of a pipe.
const maxScannedWriters = 256

// pipeWriter is a process that has a pipe open for writing.
type pipeWriter struct {
	*procfs.Process
	isOutput bool // The descriptor is its standard output or standard error.
}

// findWriters scans the tree on first use, which only a process that reads a pipe causes.
func (c *classifier) findWriters(pipe string) []pipeWriter {
	if c.writers == nil {
		c.writers = map[string][]pipeWriter{}
		for _, p := range c.live[:min(len(c.live), maxScannedWriters)] {
			for _, file := range p.Files().Files {
				if !file.ReadOnly && file.SocketInode == 0 {
					c.writers[file.Path] = append(c.writers[file.Path], pipeWriter{p, file.FD == 1 || file.FD == 2})
				}
			}
		}
	}
	return c.writers[pipe]
}

// findInputPipe returns the pipe that p reads, unless that is the tree's own input. A filter may
// have opened a named pipe itself.
func (c *classifier) findInputPipe(p *procfs.Process) procfs.File {
	if stdin := p.Stdin(); stdin.Pipe && stdin.Path != c.options.Stdin {
		return stdin
	}
	if findProgram(p).kind == kindFilter {
		for _, file := range p.Files().Files {
			if file.FD > 2 && file.Pipe && file.ReadOnly && isNamedPipe(file) {
				return file
			}
		}
	}
	return procfs.File{}
}

func isNamedPipe(file procfs.File) bool { return file.Pipe && file.Path[0] == '/' }

func containsProcess(root, p *procfs.Process) bool {
	for descendant := range procfs.Walk([]*procfs.Process{root}) {
		if descendant == p {
			return true
		}
	}
	return false
}

// isLogReader reports whether m consumes a pipe that will end when the processes that write to it exit.
func (c *classifier) isLogReader(m *member) bool {
	if m.isTruncated || m.PID == c.MainPID {
		return false
	}
	input := c.findInputPipe(m.Process)
	isInherited := m.parent != nil && m.parent.Stdin().Path == input.Path
	if !input.Pipe || isInherited || c.listensInTree(m.Process) {
		return false
	}
	writers := c.findWriters(input.Path)
	hasProducer := false
	for _, writer := range writers {
		switch {
		case containsProcess(m.Process, writer.Process): // It never gets end of file.
			return false
		case c.isKeepAlive(writer.Process): // It only holds the pipe open.
		case writer.isOutput || !containsProcess(writer.Process, m.Process): // Not a parent's control channel.
			hasProducer = true
		}
	}
	if len(writers) == 0 {
		return len(c.listHiddenWriters(m)) > 0 || (!isNamedPipe(input) && c.isEndOfPipeline(m))
	}
	return hasProducer
}

// listHiddenWriters returns the processes that may write to m's pipe although their descriptors
// cannot be read.
func (c *classifier) listHiddenWriters(m *member) (writers []*procfs.Process) {
	if match := matchCommand(m); match.All(func(command *shell.Command) bool { return !hasRealUpstream(command) }) && findProgram(m.Process).kind != kindFilter {
		return nil
	}
	for _, p := range c.live[:min(len(c.live), maxScannedWriters)] {
		if p.SID == m.SID && p.Stdin().PermissionDenied && !containsProcess(m.Process, p) {
			writers = append(writers, p)
		}
	}
	return writers
}

func hasRealUpstream(command *shell.Command) bool {
	for ; command.Upstream != nil; command = command.Upstream {
		if command.Upstream.Work == shell.RealWork {
			return true
		}
	}
	return false
}

// isEndOfPipeline decides for a pipe with no writer. To the kernel, the last stage of
// "dump | upload" is the same as "echo password | app" or a here-document.
func (c *classifier) isEndOfPipeline(m *member) bool {
	isFilter := findProgram(m.Process).kind == kindFilter
	match := matchCommand(m)
	if match.Commands == nil {
		return isFilter || c.options.MainExitedFirst || m.isSubshell
	}
	return match.Any(hasRealUpstream) && (m.Age < longRunningThreshold || detectHandler(m.Process, unknownProgram, m.signal) == handlerNone)
}

func (c *classifier) linkWriters(reader *member) {
	reader.input = c.findInputPipe(reader.Process).Path
	for _, writer := range c.findWriters(reader.input) {
		reader.writers = append(reader.writers, c.members[writer.PID])
	}
	for _, p := range c.listHiddenWriters(reader) {
		// A hidden process inherits the pipe of its parent, and may have any pipe that no other process has.
		if hidden := c.members[p.PID]; len(c.findWriters(reader.input)) == 0 || slices.Contains(reader.writers, hidden.parent) {
			reader.writers = append(reader.writers, hidden)
		}
	}
}

// hasNoWriter reports whether a log reader has only buffered data left to read. A writer that has
// run exec still has the pipe.
func (m *member) hasNoWriter() bool {
	return !slices.ContainsFunc(m.writers, func(writer *member) bool { return !writer.getLatest().exited })
}

// readsFromBelow reports whether a shell's standard input is the output of one of its own
// commands, as in "while read ...; done < <(app)".
func (c *classifier) readsFromBelow(m *member) bool {
	input := c.findInputPipe(m.Process)
	return input.Pipe && slices.ContainsFunc(c.findWriters(input.Path), func(writer pipeWriter) bool {
		return writer.Process != m.Process && containsProcess(m.Process, writer.Process)
	})
}

// listReaders returns the processes of the tree whose standard input is output, if that is a pipe.
func (c *classifier) listReaders(output procfs.File) (readers []*procfs.Process) {
	for _, p := range c.live[:min(len(c.live), maxScannedWriters)] {
		if output.Pipe && p.Stdin().Path == output.Path {
			readers = append(readers, p)
		}
	}
	return readers
}

// writesToTree reports whether a process of the tree other than a filter reads the standard output of p.
func (c *classifier) writesToTree(p *procfs.Process) bool {
	return slices.ContainsFunc(c.listReaders(p.Stdout()), func(reader *procfs.Process) bool { return findProgram(reader).kind != kindFilter })
}

// listCapturePipes returns the pipes from which a shell collects its commands' output, as for $(app).
func listCapturePipes(m *member) (pipes []procfs.File) {
	for _, child := range m.Children[max(len(m.Children)-maxInspectedProcesses, 0):] {
		if child.Exiting || !child.Stdout().Pipe || child.Stdout().Path == m.Stdout().Path {
			continue
		}
		for _, file := range m.Files().Files {
			if file.FD > 0 && file.ReadOnly && file.Path == child.Stdout().Path {
				pipes = append(pipes, file)
			}
		}
	}
	return pipes
}

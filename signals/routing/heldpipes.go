package routing

import (
	"slices"

	"curfew/internal/procfs"
)

// heldPipe carries the output of a program that finishes its work after a stop signal. Its reader may
// die first, as when a trap kills the tee of "app | tee log & pid=$!", and the next write would then
// fail. So curfew holds the pipe open, and discards what the reader is no longer there to read.
type heldPipe struct {
	Pipe
	reader *member
	isOpen bool
}

// holdReaderInput holds the input of a log reader that its owner may signal.
func (c *classifier) holdReaderInput(reader *member) {
	outlivesReader := func(writer *member) bool {
		return !writer.isShell && writer.role != roleKeepAlive && (writer.handler != handlerNone || c.listensInTree(writer.Process))
	}
	if reader.owner != nil && slices.ContainsFunc(reader.writers, outlivesReader) {
		c.addHeldPipe(reader, reader.Process, c.findInputPipe(reader.Process))
	}
}

// holdRelayedOutput holds the output of a subprocess whose parent reads it and dies of its stop signal.
func (c *classifier) holdRelayedOutput(m *member) {
	parentLacksHandler := m.parent == m.owner && m.owner.role == roleService && m.owner.handler == handlerNone
	if parentLacksHandler && readsOutput(m.owner.Process, m.Process) && c.listReaders(m.Stdout()) == nil {
		c.addHeldPipe(m.owner, m.Process, m.Stdout())
	}
}

func (s *Stop) addHeldPipe(reader *member, process *procfs.Process, file procfs.File) {
	if file.Pipe && len(s.heldPipes) < maxInspectedProcesses {
		s.heldPipes = append(s.heldPipes, &heldPipe{Pipe: Pipe{process, file}, reader: reader})
	}
}

func (p *pass) updateHeldPipes() {
	p.heldPipes = slices.DeleteFunc(p.heldPipes, func(held *heldPipe) bool {
		hasReader := !held.reader.getLatest().exited
		switch {
		case !hasReader:
			p.result.DiscardedPipes = append(p.result.DiscardedPipes, held.Pipe)
			for _, writer := range held.reader.writers {
				writer.getLatest().hasLostReader = true
			}
		case !held.isOpen:
			p.result.HeldPipes = append(p.result.HeldPipes, held.Pipe)
		}
		held.isOpen = true
		return !hasReader
	})
}

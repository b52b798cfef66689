package eventloop

import (
	"bufio"
	"math"
	"os"
	"syscall"

	"curfew/internal/goruntime"
	"curfew/internal/procfs"
	"curfew/internal/sockdiag"
	"curfew/supervise"
)

// These methods complete supervise.System, with those in instance.go and alarm.go.

func (l *loop) ReadSnapshot() procfs.Snapshot { return procfs.NewSnapshot() }

func (l *loop) ReadSockets() sockdiag.Table { return sockdiag.NewTable() }

func (l *loop) CountInboundConnections() int {
	return procfs.CountPassiveOpens() - int(l.health.ConnectionCount.Load())
}

// pipe implements supervise.Pipe.
type pipe struct{ *os.File }

func (l *loop) OpenPipe(process *procfs.Process, file procfs.File) supervise.Pipe {
	fd, err := procfs.OpenPipe(process, file)
	if err != nil {
		return nil
	}
	return pipe{os.NewFile(uintptr(fd), "")}
}

func (p pipe) Discard() {
	goruntime.Go(func() {
		defer p.Close()
		_, _ = bufio.NewReaderSize(p.File, 64<<10).Discard(math.MaxInt) // An error ends the pipe's use, as end of file does.
	})
}

func (l *loop) SendSignal(process *procfs.Process, sig syscall.Signal) error {
	return procfs.SendSignal(process, sig)
}

func (l *loop) Emit(event supervise.Event) {
	if replaced, ok := event.(supervise.ConfigReplaced); ok {
		l.cfg = replaced.Config
		l.log.SetNames(listNames(l.cfg.Children))
		l.log.RetainFiles(listLogPaths(l.cfg))
	}
	l.logEvent(event)
	l.replyToClients(event)
	if l.Observer != nil {
		l.Observer.HandleEvent(event, l.clock.now())
	}
}

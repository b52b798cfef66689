package cli

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"curfew/internal/control"
	"curfew/internal/tty"
	"curfew/signals"
)

const (
	detachKey = 0x1d // Ctrl-]
	// resetModes undoes what a child may have set: attributes, a hidden cursor, the alternate screen,
	// application keys, mouse reports and bracketed paste.
	resetModes = "\x1b[0m\x1b[?25h\x1b[?1047l\x1b[?1l\x1b>\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l"
)

// attachTerminal connects standard input and output to a child's console, until Ctrl-], a signal
// or the exit of the running curfew.
func attachTerminal(client *control.Client, name string) (status int, err error) {
	received := make(chan os.Signal, 4)
	signal.Notify(received, syscall.SIGWINCH, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGPIPE, syscall.SIGABRT)
	restore, err := tty.MakeRaw(0)
	if err != nil {
		return 0, fmt.Errorf("cannot put the terminal in raw mode: %w", err)
	}
	sendSize := func() {
		size := tty.GetWindowSize(0, 0)
		client.Send(control.Request{Command: control.Resize, Rows: int(size.Row), Columns: int(size.Col)})
	}
	sendSize()
	printDiagnostic("attached to " + name + "; press Ctrl-] to detach")
	ended := make(chan string, 2)
	go func() {
		_ = client.CopyOutput(os.Stdout) // An error ends the session, as end of file does.
		ended <- "the running curfew has exited"
	}()
	go func() {
		forwardKeys(client)
		ended <- "detached from " + name
	}()
	var reason string
	for reason == "" {
		select {
		case reason = <-ended:
		case sig := <-received:
			if sig == syscall.SIGWINCH {
				sendSize()
				continue
			}
			reason = "detached from " + name
			status = signals.ToExitCode(sig.(syscall.Signal))
		}
	}
	restore()
	if tty.IsTerminal(1) {
		fmt.Println(resetModes)
	}
	printDiagnostic(reason)
	return status, nil
}

func forwardKeys(client *control.Client) {
	buffer := make([]byte, 1024)
	for {
		size, err := os.Stdin.Read(buffer)
		keys, _, isDetaching := bytes.Cut(buffer[:size], []byte{detachKey})
		client.Send(control.Request{Command: control.Input, Input: keys})
		if isDetaching || err != nil {
			return
		}
	}
}

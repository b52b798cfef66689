package routing

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"curfew/internal/procfs"
	"curfew/internal/sockdiag"
	"curfew/internal/sockdiag/sockdiagtest"
	"curfew/signals"
)

// testTree is a process tree and a socket table, described by text.
//
// Each line is "LABEL: COMMAND LINE [| TRAIT...] [| SCRIPT]". Indentation by one space makes a
// child, and the first line is the main process. The traits are:
//
//	+SIG, -SIG  it catches or ignores SIG        EXIT      it catches every signal, as bash does for an EXIT trap
//	<x, >x      it reads or writes the pipe x    &         its standard input is that of a background job
//	:N, *N      it listens on loopback or all    =N        it is connected to port N
//	!N          a request to port N from outside the tree is in flight
//	old         it has run for an hour           hidden    its descriptors cannot be read
type testTree struct {
	processes []*procfs.Process
	labels    map[int]string
	sockets   sockdiagtest.Table
	mainPID   int
	lastInode uint32
}

func parseTree(text string) *testTree {
	tree := &testTree{labels: map[int]string{}, mainPID: 10}
	var ancestors []int
	for line := range strings.Lines(strings.TrimSpace(text)) {
		line = strings.Trim(line, "\t\n")
		depth := len(line) - len(strings.TrimLeft(line, " "))
		ancestors = ancestors[:depth]
		parent := 1
		if depth > 0 {
			parent = ancestors[depth-1]
		}
		ancestors = append(ancestors, tree.addProcess(parent, line[depth:]).PID)
	}
	return tree
}

func (t *testTree) addProcess(parent int, description string) *procfs.Process {
	label, rest, _ := strings.Cut(description, ": ")
	fields := append(strings.SplitN(rest, "|", 3), "", "")
	args := strings.Fields(fields[0])
	p := &procfs.Process{PID: 10 + len(t.labels), PPID: parent, Comm: args[0], StartStack: 1}
	p.StartTime = uint64(p.PID)
	p.Details = procfs.Details{Args: args, Script: fields[2], Stdin: procfs.File{Path: "/dev/null"}, Stdout: procfs.File{FD: 1, Path: "/dev/null"}}
	for trait := range strings.FieldsSeq(fields[1]) {
		t.applyTrait(p, trait)
	}
	t.labels[p.PID] = label
	t.processes = append(t.processes, p)
	return p
}

func (t *testTree) applyTrait(p *procfs.Process, trait string) {
	details := &p.Details
	sig, _ := signals.Parse(trait[1:])
	port, _ := strconv.Atoi(trait[1:])
	switch trait[0] {
	case '+':
		details.Caught |= signals.NewSet(sig)
	case '-':
		details.Ignored |= signals.NewSet(sig)
	case 'E':
		details.Caught |= signals.NewSet(syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGXCPU, syscall.SIGVTALRM)
	case '<':
		details.Stdin = procfs.File{Path: "pipe:" + trait[1:], Pipe: true, ReadOnly: true}
	case '>':
		details.Stdout = procfs.File{FD: 1, Path: "pipe:" + trait[1:], Pipe: true}
		details.Files.Files = append(details.Files.Files, details.Stdout)
	case '&':
		details.Stdin.ReadOnly = true
	case ':':
		t.sockets.Listening = append(t.sockets.Listening, t.openSocket(p, newAddress("127.0.0.1", port), netip.AddrPort{}))
	case '*':
		t.sockets.Listening = append(t.sockets.Listening, t.openSocket(p, newAddress("0.0.0.0", port), netip.AddrPort{}))
	case '=':
		t.connect(p, port)
	case '!':
		t.connect(nil, port)
	case 'o':
		p.Age = time.Hour
	case 'h':
		details.Stdin = procfs.File{PermissionDenied: true}
		details.Stdout = details.Stdin
		details.Files = procfs.FileList{Incomplete: true}
	}
}

func newAddress(host string, port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(host), uint16(port))
}

// openSocket gives the socket to p, unless p is nil.
func (t *testTree) openSocket(p *procfs.Process, local, remote netip.AddrPort) sockdiag.Socket {
	t.lastInode++
	if p != nil {
		p.Details.Files.Files = append(p.Details.Files.Files, procfs.File{FD: 3, SocketInode: t.lastInode})
	}
	return sockdiag.Socket{Inode: t.lastInode, Cookie: uint64(t.lastInode), Local: local, Remote: remote}
}

// connect adds an idle connection from client, or for nil, a request from outside the tree.
func (t *testTree) connect(client *procfs.Process, port int) {
	serverAddress := newAddress("127.0.0.1", port)
	clientAddress := newAddress("127.0.0.1", 40000+int(t.lastInode))
	accepted := t.openSocket(nil, serverAddress, clientAddress)
	if client == nil {
		accepted.BytesReceived = 100
	}
	t.sockets.Connected = append(t.sockets.Connected, accepted, t.openSocket(client, clientAddress, serverAddress))
}

func (t *testTree) findProcess(label string) *procfs.Process {
	return t.processes[slices.IndexFunc(t.processes, func(p *procfs.Process) bool { return t.labels[p.PID] == label })]
}

func (t *testTree) closeListeners(p *procfs.Process) {
	t.sockets.Listening = slices.DeleteFunc(t.sockets.Listening, func(listener sockdiag.Socket) bool {
		return slices.ContainsFunc(p.Details.Files.Files, func(file procfs.File) bool { return file.SocketInode == listener.Inode })
	})
}

// removeProcess makes its children roots.
func (t *testTree) removeProcess(p *procfs.Process) {
	t.closeListeners(p)
	t.processes = slices.DeleteFunc(t.processes, func(other *procfs.Process) bool { return other == p })
	for _, child := range t.processes {
		if child.PPID == p.PID {
			child.PPID = 1
		}
	}
	if p.PID == t.mainPID {
		t.mainPID = 0
	}
}

// newInput returns a snapshot, which shares nothing with the tree or with earlier snapshots.
func (t *testTree) newInput(timing Timing) Input {
	sockets := sockdiagtest.Table{Listening: slices.Clone(t.sockets.Listening), Connected: slices.Clone(t.sockets.Connected)}
	input := Input{MainPID: t.mainPID, Network: NewNetwork(&sockets), Timing: timing}
	copies := map[int]*procfs.Process{}
	for _, original := range t.processes {
		p := new(*original)
		copies[p.PID] = p
		if parent := copies[p.PPID]; parent != nil {
			parent.Children = append(parent.Children, p)
		} else {
			input.Roots = append(input.Roots, p)
		}
	}
	return input
}

// advanceUntilStable applies SIGSTOP and SIGCONT, and repeats until a pass has no delivery.
func (t *testTree) advanceUntilStable(stop *Stop, timing Timing) (deliveries []Delivery) {
	for quietPasses := 0; quietPasses < 5; quietPasses++ {
		for _, delivery := range stop.Advance(t.newInput(timing)).Deliveries {
			quietPasses = 0
			deliveries = append(deliveries, delivery)
			if delivery.Signal == syscall.SIGSTOP || delivery.Signal == syscall.SIGCONT {
				t.findProcess(t.labels[delivery.Process.PID]).Stopped = delivery.Signal == syscall.SIGSTOP
			}
		}
	}
	return deliveries
}

func (t *testTree) formatDeliveries(deliveries []Delivery) string {
	var texts []string
	for _, delivery := range deliveries {
		texts = append(texts, fmt.Sprintf("%s:%s", t.labels[delivery.Process.PID], signals.Name(delivery.Signal)))
	}
	return strings.Join(texts, " ")
}

package control

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"curfew/internal/procfs"
)

// Selector identifies the running curfew to connect to.
type Selector struct {
	Config string // The absolute path given to -c, or "".
	// Directories are the working directory and its ancestors, up to the first that has a default config.
	Directories []string
	// HasLocalConfig is true if the working directory has a default config. The container's curfew
	// then matches only if it is PID 1 or has the same working directory.
	HasLocalConfig bool
}

// Client is a connection to the running curfew. Leave it open until exit; see Server.WaitForClients.
type Client struct {
	conn  net.Conn
	input *bufio.Reader
}

// openClient keeps the garbage collector from closing the connection.
var openClient *Client

// SendRequest sends a request to the running curfew and waits for its response.
func SendRequest(selector Selector, request Request) (Response, *Client, error) {
	conn, err := dialServer(selector)
	if err != nil {
		return Response{}, nil, err
	}
	openClient = &Client{conn, bufio.NewReader(conn)}
	// SetDeadline fails only on a closed connection.
	if !slices.Contains([]string{Start, Stop, Restart, Reload, Signal}, request.Command) {
		_ = conn.SetDeadline(time.Now().Add(clientTimeout))
		defer conn.SetDeadline(time.Time{})
	}
	openClient.Send(request)
	response, ok := readResponse(openClient.input)
	if !ok {
		return response, nil, errors.New("the running curfew did not respond; it has exited or is suspended")
	}
	return response, openClient, nil
}

// CopyOutput writes the output that follows Logs or Attach to file, until curfew ends it.
func (c *Client) CopyOutput(file *os.File) error {
	buffer := make([]byte, 64<<10)
	for {
		size, err := c.input.Read(buffer)
		if err != nil {
			return nil
		}
		if _, err := file.Write(buffer[:size]); err != nil {
			return err
		}
	}
}

// Send may be called concurrently.
func (c *Client) Send(request Request) {
	_ = writeRequest(c.conn, request) // The next read reports a failure.
}

func dialServer(selector Selector) (net.Conn, error) {
	paths := append(slices.Clip(selector.Directories), "")
	notFoundMessage := "no curfew is running a config in this directory or container; name its config with -c"
	if selector.Config != "" {
		paths = []string{selector.Config}
		notFoundMessage = "no curfew is running " + selector.Config
	}
	for _, path := range paths {
		conn, err := net.Dial("unix", formatSocketName(path))
		if err != nil {
			continue
		}
		cred := getPeerCred(conn)
		switch {
		case cred == nil:
		case path == "" && selector.HasLocalConfig && cred.Pid != 1 && !procfs.IsSameLink(int(cred.Pid), "cwd"):
		case isRootOrSelf(cred), os.Geteuid() == 0 && procfs.IsSameLink(int(cred.Pid), "exe"):
			return conn, nil
		default: // Any user can bind an abstract address.
			return nil, fmt.Errorf("permission denied: the control socket belongs to user %d; run this as that user", cred.Uid)
		}
	}
	return nil, errors.New(notFoundMessage)
}

// ListLocalInstances returns the other curfew processes that are the container's init or run in
// this directory. It is for a single command, which has no control socket.
func ListLocalInstances(snapshot procfs.Snapshot) (instances []*procfs.Process) {
	for _, pid := range procfs.ListAllPIDs() {
		p := snapshot.GetProcess(pid)
		if p == nil || pid == os.Getpid() || (p.Comm != "curfew" && !procfs.IsSameLink(pid, "exe")) {
			continue
		}
		if (p.PPID <= 1 && getPIDNamespace() != hostNamespace) || procfs.IsSameLink(pid, "cwd") {
			instances = append(instances, p)
		}
	}
	return instances
}

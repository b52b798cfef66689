package entrypoints

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"curfew/integration/harness"
)

// workload is the work that is in progress at the stop signal.
type workload struct {
	isReady    func(c *container) bool // nil if the script starts the work itself.
	hasStarted func(c *container) bool
	// run blocks until the work ends, and returns "done" or a description of the failure.
	run    func(c *container) string
	isIdle bool // run returns before the stop signal.
}

const done = "done"

func newWorkload(description string) (workload, error) {
	kind, path, _ := strings.Cut(description, " ")
	w := workload{
		isReady:    func(c *container) bool { return c.sendRequest("/ready", func() {}) == done },
		hasStarted: func(c *container) bool { return c.countEvents("work started") > 0 },
		isIdle:     strings.HasPrefix(kind, "idle"),
	}
	alwaysReady := func(*container) bool { return true }
	switch kind {
	case "request":
		w.run = func(c *container) string { return c.sendRequest(path, func() {}) }
	case "download": // It takes 3 s at the server's rate limit.
		var hasHeaders atomic.Pointer[container]
		w.run = func(c *container) string { return c.sendRequest("/large", func() { hasHeaders.Store(c) }) }
		w.hasStarted = func(c *container) bool { return hasHeaders.Load() == c }
	case "long-poll":
		w.run = runLongPoll
	case "fastcgi":
		w.isReady = func(c *container) bool { return c.sendFastCGIRequest("/ready") == done }
		w.run = func(c *container) string { return c.sendFastCGIRequest("/slow") }
	case "sql":
		w.isReady = func(c *container) bool { return c.runQuery("select 1") == "1" }
		w.hasStarted = func(c *container) bool {
			return c.runQuery("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "1"
		}
		w.run = func(c *container) string { return c.runQuery("select 'done' from pg_sleep(2)") }
	case "job":
		w.isReady = nil
		w.run = waitForJob
	case "queued-job":
		w.isReady = alwaysReady
		w.run = runQueuedJob
	case "idle":
		w.isReady = alwaysReady
		w.run = func(*container) string { return done }
	case "idle-server":
		w.run = func(*container) string { return done }
	case "idle-connection":
		w.run = openIdleConnection
	default:
		return w, fmt.Errorf("unknown work %q", kind)
	}
	return w, nil
}

func (c *container) sendRequest(path string, onHeaders func()) string {
	return readResponse(&http.Transport{DialContext: c.dial, DisableKeepAlives: true}, path, onHeaders)
}

func readResponse(transport *http.Transport, path string, onHeaders func()) string {
	response, err := (&http.Client{Transport: transport, Timeout: startTimeout}).Get("http://127.0.0.1:8000" + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	onHeaders()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err.Error()
	case response.StatusCode != http.StatusOK || !bytes.HasSuffix(bytes.TrimSpace(body), []byte(done)):
		return fmt.Sprintf("HTTP %d %.60q", response.StatusCode, body)
	}
	return done
}

func openIdleConnection(c *container) string {
	transport := &http.Transport{DialContext: c.dial}
	c.cleanups = append(c.cleanups, transport.CloseIdleConnections)
	return readResponse(transport, "/ready", func() {})
}

// runLongPoll sends a request that the server answers on its stop signal. The work ends with the server's cleanup.
func runLongPoll(c *container) string {
	if outcome := c.sendRequest("/poll", func() {}); outcome != done {
		return outcome
	}
	if err := c.waitUntil("the end of the cleanup", func() bool { return c.countEvents("drained") > 0 }); err != nil {
		return err.Error()
	}
	return done
}

func (c *container) sendFastCGIRequest(uri string) string {
	const beginRequest, params, stdin, responderRole = 1, 4, 5, 1
	appendRecord := func(records []byte, recordType byte, content []byte) []byte {
		header := binary.BigEndian.AppendUint16([]byte{1, recordType, 0, 1}, uint16(len(content)))
		return append(append(append(records, header...), 0, 0), content...)
	}
	var variables []byte
	for name, value := range map[string]string{"REQUEST_METHOD": "GET", "SCRIPT_FILENAME": mountPoint + "/index.php", "REQUEST_URI": uri} {
		variables = append(append(variables, byte(len(name)), byte(len(value))), name+value...)
	}
	request := appendRecord(nil, beginRequest, []byte{0, responderRole, 0, 0, 0, 0, 0, 0})
	request = appendRecord(appendRecord(appendRecord(request, params, variables), params, nil), stdin, nil)
	conn, err := harness.DialInNamespace(c.pid, "127.0.0.1:9000")
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	_, _ = conn.Write(request) // The read reports a failure.
	if response, err := io.ReadAll(conn); !bytes.Contains(response, []byte("\r\n\r\n"+done)) {
		return fmt.Sprintf("FastCGI response %.60q, error %v", response, err)
	}
	return done
}

// runQuery returns the output of the query, or its error.
func (c *container) runQuery(query string) string {
	output, _ := exec.Command("nsenter", "-n", "-t", strconv.Itoa(c.pid),
		"/usr/lib/postgresql/15/bin/psql", "-X", "-h", "127.0.0.1", "-p", "5432", "-U", "postgres", "-Atc", query).CombinedOutput()
	return strings.TrimSpace(string(output))
}

// waitForJob returns the outcome that a job logs as "job OUTCOME".
func waitForJob(c *container) (outcome string) {
	err := c.waitUntil("the end of the job", func() bool {
		_, rest, found := strings.Cut("\n"+c.readFile("events"), "\njob ")
		outcome, _, _ = strings.Cut(rest, "\n")
		return found
	})
	if err != nil {
		return err.Error()
	}
	return outcome
}

func runQueuedJob(c *container) string {
	events, err := os.OpenFile(filepath.Join(c.directory, "events"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err.Error()
	}
	defer events.Close()
	if _, err := events.WriteString("enqueued\n"); err != nil {
		return err.Error()
	}
	return waitForJob(c)
}

// Package probe implements readiness and liveness probes. Its functions block, so the event loop
// runs them in goroutines.
package probe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/humanize"
)

// Attempt runs a probe once and returns nil on success. It must return promptly when ctx is done.
type Attempt func(ctx context.Context) error

const (
	// initialAttemptTimeout is the timeout of the first readiness attempt. It doubles at each expiry,
	// so that a slow probe eventually succeeds and a hung one is retried.
	initialAttemptTimeout = 5 * time.Second
	// intervalDivisor sets the default poll interval as a fraction of the total time elapsed.
	intervalDivisor = 40
	maxPollInterval = 250 * time.Millisecond
)

// PollReadiness repeats attempt until it succeeds or ctx is done. It reports the success, and each
// failure that differs from the previous one.
func PollReadiness(ctx context.Context, configuredInterval time.Duration, attempt Attempt, report func(error)) {
	pollStartTime := time.Now()
	timeout := max(initialAttemptTimeout, configuredInterval)
	lastError := ""
	for ctx.Err() == nil {
		startTime := time.Now()
		err := runWithTimeout(ctx, timeout, attempt)
		if err == nil || err.Error() != lastError {
			report(err)
		}
		if err == nil {
			return
		}
		elapsed := time.Since(startTime)
		lastError = err.Error()
		if elapsed >= timeout {
			timeout *= 2
		}
		interval := configuredInterval
		if interval == 0 { // Sleep as long as a slow attempt took, to leave CPU time for the child.
			interval = min(max(time.Since(pollStartTime)/intervalDivisor, elapsed, time.Millisecond/2), maxPollInterval)
		}
		sleep(ctx, interval)
	}
}

// PollLiveness reports the result of an attempt at every interval, until ctx ends.
func PollLiveness(ctx context.Context, configuredInterval time.Duration, attempt Attempt, report func(error)) {
	for interval := configuredInterval; sleep(ctx, interval); {
		startTime := time.Now()
		report(runWithTimeout(ctx, configuredInterval, attempt))
		interval = configuredInterval - time.Since(startTime)
	}
}

func runWithTimeout(ctx context.Context, timeout time.Duration, attempt Attempt) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := attempt(ctx)
	if err != nil && (ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded)) {
		return fmt.Errorf("timed out after %s", humanize.FormatDuration(timeout))
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// NewDialAttempt succeeds if it can connect and, unless request is empty, the response has an HTTP
// status from 200 to 399.
func NewDialAttempt(network, address, request string) Attempt {
	return func(ctx context.Context) error {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return humanize.RootCause(err)
		}
		defer conn.Close()
		if request == "" {
			return nil
		}
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		// A failed write or read yields an invalid status line.
		_, _ = io.WriteString(conn, request)
		response := bufio.NewReader(conn)
		err = checkStatus(readFinalStatusLine(response))
		// Closing with the body unread would reset the connection, which servers log.
		// Errors here do not affect the result.
		_ = conn.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
		_, _ = response.Discard(64 << 10)
		return err
	}
}

// dial tries both loopback addresses for localhost, which needs no /etc/hosts.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := &net.Dialer{KeepAlive: -1}
	port, isLocalhost := strings.CutPrefix(strings.ToLower(address), "localhost:")
	if !isLocalhost || network != "tcp" {
		return dialer.DialContext(ctx, network, address)
	}
	conn, err := dialer.DialContext(ctx, network, "127.0.0.1:"+port)
	if err != nil {
		if conn, ipv6Err := dialer.DialContext(ctx, network, "[::1]:"+port); ipv6Err == nil {
			return conn, nil
		}
	}
	return conn, err
}

// readFinalStatusLine skips interim responses, such as 103 Early Hints. It returns "" after an error.
func readFinalStatusLine(response *bufio.Reader) string {
	lines := bufio.NewScanner(response)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 2 || !strings.HasPrefix(fields[0], "HTTP/") || fields[1][0] != '1' || fields[1] == "101" {
			return lines.Text()
		}
		for lines.Scan() && lines.Text() != "" {
		}
	}
	return ""
}

func checkStatus(line string) error {
	fields := strings.Fields(line)
	if len(fields) < 2 || !strings.HasPrefix(fields[0], "HTTP/") {
		return errors.New("no HTTP response")
	}
	if status, _ := strconv.Atoi(fields[1]); status < 200 || status > 399 {
		return fmt.Errorf("HTTP status %.40s", strings.Join(fields[1:], " "))
	}
	return nil
}

// NewFileAttempt succeeds once path has been modified after this call, so that a stale file from a
// previous execution does not count.
func NewFileAttempt(path string) Attempt {
	var before unix.Stat_t
	_ = unix.Stat(path, &before) // The file need not exist yet.
	return func(context.Context) error {
		var now unix.Stat_t
		if err := unix.Stat(path, &now); err != nil {
			return err
		}
		if now.Ino == before.Ino && now.Ctim == before.Ctim && now.Size == before.Size {
			return errors.New("not written since the child started")
		}
		return nil
	}
}

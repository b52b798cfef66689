// Package entrypoints runs an init over the entrypoint cases in integration/testdata/entrypoints,
// whose README describes them.
package entrypoints

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"curfew/integration/harness"
	"curfew/signals"
)

// Case is one parsed file.
type Case struct {
	Name            string
	UsesSystemImage bool
	Options         []string       // For curfew, in place of command.
	StopSignal      syscall.Signal // 0 for none.

	workload     workload
	command      []string
	files        map[string]string
	startCount   int
	port         string
	scriptExits  bool
	firstSignal  syscall.Signal
	expectedFile string
	expectedText string
	removedFile  string
}

func getTestdataPath(name string) string {
	return filepath.Join(harness.FindRepositoryRoot(), "integration/testdata", name)
}

// LoadCases returns the cases in the order of their names.
func LoadCases() (cases []*Case, err error) {
	directory := getTestdataPath("entrypoints")
	paths, err := filepath.Glob(filepath.Join(directory, "*/*.txt"))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		c, err := parseCase(strings.TrimSuffix(path[len(directory)+1:], ".txt"), string(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		cases = append(cases, c)
	}
	return cases, nil
}

var fileMarker = regexp.MustCompile(`(?m)^-- (\S+) --\n`)

func parseCase(name, text string) (*Case, error) {
	c := &Case{Name: name, StopSignal: syscall.SIGTERM, command: []string{"./entrypoint.sh"}, startCount: 1, files: map[string]string{}}
	sections := fileMarker.Split(text, -1)
	for i, marker := range fileMarker.FindAllStringSubmatch(text, -1) {
		c.files[marker[1]] = sections[i+1]
	}
	for line := range strings.Lines(sections[0]) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), ": "); !strings.HasPrefix(key, "#") {
			if err := c.setKey(key, value); err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	return c, nil
}

func (c *Case) setKey(key, value string) (err error) {
	switch key {
	case "work":
		c.workload, err = newWorkload(value)
	case "stop":
		c.StopSignal, _ = signals.Parse(value) // "none" gives 0.
	case "command":
		err = json.Unmarshal([]byte(value), &c.command)
	case "options":
		c.Options = strings.Fields(value)
	case "image":
		c.UsesSystemImage = true
	case "starts":
		c.startCount, err = strconv.Atoi(value)
	case "port":
		c.port = value
	case "script-exits":
		c.scriptExits = true
	case "signal-first":
		c.firstSignal, _ = signals.Parse(value)
	case "expect-text":
		c.expectedFile, c.expectedText, _ = strings.Cut(value, " ")
	case "expect-removed":
		c.removedFile = value
	default:
		err = fmt.Errorf("unknown key with value %q", value)
	}
	return err
}

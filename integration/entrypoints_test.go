package integration

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"curfew/integration/entrypoints"
	"curfew/signals"
)

var buildEntrypointFixtures = sync.OnceValue(func() error { return entrypoints.BuildFixtures(binDirectory) })

// TestEntrypoints is not parallel with other tests, because its requests take real time.
func TestEntrypoints(t *testing.T) {
	requireRoot(t)
	requirePrograms(t, entrypoints.RequiredPrograms...)
	cases, err := entrypoints.LoadCases()
	if err == nil {
		err = buildEntrypointFixtures()
	}
	if err != nil {
		t.Fatal(err)
	}
	runner := entrypoints.Runner{BinDirectory: binDirectory, Init: []string{filepath.Join(binDirectory, "curfew"), "-v"}, StopTimeout: 30 * time.Second}
	runner.Age, _ = time.ParseDuration(os.Getenv("TEST_CURFEW_ENTRYPOINT_AGE")) // 0 if it is not set.
	slots := make(chan struct{}, 8)
	for _, testCase := range cases {
		t.Run(testCase.Name, func(t *testing.T) {
			if testCase.UsesSystemImage {
				requireStrictMode(t)
				requireDocker(t)
				if _, err := entrypoints.GetSystemImage(); err != nil {
					t.Fatal(err)
				}
			}
			t.Parallel()
			if runner.Age == 0 {
				slots <- struct{}{}
				defer func() { <-slots }()
			}
			result := runner.Run(testCase)
			if result.Err != nil {
				t.Errorf("%v; output:\n%s", result.Err, result.Output)
			}
			if strings.Contains(result.Output, "escalation deadline") {
				t.Errorf("a signal waited for the escalation deadline; output:\n%s", result.Output)
			}
			if testCase.StopSignal != 0 && !strings.Contains(result.Output, "got "+signals.Name(testCase.StopSignal)+"; stopping") {
				t.Errorf("the stop signal did not begin the shutdown; output:\n%s", result.Output)
			}
		})
	}
}

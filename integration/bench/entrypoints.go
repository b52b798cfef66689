package main

import (
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"

	"curfew/integration/entrypoints"
)

// printEntrypointTable runs the entrypoint cases as under docker stop, with its default timeout.
func printEntrypointTable() {
	cases, err := entrypoints.LoadCases()
	panicOnError(cmp.Or(err, entrypoints.BuildFixtures(binDirectory)))
	cases = slices.DeleteFunc(cases, func(testCase *entrypoints.Case) bool { return testCase.Options != nil }) // They need curfew's options.
	fmt.Printf("\nentrypoints: cases that lose no work, of %d, and the time from the end of the work to the exit\n", len(cases))
	latencies := map[string]map[string]float64{}
	for _, peer := range filterInstalledPeers([]string{"tini", "dumb-init", "curfew"}) {
		path, _ := exec.LookPath(peer)
		runner := entrypoints.Runner{BinDirectory: binDirectory, Init: []string{path}, StopTimeout: 10 * time.Second}
		latencies[peer] = map[string]float64{}
		var mu sync.Mutex
		var group sync.WaitGroup
		slots := make(chan struct{}, runtime.NumCPU()+1) // With more, the times are those of a saturated CPU.
		for _, testCase := range cases {
			slots <- struct{}{}
			group.Go(func() {
				defer func() { <-slots }()
				if result := runner.Run(testCase); result.Err == nil {
					mu.Lock()
					defer mu.Unlock()
					latencies[peer][testCase.Name] = toMilliseconds(result.ExitLatency)
				}
			})
		}
		group.Wait()
		times := slices.Collect(maps.Values(latencies[peer]))
		fmt.Printf("  %-10s %3d cases; median %.0f ms\n", peer, len(times), computeMedian(times))
	}
	var excess []float64 // tini exits with its child, so its time is that of the programs themselves.
	for _, testCase := range cases {
		latency, passed := latencies["curfew"][testCase.Name]
		if base, hasBase := latencies["tini"][testCase.Name]; hasBase && passed {
			excess = append(excess, latency-base)
		}
		if latency > 1000 || !passed {
			fmt.Printf("  curfew on %s: passed %v, %.0f ms\n", testCase.Name, passed, latency)
		}
	}
	if len(excess) > 0 {
		fmt.Printf("  curfew beyond tini, in the %d cases that both pass: median %.0f ms\n", len(excess), computeMedian(excess))
	}
}

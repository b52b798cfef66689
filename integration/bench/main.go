// Bench measures curfew and its peers on the same workloads, interleaved, and prints
// medians, spread and ratios. It needs root. An argument picks the rows whose
// titles match it.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"curfew/integration/harness"
)

var (
	binDirectory string
	peerFilter   *regexp.Regexp
)

// benchmark is one workload. measure returns one value for each of its units.
type benchmark struct {
	title   string
	units   []string
	rounds  int
	peers   []string // Ratios are to the first.
	measure func(s *sandbox, peer string) []float64
}

func listBenchmarks() []benchmark {
	cInits := []string{"tini-static", "dumb-init", "catatonit", "curfew"}
	supervisors := []string{"goreman", "pebble", "supervisord", "s6", "curfew"}
	loggers := []string{"s6-log", "goreman", "curfew prefix", "curfew json"}
	subcommands := []string{"curfew --version", "curfew status", "curfew health", "curfew explain", "curfew logs", "curfew check", "curfew plan"}
	millis, upAndStop := []string{"ms"}, []string{"ms until up", "ms to stop"}
	return []benchmark{
		{"binary", []string{"MiB"}, 1, []string{"goreman", "pebble", "tini-static", "curfew"}, measureBinarySize},
		{"idle, three children", []string{"MiB anonymous", "MiB resident", "wake-ups in 5 s"}, 3, supervisors, measureIdle},
		{"exec until a single command runs", millis, 101, cInits, measureStartup},
		{"exec until a TERM is no longer missed", millis, 7, []string{"tini-static", "curfew"}, measureSignalSetupLatency},
		{"forwarding a signal to a single command", []string{"µs"}, 7, append(cInits, "curfew --stop-on TERM"), measureForwarding("%s")},
		{"forwarding a signal through a shell", []string{"µs"}, 5, []string{"curfew"}, measureForwarding("sh -c '%s; true'")},
		{"ordered stop of three children", millis, 11, supervisors, measureOrderedStop},
		{"100 children", upAndStop, 7, append(supervisors, "curfew chain", "curfew Procfile"), measureChildCount(100)},
		{"100 programs from a supervisord file", upAndStop, 3, []string{"supervisord", "curfew supervisord"}, measureChildCount(100)},
		{"exit of an idle server", millis, 11, []string{"tini", "curfew"}, measureIdleServerExit},
		{"first decision", []string{"ms until signal"}, 5, []string{"curfew 9,000 descriptors", "curfew 90,000 descriptors"}, measureDescriptors},
		{"drain of many connections", []string{"ms until decision", "ms from the last response to exit"}, 3, []string{"curfew 500", "curfew 5000"}, measureScaling(measureDrain, "")},
		{"three children chained by ready", millis, 11, []string{"floor", "sh", "curfew tcp", "curfew notify"}, measureReadinessChain},
		{"log, 80-byte lines", []string{"MB/s"}, 5, loggers, measureLogThroughput(80)},
		{"log, 16-byte lines", []string{"MB/s"}, 3, slices.Delete(slices.Clone(loggers), 1, 2), measureLogThroughput(16)},
		{"log, 2000-byte lines", []string{"MB/s"}, 3, loggers, measureLogThroughput(2000)},
		{"log file with rotation", []string{"MB/s"}, 5, []string{"s6-log rotating", "curfew log_file"}, measureLogThroughput(80)},
		{"reaping 100,000 orphans", []string{"ms of CPU"}, 3, []string{"tini", "curfew"}, measureOrphanReaping},
		{"subcommands, three children", millis, 5, subcommands, measureSubcommand(3)},
		{"subcommands, 100 children", millis, 3, subcommands, measureSubcommand(100)},
		{"reload of one changed child", millis, 3, []string{"curfew 10", "curfew 100"}, measureScaling(measureReload, "")},
		{"echo under attach", []string{"µs"}, 3, []string{"curfew 1", "curfew 10"}, measureScaling(measureAttachEcho, "")},
		{"lateness of schedules that are due together", []string{"ms, the first", "ms, the last"}, 3, []string{"curfew 10", "curfew 100"}, measureScaling(measureScheduleLateness, "")},
		{"ten times the children, concurrently", upAndStop, 5, []string{"curfew 100", "curfew 1000"}, measureScaling(measureChildCount, "curfew")},
		{"ten times the children, in a chain", upAndStop, 5, []string{"curfew 100", "curfew 1000"}, measureScaling(measureChildCount, "curfew chain")},
		{"ten times the subprocesses", []string{"ms until signal", "ms to stop"}, 3, []string{"curfew 1000", "curfew 10000"}, measureScaling(measureWideTree, "")},
		{"ten times the nested shells, stop", millis, 5, []string{"curfew 10", "curfew 100"}, measureScaling(measureDeepTree, "")},
	}
}

func main() {
	only := flag.String("peers", "", "a regular expression for the peers to run")
	flag.Parse()
	peerFilter = regexp.MustCompile(*only)
	if os.Geteuid() != 0 {
		log.Fatal("the benchmark needs root, for namespaces and a limit on processes")
	}
	var err error
	if binDirectory, err = harness.BuildBinaries(); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binDirectory)
	gopath, _ := exec.Command("go", "env", "GOPATH").Output()
	os.Setenv("PATH", binDirectory+":/usr/sbin:/usr/bin:/sbin:/bin:"+os.Getenv("PATH")+":"+strings.TrimSpace(string(gopath))+"/bin")
	selected := regexp.MustCompile(strings.Join(flag.Args(), "|"))
	for _, b := range listBenchmarks() {
		if selected.MatchString(b.title) {
			b.run()
		}
	}

	if selected.MatchString("entrypoints") {
		printEntrypointTable()
	}
}

// filterInstalledPeers returns the installed peers that match peerFilter, and reports missing ones.
func filterInstalledPeers(peers []string) []string {
	return slices.DeleteFunc(slices.Clone(peers), func(peer string) bool {
		if !peerFilter.MatchString(peer) {
			return true
		}
		_, err := exec.LookPath(getPeerProgram(peer))
		missing := err != nil && peer != "floor"
		if missing {
			fmt.Printf("  %s is not installed\n", getPeerProgram(peer))
		}
		return missing
	})
}

// runInSandbox runs f in a new sandbox, and returns the reason for its failure, or "".
func runInSandbox(f func(*sandbox)) (reason failure) {
	defer func() {
		if cause := recover(); cause != nil {
			reason = cause.(failure)
		}
	}()
	s := newSandbox()
	defer s.close()
	f(s)
	return ""
}

func (b benchmark) run() {
	fmt.Printf("\n%s: median (min to max) of %d\n", b.title, b.rounds)
	peers := filterInstalledPeers(b.peers)
	results, failed := map[string][][]float64{}, map[string]failure{}
	for range b.rounds {
		for _, peer := range peers {
			if failed[peer] == "" {
				failed[peer] = runInSandbox(func(s *sandbox) { results[peer] = append(results[peer], b.measure(s, peer)) })
			}
		}
	}
	for i, unit := range b.units {
		var base float64
		for _, peer := range peers {
			if failed[peer] != "" {
				fmt.Printf("  %-26s %s\n", peer, failed[peer])
				continue
			}
			var values []float64
			for _, round := range results[peer] {
				values = append(values, round[i])
			}
			if peer == b.peers[0] {
				base = computeMedian(values)
			}
			fmt.Printf("  %-26s %9.2f %-16s (%.2f to %.2f)", peer, computeMedian(values), unit, slices.Min(values), slices.Max(values))
			if base > 0 && peer != b.peers[0] {
				fmt.Printf("  %.2f x %s", computeMedian(values)/base, b.peers[0])
			}
			fmt.Println()
		}
	}
}

func computeMedian(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

package stopplan

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"curfew/internal/config"
)

func listIDs(names string) (ids []config.ChildID) {
	for _, name := range names {
		ids = append(ids, config.ChildID{Name: string(name)})
	}
	return ids
}

// newConfig returns the children a, b, c... with graces of 1s, 2s, 3s... Each argument holds the
// names of one child's dependencies.
func newConfig(dependencies ...string) *config.Config {
	cfg := &config.Config{}
	for i, names := range dependencies {
		cfg.Children = append(cfg.Children, &config.Child{
			ID:           config.ChildID{Name: string(rune('a' + i))},
			GracePeriod:  time.Duration(i+1) * time.Second,
			Dependencies: listIDs(names),
		})
	}
	return cfg
}

func TestGraph(t *testing.T) {
	chain := newConfig("", "a", "b")
	staged := newConfig("", "a", "b", "c")
	staged.StopOrder = [][]config.ChildID{listIDs("a"), nil, listIDs("c")}
	staged.Children[3].StopsFirst = true
	for name, test := range map[string]struct {
		cfg                  *config.Config
		runningJobs          []*config.Child
		expectedBatches      string
		expectedCriticalPath time.Duration
	}{
		"the reverse of the start order": {chain, nil, "[[c] [b] [a]]", 6 * time.Second},
		"concurrent stops":               {newConfig("", "a", "a", "bc"), nil, "[[d] [b c] [a]]", 8 * time.Second},
		"a running job first":            {chain, chain.Children[1:2], "[[b] [c] [a]]", 6 * time.Second},
		"COMMAND, the stages, a job":     {staged, nil, "[[d] [a] [c] [b]]", 10 * time.Second},
	} {
		graph := NewGraph(test.cfg, test.runningJobs)
		criticalPath := graph.ComputeCriticalPath(GetReservedTime)
		var batches [][]string
		for batch := slices.Collect(graph.PopReadyChildren()); batch != nil; batch = slices.Collect(graph.PopReadyChildren()) {
			var names []string
			for _, child := range batch {
				names = append(names, child.ID.Name)
				graph.MarkComplete(child.ID)
			}
			batches = append(batches, slices.Sorted(slices.Values(names)))
		}
		if fmt.Sprint(batches) != test.expectedBatches || criticalPath != test.expectedCriticalPath {
			t.Errorf("%s: got %v and %v", name, batches, criticalPath)
		}
	}
}

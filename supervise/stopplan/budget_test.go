package stopplan

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"curfew/internal/config"
)

func TestGracesAreCutFromTheLargestDown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := &config.Config{StopTimeout: time.Duration(rapid.IntRange(1, 120).Draw(t, "timeout")) * time.Second}
		graces := map[string]time.Duration{}
		for i := range rapid.IntRange(1, 8).Draw(t, "children") {
			child := &config.Child{ID: config.ChildID{Name: fmt.Sprint(i)}, Args: []string{"app"}}
			child.GracePeriod = time.Duration(rapid.SampledFrom([]int{0, 1, 2, 5, 10, 30, 3600}).Draw(t, "grace")) * time.Second
			for _, earlier := range cfg.Children {
				if rapid.Bool().Draw(t, "depends") {
					child.Dependencies = append(child.Dependencies, earlier.ID)
				}
			}
			cfg.Children = append(cfg.Children, child)
			graces[child.ID.Name] = child.GracePeriod
		}
		usableTime := cfg.StopTimeout - config.ComputeExitMargin(cfg.StopTimeout)
		pathLength := sumCriticalPath(cfg, func(*config.Child) time.Duration { return 1 })
		fairShare := usableTime/pathLength - time.Millisecond
		for _, span := range NewPlan(cfg, Platform{}).Spans {
			grace := graces[span.Name]
			if allowed := span.End - span.Start; span.End > usableTime || allowed > grace || allowed < min(grace, fairShare) {
				t.Fatalf("%+v with grace %v; the fair share is %v of %v", span, grace, fairShare, usableTime)
			}
		}
	})
}

// Package kubernetes checks the manifest against the published API types. It is a
// module of its own, so that curfew's go.mod stays small.
package kubernetes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestManifest(t *testing.T) {
	var deployment apps.Deployment
	if err := yaml.UnmarshalStrict(must(os.ReadFile("deployment.yaml")), &deployment); err != nil {
		t.Fatal(err)
	}
	if got := deployment.GroupVersionKind(); got != apps.SchemeGroupVersion.WithKind("Deployment") {
		t.Errorf("it is a %v", got)
	}
	pod := deployment.Spec.Template.Spec
	container := pod.Containers[0]
	if container.Lifecycle != nil {
		t.Error("it has a hook, for which plan does not allow")
	}

	config := string(must(os.ReadFile("curfew.toml")))
	for path, probe := range map[string]*core.Probe{"/readyz": container.ReadinessProbe, "/livez": container.LivenessProbe} {
		reachesCurfew := slices.ContainsFunc(container.Ports, func(port core.ContainerPort) bool {
			return port.Name == probe.HTTPGet.Port.String() && strings.Contains(config, fmt.Sprintf(`health_listen = ":%d"`, port.ContainerPort))
		})
		if probe.HTTPGet.Path != path || !reachesCurfew {
			t.Errorf("%v is not curfew's %s", probe.HTTPGet, path)
		}
	}

	var plan struct {
		Timeout   int64   `json:"timeout_seconds"`
		StopDelay float64 `json:"stop_delay_seconds"`
	}
	printed := must(exec.Command("go", "run", "-C", "../..", ".", "plan", "--json", "-c", "examples/kubernetes/curfew.toml").Output())
	if err := json.Unmarshal(printed, &plan); err != nil || *pod.TerminationGracePeriodSeconds != plan.Timeout {
		t.Errorf("terminationGracePeriodSeconds is %d, and plan says %s", *pod.TerminationGracePeriodSeconds, printed)
	}
	// The defaults are Kubernetes's.
	readiness := container.ReadinessProbe
	if seconds := cmp.Or(readiness.PeriodSeconds, 10) * cmp.Or(readiness.FailureThreshold, 3); float64(seconds) >= plan.StopDelay {
		t.Errorf("the readiness probe fails after %ds, and stop_delay is %vs", seconds, plan.StopDelay)
	}
}

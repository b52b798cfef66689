// Package stopplan computes the stop order and the time budget of a shutdown. It does no I/O.
package stopplan

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Platform describes the system that stops curfew.
type Platform struct {
	Name               string
	DefaultStopTimeout time.Duration // From its stop signal to its SIGKILL, unless configured otherwise.
	SendsSIGKILL       bool
	// RoutesAfterStop is true if requests can arrive after the stop signal, so stop_delay defaults to "auto".
	RoutesAfterStop bool
}

// knownPlatform is a row of the platform table.
type knownPlatform struct {
	name     string
	seconds  int
	variable string // Its presence identifies the platform.
	prefix   string // Of that variable's value.
	// hasOwnLauncher is true if the platform starts curfew below a process of its own, and not as PID 1.
	hasOwnLauncher  bool
	routesAfterStop bool
}

const (
	systemdVariable = "SYSTEMD_EXEC_PID"
	// railwayVariable is the only variable through which a platform exposes its configured timeout.
	railwayVariable = "RAILWAY_DEPLOYMENT_DRAINING_SECONDS"
)

// knownPlatforms is in order of precedence. The last row is the default.
var knownPlatforms = []knownPlatform{
	{name: "systemd", seconds: 90, variable: systemdVariable, hasOwnLauncher: true},
	{name: "kubernetes", seconds: 30, variable: "KUBERNETES_SERVICE_HOST", routesAfterStop: true},
	{name: "ecs", seconds: 30, variable: "AWS_EXECUTION_ENV", prefix: "AWS_ECS_"},
	{name: "heroku", seconds: 30, variable: "DYNO", hasOwnLauncher: true},
	{name: "fly", seconds: 5, variable: "FLY_APP_NAME", hasOwnLauncher: true},
	{name: "nomad", seconds: 5, variable: "NOMAD_ALLOC_ID", hasOwnLauncher: true},
	{name: "docker", seconds: 10},
}

func (k knownPlatform) newPlatform(isInit bool) Platform {
	return Platform{k.name, time.Duration(k.seconds) * time.Second, isInit || k.hasOwnLauncher, k.routesAfterStop}
}

// DetectPlatform identifies the platform from environment variables. pid is curfew's own, and
// isInit is true if curfew is PID 1 or its child.
func DetectPlatform(getenv func(name string) string, pid int, isInit bool) Platform {
	if seconds, _ := strconv.ParseUint(getenv(railwayVariable), 10, 16); seconds > 0 {
		return knownPlatform{name: "railway", seconds: int(seconds)}.newPlatform(isInit)
	}
	index := slices.IndexFunc(knownPlatforms, func(k knownPlatform) bool {
		value := getenv(k.variable)
		if k.variable == systemdVariable { // Every descendant of a unit inherits it.
			return value == strconv.Itoa(pid)
		}
		return k.variable == "" || (value != "" && strings.HasPrefix(value, k.prefix))
	})
	return knownPlatforms[index].newPlatform(isInit)
}

// FindPlatform returns the named platform, as it is for a container's init.
func FindPlatform(name string) (platform Platform, ok bool) {
	index := slices.Index(ListPlatformNames(), strings.ToLower(name))
	if index < 0 {
		return platform, false
	}
	return knownPlatforms[index].newPlatform(true), true
}

// ListPlatformNames returns the names that FindPlatform accepts.
func ListPlatformNames() (names []string) {
	for _, k := range knownPlatforms {
		names = append(names, k.name)
	}
	return names
}
